"""A model entry, an ONNX file or a TFLite file, and the engines that can check its outputs."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ck import Context, Entry
from ck_model.compiling.training import input_value
from ck_model.engines.machine import count_cpus
from ck_model.engines.ports import Array, Port
from ck_model.engines.runtimes import (
    LiteRtReference,
    OnnxRuntime,
    Runtime,
    blaming_graph,
    decoded_outputs,
    named_feeds,
)
from ck_model.frontends.entries.network import EntryNetwork
from ck_model.frontends.entries.wiring import read_nodes
from ck_model.frontends.network import blaming
from ck_model.graph.graph import Graph
from ck_model.graph.values import Shape, evaluate
from ck_package import Placeholders, Resolver, Scope

Reference = Callable[[Sequence[Array]], Sequence[Array]]
"""Computes a model's outputs from its inputs."""


@dataclass(frozen=True)
class Model:
    name: str
    inputs: Sequence[Port]
    references: Mapping[str, Reference]
    """By name, with the one to try first at the front."""
    graph: Callable[[Sequence[Shape]], Graph] | None = None
    """For inputs of these shapes, if the native engine reads this kind of model."""
    files: Sequence[Path] = ()
    meta: object = None
    vocabularies: Mapping[str, int] = field(default_factory=dict)
    """For each input whose values pick rows of a table, how many rows there are."""
    is_coarse: bool = False
    """Whether it computes with 16 bits or fewer, which each engine rounds in its own way."""
    scales_itself: bool = False
    threshold: float | None = None
    """What a single score must exceed to mean yes, if that is known."""


def entry_model(entry: Entry) -> Model:
    """With random weights, since an entry has none."""
    meta = entry.checked_meta()
    with blaming(entry):
        network = EntryNetwork(meta)
    (spec,) = network.inputs

    def graph(shapes: Sequence[Shape]) -> Graph:
        inputs, random = [input_value(spec, shapes[0])], np.random.default_rng(0)
        weights = {
            weight.name: random.uniform(-weight.bound, weight.bound, value.shape)
            if weight.values is None
            else np.broadcast_to(np.float32(weight.values), value.shape)  # type: ignore[arg-type]
            for value, weight in network.for_prediction(inputs, {}).weights.items()
        }
        return network.for_prediction(inputs, weights)

    dtype = np.dtype("float32" if spec.dtype == "float" else "int32")
    sizes = [n.attributes["vocabulary"] for n in read_nodes(meta) if "vocabulary" in n.attributes]
    return Model(
        str(entry),
        [Port(spec.name, dtype, ("batch", *(length or "" for length in spec.sample)))],
        {"numpy": partial(_run_in_numpy, graph)},
        graph,
        meta=meta,
        vocabularies={spec.name: int(min(sizes))} if sizes else {},
    )


def onnx_model(context: Context, file: Path, engine: str) -> Model:
    from ck_model.frontends.onnx.network import OnnxNetwork
    from ck_model.inference import onnx_file

    with blaming(file):
        network = OnnxNetwork(file)
        ports = [*map(onnx_file.port_of, network.declared_inputs)]
        onnx_file.check_eval_mode(network.model, "export the model in eval mode")

    def graph(shapes: Sequence[Shape]) -> Graph:
        pairs = zip(network.inputs, shapes, strict=True)
        return network.for_prediction([input_value(spec, shape) for spec, shape in pairs])

    def in_onnxruntime(inputs: Sequence[Array]) -> list[Array]:
        with _importable(context, "onnxruntime"):
            return _run(OnnxRuntime(file, count_cpus()), inputs)

    def in_onnx(inputs: Sequence[Array]) -> list[Array]:
        return onnx_file.run_reference(file, named_feeds(ports, inputs))

    first: dict[str, Reference] = {"onnxruntime": in_onnxruntime}
    if engine == "onnxruntime":
        first = {"numpy": partial(_run_in_numpy, graph)}
    return Model(
        str(file),
        ports,
        first | {"onnx.reference": in_onnx},
        graph,
        network.files,
        vocabularies=onnx_file.vocabularies(network.model.graph),
        is_coarse=onnx_file.is_coarse(network.model.graph),
        scales_itself=network.scales_its_input,
        threshold=onnx_file.threshold(network.model.graph),
    )


def tflite_model(context: Context, file: Path) -> Model:
    with _importable(context, "litert"), blaming_graph(file):
        runtime = LiteRtReference(file, 1)
    references = {"litert.reference": partial(_run, runtime)}
    return Model(
        str(file), runtime.inputs, references, files=[file], is_coarse=runtime.is_quantised
    )


def _run(runtime: Runtime, inputs: Sequence[Array]) -> list[Array]:
    runtime.feed(inputs)
    return decoded_outputs(runtime, runtime.predict())


def _run_in_numpy(
    graph_for: Callable[[Sequence[Shape]], Graph], inputs: Sequence[Array]
) -> list[Array]:
    """The graph as it is read, which no pass or kernel of the native engine has touched."""
    graph = graph_for([values.shape for values in inputs])
    return evaluate(graph.outputs, dict(zip(graph.inputs, inputs, strict=True)))


@contextmanager
def _importable(context: Context, engine: str) -> Iterator[None]:
    """Finds or installs a runtime, as a run on that engine does."""
    resolver, needs = Resolver(context), {engine: {"tags": f"lib,python,{engine}"}}
    found = resolver.dependencies(needs, Placeholders(engine, {}), Scope(resolver.host), (engine,))
    with resolver.plan(found.every).carried_out():
        folders = [path for env in found.every for path in env.search_paths().get("PYTHONPATH", ())]
        before = sys.path[:]
        sys.path += folders
        try:
            yield
        finally:
            sys.path[:] = before
