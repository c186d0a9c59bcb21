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
from ck_experiment.measuring.rounds import Protocol, QuietReporter, Trial
from ck_experiment.measuring.sweeps import VERSION, Choices, to_options, with_defaults
from ck_experiment.provenance.describe import changes, inherited, source_digest
from ck_experiment.provenance.revisions import Checkout, checked_out, repo_states
from ck_experiment.records.experiments import address, for_writing, log_files
from ck_experiment.records.file_format import MARKS_END, Log, load_log
from ck_experiment.records.points import INHERITED, Point, Recording
from ck_experiment.records.recorder import FileRecorder, Recorder, new_recording, point_id, save
from ck_package import digest
from ck_repo.secrets import HIDDEN, Secrets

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

    def trial(
        self, recording: Recording, choices: Choices, protocol: Protocol, secrets: Secrets
    ) -> Trial:
        params = with_defaults(self.program, choices | ({VERSION: self.name} if self.name else {}))
        recorded = secrets.hide_choices(params)
        point = Point(recording, point_id(recorded), recorded)
        if self.checkout:
            point.provenance = {"repos": {self.repo: {"commit": self.identity, "diff": ""}}}
            point.details = {"commit": self.identity}
        options = to_options(_from_environment(params), protocol.timeout_s)
        return Trial(point, self.context, self.program.cid, options, secrets, self.checkout)


@dataclass(frozen=True)
class Session:
    """``earlier`` holds, by id, the points that the recording had before it was resumed."""

    experiment: Entry
    recording: Recording
    recorder: Recorder
    protocol: Protocol
    secrets: Secrets
    earlier: dict[str, Point] = field(default_factory=dict)
    point_ids: list[str] = field(default_factory=list)

    def trial(self, version: Version, choices: Choices) -> Trial:
        """Its point needs no measuring if ``protocol.is_met``. One that failed starts afresh."""
        unstated = dict.fromkeys(self.recording.details.get("secrets", ()), HIDDEN)
        trial = version.trial(self.recording, unstated | choices, self.protocol, self.secrets)
        self.point_ids.append(trial.point.id)
        earlier = self.earlier.get(trial.point.id)
        if earlier and not earlier.error:
            vars(trial.point).update(vars(earlier), complete=self.protocol.is_met(earlier))
        return trial

    def rivals(self, versions: Sequence[Version], choices: Choices) -> list[Trial]:
        """A trial of each version. They keep only the rounds in which all of them took a turn."""
        trials = [self.trial(version, choices) for version in versions]
        if not all(trial.point.complete for trial in trials):
            rounds = min(len(trial.point.samples) for trial in trials)
            for trial in trials:
                trial.point.samples, trial.point.complete = trial.point.samples[:rounds], False
        return trials


@contextlib.contextmanager
def recording_into(
    context: Context,
    record_uoa: str,
    kind: str,
    program: Entry,
    protocol: Protocol,
    *,
    plan: Mapping[str, Any],
    resume: bool,
    effort: Mapping[str, Any] | None = None,
    compared: Sequence[Version] = (),
    inherits: bool = True,
) -> Iterator[Session]:
    """``plan`` holds the flags that decide what is measured, and ``effort`` those that do not.

    Only a recording of the same plan, goal and ``compared`` versions is resumed. ``inherits`` says
    that the program gets this process's variables and affinity, which must then be the same too.
    """
    _from_environment(plan)  # to fail before a recording is begun
    experiment = for_writing(context, address(record_uoa or program.name))
    secrets, source = Secrets(program, plan), source_digest(program)
    plan = {**secrets.hide_choices(plan), **protocol.goal.flag()}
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
        if recording.details.get("source") != source and any(_is_sound(p) for p in points):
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
            MARKS_END: True,
            **secrets.details,
        }
        details |= {"secrets": hidden} if hidden else {}
        recording = new_recording(
            kind,
            subject,
            command=command_line(kind, subject, {**plan, **(effort or {}), **protocol.flags()}),
            goal=protocol.goal,
            provenance={"repos": secrets.hide(repo_states([program]))},
            details={**details, "protocol": _stated(protocol)},
        )
        path = save(experiment, recording)
    with contextlib.closing(FileRecorder(experiment, path, context.reporter)) as recorder:
        earlier = {point.id: point for point in points}
        session = Session(experiment, recording, recorder, protocol, secrets, earlier)
        try:
            yield session
        except KeyboardInterrupt:
            context.reporter.warn(f"{experiment} keeps what was measured; --resume does the rest")
            raise
        for name in [*earlier, *session.point_ids][:1]:
            recorder.finish(name)


def command_line(action: str, cid: str, flags: Mapping[str, Any]) -> str:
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


def _is_sound(point: Point) -> bool:
    return point.complete and not point.error


def _stated(protocol: Protocol) -> dict[str, Any]:
    return {name: value for name, value in vars(protocol).items() if name != "goal"}


def _latest(experiment: Entry, stamp: str) -> tuple[Path, Log] | None:
    for path in reversed(log_files(experiment)):
        with contextlib.suppress(CkError):
            if (log := load_log(path)).recording.details.get("plan") == stamp:
                return Path(path), log
    return None


def _obstacles(log: Log, secrets: Secrets, inherits: bool) -> list[str]:
    """Why new samples could not stand beside those of a recording."""
    found = log.damage[:1]
    for point in log.points:
        if point.has_hidden_sweep:
            found.append("the values of its sweep are secrets, and cannot be matched")
        if inherits and point.samples and INHERITED in point.provenance:
            now = inherited(secrets, point.provenance.get("variables", ()))
            found += changes(point.provenance, {**point.provenance, INHERITED: now})
    return list(dict.fromkeys(found))
