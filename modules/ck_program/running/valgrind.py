"""Valgrind's commands and files: for counting instructions, and for finding faults of memory."""

from __future__ import annotations

import re
from pathlib import Path

from ck import CkError

_COUNTS, _LOG, _MARK = "ck-counts", "ck-valgrind", "ck-fault"
_SHOWN_LINES = 12

Marks = tuple[str, str, str, str]


def counting(run_path: str, marks: Marks | None) -> list[str]:
    """The words before a command that count its instructions, in parts that end at ``marks``."""
    # A child would otherwise start with its parent's count.
    ends = [f"--dump-before={name}" for name in ("fork", "vfork", *(f"{m}*" for m in marks or ()))]
    output = f"--callgrind-out-file={_file(run_path, _COUNTS)}"
    return [*_command(run_path, "callgrind"), output, "--dump-line=no", *ends]


def count(folder: Path, marks: Marks | None) -> tuple[int, int | None]:
    """The instructions of all processes, and those of the last timed loop, less its pauses."""
    total, timed, last = 0, None, None
    for file in sorted(folder.glob(f"{_COUNTS}.*"), key=lambda file: (len(file.name), file.name)):
        with file.open("rb") as stream:
            head = stream.read(2**18).decode(errors="replace")
        part = int(found[1]) if (found := re.search(r"(?m)^summary: (\d+)", head)) else 0
        total += part
        if not marks:
            continue
        starts, stops, _, resumes = (f"Trigger: --dump-before={mark}" in head for mark in marks)
        if starts:
            timed = 0
        elif timed is not None and not resumes:
            timed += part
        if stops:
            last, timed = timed, None
    return total, last


def checking(run_path: str) -> list[str]:
    """The words before a command that look for its leaks and bad accesses."""
    kinds = [
        f"--{option}-leak-kinds=definite,indirect,possible" for option in ("show", "errors-for")
    ]
    return [
        *_command(run_path, "memcheck"),
        "--leak-check=full",
        *kinds,
        f"--error-markers={_MARK}",
    ]


def check(folder: Path, owner: object) -> None:
    for log in sorted(folder.glob(f"{_LOG}.*")):
        # The C library keeps only an inner pointer to the storage of a thread that still runs.
        for report in log.read_text(errors="replace").split(_MARK)[1:]:
            if "allocate_dtv" in report:
                continue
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
