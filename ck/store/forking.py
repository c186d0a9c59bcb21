"""Sharing a long scan between processors.

The scan is nearly all system calls, at each of which threads would fight over the interpreter's
lock, and importing multiprocessing costs as much as it would save. A bare fork costs a millisecond.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence

_SMALLEST_SHARE = 1000
_MOST_PROCESSES = 8

Select = Callable[[Sequence[str]], list[str]]


def select_in_parallel(select: Select, names: Sequence[str]) -> list[str]:
    """``select(names)`` for file names, where ``select`` judges each alone and changes nothing."""
    count = max(min(len(names) // _SMALLEST_SHARE, _processors(), _MOST_PROCESSES), 1)
    edges = [len(names) * number // count for number in range(count + 1)]
    own, *shares = (names[edges[number] : edges[number + 1]] for number in range(count))
    with contextlib.ExitStack() as stack:
        answers = [_fork(select, share, stack) for share in shares]
        kept = select(own)
        for share, answer in zip(shares, answers, strict=True):
            *found, rest = answer().split("/")
            kept += found if rest == "." else select(share)  # else the child failed
        return kept


def _processors() -> int:
    """How many processes may scan: one if there are threads, since a fork is then unsafe."""
    try:
        return len(os.sched_getaffinity(0)) if len(os.listdir("/proc/self/task")) == 1 else 1
    except OSError:
        return 1


def _fork(select: Select, share: Sequence[str], stack: contextlib.ExitStack) -> Callable[[], str]:
    """Start a child, and return a function that waits for its answer: ``NAME/NAME/.``."""
    reader, writer = os.pipe()
    with open(writer, "wb") as outgoing:
        try:
            child = os.fork()
        except OSError:
            os.close(reader)
            return lambda: ""
        if not child:
            try:
                os.close(reader)
                outgoing.write(os.fsencode("/".join([*select(share), "."])))
                outgoing.flush()
            finally:
                os._exit(0)
    stack.callback(_reap, child)
    incoming = stack.enter_context(open(reader, "rb"))  # noqa: SIM115
    return lambda: os.fsdecode(incoming.read())


def _reap(child: int) -> None:
    with contextlib.suppress(ChildProcessError):  # the caller may be ignoring SIGCHLD
        os.waitpid(child, 0)
