"""What every front end provides."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from ck import CkError
from ck_model.data.dataset import InputSpec
from ck_model.graph.graph import Graph, building
from ck_model.graph.values import Input, Value


@dataclass(frozen=True)
class Trainable:
    """A model as it is trained and as it is tested. Only its first output counts."""

    training: Graph
    testing: Graph
    weights: Sequence[Value]
    nodes: Sequence[str]
    new_head: Sequence[Value] = ()
    """The weights that were replaced to suit the data's classes."""
    max_gradient_norm: float | None = None
    warnings: Sequence[str] = field(default_factory=list)


class Network(Protocol):
    """A model whose open axes have no lengths yet. Its `str` names it in errors."""

    @property
    def inputs(self) -> Sequence[InputSpec]: ...

    def for_training(
        self, inputs: Sequence[Value], train: Sequence[str], classes: int | None
    ) -> Trainable:
        """`train` chooses weights by name, and `classes` is how many scores it is to give."""


def build_graph(
    forward: Callable[[], Sequence[Value]], inputs: Sequence[Value], *, is_training: bool = False
) -> tuple[Graph, bool]:
    """The graph, and whether the mode made a difference. A constant input is not one to feed."""
    with building(is_training) as mode:
        outputs = forward()
    fed = [value for value in inputs if isinstance(value.primitive, Input)]
    return Graph(fed, outputs, mode.updates), mode.matters


def both_graphs(
    forward: Callable[[], Sequence[Value]], inputs: Sequence[Value]
) -> tuple[Graph, Graph]:
    """For training and for testing."""
    training, differs = build_graph(forward, inputs, is_training=True)
    return training, build_graph(forward, inputs)[0] if differs else training


@contextmanager
def blaming(source: object, hint: str = "") -> Iterator[None]:
    """Names the entry, file or node in any error."""
    try:
        yield
    except CkError as error:
        raise CkError(f"{source}: {error.message}", hint=error.hint or hint) from error


@contextmanager
def blaming_node(name: str, op: str, hint: str = "") -> Iterator[None]:
    """Also for what NumPy or onnx make of a malformed value."""
    with blaming(f"node '{name}' ({op})", hint):
        try:
            yield
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise CkError(f"a constant or attribute is malformed: {error}") from error
