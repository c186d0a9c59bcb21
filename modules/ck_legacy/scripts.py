"""Running the Python files of a CK 2 repo: hooks such as ``customize.py``, and ``module.py``.

They run in this process, as they were written to, so whatever they may disturb is put back.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ck import CkError, Context
from ck_legacy.old_python import advice, old_imports
from ck_legacy.session import is_serving, serving

# The working folder, the variables and the streams belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


class Script:
    """A loaded file. ``code`` holds its globals."""

    def __init__(self, context: Context, path: Path, code: ModuleType, kernel: ModuleType) -> None:
        self._context = context
        self._kernel = kernel
        self.path = path
        self.code = code

    def has(self, name: str) -> bool:
        return callable(getattr(self.code, name, None))

    def call(
        self,
        name: str,
        inputs: dict[str, Any],
        *,
        folder: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Call a hook in ``folder``, with ``variables`` added to the environment.

        The dictionaries within ``inputs`` are not copied: hooks answer by changing them, too.
        """
        with _kept_surroundings(folder, variables or {}), _without_piped_input():
            result = self.invoke(name, {**inputs, "ck_kernel": self._kernel})
        if status := status_of(result):
            line = getattr(getattr(getattr(self.code, name), "__code__", None), "co_firstlineno", 1)
            cause = result.get("error") or f"it returned {status}"
            raise CkError(f"{self.path}, line {line}, in {name}: {cause}", code=status)
        return result

    def invoke(self, name: str, inputs: dict[str, Any]) -> dict[str, Any]:
        """Call a function with just these inputs. The caller checks the result's ``return``."""
        if not self.has(name):
            raise CkError(f"{self.path} has no function {name}")
        # One script may count on another's change of folder, so only the outermost is undone.
        with contextlib.nullcontext() if is_serving() else _kept_surroundings(None, {}):
            function = getattr(self.code, name)
            result = _guarded(self._context, self.path, name, lambda: function(inputs))
        if not isinstance(result, dict) or not isinstance(result.get("return", 0), int):
            hint = "end it with: return {'return': 0}"
            raise CkError(f"{self.path}: {name} returned {result!r:.80}", hint=hint)
        return result


def load_script(context: Context, path: Path, kernel: ModuleType) -> Script:
    """Run a file's top level. Each load has globals of its own; hooks are given ``kernel``."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise CkError(f"cannot read {path}: {error.strerror}") from error
    code = ModuleType(path.stem)
    code.__file__ = str(path)

    def run() -> None:
        exec(compile(source, path, "exec", dont_inherit=True), vars(code))

    with _kept_surroundings(None, {}), _without_piped_input():
        _guarded(context, path, "<module>", run)
    return Script(context, path, code, kernel)


def status_of(result: Mapping[str, Any]) -> int:
    """A result's ``return`` as an exit status, which must not wrap round to success."""
    status = result.get("return", 0)
    return int(status) if 0 <= status < 256 else 1


def _guarded(context: Context, path: Path, name: str, work: Callable[[], Any]) -> Any:
    with _ONE_AT_A_TIME, serving(context), old_imports(path.parent), _output_kept_apart():
        try:
            with warnings.catch_warnings():
                for category in (SyntaxWarning, DeprecationWarning, ResourceWarning):
                    warnings.simplefilter("ignore", category)
                return work()
        except BrokenPipeError:
            raise
        except SystemExit as error:
            if traceback.extract_tb(error.__traceback__)[-1].name == "_unwind":
                raise  # ck itself is leaving, on a signal
            if not error.code and name != "<module>":
                return {"return": 0}
            code = status_of({"return": error.code or 1}) if isinstance(error.code, int) else 1
            message = f"{_place(path, name, error)}: it exited with {error.code!r}"
            raise CkError(message, code=code) from error
        except CkError as error:
            message = f"{_place(path, name, error)}: {error.message}"
            raise CkError(message, hint=error.hint, code=error.code) from error
        except Exception as error:
            cause = error.msg if isinstance(error, SyntaxError) else error
            message = f"{_place(path, name, error)}: {type(error).__name__}: {cause}"
            raise CkError(message, hint=advice(error)) from error


def _place(path: Path, name: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return f"{path}, line {error.lineno}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == str(path):
            return f"{path}, line {frame.lineno}, in {frame.name}"
    return f"{path}, in {name}"


@contextlib.contextmanager
def _kept_surroundings(folder: Path | None, variables: Mapping[str, str]) -> Iterator[None]:
    with _ONE_AT_A_TIME:
        start, environment = os.getcwd(), dict(os.environ)
        try:
            os.environ.update(variables)
            os.chdir(folder or start)
            yield
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
            with contextlib.suppress(FileNotFoundError):
                os.chdir(start)


@contextlib.contextmanager
def _without_piped_input() -> Iterator[None]:
    """Redirect stdin to /dev/null, unless it is a terminal.

    A hook would wait for ever on a pipe that nobody writes to.
    """
    if os.isatty(0):
        yield
        return
    stream = sys.stdin
    with open(os.devnull) as sys.stdin, _redirected(0, sys.stdin.fileno()):
        try:
            yield
        finally:
            sys.stdin = stream


@contextlib.contextmanager
def _output_kept_apart() -> Iterator[None]:
    """Send child processes' stdout to stderr when Python's goes there, as under ``--out=json``."""
    sys.stdout.flush()
    with _redirected(1, 2) if sys.stdout is sys.stderr else contextlib.nullcontext():
        try:
            yield
        finally:
            for stream in filter(None, (sys.stdout, sys.__stdout__)):
                stream.flush()


@contextlib.contextmanager
def _redirected(descriptor: int, to: int) -> Iterator[None]:
    saved = os.dup(descriptor)
    try:
        os.dup2(to, descriptor)
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
