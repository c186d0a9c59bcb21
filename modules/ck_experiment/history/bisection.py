"""Culprit the commit at which a result got worse, by measuring each candidate beside a good one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from ck import CkError, Reporter
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.verdicts import PointComparison, compare_points
from ck_experiment.measuring.jobs import CURRENT, Settings, is_baseline
from ck_experiment.measuring.programs import Subject
from ck_experiment.measuring.rounds import Doubt, RoundRunner
from ck_experiment.measuring.sweeps import CASE, VERSION, option_key
from ck_experiment.measuring.versions import Version
from ck_experiment.provenance.commits import descent, first_parents
from ck_experiment.records.points import Point, Recording
from ck_experiment.records.recorder import Recorder
from ck_experiment.statistics.significance import shift
from ck_platform import ConnectionLost
from ck_repo import Git, Secrets

_SURE = 0.002  # the chance of a wrong turn at one look
_LEAST_SHARE, _MOST_SHARE = 1 / 3, 1.5


class Broken(CkError):
    """A commit does not build or run."""


@dataclass(frozen=True)
class Culprit:
    """The ``suspects`` hold the change: one, unless those before it could not be measured."""

    before: str
    suspects: list[str]
    change: PointComparison
    share: float
    """How much of the whole change that is, by logarithms."""

    @property
    def is_abrupt(self) -> bool:
        return self.change.verdict == "worse" and self.share >= _LEAST_SHARE


class Bisection:
    """Measures one program's commits in pairs, none of which is recorded."""

    def __init__(self, subject: Subject, settings: Settings, git: Git, reporter: Reporter) -> None:
        self._subject, self._settings, self.git, self._reporter = subject, settings, git, reporter
        self._choices = dict(subject.combinations[0])
        self.skipped: dict[str, str] = {}

    def compare_ends(self, good: str, bad: str) -> list[PointComparison]:
        """The verdict on every case and goal, as the gate would give it."""
        return self._compare(good, bad, None)

    def find(self, good: str, bad: str, worst: PointComparison) -> Culprit:
        """Follow one case and goal. If a merge brought the change, go on within its branch."""
        self._narrow(worst)
        whole = _size(self._measured(good, bad))
        commits = descent(self.git, good, bad)
        found = self._search(commits, whole, whole)
        if not found.is_abrupt and found.change.test != "exact":
            self._reporter.note("That commit explains little, so the search starts again")
            found = max(found, self._search(commits, whole, whole), key=lambda each: each.share)
        while found.share > _MOST_SHARE and (rest := self._after_revert(commits, found, whole)):
            self._reporter.note(f"{found.suspects[-1][:8]} was undone by {rest[0][:8]}")
            found = self._search(rest, whole, whole)
        while found.is_abrupt and (branch := self._merged_branch(found)):
            self._reporter.note(
                f"{found.suspects[0][:8]} is a merge, so the search goes on in its branch"
            )
            try:
                inner = self._search(branch, found.share * whole, whole)
            except Broken:
                break
            if not (inner.is_abrupt and inner.share > found.share / 2):
                break  # it took both sides of the merge
            found = inner
        return found

    def _narrow(self, worst: PointComparison) -> None:
        key, criteria = option_key(self._subject.program, CASE), self._settings.criteria
        self._choices |= {key: worst.params[key]} if key in worst.params else {}
        goal = next(goal for goal in criteria.goals if goal.name == worst.characteristic)
        only = Criteria(
            [goal], thresholds={"*": 0 if worst.test != "exact" else worst.threshold / 10}
        )
        self._settings = replace(self._settings, goal=goal, criteria=only, cases="")

    def _search(self, commits: list[str], size: float, whole: float) -> Culprit:
        """Where the first commit's result has moved by half of ``size``."""
        low, high = 0, len(commits) - 1
        while left := [n for n in range(low + 1, high) if commits[n] not in self.skipped]:
            middle = min(left, key=lambda n: abs(2 * n - low - high))
            name = f"{commits[middle][:8]}, of {high - low} left,"
            try:
                (change,) = self._compare(
                    commits[0], commits[middle], self._unsure_of_side(size / 2)
                )
            except Broken as error:
                if commits[middle] not in self.skipped:
                    raise
                self._reporter.note(f"{name} is skipped: {error.message.splitlines()[0]}")
                continue
            is_bad = _size(change) / size > 1 / 2
            self._reporter.note(
                f"{name} is {'bad' if is_bad else 'good'}: ratio {change.ratio:.3f}"
            )
            low, high = (low, middle) if is_bad else (middle, high)
        change = self._measured(commits[low], commits[high], whole)
        return Culprit(commits[low], commits[low + 1 : high + 1], change, _size(change) / whole)

    def _after_revert(self, commits: list[str], found: Culprit, whole: float) -> list[str]:
        """The commits from the one that took a large change back, if any did so wholly."""
        rest = commits[commits.index(found.suspects[-1]) :]
        if len(rest) < 3:
            return []
        revert = self._search(rest, (1 - found.share) * whole, whole).suspects[-1]
        (change,) = self._compare(commits[0], revert, self._unsure_of_side(whole / 2))
        is_good = _size(change) / whole < 1 / 2 and revert != commits[-1]
        return commits[commits.index(revert) :] if is_good else []

    def _merged_branch(self, found: Culprit) -> list[str]:
        """The commits that a merge brought, after the one from which they set out."""
        others = set(self.git.text("rev-parse", f"{found.suspects[0]}^@").split()) - {found.before}
        if len(found.suspects) > 1 or len(others) != 1:
            return []
        branch = first_parents(self.git, others.pop(), found.before)
        start = branch and self.git.commit_at(f"{branch[0]}^")
        return [start, *branch] if start else []

    def _measured(self, old: str, new: str, scale: float = 0) -> PointComparison:
        """A ratio that is known to within a fifth of ``scale``, or of its own size."""

        def is_vague(points: Sequence[Point]) -> bool:
            (change,) = self._judged(points)
            low, high = map(math.log, change.interval or (1e-9, 1))
            is_unproven = change.verdict == "same" and not low <= 0 <= high
            return is_unproven or (high - low) / 2 > abs(scale or _size(change)) / 5

        return self._compare(old, new, _while(is_vague))[0]

    def _unsure_of_side(self, midpoint: float) -> Doubt:
        def is_unsure(points: Sequence[Point]) -> bool:
            if self._judged(points)[0].test == "exact":
                return False
            name = self._settings.goal.name
            old, new = ([*map(math.log, point.values(name))] for point in points)
            return shift([value + midpoint for value in old], new, _SURE).p > _SURE

        return _while(is_unsure)

    def _compare(self, old: str, new: str, doubt: Doubt | None) -> list[PointComparison]:
        subject, settings = self._subject, self._settings
        recording = Recording.new("bisect", f"program:{subject.program.name}", goal=settings.goal)
        secrets = Secrets(subject.program, self._choices)
        with ExitStack() as stack:
            jobs = [
                self._version(commit, name, stack).job(recording, self._choices, settings, secrets)
                for commit, name in ((old, old), (new, CURRENT))
            ]
            with RoundRunner(settings, Recorder(), self._reporter) as runner:
                runner.time(runner.build(jobs), doubt)
        for failure in runner.failures.values():
            if isinstance(failure, ConnectionLost) or not any(job.points for job in jobs):
                raise failure
        for commit, job in zip((old, new), jobs, strict=True):
            if all(point.error for point in job.points):
                raise self._broken(
                    commit, job.points[0].error if job.points else "it has no such case"
                )
        return self._judged([point for job in jobs for point in job.points])

    def _judged(self, points: Sequence[Point]) -> list[PointComparison]:
        old, new = (
            [point for point in points if is_baseline(point) == side] for side in (True, False)
        )
        criteria, alpha = self._settings.criteria, self._settings.alpha
        return compare_points(old, new, criteria, alpha=alpha, ignore=VERSION).points

    def _version(self, commit: str, name: str, stack: ExitStack) -> Version:
        try:
            version = Version.named(
                self._subject.context, self._subject.program, name, stack, commit
            )
            version.program.checked_meta()
        except CkError as error:
            raise self._broken(commit, str(error)) from error
        return version

    def _broken(self, commit: str, cause: str) -> Broken:
        self.skipped[commit] = cause
        return Broken(f"{commit[:8]} cannot be measured: {cause}")


def _size(change: PointComparison) -> float:
    if not (change.ratio and change.ratio > 0 and (change.old or 0) > 0):
        raise CkError(f"{change.characteristic} is not above zero, so it has no ratio to follow")
    return math.log(change.ratio)


def _while(is_unsure: Callable[[Sequence[Point]], bool]) -> Doubt:
    def doubt(points: Sequence[Point]) -> set[str]:
        is_pair = len(points) == 2 and not any(point.error for point in points)
        return {point.id for point in points} if is_pair and is_unsure(points) else set()

    return doubt
