"""What ``ck place`` was asked to place: a cost graph, or a real model with a machine to run it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ck import Cid, CkError, Context
from ck_model import Plan, checked_arena, load_plan, parse_device, place
from ck_placement.cost_graph import read_expert, read_graph
from ck_placement.problem import Placement, Problem
from ck_placement.profiles import HOST, Profile, problem_from
from ck_placement.trainer import Trainer

_USUAL_ACCELERATOR = "opencl:0"


@dataclass(frozen=True)
class Subject:
    """A problem to place. Only a real model has a ``trainer``."""

    problem: Problem
    expert: Placement | None = None
    trainer: Trainer | None = None


def cost_graph(graph: Path, expert: Path | None) -> Subject:
    problem = read_graph(graph)
    return Subject(problem, read_expert(expert, problem) if expert else None)


@dataclass(frozen=True)
class Model:
    """An entry or an ONNX file, with the options of ``ck place`` that only these have."""

    cid: Cid
    graph: Path | None = None
    devices: Sequence[str] = ()
    batch_size: int = 128
    threads: int | None = None
    target: str = ""

    @contextlib.contextmanager
    def profiled(self, context: Context, expert: Path | None = None) -> Iterator[Subject]:
        """Profile the model, and keep its machine connected for as long as the block runs."""
        # The host comes first, since its loss is the one that the others must reach.
        names = sorted(dict.fromkeys(map(parse_device, self.devices)), key=lambda n: n != HOST)
        plan = load_plan(context, self.cid, self.graph, self.batch_size)
        checked_arena(plan)
        experts_plan = place(plan, HOST, expert) if expert else None
        with Trainer.on(context, self.target, self._params(context)) as trainer:
            problem = problem_from(plan, _profiles(context, trainer, names))
            split = _split_of(experts_plan, problem, str(expert)) if experts_plan else None
            yield Subject(problem, split, trainer)

    def _params(self, context: Context) -> dict[str, object]:
        params: dict[str, object] = {"batch_size": self.batch_size}
        if self.threads is not None:
            params["threads"] = self.threads
        if self.graph:
            return params | {"graph": str(self.graph)}
        return params | {"model": context.store.entry(self.cid).uid}


def _profiles(context: Context, trainer: Trainer, names: Sequence[str]) -> dict[str, Profile]:
    """Profile each device. One that was named must work; the usual accelerator is only tried."""
    profiles = {}
    for name in names or (HOST, _USUAL_ACCELERATOR):
        context.reporter.note(f"Profiling {name}")
        try:
            profiles[name] = trainer.profile(name)
        except CkError as error:
            if names or name == HOST:
                raise
            context.reporter.warn(error.message)
    return profiles


def _split_of(plan: Plan, problem: Problem, source: str) -> Placement:
    names, placement = [device.name for device in problem.devices], []
    for group in problem.groups:
        first, *others = (plan.operations[index] for index in group)
        for other in others:
            if other.device != first.device:
                raise CkError(f"{source}: {first.id} and {other.id} must share a device")
        if first.device not in names:
            raise CkError(f"{source}: {first.id} is on {first.device}, which is not in --devices")
        placement.append(names.index(first.device))
    return tuple(placement)
