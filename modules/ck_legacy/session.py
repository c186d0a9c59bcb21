"""The current command's context, for kernel functions: CK 2's scripts cannot pass it to them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from ck import CkError, Context

Values = dict[str, Any]


class Answer(dict[str, Any]):
    """The result of a CK 2 action. It shows nothing, since the action prints for itself."""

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
    """Wrap a function so that, as in CK 2, its result has ``return`` and errors are results."""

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
