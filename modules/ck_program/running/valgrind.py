"""Valgrind's commands and files: for counting instructions, and for finding faults of memory."""

from __future__ import annotations

import re
from pathlib import Path

from ck import CkError

_COUNTS, _LOG, _MARK = "ck-counts", "ck-valgrind", "ck-fault"
_SHOWN_LINES = 12


def counting(run_path: str, between: tuple[str, str] | None) -> list[str]:
    """The words before a command that count its instructions, and those ``between`` two calls."""
    region = [f"--zero-before={between[0]}", f"--dump-before={between[1]}"] if between else []
    # A child would otherwise start with its parent's count.
    forks = [f"--dump-before={name}" for name in ("fork", "vfork")]
    output = f"--callgrind-out-file={_file(run_path, _COUNTS)}"
    return [*_command(run_path, "callgrind"), output, "--dump-line=no", *forks, *region]


def count(folder: Path, end: str = "") -> int | None:
    """The instructions of all processes, or those of the last stretch that ended at a function."""
    counts = []
    for file in sorted(folder.glob(f"{_COUNTS}.*"), key=lambda file: (len(file.name), file.name)):
        with file.open("rb") as stream:
            head = stream.read(2**20)
        found = re.search(rb"(?m)^summary: (\d+)", head)
        if found and (not end or f"Trigger: --dump-before={end.rstrip('*')}".encode() in head):
            counts.append(int(found[1]))
    return (counts[-1] if end else sum(counts)) if counts else None


def checking(run_path: str) -> list[str]:
    """The words before a command that look for its leaks and bad accesses."""
    kinds = [f"--{option}-leak-kinds=definite,indirect" for option in ("show", "errors-for")]
    return [
        *_command(run_path, "memcheck"),
        "--leak-check=full",
        *kinds,
        f"--error-markers={_MARK}",
    ]


def check(folder: Path, owner: object) -> None:
    for log in sorted(folder.glob(f"{_LOG}.*")):
        if report := log.read_text(errors="replace").partition(_MARK)[2].partition(_MARK)[0]:
            lines = re.sub(r"(?m)^==\d+== ?", "", report).strip().splitlines()[:_SHOWN_LINES]
            message = "\n    ".join([f"{owner} failed its memory check:", *lines])
            raise CkError(message, hint=f"the report is {log}; --flags=-g gives it line numbers")


def _command(run_path: str, tool: str) -> list[str]:
    options = [
        "--quiet",
        "--trace-children=yes",
        "--vgdb=no",
        f"--log-file={_file(run_path, _LOG)}",
    ]
    return ["valgrind", f"--tool={tool}", *options]


def _file(run_path: str, name: str) -> str:
    return f"{run_path.replace('%', '%%')}{name}.%p"
