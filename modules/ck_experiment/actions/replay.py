"""``ck replay``."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ck import Cid, CkError, Context, Entry, NotFound, action
from ck_experiment.analysis.criteria import check_min_effect
from ck_experiment.analysis.filters import flaws_behind
from ck_experiment.analysis.verdicts import compare_samples
from ck_experiment.measuring.jobs import CURRENT, Settings
from ck_experiment.measuring.recording import command_line
from ck_experiment.measuring.rounds import RoundRunner
from ck_experiment.measuring.sweeps import VERSION, parameter_name
from ck_experiment.measuring.versions import Version
from ck_experiment.provenance.describe import changes
from ck_experiment.records.experiments import open_experiment, read_points
from ck_experiment.records.points import FILES_CHANGED, Goal, Point, Recording, label
from ck_experiment.records.recorder import Recorder, save_recording
from ck_experiment.statistics.pareto import front
from ck_experiment.statistics.summaries import Summary, number_text, summaries
from ck_program import command_context
from ck_repo import Secrets

_LEAST_REPETITIONS = 5
_STILL_TRUE = ("program_uid", "protocol", "not_secret", "is_command")


@dataclass(frozen=True)
class Replayed:
    """The result of ``ck replay``. ``holds`` is ``None`` after emulation or too few values."""

    point: str
    params: dict[str, Any]
    changes: list[str]
    statistics: dict[str, Summary]
    holds: bool | None = None
    verdict: str = ""
    ratio: float | None = None
    _conclusion: str = ""

    def view(self) -> Iterator[str]:
        yield f"Point {self.point} {label(self.params)}".rstrip()
        yield "Changed since:" if self.changes else "Nothing that was recorded has changed."
        yield from (f"  {change}" for change in self.changes)
        yield from filter(None, [self._conclusion])
        if self.verdict in ("better", "worse") and not self.changes:
            yield "So the likely cause is the machine's state: other work, heat or clocks."


@action("replay", module="experiment")
def replay(
    context: Context,
    cid: Cid,
    *,
    point: str = "",
    repetitions: int | None = None,
    target: str = "",
    minimize: str = "",
    maximize: str = "",
    min_effect: float = 0.02,
    fail_on_regression: bool = False,
    record_uoa: str = "",
) -> Replayed:
    """Measure a recorded point again, and say what has changed and whether its result holds.

    Args:
        point: Its id, which ck show lists, instead of the best point of the last recording.
        repetitions: Timed runs, instead of as many as were recorded.
        target: Where to run, instead of the recorded machine.
        minimize: The result to judge by, instead of the recording's own.
        maximize: The same, for one of which more is better.
        min_effect: The smallest change that matters, as a fraction.
        fail_on_regression: Fail if the result is now worse, or cannot be judged.
        record_uoa: An experiment to record the new measurement in, as [REPO::]NAME.

    Example:
        ck replay experiment:train-bench
    """
    check_min_effect(min_effect, context.reporter)
    experiment, chosen = context.store.entry(cid), Goal.chosen(minimize, maximize)
    old = _choose(experiment, list(read_points(context, experiment)), point, chosen)
    for flaw in flaws_behind(experiment, [old], {}):
        if fail_on_regression:
            raise CkError(f"cannot judge: {flaw}")
        context.reporter.warn(flaw)
    settings = _settings(old, chosen or old.recording.goal or Goal(), repetitions)
    scratch = contextlib.ExitStack()
    version = _version(context, old, scratch)
    destination = open_experiment(context, record_uoa) if record_uoa else None
    command = command_line("replay", str(cid), {"point": old.id, "target": target or None})
    recording = Recording.new(
        "replay",
        old.recording.subject,
        command=command,
        goal=settings.goal,
        details={k: v for k, v in old.recording.details.items() if k in _STILL_TRUE},
    )
    declared = version.program.meta.get("params", {})
    gone = [
        key for key in old.params if parameter_name(version.program, key) not in ("", *declared)
    ]
    choices = {key: value for key, value in old.params.items() if key not in gone}
    choices |= {"target": target} if target else {}
    job = version.job(recording, choices, settings, Secrets(version.program, choices))
    with scratch, RoundRunner(settings, Recorder(), context.reporter) as runner:
        runner.measure([job])
    if destination:
        save_recording(destination, recording, [job.point])
    differences = [f"parameter {key}: gone" for key in gone]
    result = _judge(old, job.point, differences, settings.goal, min_effect)
    for warning in job.point.warnings:
        context.reporter.warn(warning)
    if job.point.error:
        raise CkError(f"the point fails now: {job.point.error}", result=result)
    if fail_on_regression and result.verdict == "worse":
        raise CkError(f"{settings.goal.name} is worse than was recorded", result=result)
    if fail_on_regression and result.holds is None:
        raise CkError(f"cannot judge whether {settings.goal.name} is worse", result=result)
    return result


def _choose(experiment: Entry, points: list[Point], wanted: str, goal: Goal | None) -> Point:
    if wanted:
        found = [point for point in points if point.id.startswith(wanted)]
        if len({point.id for point in found}) != 1:
            count = "several points" if found else "no point"
            hint = f"ck show experiment:{experiment.name} lists them"
            raise NotFound(f"{experiment} has {count} with the id {wanted}", hint=hint)
        return found[-1]
    if not points:
        raise CkError("\n".join([f"{experiment} has no points", *flaws_behind(experiment, (), {})]))
    last = [point for point in points if point.recording is points[-1].recording]
    aim = goal or last[0].recording.goal or Goal()
    return next(iter(front(last, [aim])), last[-1])


def _settings(old: Point, goal: Goal, repetitions: int | None) -> Settings:
    stated = old.recording.details.get("protocol", {})
    kept = {name: stated[name] for name in ("warmups", "cooldown_s", "timeout_s") if name in stated}
    if repetitions is None:
        repetitions = max(len(old.samples), _LEAST_REPETITIONS)
    return Settings(goal, repetitions, counters=tuple(stated.get("counters", ())), **kept)


def _version(context: Context, old: Point, scratch: contextlib.ExitStack) -> Version:
    """The version that a point measured, found by UID in case the program was renamed."""
    subject = Cid.parse(old.recording.subject)
    if subject.module != "program":
        raise CkError(f"only a program's point can be replayed, and this is of {subject}")
    uid = str(old.recording.details.get("program_uid") or subject.entry)
    if old.recording.details.get("is_command"):
        words, prepare = shlex.split(old.params["arguments"]), old.params.get("prepare", "")
        values = {key.removeprefix("params."): [value] for key, value in old.params.items()}
        context, program = command_context(context, words, prepare, values)
    else:
        by_uid = next(context.store.entries(subject._replace(entry=uid)), None)
        program = by_uid or context.store.entry(subject)
    name = str(old.params.get(VERSION, ""))
    if name in ("", CURRENT):
        return Version.current(context, program, name)
    return Version.named(context, program, name, scratch, old.details.get("commit", ""))


def _judge(
    old: Point, new: Point, differences: list[str], goal: Goal, min_effect: float
) -> Replayed:
    if "source" in new.provenance:  # else it could not even be built
        differences += changes(old.provenance, new.provenance)
    result = Replayed(old.id, old.params, differences, summaries(new))
    before, after = old.values(goal.name), new.values(goal.name)
    if not after:
        return replace(result, holds=bool(old.error))
    if not before:
        return replace(
            result,
            holds=False if old.error else None,
            _conclusion=f"It runs now, and had no {goal.name} before.",
        )
    if old.emulated or new.emulated:
        return replace(result, _conclusion="Its checks pass. Emulated timings are not compared.")
    if FILES_CHANGED in (*old.warnings, *new.warnings):
        return replace(result, _conclusion=f"It cannot be judged: {FILES_CHANGED}.")
    change = compare_samples(before, after, goal, min_effect=min_effect)
    result = replace(result, verdict=change.verdict, ratio=change.ratio)
    course = f"{goal.name} was {number_text(change.old)} and is {number_text(change.new)}"
    if not change.conclusive:
        doubt = f"There are too few repetitions to tell whether the result holds: {course}."
        return replace(result, _conclusion=doubt)
    if change.verdict == "same":
        return replace(result, holds=True, _conclusion=f"The result holds: {course}.")
    conclusion = f"The result does not hold: {course}, which is {change.verdict}."
    return replace(result, holds=False, _conclusion=conclusion)
