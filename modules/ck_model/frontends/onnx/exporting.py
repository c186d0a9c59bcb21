"""A trained graph as an ONNX file that predicts, in any engine, as it did in its test."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from ck import CkError
from ck_model.data.preprocessing import SCALING_KEY, Recipe
from ck_model.frontends.onnx.document import (
    FX_NODE_KEY,
    STATISTICS_SLOTS,
    inputs_of,
    live_nodes,
    note_of,
)
from ck_model.graph.values import Array

MEAN, STD, CENTRED, SCALED = (f"ck.input.{name}" for name in ("mean", "std", "centred", "scaled"))


def export_model(
    model: ModelProto, weights: Mapping[str, Array], recipe: Recipe | None, channels_last: bool
) -> bytes:
    """With a recipe, the file takes pixels from 0 to 1 and scales them itself. Changes `model`."""
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    for tensor in graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name], tensor.name))
    for node in graph.node:
        if node.op_type == "Dropout":
            del node.input[2:]
        if node.op_type == "BatchNormalization":
            _set_eval_mode(node)
            # Statistics that began as the result of some node have moved since.
            for slot in STATISTICS_SLOTS:
                if (name := f"{node.output[0]}.input{slot}") in weights and name not in stored:
                    node.input[slot] = name
                    graph.initializer.append(numpy_helper.from_array(weights[name], name))
    nodes = live_nodes(graph)
    if recipe:
        image = inputs_of(graph)[0].name
        _rename_input(nodes, image, SCALED)
        nodes = [*_scaling_nodes(image, recipe, channels_last), *nodes]
        model.metadata_props.add(key=SCALING_KEY, value="takes pixel / 255")
    _replace_nodes(graph, nodes)
    try:
        return bytes(model.SerializeToString())
    except Exception as error:  # the class depends on protobuf's implementation
        raise CkError(f"it does not fit in one ONNX file: {error}", hint="save an .npz") from error


def scales_its_input(model: ModelProto) -> bool:
    return bool(note_of(model, SCALING_KEY))


def own_scaling(model: ModelProto) -> Recipe | None:
    """The one that `export_model` was given."""
    nodes = (node for node in model.graph.node if node.op_type == "Constant")
    found = {node.output[0]: node.attribute[0].t for node in nodes if node.attribute}
    if not scales_its_input(model) or MEAN not in found or STD not in found:
        return None
    mean, std = (numpy_helper.to_array(found[name]).ravel().tolist() for name in (MEAN, STD))
    return Recipe(mean, std)


def remove_scaling(model: ModelProto) -> None:
    """Undo `export_model`'s scaling, since the samples of a training run are scaled already."""
    if not scales_its_input(model):
        return
    first = next((node for node in model.graph.node if CENTRED in node.output), None)
    if first is None:
        problem = f"its {SCALING_KEY} says that it scales its input, but '{CENTRED}' is gone"
        raise CkError(problem, hint="train the file as ck saved it")
    _rename_input(list(model.graph.node), SCALED, first.input[0])
    _replace_nodes(model.graph, live_nodes(model.graph))
    model.metadata_props.remove(next(n for n in model.metadata_props if n.key == SCALING_KEY))


def _set_eval_mode(node: NodeProto) -> None:
    del node.output[1:]
    for attribute in [item for item in node.attribute if item.name == "training_mode"]:
        attribute.i = 0
    if note_of(node, FX_NODE_KEY):
        node.metadata_props.remove(next(n for n in node.metadata_props if n.key == FX_NODE_KEY))


def _scaling_nodes(image: str, recipe: Recipe, channels_last: bool) -> list[NodeProto]:
    def constant(name: str, values: Sequence[float]) -> NodeProto:
        shape = () if len(values) == 1 else (-1,) if channels_last else (-1, 1, 1)
        tensor = numpy_helper.from_array(np.asarray(values, np.float32).reshape(shape))
        return helper.make_node("Constant", [], [name], name, value=tensor)

    return [
        constant(MEAN, recipe.mean),
        constant(STD, recipe.std),
        helper.make_node("Sub", [image, MEAN], [CENTRED], CENTRED),
        helper.make_node("Div", [CENTRED, STD], [SCALED], SCALED),
    ]


def _rename_input(nodes: list[NodeProto], old: str, new: str) -> None:
    for node in nodes:
        node.input[:] = [new if name == old else name for name in node.input]


def _replace_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    copies = GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(copies.node)
