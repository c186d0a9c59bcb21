"""The ``ck`` command."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import signal
import sys
from typing import NoReturn

_SIGNAL_STATUS = 128
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> int:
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
        if signal.getsignal(number) is not signal.SIG_IGN:  # nohup ignores SIGHUP on purpose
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
    return status


def _drop_unwritable_output() -> None:
    """Python would try it again on leaving, complain, and change the exit status to 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _unwind(number: int, frame: object) -> NoReturn:
    """Leave through the ``finally`` blocks, which stop child processes and tidy up."""
    raise SystemExit(_SIGNAL_STATUS + number)
