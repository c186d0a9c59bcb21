"""Talking to ``meter.c``, the small native program that starts a job and says what it used."""

from __future__ import annotations

import contextlib
import json
import os
import select
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ck import CkError
from ck_platform import process_tree
from ck_platform.job import Job
from ck_platform.process import ProcessResult, marked_variables, suspending_together

METER_SOURCE = Path(__file__).with_name("meter.c")
COUNTERS = {
    "cycles": "0 0",
    "instructions": "0 1",
    "cache_references": "0 2",
    "cache_misses": "0 3",
    "branches": "0 4",
    "branch_misses": "0 5",
    "page_faults": "1 2",
}
"""The type and event by which Linux knows each counter."""

_LONGEST_POLL_MS = 2**31 - 1


class NoCounters(CkError):
    """The machine has no such counter, or does not let this user read it."""


def settings_of(job: Job) -> list[str]:
    """The meter's arguments CPUS and COUNTERS."""
    return [" ".join(map(str, job.cpus)), " ".join(COUNTERS[name] for name in job.counters)]


def read_report(line: bytes, job: Job) -> ProcessResult:
    report = json.loads(line)
    if "failed" in report:
        raise _failure(report["failed"], os.strerror(report["errno"]), job)
    status, seconds, counts = report.pop("status"), report.pop("seconds"), report.pop("counts")
    return ProcessResult(
        status, seconds, usage=report | dict(zip(job.counters, counts, strict=True))
    )


def _failure(what: str, cause: str, job: Job) -> CkError:
    counters = ", ".join(job.counters)
    if what == "counters":
        hint = "virtual machines seldom have any; elsewhere, see kernel.perf_event_paranoid"
        return NoCounters(f"this machine cannot count {counters}: {cause}", hint=hint)
    if what == "sharing":
        hint = "ask for fewer, or keep to one kind of core with --cpus"
        return CkError(f"{counters} could be counted for only a part of the run", hint=hint)
    if what == "cpus":
        cpus = ",".join(map(str, job.cpus))
        return CkError(
            f"cannot pin the run to CPUs {cpus}: not all exist, are online and are allowed"
        )
    if what == "output":
        return CkError(f"the output was cut short: {cause} for {job.folder}")
    return CkError(f"cannot start {job.argv[0]}: {cause}")


class Meter:
    """A meter that stays to run job after job on this host. Nothing that it runs outlives ck."""

    def __init__(self, binary: str) -> None:
        self.binary = binary
        self._token = os.urandom(8).hex()
        self._requests: dict[tuple[Job, Path, Path], bytes] = {}
        self._process = subprocess.Popen(
            [binary, "-", sys.executable, process_tree.__file__, self._token],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._poll = select.poll()
        self._poll.register(self._output, select.POLLIN)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Job, stdout: Path, stderr: Path) -> ProcessResult:
        request, line = self._request(job, stdout, stderr), b""
        limit_ms = job.timeout_s and min(job.timeout_s * 1000, _LONGEST_POLL_MS)
        try:
            with suspending_together(self._groups):
                self._input.write(request)
                self._input.flush()
                if not self._poll.poll(limit_ms):
                    return ProcessResult(137, job.timeout_s or 0, timed_out=True)
                if not (line := self._output.readline()):
                    raise CkError(f"the process that was measuring {job.argv[0]} was killed")
        finally:
            if not line:
                process_tree.kill_tree(self._token, self._process.pid)
                self.close()
        return read_report(line, job)

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass

    def _request(self, job: Job, stdout: Path, stderr: Path) -> bytes:
        if not (request := self._requests.get(key := (job, stdout, stderr))):
            variables = marked_variables({**os.environ, **job.variables}, self._token)
            head: list[str | Path] = [job.start_in or job.folder, stdout, stderr, *settings_of(job)]
            request = _encoded(head, variables, job.argv)
            if len(self._requests) > 1000:
                self._requests.clear()
            self._requests[key] = request
        return request

    def _groups(self) -> Iterator[int]:
        import psutil

        return (child.pid for child in psutil.Process(self._process.pid).children())


def _encoded(
    head: Sequence[str | Path], variables: Mapping[str, str], argv: Sequence[str]
) -> bytes:
    words = [*head, *(f"{name}={value}" for name, value in variables.items()), "", *argv]
    text = b"".join(os.fsencode(word) + b"\0" for word in words)
    if text.count(0) != len(words):
        raise CkError(f"cannot start {argv[0]}: embedded null byte")
    return len(text).to_bytes(4, sys.byteorder) + text
