"""``ck place``."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

from ck import Cid, CkError, Context, action
from ck_experiment import command_line, open_experiment, require
from ck_placement.placement_file import check_destinations, unused_path, write_placement
from ck_placement.record import record
from ck_placement.result import Placed


@action("place", module="model")
def place(
    context: Context,
    cid: Cid,
    *,
    graph: Path | None = None,
    devices: Sequence[str] = (),
    objective: Literal["step_time", "throughput"] = "step_time",
    strategy: str = "default",
    seed: int = 0,
    time_limit: float = 30,
    budget: int | None = None,
    expert: Path | None = None,
    measure: bool = False,
    batch_size: int | None = None,
    threads: int | None = None,
    target: str = "",
    file: Path | None = None,
    record_uoa: str = "",
    report: Path | None = None,
) -> Placed:
    """Find which device should run each operation of a training step.

    Args:
        graph: An ONNX file, or a cost graph in .json or .yaml, to place instead of the entry.
        devices: Some of cpu, opencl[:N] and cuda[:N]; by default cpu, and opencl if it works.
        objective: What to minimise: the time of a step, or the load of the busiest device.
        strategy: default, rl, random or a plugin's. Only default falls back on a baseline.
        seed: Seed of the search.
        time_limit: Seconds for the search, without the profiling and the final measurements.
        budget: The most placements to evaluate.
        expert: A file with a placement of your own, to compare with.
        measure: Judge each placement by real steps, instead of the simulator.
        batch_size: Samples in each step; 128 unless given.
        threads: Threads for the operations on cpu; by default one for each CPU.
        target: Where to profile and measure: a machine entry, or an attached device's serial.
        file: Where to write the placement. For a model, placement.json or the next free name.
        record_uoa: The experiment to record in, as NAME or REPO::NAME; by default place-MODEL.
        report: Also write the experiment as this HTML page.

    Example:
        ck place model:branches --devices=cpu,opencl --report=branches.html
    """
    from ck_placement.placing import Placer, find_strategy
    from ck_placement.subjects import Model, cost_graph

    kind = find_strategy(context, strategy)
    placer = Placer(kind, objective, seed, time_limit, budget, measure)
    if not graph and not cid.entry:
        raise CkError("there is nothing to place", hint="write model:NAME, or --graph=FILE")
    name = graph.stem if graph else context.store.entry(cid).name
    running = _given(batch_size=batch_size, threads=threads, target=target)
    of_a_model = _given(devices=",".join(devices), measure=measure or None) | running
    costs = _cost_graph_file(graph, of_a_model)
    check_destinations([file or (None if costs else unused_path()), report], [graph, expert])
    if report:
        require("--report", matplotlib="matplotlib>=3.7", jinja2="jinja2>=3.1")
    destination = record_uoa or f"place-{_as_alias(name)}"

    model = Model(cid, graph, devices, 128 if batch_size is None else batch_size, threads, target)
    opened = nullcontext(cost_graph(costs, expert)) if costs else model.profiled(context, expert)
    with opened as subject:
        open_experiment(context, destination)  # a bad name must not cost a search its answer
        outcome = placer.place(context, subject)

    flags = _given(graph=graph, objective=objective, strategy=strategy, seed=seed, expert=expert)
    flags |= _given(time_limit=time_limit, budget=budget) | of_a_model
    command = command_line("place", "model" if graph else f"model:{name}", flags)
    placed = graph.name if graph else f"model:{name}"
    experiment = record(context, destination, outcome, placed, command)
    usage = ""
    if file := file or (None if costs else unused_path()):
        best = outcome.candidates[outcome.best].placement
        write_placement(file, outcome.problem.named(best), command)
    if subject.trainer:
        what = _given(graph=graph, model=None if graph else name, placement=file) | running
        usage = command_line("run", f"program:{subject.trainer.program.name}", what)
    if report:
        context.call({"action": "report", "cid": str(experiment), "file": str(report)})
    return Placed.of(outcome, str(experiment), file, report, usage)


def _cost_graph_file(graph: Path | None, of_a_model: dict[str, Any]) -> Path | None:
    if not graph or graph.suffix.lower() not in (".json", ".yaml", ".yml"):
        return None
    if of_a_model:
        raise CkError(f"--{next(iter(of_a_model))} is for a model, and {graph} is a cost graph")
    return graph


def _given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, "")}


def _as_alias(name: str) -> str:
    """A file's name without the characters that mean something in an address."""
    return "".join(letter if letter.isalnum() or letter in "._" else "-" for letter in name)
