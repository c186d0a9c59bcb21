"""Running a job on another machine, over any transport: lock, push, run, pull."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from shlex import quote

from ck import CkError, Reporter
from ck_platform.connection import Connection, script_prologue
from ck_platform.facts import Facts, script
from ck_platform.job import Files, Job
from ck_platform.machine import BASH_AS_SH, RUN_FOLDER, Machine, check_prepared
from ck_platform.meter import read_report, settings_of
from ck_platform.process import ProcessResult, Sink
from ck_platform.sync import sync_folders
from ck_platform.transport import ConnectionLost, Transport

_INPUTS, _METER = "inputs", "meter"
_WORK = f'"$root/{RUN_FOLDER}"'
# These lie beside the working folder, out of the program's way.
_REPORT, _USAGE, _STDOUT, _STDERR = "report", "usage", "stdout", "stderr"
_ROOM = "room"  # written last, and so empty if the disk is full
_LIVE_LIMIT = "bs=512 count=2000"  # sending more while the program runs could slow it
# Two clocks, the better first: an old phone has only the second, which counts hundredths.
_CLOCK = "echo ${EPOCHREALTIME:-$(date +%s.%N 2>/dev/null)}x $(cat /proc/uptime 2>/dev/null)"


class Remote(Machine):
    is_remote = True

    def __init__(self, name: str, transport: Transport, reporter: Reporter) -> None:
        self.name = name
        self.transport = transport
        self._connection = Connection(name, transport)
        self._reporter = reporter

    @cached_property
    def facts(self) -> Facts:
        """The facts that do not change, read once."""
        return Facts.parse(self._connection.ask(script("identify")))

    def describe(self) -> Facts:
        return Facts(
            self.facts.values | Facts.parse(self._connection.ask(script("describe"))).values
        )

    def locate(self, folder: Path, label: str) -> str:
        return f"{self._root}/{label}"

    def close(self) -> None:
        self.transport.close()

    @property
    def pipeline_shell(self) -> list[str]:
        return {"sh": ["sh"], "bash": BASH_AS_SH}.get(self.facts.first("pipeline_shell"), [])

    def run(self, job: Job, stdout: Path, stderr: Path) -> ProcessResult:
        token, inputs = os.urandom(8).hex(), job.inputs
        sent = {
            **job.folders,
            _INPUTS: inputs,
            **({_METER: {_METER: job.meter}} if job.meter else {}),
        }
        folders = {f"{self._root}/{label}": files for label, files in sent.items()}
        # Old adb would merge the streams and change their line endings.
        is_live = job.is_watched and not self.facts.first("merged_streams")
        start, streams = script_prologue(self._root, token), {_STDOUT: stdout, _STDERR: stderr}
        with self._connection.locked(self._root, token, self._reporter) as is_held:
            completion = sync_folders(self._connection, folders, self._reporter)
            self._connection.ask("\n".join([start, completion, *self._set_up(inputs)]))
            if job.prepare:
                self._prepare(job, start)
            text = "\n".join([start, *self._job_script(job, is_live, stdout == stderr)])
            with stdout.open("ab", 0) as out, stderr.open("ab", 0) as err:
                sizes = {stdout: out.tell(), stderr: err.tell()}
                sinks: tuple[Sink, Sink] = (out.write, err.write) if is_live else (_discard,) * 2
                result = self.transport.shell(text, *sinks, job.timeout_s)
            # Even if the machine answers again, the program's status is now that of the break.
            if not is_held() or (result.status and not result.timed_out):
                raise self._lost("it was cut while the program ran")
            try:
                if dropped := self._connection.ask("\n".join([start, *self._clean_up(inputs)])):
                    names = ", ".join(dropped.splitlines())
                    self._reporter.warn(f"links and special files are not pulled: {names}")
                report, usage = self._pull_outputs(job.folder, streams, sizes)
            except ConnectionLost as error:
                raise self._lost(error.message) from error
        if result.timed_out:
            return result
        if len(report) < 3:
            raise self._lost("the program's status never arrived")
        if usage:
            return read_report(usage, job)
        if job.cpus or job.counters:
            raise CkError(f"{self.name} cannot run ck's meter, which --cpus and --counters need")
        seconds = _elapsed(report[0], report[2])
        return ProcessResult(int(report[1]), result.seconds if seconds is None else seconds)

    @cached_property
    def _root(self) -> str:
        folder = self.transport.folder.removeprefix("~/")
        return posixpath.normpath(posixpath.join(self.facts.first("start_folder"), folder))

    def _lost(self, cause: str) -> CkError:
        message = f"lost the connection to {self.name} during the run: {cause}"
        return ConnectionLost(message, hint="this is no fault of the program; run it again")

    def _set_up(self, inputs: Files) -> Iterator[str]:
        """Script lines that fill the working folder with writable copies of the inputs."""
        yield 'ck_prune "$root/run"; set -e; rm -rf "$root/run"'
        yield f"mkdir -p {_WORK}; cd {_WORK}"
        for name, file in inputs.items():
            if "/" in name:
                yield f"mkdir -p ./{quote(posixpath.dirname(name))}"
            yield f"cat ../../{_INPUTS}/{quote(name)} > ./{quote(name)}"
            if os.access(file, os.X_OK):
                yield f"chmod 755 ./{quote(name)}"

    def _prepare(self, job: Job, start: str) -> None:
        lines = [start, f"cd {_WORK} && (", *_exports(job), f"exec {shlex.join(job.prepare)}"]
        output = bytearray()
        text = "\n".join([*lines, ') </dev/null 2>&1; echo " $token $?"'])
        result = self.transport.shell(text, output.extend, _discard, job.timeout_s)
        *said, _, status = output.rsplit(maxsplit=2) if output[1:] else (b"", b"")
        if not (result.timed_out or status.isdigit()):
            raise self._lost("the --prepare command's status never arrived")
        check_prepared(
            result if result.timed_out else ProcessResult(int(status), 0), b"".join(said)
        )

    def _job_script(self, job: Job, is_live: bool, is_merged: bool) -> Iterator[str]:
        yield f'cd {_WORK} || exit; echo $token $$ > "$root/group"'
        yield "trap : INT TERM"  # a program may signal its whole group
        yield f": > ../{_STDOUT}; : > ../{_STDERR}"
        for name, descriptor in ((_STDOUT, 1), (_STDERR, 2)) if is_live else ():
            follow = f"CK_REMOTE_RUN=$token tail -c +1 -f ../{name} | dd {_LIVE_LIMIT}"
            yield f"{{ {follow}; }} >&{descriptor} 2>/dev/null &"
        yield "{ trap : INT TERM; { trap : INT TERM"
        meter = [f"{self._root}/{_METER}/{_METER}", f"../{_USAGE}", *settings_of(job)]
        yield (
            f"set --; {quote(meter[0])} 2>/dev/null && set -- {shlex.join(meter)}"
            if job.meter
            else "set --"
        )
        yield f"{_CLOCK} > ../{_REPORT}\n("
        yield from _exports(job)
        yield f'exec "$@" {shlex.join(job.argv)}'
        yield ") 2>&1" if is_merged else ")"
        yield f"{{ echo $?; {_CLOCK}; }} >> ../{_REPORT}"
        yield 'rm -f "$root/group"; ck_stop'
        yield f"}} | (trap '' INT TERM; exec cat >> ../{_STDOUT})"
        yield f"}} 2>&1 | (trap '' INT TERM; exec cat >> ../{_STDERR})"
        yield f"echo $token > ../{_ROOM}; exit 0"

    def _clean_up(self, inputs: Files) -> Iterator[str]:
        """Script lines that end the run's processes and drop its unchanged inputs."""
        yield f"ck_stop; ck_prune {_WORK}; cd {_WORK} || exit"
        for name in map(quote, inputs):  # by its output, as an old cmp's status says nothing
            yield f'[ -n "$(cmp ./{name} ../../{_INPUTS}/{name} 2>&1)" ] || rm ./{name}'

    def _pull_outputs(
        self, folder: Path, streams: dict[str, Path], sizes: dict[Path, int]
    ) -> tuple[list[str], bytes]:
        """Move the outputs into ``folder``. Returns clock, status and clock; and the usage.

        Each stream replaces whatever has been added to its file beyond its former size.
        """
        with tempfile.TemporaryDirectory(dir=folder, prefix=".ck-pull-") as scratch:
            pulled = Path(scratch) / "files"
            self.transport.pull(f"{self._root}/run", pulled)
            for name, file in streams.items():
                if file in sizes and (pulled / name).exists():
                    with (pulled / name).open("rb") as whole, file.open("r+b") as local:
                        local.seek(sizes.pop(file))
                        shutil.copyfileobj(whole, local)
                        local.truncate()
            if (pulled / _ROOM).exists() and not (pulled / _ROOM).stat().st_size:
                raise CkError(f"the disk of {self.name} is full, so the output may be cut short")
            for path in sorted((pulled / "work").rglob("*")):
                target = folder / path.relative_to(pulled / "work")
                if path.is_dir():
                    target.mkdir(exist_ok=True)
                else:
                    path.replace(target)
            files = (pulled / _REPORT, pulled / _USAGE)
            report, usage = (file.read_bytes() if file.exists() else b"" for file in files)
            return report.decode().splitlines(), usage


def _exports(job: Job) -> Iterator[str]:
    yield "export CK_REMOTE_RUN=$token"
    for name, folders in job.search_paths.items():
        yield f'export {name}={quote(":".join(folders))}"${{{name}:+:${name}}}"'
    for name, value in job.variables.items():
        yield f"export {quote(name)}={quote(value)}"


def _elapsed(start: str, end: str) -> float | None:
    """Seconds between two readings of the machine's clocks, by the best one that works."""
    for before, after in zip(start.split()[:2], end.split(), strict=False):
        with contextlib.suppress(ValueError):
            return _seconds(after) - _seconds(before)
    return None


def _seconds(reading: str) -> float:
    """Parse a clock's reading. That of a ``date`` without ``%N`` raises ``ValueError``."""
    whole, _, fraction = reading.removesuffix("x").replace(",", ".").partition(".")
    return int(whole) + int(fraction) / 10.0 ** len(fraction)


def _discard(chunk: bytes) -> None:
    pass
