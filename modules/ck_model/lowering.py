"""From a graph to the plan of one training step, under a softmax cross-entropy loss."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

from ck import CkError
from ck_model.derivatives.elementwise import sum_to
from ck_model.derivatives.shapes import reshape
from ck_model.graph import Graph, Node, NodeError, Shape, format_shape
from ck_model.layers import apply_node
from ck_model.plan import Plan, Tensor, names_with
from ck_model.selection import check_patterns
from ck_model.tape import Tape

# A node's name starts with a letter, so no model can take these.
LOSS_NODE = "_loss"
CLIP_NODE = "_clip"
SHAPE_OPS = ("Flatten", "Reshape")


def lower_graph(
    graph: Graph, batch_size: int, *, trains: bool = True, train: Sequence[str] = ()
) -> Plan:
    check_batch_size(batch_size)
    tape = Tape(clips_gradients=graph.max_gradient_norm is not None, trains=trains)
    inputs = tape.tensor((batch_size, *graph.input_shape), graph.input_name)
    results, last = {graph.input_name: inputs}, graph.nodes[-1]
    final = _final_softmax(graph)
    rows = inputs.size if graph.vocabulary else batch_size
    for node in graph.nodes:
        sources = tuple(results[name] for name in node.inputs)
        # The loss has a softmax of its own.
        skipped = (
            node is final and _without_trailing_ones(sources[0].shape)[-1] * rows == sources[0].size
        )
        results[node.name] = sources[0] if skipped else apply_node(tape, node, sources, train)
    parameters = tape.parameters.values()
    check_patterns(
        train, names_with(parameters, "trained"), names_with(parameters, "frozen", "statistics")
    )
    try:
        scores = results[last.name]
        if graph.vocabulary:
            scores = _scores_by_token(tape, inputs, scores)
        plan = finish_plan(tape, inputs, scores, graph.max_gradient_norm)
    except CkError as error:
        raise NodeError(last, error.message, error.hint) from error
    return replace(plan, vocabulary=graph.vocabulary)


def check_batch_size(batch_size: int) -> None:
    if batch_size < 1:
        raise CkError(f"the batch size must be at least 1, not {batch_size}")


def finish_plan(tape: Tape, inputs: Tensor, scores: Tensor, max_norm: float | None = None) -> Plan:
    """Add the loss, the backward pass and the updates to the forward operations on a tape."""
    scores = reshape(tape, scores, _without_trailing_ones(scores.shape))
    if scores.shape[1:] in ((), (1,)):
        raise CkError(
            "the model's output is one value for each sample, whose softmax is always 1",
            hint="give it one score for each class, so two for a yes or no; there is no regression",
        )
    if len(scores.shape) != 2:
        shape = format_shape(scores.shape[1:])
        problem = f"the model's output must be one score for each class, not {shape}"
        raise CkError(problem, hint="end the model with Flatten and Gemm")
    if not tape.trains:
        return _forward_plan(tape, inputs, scores)
    if not any(parameter.role == "trained" for parameter in tape.parameters.values()):
        raise CkError("nothing that leads to this output has parameters to train")
    tape.node = LOSS_NODE
    labels = tape.tensor(scores.shape[:1], f"{LOSS_NODE}/labels")
    loss = tape.emit("cross_entropy", (scores, labels), (1,))
    tape.phase = "backward"
    tape.send(scores, lambda: tape.emit("cross_entropy_backward", (scores, labels), scores.shape))
    gradients = tape.run_backward()
    scale = [_clipping_scale(tape, gradients.values(), max_norm)] if max_norm and gradients else []
    for parameter, gradient in gradients.items():
        tape.descend(parameter, gradient, scale)
    return Plan(inputs, labels, scores, loss, (*tape.parameters.values(),), (*tape.operations(),))


def _forward_plan(tape: Tape, inputs: Tensor, scores: Tensor) -> Plan:
    """It has the ports of any plan, but nothing reads the labels or writes the loss."""
    labels, loss = (
        tape.tensor(scores.shape[:1], f"{LOSS_NODE}/labels"),
        tape.tensor((1,), LOSS_NODE),
    )
    return Plan(inputs, labels, scores, loss, (*tape.parameters.values(),), (*tape.operations(),))


def _final_softmax(graph: Graph) -> Node | None:
    """A Softmax after which only the shape changes."""
    by_name = {node.name: node for node in graph.nodes}
    node: Node | None = graph.nodes[-1]
    while node and node.op in SHAPE_OPS and node.inputs:
        node = by_name.get(node.inputs[0])
    return node if node and node.op == "Softmax" and len(node.inputs) == 1 else None


def _without_trailing_ones(shape: Shape) -> Shape:
    """A network that ends in pooling or a convolution gives [batch, classes, 1, 1]."""
    while len(shape) > 2 and shape[-1] == 1:
        shape = shape[:-1]
    return shape


def _scores_by_token(tape: Tape, tokens: Tensor, scores: Tensor) -> Tensor:
    if scores.shape[:-1] != tokens.shape:
        wanted, found = f"{tokens.shape[1]} x classes", format_shape(scores.shape[1:])
        raise CkError(f"a model of tokens must give scores for each one, {wanted}, not {found}")
    return reshape(tape, scores, (tokens.size, -1))


def _clipping_scale(tape: Tape, gradients: Iterable[Tensor], max_norm: float) -> Tensor:
    tape.node = CLIP_NODE
    sums = [_sum_of_squares(tape, gradient) for gradient in gradients]
    total = reduce(lambda first, second: tape.emit("add", (first, second), (1,)), sums)
    return tape.emit("clip_scale", (total, tape.constant("limit", max_norm)), (1,))


def _sum_of_squares(tape: Tape, gradient: Tensor) -> Tensor:
    """One axis at a time, which keeps float32 sums short and gives a GPU many of them at once."""
    total = tape.emit("mul", (gradient, gradient), gradient.shape)
    for axis in range(len(total.shape)):
        total = sum_to(tape, total, (1,) * (axis + 1) + total.shape[axis + 1 :])
    return tape.view(total, (1,))
