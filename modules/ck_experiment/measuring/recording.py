"""One command's recording: starting or resuming it, and the points that belong to it."""

from __future__ import annotations

import contextlib
import json
import shlex
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ck import CkError, Context, Entry, as_text
from ck_experiment.measuring.jobs import PointJob, Settings
from ck_experiment.measuring.sweeps import Choices, option_key
from ck_experiment.measuring.versions import Version, from_environment
from ck_experiment.provenance.commits import recording_id_at
from ck_experiment.provenance.describe import changes, inherited, source_digest
from ck_experiment.provenance.revisions import repo_states, repository_of
from ck_experiment.records.experiments import open_experiment, recording_files
from ck_experiment.records.file_format import MARKS_END, RecordingFile, load_file
from ck_experiment.records.points import INHERITED, Point, Recording
from ck_experiment.records.recorder import FileRecorder, Recorder, save_recording
from ck_package import digest
from ck_repo import HIDDEN, Secrets


@dataclass(frozen=True)
class ActiveRecording:
    """A recording being written. ``earlier`` holds, by id, its points from before a resume."""

    experiment: Entry
    recording: Recording
    recorder: Recorder
    settings: Settings
    secrets: Secrets
    earlier: dict[str, Point] = field(default_factory=dict)
    started: list[PointJob] = field(default_factory=list)

    def job(self, version: Version, choices: Choices) -> PointJob:
        """A job that goes on from its point's earlier samples, unless that point failed."""
        unstated = dict.fromkeys(self.recording.details.get("secrets", ()), HIDDEN)
        job = version.job(self.recording, unstated | choices, self.settings, self.secrets)
        self.started.append(job)
        cases = {p.case: p for p in self.earlier.values() if p.details.get("of") == job.point.id}
        if cases and all(map(self.settings.is_met, cases.values())):  # else they start over
            job.cases, job.point.complete = cases, True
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
                job.cases = None
        return jobs


def experiment_for(context: Context, record_uoa: str, program: Entry) -> Entry:
    """The experiment that is named, or else the program's own. ``REPO::`` names only its repo."""
    name = record_uoa or program.checked_meta().get("record_uoa") or program.name
    return open_experiment(context, name + program.name if name.endswith("::") else name)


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
    details: Mapping[str, Any] | None = None,
) -> Iterator[ActiveRecording]:
    """Start or resume a recording.

    ``plan`` holds the flags that decide what is measured, and ``effort`` those that do not.

    Only a recording of the same plan, goal and ``compared`` versions is resumed. ``inherits`` says
    that the program gets this process's variables and affinity, which must then be the same too.
    """
    from_environment(plan)  # to fail before a recording is begun
    experiment = experiment_for(context, record_uoa, program)
    plan = {**plan, **{option_key(program, k): v for k, v in settings.measuring_flags().items()}}
    secrets, source = Secrets(program, plan), source_digest(program)
    plan = {**secrets.hide_choices(plan), **settings.goal_flags()}
    is_bare = program.project and not program.project.file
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
        details = {
            **(details or {}),
            **settings.criteria.details(),
            **({"is_command": True} if is_bare else {}),
            "plan": stamp,
            "program_uid": program.uid,
            "source": source,
            "protocol": settings.protocol(),
            MARKS_END: True,
            **secrets.details,
            **({"secrets": hidden} if hidden else {}),
        }
        flags = {**plan, **(effort or {}), **settings.flags()}
        if commit := details.get("commit"):
            flags[option_key(program, "commits")] = f"{commit[:12]}~..{commit[:12]}"
        repos = (
            {program.repo.name: {"commit": commit, "diff": ""}}
            if commit
            else repo_states([program])
        )
        flags[option_key(program, "max_repetitions")] = settings.max_repetitions
        recording = Recording.new(
            kind,
            subject,
            command=command_line(kind, "" if is_bare else subject, flags),
            goal=settings.goal,
            provenance={"repos": secrets.hide(repos)},
            details=details,
        )
        if commit:  # or else what was filled in last would pass for the latest result
            recording = replace(recording, id=recording_id_at(repository_of(program.repo), commit))
        path = save_recording(experiment, recording)
    with contextlib.closing(FileRecorder(experiment, path, context.reporter)) as recorder:
        earlier = {point.id: point for point in points}
        active = ActiveRecording(experiment, recording, recorder, settings, secrets, earlier)
        try:
            yield active
        except KeyboardInterrupt:
            context.reporter.warn(f"{experiment} keeps what was measured; --resume does the rest")
            raise
        for job in active.started:
            if job.cases is not None and job.point.id in earlier:
                del earlier[job.point.id]
                recorder.withdraw(job.point.id)
        if last := recorder.last or next(iter(earlier.values()), None):
            recorder.finish(last.id)
    if not last:  # no case was selected, and a gate would take an empty recording for a killed one
        path.unlink(missing_ok=True)


def command_line(action: str, cid: str, flags: Mapping[str, Any]) -> str:
    """The ``ck`` command that a user would type for these flags."""
    words = [
        f"--{name}={json.dumps(value) if isinstance(value, list) else as_text(value)}"
        for name, value in flags.items()
        if name != "arguments" and value is not None
    ]
    rest = f" -- {flags['arguments']}" if flags.get("arguments") else ""
    return shlex.join(["ck", action, *filter(None, [cid]), *words]) + rest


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
