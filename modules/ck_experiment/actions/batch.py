"""The recordings of one ``ck benchmark``: one for each program, or for each commit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ck import CkError, Context, as_list
from ck_experiment.actions.measured import Benchmarked, Recorded
from ck_experiment.analysis.criteria import INSTRUCTIONS
from ck_experiment.analysis.verdicts import (
    Comparison,
    NothingToPair,
    compare_points,
)
from ck_experiment.history import backfill
from ck_experiment.history.backfill import PastOptions
from ck_experiment.measuring.jobs import PointJob, Settings, is_baseline
from ck_experiment.measuring.programs import Subject
from ck_experiment.measuring.recording import ActiveRecording, experiment_for, recording_into
from ck_experiment.measuring.rounds import RoundRunner
from ck_experiment.measuring.sweeps import VERSION
from ck_experiment.measuring.versions import Version
from ck_package import digest
from ck_platform import Host
from ck_program import Case, NoCaseMatches, Selection
from ck_repo import Secrets

if TYPE_CHECKING:
    from ck_experiment.cluster.client import Cluster


class Batch:
    """Measures a command's programs one after the other, each into a recording of its own."""

    def __init__(
        self, record_uoa: str, resume: bool, against: str, cluster: Cluster | None, inherits: bool
    ) -> None:
        self._record_uoa, self._resume, self._against = record_uoa, resume, against
        self._cluster, self._inherits = cluster, inherits
        self._settings: list[Settings] = []
        self._no_cases: CkError = NoCaseMatches("no case matches --cases")
        self._done: list[Recorded] = []

    @property
    def recorded(self) -> list[Recorded]:
        if not self._done:
            raise self._no_cases
        return self._done

    def record(self, subject: Subject, settings: Settings, versions: list[Version]) -> None:
        details = {"batch": self._done[0].points[0].recording.batch} if self._done else {}
        if recorded := self._recorded(subject, settings, versions, details, self._resume):
            self._done.append(recorded)
            self._settings.append(settings)

    def fill_in(
        self, context: Context, past: PastOptions, programs: list[tuple[Subject, Settings]]
    ) -> Benchmarked:
        """Measure earlier commits, passing over those that cannot be."""
        skipped: dict[str, str] = {}
        host = Host().describe().summary()
        for subject, settings in programs:
            commits = past.of(subject.program)
            experiment = experiment_for(subject.context, self._record_uoa, subject.program)
            asked = [subject.sweep.flags(), settings.goal_flags(), settings.measuring_flags()]
            hidden = [Secrets(subject.program, asked[0]).hide_choices(each) for each in asked]
            plan = digest(subject.program.name, hidden, host.get("cpu"), host.get("cores"))
            earlier, done = backfill.recorded(experiment, plan), {}
            for number, commit in enumerate(backfill.in_passes(commits), 1):
                file = earlier.get(commit)
                is_met = file and all(
                    settings.is_met(p) or (p.error and not self._resume) for p in file.points
                )
                try:
                    if file and file.is_finished and is_met:
                        goals = settings.criteria.goals
                        recorded = Recorded(str(experiment), file.recording.id, goals, file.points)
                    else:
                        context.reporter.note(f"Measuring {commit[:8]}, {number} of {len(commits)}")
                        recorded = self._at_commit(subject, settings, commit, plan, bool(file))
                    if all(point.error for point in recorded.points):
                        raise CkError(recorded.points[0].error)
                    done[commit] = recorded
                except CkError as error:
                    skipped[commit] = str(error)
            self._done += [done[commit] for commit in commits if commit in done]
        if not self._done:
            raise CkError(f"no commit could be measured: {[*skipped.values()][-1]}")
        for commit, cause in skipped.items():
            context.reporter.warn(f"skipped {commit[:8]}: {cause.splitlines()[0]}")
        return replace(Benchmarked.of(self._done), skipped=skipped, _is_past=True)

    def _at_commit(
        self, subject: Subject, settings: Settings, commit: str, plan: str, resume: bool
    ) -> Recorded:
        with ExitStack() as stack:
            version = Version.named(subject.context, subject.program, "", stack, commit)
            version.program.checked_meta()
            details = {"commit": commit, backfill.BACKFILL: plan}
            if recorded := self._recorded(subject, settings, [version], details, resume):
                return recorded
        raise self._no_cases

    def _recorded(
        self,
        subject: Subject,
        settings: Settings,
        versions: list[Version],
        details: Mapping[str, Any],
        resume: bool,
    ) -> Recorded | None:
        recording = recording_into(
            subject.context,
            self._record_uoa,
            "benchmark",
            subject.program,
            settings,
            plan={**subject.sweep.flags(), "against": self._against or None},
            resume=resume,
            compared=versions if self._against or versions[0].checkout else (),
            inherits=self._inherits,
            details=details,
        )
        with recording as active:
            groups = [active.jobs(versions, choices) for choices in subject.combinations]
            self._measure(subject.context, active, groups)
        if not (points := [point for group in groups for job in group for point in job.points]):
            return None
        goals = settings.criteria.among({n for p in points[:1] for n in p.characteristics}).goals
        return Recorded(str(active.experiment), active.recording.id, goals, points)

    def compare(self) -> Comparison:
        parts = []
        for recorded, settings in zip(self.recorded, self._settings, strict=True):
            old, new = ([p for p in recorded.points if is_baseline(p) == s] for s in (True, False))
            criteria, alpha = settings.criteria, settings.alpha
            try:
                parts.append(compare_points(old, new, criteria, alpha=alpha, ignore=VERSION))
            except NothingToPair as error:
                parts.append(Comparison(settings.goal, [], error.unpaired, {}))
        return Comparison.joined(parts)

    def failures(self, context: Context) -> list[str]:
        """Warn of what is in doubt, and say what has failed."""
        found = []
        for recorded in self.recorded:
            recorded.warn(context.reporter)
            # A case that this change has mended is no failure of it.
            if failed := [
                p for p in recorded.points if p.error and not (p.case and is_baseline(p))
            ]:
                found.append(recorded.failure(failed))
        return found or list(dict.fromkeys(self._without_effect()))

    def _without_effect(self) -> Iterator[str]:
        """The patterns and thresholds that met nothing, which only the runs could show."""
        points = [point for recorded in self.recorded for point in recorded.points]
        cases = [Case(name) for name in {point.case for point in points}]
        known = {INSTRUCTIONS, "peak_memory_mb", *(n for p in points for n in p.characteristics)}
        for settings in self._settings:
            if settings.cases and not Selection(settings.cases.replace(",", "?")).among(cases):
                unmet: Iterable[str] = (
                    each for each in as_list(settings.cases) if not Selection(each).among(cases)
                )
                yield from (f"--cases: no case matches {pattern}" for pattern in unmet)
            elif not settings.cases:
                unmet = settings.criteria.unused_patterns([case.name for case in cases])
                yield from (f"the threshold of {pattern} matches no case" for pattern in unmet)
                yield from (
                    f"a threshold names {name}, which no case has"
                    for name in settings.criteria.limited - known
                )

    def _measure(
        self, context: Context, active: ActiveRecording, groups: list[list[PointJob]]
    ) -> None:
        due = [[job for job in group if not job.point.complete] for group in groups]
        if kept := sum(len(job.points) for group in groups for job in group if job.point.complete):
            context.reporter.note(f"Keeping {kept} points that are already measured")
        if self._cluster:
            self._cluster.measure(list(filter(None, due)), active.settings, active.recorder)
            return
        with RoundRunner(active.settings, active.recorder, context.reporter) as runner:
            runner.measure([job for group in due for job in group])
        for error in runner.failures.values():
            self._no_cases = error if isinstance(error, NoCaseMatches) else self._no_cases
