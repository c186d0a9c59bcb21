"""``ck compare``: whether one experiment's results are better or worse than another's."""

from __future__ import annotations

from collections.abc import Mapping

from ck import Cid, CkError, Context, Entry, action
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.filters import chosen_points, flaws_behind, why_empty
from ck_experiment.analysis.pairing import pair_up
from ck_experiment.analysis.verdicts import REPAIR, Comparison, compare_points
from ck_experiment.records.experiments import MODULE, address
from ck_experiment.records.points import Point
from ck_experiment.report.ci import CiFiles


@action("compare", module=MODULE, featured=3)
def compare(
    context: Context,
    cid: Cid,
    *other: str,
    minimize: str = "",
    maximize: str = "",
    min_effect: float | None = None,
    thresholds: Mapping[str, str] | None = None,
    alpha: float = 0.05,
    fail_on_regression: bool = False,
    where: Mapping[str, str] | None = None,
    old: Mapping[str, str] | None = None,
    new: Mapping[str, str] | None = None,
    files: CiFiles,
) -> Comparison:
    """Say whether each point of a new experiment is better or worse than in an old one.

    Points pair up by the choices that vary within either side, and the latest recording of each
    counts. Given one experiment, --old and --new pick the two sides from it.

    Args:
        minimize: The characteristics, as A,B, of which less is better. By default, what the new
            side was recorded for, else execution_time.
        maximize: Those of which more is better.
        min_effect: The smallest change that matters, as a fraction. By default, what
            was recorded, else 0.02, or 0.005 for instructions.
        thresholds: The same for the cases that a pattern matches: '--thresholds.BM_sort*=0.2'.
        alpha: The accepted chance of calling any of the points different by mistake.
        fail_on_regression: Fail if a point is worse, newly fails, or cannot be judged.
        where: Conditions on both sides, as for ck show experiment.
        old: Conditions on the old side, as in --old.flags=-O1.
        new: Conditions on the new side.

    Example:
        ck compare experiment:before experiment:after --minimize=execution_time
        ck compare experiment:flags --old.flags=-O1 --new.flags=-O2
    """
    criteria = Criteria.asked(minimize, maximize, min_effect, thresholds, context.reporter)
    if len(other) > 1 or not (other or old or new):
        hint = "name two experiments, or one with --old.NAME=VALUE and --new.NAME=VALUE"
        raise CkError("compare needs two sides", hint=hint)
    old_entry = context.store.entry(cid)
    new_entry = context.store.entry(address(other[0])) if other else old_entry
    old_where, new_where = ({**(where or {}), **(side or {})} for side in (old, new))
    try:
        before, after = _side(context, old_entry, old_where), _side(context, new_entry, new_where)
        if not other:
            # A side without conditions is all that the other leaves.
            before = before if old else _without(before, after)
            after = after if new else _without(after, before)
            _check_disjoint(before, after)
        for pattern in criteria.unused_patterns({point.case for point in (*before, *after)}):
            raise CkError(f"--thresholds.{pattern} matches no case")
        comparison = compare_points(before, after, criteria, alpha=alpha)
    except CkError as error:
        files.write_failure(error)
        if not (flaws := flaws_behind(new_entry, (), new_where)):
            raise
        raise CkError("\n".join([*flaws, error.message]), hint=REPAIR, code=error.code) from error
    pairs = [(p.old, p.new) for p in pair_up(before, after) if p.old and p.new]
    # In a series, a night that was lost leaves the one before it as the baseline.
    flaws = flaws_behind(old_entry, [p for p, _ in pairs], old_where, or_later=bool(other or old))
    flaws += flaws_behind(new_entry, [p for _, p in pairs], new_where)
    flaws = list(dict.fromkeys(flaws))
    files.write(comparison, after, flaws)
    if fail_on_regression:
        comparison.gate(comparison, flaws)
    for flaw in flaws:
        context.reporter.warn(flaw)
    return comparison


def _side(context: Context, entry: Entry, where: Mapping[str, str]) -> list[Point]:
    if points := list(chosen_points(context, entry, where)):
        return points
    raise CkError(why_empty(entry, where))


def _check_disjoint(before: list[Point], after: list[Point]) -> None:
    if not (before and after):
        message = f"no point is left for the {'new' if before else 'old'} side"
        raise CkError(message, hint="--old and --new must choose different points")
    if len(_without(before, after)) < len(before):
        raise CkError("--old and --new must choose different points", hint="narrow one of them")


def _without(points: list[Point], others: list[Point]) -> list[Point]:
    taken = {(point.recording.id, point.id) for point in others}
    return [point for point in points if (point.recording.id, point.id) not in taken]
