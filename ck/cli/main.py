"""The ``ck`` command."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import signal
else:  # the same functions, without the enums that take `signal` a millisecond to build
    import _signal as signal

_SIGNAL_STATUS = 128
_OPEN_FILES = 4  # the standard three, and the folder that lists them
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> int:
    """Run the command in ``sys.argv``, and return its exit status."""
    preloaded = set(sys.modules)
    # Nothing that importing makes is garbage, and searching it for some is a tenth of a command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from ck.cli.command import execute

    gc.freeze()
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `>&-`
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = "utf-8" if stream.encoding == "ascii" else None  # an unset locale
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP on purpose
            signal.signal(number, _unwind)
    try:
        status = execute(sys.argv[1:], default_out="con", contain_faults=True).status
        sys.stdout.flush()
    except BrokenPipeError:  # as in `ck ls program | head -1`
        status = _SIGNAL_STATUS + signal.SIGPIPE
    except OSError as error:  # execute has dealt with any that is not from showing the outcome
        status = 1
        with contextlib.suppress(OSError):
            print(f"error: cannot write the output: {error.strerror or error}", file=sys.stderr)
    _drop_unwritable_output()
    _shorten_exit(status, sys.modules.keys() - preloaded)
    return status


def _shorten_exit(status: int, imported: set[str]) -> None:
    """Spare Python the freeing of each object on leaving, where nothing can depend on it."""
    packages = {name.partition(".")[0] for name in imported}
    if packages - sys.stdlib_module_names == {"ck"} and not atexit._ncallbacks():
        # No plugin has run, and the kernel closes what it opens.
        atexit.register(os._exit, status)
        atexit.register(_drop_unwritable_output)  # runs first, and flushes what a profiler prints
    with contextlib.suppress(OSError):
        # A file left open in a reference cycle is flushed only by the last collection.
        if len(os.listdir("/dev/fd")) <= _OPEN_FILES:
            gc.freeze()


def _drop_unwritable_output() -> None:
    """Discard output that cannot be written. Python would retry on leaving, and exit with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _unwind(number: int, frame: object) -> NoReturn:
    """Leave through the ``finally`` blocks, which stop child processes and tidy up."""
    raise SystemExit(_SIGNAL_STATUS + number)
