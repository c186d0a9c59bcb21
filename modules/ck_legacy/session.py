"""The command that kernel functions work for. CK 2's scripts have no way to pass it along."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from ck import CkError, Context

Values = dict[str, Any]


class Answer(dict[str, Any]):
    """What an action returned. It has printed whatever people should see."""

    def view(self) -> list[str]:
        return []


class Session(NamedTuple):
    context: Context
    unanswered: set[str]


_CURRENT: ContextVar[Session | None] = ContextVar("session", default=None)


def current() -> Session:
    """The session of the running script, or a new one for a program that imported ``ck.kernel``."""
    return _CURRENT.get() or Session(Context(), set())


def is_serving() -> bool:
    return _CURRENT.get() is not None


@contextlib.contextmanager
def serving(context: Context) -> Iterator[None]:
    token = _CURRENT.set(Session(context, set()))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def answering(function: Callable[[Values], Values]) -> Callable[[Values], Values]:
    """Give a function CK 2's manner: ``return`` in every result, and no expected exception."""

    @functools.wraps(function)
    def answer(inputs: Values) -> Values:
        try:
            return {"return": 0, **function(inputs)}
        except CkError as error:
            return {"return": error.code, "error": str(error)}
        except BrokenPipeError:
            raise
        except (OSError, UnicodeError) as error:
            return {
                "return": 16 if isinstance(error, FileNotFoundError) else 1,
                "error": str(error),
            }

    return answer
