"""The result of a search, how far to trust it, and the commands that apply it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import CkError, Context, Table
from ck_experiment.measuring.recording import ActiveRecording, command_line
from ck_experiment.measuring.sweeps import Choices, as_flags
from ck_experiment.records.points import Goal, Point, label
from ck_experiment.statistics.summaries import number_text, with_unit
from ck_experiment.tuning.problem import Problem
from ck_experiment.tuning.search import Search
from ck_package import Env, Registry
from ck_platform import host_target

_MAX_CROSSED = 3


@dataclass(frozen=True)
class Scored:
    id: str
    params: dict[str, Any]
    value: float


@dataclass(frozen=True)
class Tuned:
    """The result of ``ck autotune``. It has no ``default`` if that failed or is out of range."""

    experiment: str
    recording: str
    best: Scored
    default: Scored | None
    evaluations: int
    failed: int
    emulated: bool
    install: list[str]
    confirm: str
    _goal: Goal = field(default_factory=Goal)
    _searched: Sequence[str] = ()

    def view(self) -> Iterator[object]:
        shown = {"Best": self.best, **({"Default": self.default} if self.default else {})}
        rows = [(name, *(s.params.get(name) for s in shown.values())) for name in self._searched]
        rows.append((with_unit(self._goal.name), *(number_text(s.value) for s in shown.values())))
        yield Table(("", *shown), rows)
        if self.default == self.best:
            yield "Nothing beat the defaults."
        elif self.default and self.default.value:
            change = (self.best.value - self.default.value) / abs(self.default.value)
            yield f"{self._goal.name} is {change:+.1%} from the defaults."
        if self.emulated:
            yield "Emulated timings say nothing of a device."
        failed = f", of which {self.failed} failed" if self.failed else ""
        yield f"Recorded {self.evaluations} evaluations in {self.experiment}{failed}"
        if self.default != self.best:
            yield f"The best of many is partly luck. Confirm it with:\n  {self.confirm}"
        if self.install:
            yield "\n  ".join(["Install it with:", *self.install])


def make_result(
    context: Context, active: ActiveRecording, problem: Problem, search: Search
) -> Tuned:
    def searched(point: Point) -> Choices:
        return {name: point.params.get(name) for name in problem.searched}

    def scored(point: Point) -> Scored:
        return Scored(point.id, point.params, search.value(point))

    goal, points = active.settings.goal, list(search.points.values())
    failed = [point for point in points if point.error]
    cause = f"the first at {label(searched(failed[0]))}: {failed[0].error}" if failed else ""
    if (best := search.best()) is None:
        raise CkError(
            f"all {len(points)} points failed, {cause}" if failed else "nothing was tried"
        )
    default = search.ranked(problem.default)
    if failed:
        context.reporter.warn(f"{len(failed)} of {len(points)} points failed, {cause}")
    for warning in _doubts(active, points, best, default):
        context.reporter.warn(warning)
    return Tuned(
        str(active.experiment),
        active.recording.id,
        scored(best),
        scored(default) if default else None,
        len(points),
        len(failed),
        best.emulated,
        list(_install_commands(context, best)),
        _confirm_command(
            problem.stated(best.params), default, active.recording.subject, goal.flag()
        ),
        goal,
        problem.searched,
    )


def _doubts(
    active: ActiveRecording, points: list[Point], best: Point, default: Point | None
) -> Iterator[str]:
    goal = active.settings.goal
    yield from best.warnings
    if not best.emulated and any(point.emulated for point in points):
        yield "emulated points are not ranked with real ones"
    if default and default is not best:
        winner, usual = (map(goal.cost, point.values(goal.name)) for point in (best, default))
        if max(winner) > min(usual):
            yield "the winner's runs overlap those of the defaults, so its lead may be noise"


def _install_commands(context: Context, winner: Point) -> Iterator[str]:
    """A ``ck install`` for each package that the winner was given options for."""
    envs = Registry(context).envs
    target_os = winner.provenance.get("target_os")
    target_os = None if target_os == host_target(context).name else target_os
    for dependency in winner.provenance.get("deps", {}).values():
        env = envs.get(dependency["uid"])
        if not env and dependency["options"]:
            options = ", ".join(dependency["options"])
            removed = ", now removed" if dependency["uid"] else ""  # else its options are secret
            context.reporter.note(f"The winner used {dependency['name']} ({options}){removed}")
        elif env and env.package_uid and (flags := _options(env)):
            chosen = {f"deps.{name}": winner.params.get(f"deps.{name}") for name in env.deps}
            flags |= {"target_os": None if env.toolchain else target_os, **chosen}
            yield command_line("install", f"package:{env.name}", flags)


def _options(env: Env) -> dict[str, Any]:
    if not env.origin or not (env.origin.params or env.origin.variables):
        return {}
    return {
        "tags": ",".join(env.origin.variations) or None,
        **{f"params.{name}": value for name, value in env.origin.params.items()},
        **{f"env.{name}": value for name, value in env.origin.variables.items()},
    }


def _confirm_command(
    winner: Choices, default: Point | None, cid: str, flags: Mapping[str, Any]
) -> str:
    """A ``ck benchmark`` of the winner, against the defaults if few choices differ."""
    usual = default.params if default else {}
    changed = {k: [usual[k], v] for k, v in winner.items() if usual.get(k, v) != v}
    crossed = changed if len(changed) <= _MAX_CROSSED else {}
    kept = {key: value for key, value in winner.items() if key not in crossed}
    sweeps = {f"sweep.{key}": values for key, values in crossed.items()}
    return command_line("benchmark", cid, {**as_flags(kept), **sweeps, **flags})
