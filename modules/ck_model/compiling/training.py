"""From a model and what its data looks like, to the plan that trains and tests it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ck import CkError
from ck_model.data.dataset import InputSpec
from ck_model.frontends.network import Network, Trainable
from ck_model.frontends.selection import check_patterns
from ck_model.graph.graph import Graph
from ck_model.graph.indexing import Gather
from ck_model.graph.values import Input, Shape, Value, Weight, constant, in_order, origin
from ck_model.passes import adapters
from ck_model.passes.gradients import differentiate
from ck_model.passes.losses import LOSS_NODE, Objective, choose_objective
from ck_model.passes.optimizers import CLIP_NODE, OPTIMIZER_NODE, Optimizer
from ck_model.passes.planning import plan_training
from ck_model.passes.storing import MOVEMENTS
from ck_model.plans.plan import Loss, Plan

USUAL_INPUTS = {
    "attention_mask": np.ones,
    "token_type_ids": np.zeros,
    "position_ids": lambda shape: np.broadcast_to(np.arange(shape[-1]), shape),
}
"""What a language model's further inputs hold if the data has nothing for them."""


@dataclass(frozen=True)
class Task:
    """All that a plan needs to know of the data."""

    batch_size: int
    samples: tuple[Shape, ...]
    """The shape of a sample of each input."""
    unfed: tuple[str, ...] = ()
    label_shape: Shape | None = None
    """That of a sample's labels, unless they are one class, or there is no data to say."""
    has_real_labels: bool = False
    classes: int | None = None
    """How many the model is to score, if that may differ from what it has."""


@dataclass(frozen=True)
class Method:
    """How to train."""

    train: tuple[str, ...] = ()
    optimizer: Optimizer = Optimizer()  # noqa: RUF009 (it is frozen)
    loss: Loss | None = None
    lora_rank: int | None = None


@dataclass(frozen=True)
class Compiled:
    plan: Plan
    step: Graph
    """Gives the loss, without any gradients."""
    test: Graph
    optimizer: Optimizer
    vocabularies: dict[str, int]
    """For each input whose values pick rows of a table, how many rows there are."""
    notes: list[str]
    warnings: list[str]


def compile_training(network: Network, task: Task, method: Method) -> Compiled:
    pairs = zip(network.inputs, task.samples, strict=True)
    inputs = [input_value(spec, (task.batch_size, *shape), task.unfed) for spec, shape in pairs]
    model = network.for_training(inputs, method.train, task.classes)
    trained = _chosen_weights(model, method.train)
    if method.lora_rank:
        model, trained = _adapted(model, trained, method)
    output = model.training.outputs[0]
    if output.shape[:1] != (task.batch_size,) or output.dtype != "float":
        raise CkError(f"its output must have a row of floats for each of {task.batch_size} samples")
    objective = choose_objective(
        output, inputs[0], method.loss, task.label_shape, task.has_real_labels
    )
    step, test = (_with_loss(graph, objective) for graph in (model.training, model.testing))
    step = replace(step, outputs=step.outputs[1:])
    gradients = differentiate(step.outputs[0], trained)
    if not gradients:
        hint = model.warnings[0] if model.warnings else "--train chooses among its weights"
        raise CkError("nothing that leads to its output has parameters to train", hint=hint)
    limit = method.optimizer.max_gradient_norm or model.max_gradient_norm
    optimizer = replace(method.optimizer, max_gradient_norm=limit)
    learning = replace(step, updates=[*step.updates, *optimizer.updates(gradients)])
    vocabularies = _vocabularies(model.testing)
    plan = replace(
        plan_training(learning, test, model.weights, gradients),
        loss_kind=objective.kind,
        vocabulary=vocabularies.get(network.inputs[0].name, 0),
        nodes=(*model.nodes, LOSS_NODE, CLIP_NODE, OPTIMIZER_NODE),
    )
    names = ", ".join(map(_name, model.new_head))
    notes = [f"New head for the data's {task.classes} classes: {names}"] if names else []
    warnings = [*model.warnings]
    if objective.kind == "cross_entropy" and task.classes not in (None, plan.scores.shape[1]):
        scored = f"it still scores {plan.scores.shape[1]} classes, and the data has {task.classes}"
        warnings.append(f"{scored}: only a last Gemm, MatMul or Conv can be replaced")
    return Compiled(plan, step, test, optimizer, vocabularies, notes, warnings)


def input_value(spec: InputSpec, shape: Shape, unfed: Collection[str] = ()) -> Value:
    if spec.name in unfed:
        return constant(USUAL_INPUTS[spec.name](shape), spec.dtype)  # type: ignore[operator]
    return Value(Input(spec.name), (), shape, spec.dtype)


def _name(weight: Value) -> str:
    assert isinstance(weight.primitive, Weight)
    return weight.primitive.name


def _chosen_weights(model: Trainable, patterns: Sequence[str]) -> list[Value]:
    trained = [
        v
        for v in model.weights
        if isinstance(v.primitive, Weight) and v.primitive.role == "trained"
    ]
    check_patterns(patterns, [*map(_name, trained)], [*map(_name, model.weights)])
    return trained


def _adapted(
    model: Trainable, trained: list[Value], method: Method
) -> tuple[Trainable, list[Value]]:
    """Without --train, only adapters and a new head learn, and the last layer has no adapter."""
    left_out = set(model.new_head) | (
        set() if method.train else adapters.output_matrices(model.training)
    )
    made = adapters.make_adapters(model.training, set(trained) - left_out, method.lora_rank or 0)
    if not made:
        raise CkError(
            "--lora_rank finds no weight matrix to adapt",
            hint="it adapts MatMul and Gemm weights before the last, or those that --train names",
        )
    factors = [factor for adapter in made.values() for factor in (adapter.a, adapter.b)]
    direct = (
        [weight for weight in trained if weight not in made] if method.train else [*model.new_head]
    )
    training, testing = (
        adapters.with_adapters(graph, made) for graph in (model.training, model.testing)
    )
    return replace(
        model, training=training, testing=testing, weights=[*model.weights, *factors]
    ), direct + factors


def _with_loss(graph: Graph, objective: Objective) -> Graph:
    """Takes the labels too, and gives the scores and the loss."""
    with origin(LOSS_NODE):
        scores = objective.scores(graph.outputs[0])
        return Graph(
            [*graph.inputs, objective.labels], [scores, objective.loss(scores)], graph.updates
        )


def _vocabularies(graph: Graph) -> dict[str, int]:
    found: dict[str, int] = {}
    for value in in_order(graph.outputs):
        if isinstance(value.primitive, Gather):
            table, source = value.inputs
            while isinstance(source.primitive, MOVEMENTS):
                source = source.inputs[0]
            if isinstance(source.primitive, Input):
                name = source.primitive.name
                found[name] = min(table.shape[1], found.get(name, table.shape[1]))
    return found
