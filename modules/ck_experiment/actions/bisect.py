"""``ck bisect``: the commit that made a result worse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ck import Cid, CkError, Context, action
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.verdicts import PointComparison
from ck_experiment.history.bisection import Bisection
from ck_experiment.measuring.effort import Effort
from ck_experiment.measuring.programs import subjects
from ck_experiment.measuring.rounds import QuietReporter
from ck_experiment.provenance.commits import first_parents, title
from ck_experiment.provenance.revisions import repository_of, resolved
from ck_package import declared_options
from ck_program import MEASURING_OPTIONS, LaunchOptions, NoCaseMatches, Place

_MOST_REPETITIONS = 320


@dataclass(frozen=True)
class Bisected:
    """The result of ``ck bisect``, whose ``outcome`` is found, ambiguous, gradual or absent.

    ``ratio`` is that of the ``commit``, or the ``suspects``, to what came before; ``overall`` is
    that of the two ends. ``skipped`` says why each commit could not be measured.
    """

    outcome: str
    commit: str | None
    ratio: float | None
    interval: tuple[float, float] | None
    overall: float | None
    params: dict[str, Any]
    characteristic: str
    suspects: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    _lines: list[str] = field(default_factory=list)

    def view(self) -> Iterator[str]:
        return iter(self._lines)


@action(
    "bisect",
    module="program",
    parameters=declared_options,
    yielding=(*MEASURING_OPTIONS, "good", "bad", "min_effect", "max_repetitions"),
)
def bisect(
    context: Context,
    cid: Cid,
    *,
    good: str = "",
    bad: str = "HEAD",
    minimize: str = "",
    maximize: str = "",
    min_effect: float | None = None,
    max_repetitions: int = _MOST_REPETITIONS,
    effort: Effort,
    place: Place,
    options: LaunchOptions,
) -> Bisected:
    """Find the commit that made a program slower, or worse in another result.

    It follows the case that is worst at --bad. Your checkout, index and HEAD stay as they are.

    Args:
        good: A revision from before the change.
        bad: A later one that has it.
        minimize: The results that matter, as A,B, instead of the program's own goals.
        maximize: The same, for those of which more is better.
        min_effect: The smallest change between the two that matters, as a fraction.
        max_repetitions: How far a commit that is in doubt is measured.
        repetitions: Timed runs of each commit before it is first judged.

    Example:
        ck bisect --good=HEAD~2 --bad=HEAD -- sh work.sh
    """
    if not good or effort.precision:
        message = "bisect sets its own precision" if good else "bisect needs --good=REVISION"
        raise CkError(message)
    asked = Criteria.asked(minimize, maximize, min_effect, None, context.reporter)
    chosen, reporter = subjects(context, cid, options, place, {}), QuietReporter(context.reporter)
    candidates: list[tuple[PointComparison, Bisection, str, str]] = []
    for subject in chosen:
        git = repository_of(subject.program.repo)
        ends = resolved(git, good), resolved(git, bad)
        if git.attempt("merge-base", "--is-ancestor", *ends) is None or not first_parents(
            git, bad, good
        ):
            raise CkError(
                f"{good} does not lead to {bad}", hint="--good must be an ancestor of --bad"
            )
        # A slowdown that the file accepts can still be looked for.
        criteria = asked.over(replace(subject.criteria, thresholds={}))
        settings = effort.settings(subject, criteria, max_repetitions, len(chosen))
        search = Bisection(subject, settings, git, reporter)
        try:
            candidates += [(change, search, *ends) for change in search.compare_ends(*ends)]
        except NoCaseMatches:
            if subject is chosen[-1] and not candidates:
                raise
    measured = [each for each in candidates if each[0].ratio] or candidates
    worst, search, old, new = min(measured, key=lambda each: each[0].rank())
    what = f"{worst.characteristic} of {worst.name or worst.subject}"
    result = Bisected("absent", None, None, None, worst.ratio, worst.params, worst.characteristic)
    if worst.verdict != "worse" or not worst.ratio:
        message = f"nothing is worse at {bad} than at {good}, so there is no change to find"
        raise CkError(message, hint=f"the nearest is {what}: {_ratio(worst)}", result=result)
    context.reporter.note(f"Following {what}: {_ratio(worst)}")
    found = search.find(old, new, worst)
    change, names = (
        found.change,
        [f"{commit} {title(search.git, commit)}" for commit in found.suspects],
    )
    result = replace(result, ratio=change.ratio, interval=change.interval, skipped=search.skipped)
    if not found.is_abrupt:
        message = f"the change in {what} is gradual: no commit was found to hold a third of it"
        hint = (
            f"it is halfway at {found.suspects[-1][:8]}; ck benchmark --commits measures them all"
        )
        raise CkError(message, hint=hint, result=replace(result, outcome="gradual"))
    result = replace(result, suspects=found.suspects)
    if names[1:]:
        lines = [
            f"{what} got worse in one of these, of which only the last can be measured:",
            *names,
        ]
        raise CkError("\n  ".join(lines), result=replace(result, outcome="ambiguous"))
    lines = [names[0], f"made {what} worse: {_ratio(change)}."]
    if found.share < 0.7:
        lines.append(f"That is {found.share:.0%} of the change; the rest is in other commits.")
    elif found.share > 1.5:
        lines.append(f"Later commits took a part of that back, and left {_ratio(worst)}.")
    return replace(result, outcome="found", commit=found.suspects[0], _lines=lines)


def _ratio(change: PointComparison) -> str:
    if change.ratio is None:
        return change.note or "no ratio"
    ends = " to ".join(f"{end - 1:+.1%}" for end in change.interval or ())
    return f"{change.ratio - 1:+.1%}" + (f" ({ends})" if ends else "")
