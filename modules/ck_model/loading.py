"""From what the user names, a model entry or a graph file, to its plan."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ck import Cid, CkError, Context
from ck_model.graph import parse_graph
from ck_model.lowering import lower_graph
from ck_model.plan import Plan, names_with


@dataclass(frozen=True)
class LoadedModel:
    """A plan, with its weights under the names that `--train` matches."""

    plan: Plan
    trained: list[str]
    fixed: list[str]


def load_plan(context: Context, cid: Cid, graph: Path | None, batch_size: int) -> Plan:
    """The training plan of a model entry or an ONNX file."""
    return load_model(context, cid, graph, batch_size).plan


def load_model(
    context: Context, cid: Cid, graph: Path | None, batch_size: int, train: Sequence[str] = ()
) -> LoadedModel:
    if graph is not None:
        if graph.suffix.lower() == ".pb":
            raise CkError(f"{graph} is a TensorFlow graph", hint="convert it to ONNX first")
        from ck_model.onnx_graphs.importer import import_graph

        with blaming(graph):
            imported = import_graph(graph, batch_size, train)
        for warning in imported.warnings:
            context.store.warn(f"{graph}: {warning}")
        return LoadedModel(imported.plan, imported.trained, imported.fixed)
    entry = context.store.entry(cid)
    meta = entry.checked_meta()
    with blaming(entry):
        plan = lower_graph(parse_graph(meta), batch_size, train=train)
    trained, fixed = names_with(plan.parameters, "trained"), names_with(plan.parameters, "frozen")
    return LoadedModel(plan, trained, fixed)


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Names the entry or file in any error."""
    try:
        yield
    except CkError as error:
        raise CkError(f"{source}: {error.message}", hint=error.hint) from error
