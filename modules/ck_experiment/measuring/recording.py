"""One command's recording: starting or resuming it, and the points that belong to it."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Entry, as_text
from ck_experiment.measuring.rounds import PointJob, QuietReporter, Settings
from ck_experiment.measuring.sweeps import VERSION, Choices, to_options, with_defaults
from ck_experiment.provenance.describe import changes, inherited, source_digest
from ck_experiment.provenance.revisions import Checkout, checked_out, repo_states
from ck_experiment.records.experiments import open_experiment, recording_files
from ck_experiment.records.file_format import MARKS_END, RecordingFile, load_file
from ck_experiment.records.points import INHERITED, Point, Recording, point_id
from ck_experiment.records.recorder import FileRecorder, Recorder, save_recording
from ck_package import digest
from ck_repo import HIDDEN, Secrets

CURRENT = "current"


@dataclass(frozen=True)
class Version:
    """A program as it is now, or as it was at a git revision. ``name`` is what the user wrote."""

    name: str
    context: Context
    program: Entry
    checkout: Checkout | None = None
    repo: str = ""

    @classmethod
    def current(cls, context: Context, program: Entry, name: str = "") -> Version:
        return cls(name, Context(QuietReporter(context.reporter)), program)

    @classmethod
    def named(cls, context: Context, program: Entry, name: str, commit: str = "") -> Version:
        """``name`` is another program's address, or a revision of this one's repo."""
        if ":" in name and not commit:
            return cls.current(context, context.store.entry(Cid.parse(name)), name)
        checkout = checked_out(context, program.repo, commit or name)
        overlay = checkout.repo
        earlier = Context(QuietReporter(context.reporter), overlay=overlay)
        for entry in earlier.store.entries(Cid(overlay.name, "program", program.uid)):
            return cls(name, earlier, entry, checkout, program.repo.name)
        raise CkError(f"{program} does not exist at revision {name}")

    @property
    def identity(self) -> str:
        return self.checkout.commit if self.checkout else source_digest(self.program)

    def job(
        self, recording: Recording, choices: Choices, settings: Settings, secrets: Secrets
    ) -> PointJob:
        params = with_defaults(self.program, choices | ({VERSION: self.name} if self.name else {}))
        recorded = secrets.hide_choices(params)
        point = Point(recording, point_id(recorded), recorded)
        if self.checkout:
            point.provenance = {"repos": {self.repo: {"commit": self.identity, "diff": ""}}}
            point.details = {"commit": self.identity}
        options = to_options(_from_environment(params), settings.timeout_s)
        return PointJob(point, self.context, self.program.cid, options, secrets, self.checkout)


@dataclass(frozen=True)
class ActiveRecording:
    """A recording being written. ``earlier`` holds, by id, its points from before a resume."""

    experiment: Entry
    recording: Recording
    recorder: Recorder
    settings: Settings
    secrets: Secrets
    earlier: dict[str, Point] = field(default_factory=dict)
    point_ids: list[str] = field(default_factory=list)

    def job(self, version: Version, choices: Choices) -> PointJob:
        """A job that goes on from its point's earlier samples, unless that point failed."""
        unstated = dict.fromkeys(self.recording.details.get("secrets", ()), HIDDEN)
        job = version.job(self.recording, unstated | choices, self.settings, self.secrets)
        self.point_ids.append(job.point.id)
        earlier = self.earlier.get(job.point.id)
        if earlier and not earlier.error:
            vars(job.point).update(vars(earlier), complete=self.settings.is_met(earlier))
        return job

    def jobs(self, versions: Sequence[Version], choices: Choices) -> list[PointJob]:
        """A job for each version, keeping only the rounds in which all of them took a turn."""
        jobs = [self.job(version, choices) for version in versions]
        if not all(job.point.complete for job in jobs):
            rounds = min(len(job.point.samples) for job in jobs)
            for job in jobs:
                job.point.samples, job.point.complete = job.point.samples[:rounds], False
        return jobs


@contextlib.contextmanager
def recording_into(
    context: Context,
    record_uoa: str,
    kind: str,
    program: Entry,
    settings: Settings,
    *,
    plan: Mapping[str, Any],
    resume: bool,
    effort: Mapping[str, Any] | None = None,
    compared: Sequence[Version] = (),
    inherits: bool = True,
) -> Iterator[ActiveRecording]:
    """Start or resume a recording.

    ``plan`` holds the flags that decide what is measured, and ``effort`` those that do not.

    Only a recording of the same plan, goal and ``compared`` versions is resumed. ``inherits`` says
    that the program gets this process's variables and affinity, which must then be the same too.
    """
    _from_environment(plan)  # to fail before a recording is begun
    experiment = open_experiment(context, record_uoa or program.name)
    secrets, source = Secrets(program, plan), source_digest(program)
    plan = {**secrets.hide_choices(plan), **settings.goal.flag()}
    # A resumed command may leave these out, and they then come from the environment.
    hidden = [key for key, value in plan.items() if value == HIDDEN and "env." in key]
    stated = {key: value for key, value in plan.items() if key not in hidden}
    # A recording has one author, or else two people's lines would collide in git.
    author = socket.gethostname(), context.home.repos
    stamp = digest(kind, program.uid, stated, [version.identity for version in compared], *author)
    found = _latest(experiment, stamp) if resume else None
    if found and (obstacles := _obstacles(found[1], secrets, inherits)):
        why = "; ".join(obstacles)
        context.reporter.warn(f"starting anew, since {found[0].name} cannot be resumed: {why}")
        found, resume = None, False
    if found:
        path, (recording, points, _, _) = found
        has_results = any(point.complete and not point.error for point in points)
        if has_results and recording.details.get("source") != source:
            context.reporter.warn(f"{program} has changed since the finished points were measured")
    else:
        if resume:
            what = "this command and these versions" if compared else "this command"
            context.reporter.note(f"{experiment} has no recording of {what}, so it starts anew")
        subject, points = f"program:{program.name}", []
        details: dict[str, Any] = {
            "plan": stamp,
            "program_uid": program.uid,
            "source": source,
            "protocol": {name: value for name, value in vars(settings).items() if name != "goal"},
            MARKS_END: True,
            **secrets.details,
        }
        details |= {"secrets": hidden} if hidden else {}
        recording = Recording.new(
            kind,
            subject,
            command=command_line(kind, subject, {**plan, **(effort or {}), **settings.flags()}),
            goal=settings.goal,
            provenance={"repos": secrets.hide(repo_states([program]))},
            details=details,
        )
        path = save_recording(experiment, recording)
    with contextlib.closing(FileRecorder(experiment, path, context.reporter)) as recorder:
        earlier = {point.id: point for point in points}
        active = ActiveRecording(experiment, recording, recorder, settings, secrets, earlier)
        try:
            yield active
        except KeyboardInterrupt:
            context.reporter.warn(f"{experiment} keeps what was measured; --resume does the rest")
            raise
        for name in [*earlier, *active.point_ids][:1]:
            recorder.finish(name)


def command_line(action: str, cid: str, flags: Mapping[str, Any]) -> str:
    """The ``ck`` command that a user would type for these flags."""
    words = [
        f"--{name}={json.dumps(value) if isinstance(value, list) else as_text(value)}"
        for name, value in flags.items()
        if name != "arguments" and value is not None
    ]
    rest = f" -- {flags['arguments']}" if flags.get("arguments") else ""
    return shlex.join(["ck", action, cid, *words]) + rest


def _from_environment(choices: Mapping[str, Any]) -> dict[str, Any]:
    """The choices, with each hidden one taken whole from the variable of its name."""
    restored = dict(choices)
    for key, value in choices.items():
        if HIDDEN in as_text(value):
            if isinstance(value, list):
                raise CkError(f"the values of --{key} were not recorded", hint="give them again")
            last = key.rpartition(".")[2]
            name = last if "env." in key or last in os.environ else last.upper()
            if name not in os.environ:
                message = f"{key} holds a secret, which is not recorded, and {name} is not set"
                raise CkError(message, hint=f"export {name} with the whole value of {key}")
            restored[key] = os.environ[name]
    return restored


def _latest(experiment: Entry, stamp: str) -> tuple[Path, RecordingFile] | None:
    for path in reversed(recording_files(experiment)):
        with contextlib.suppress(CkError):
            if (content := load_file(path)).recording.details.get("plan") == stamp:
                return Path(path), content
    return None


def _obstacles(content: RecordingFile, secrets: Secrets, inherits: bool) -> list[str]:
    """Why new samples could not stand beside those of a recording."""
    found = content.damage[:1]
    for point in content.points:
        if point.has_hidden_sweep:
            found.append("the values of its sweep are secrets, and cannot be matched")
        if inherits and point.samples and INHERITED in point.provenance:
            now = inherited(secrets, point.provenance.get("variables", ()))
            found += changes(point.provenance, {**point.provenance, INHERITED: now})
    return list(dict.fromkeys(found))
