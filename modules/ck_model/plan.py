"""A plan: one training step as a flat list of operations on float32 tensors."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ck_model.graph import Shape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Phase = Literal["forward", "backward", "update"]
Role = Literal["trained", "frozen", "statistics", "constant"]


@dataclass(frozen=True)
class Tensor:
    """An array in row-major order. A view gives another shape to the memory of its base."""

    name: str
    shape: Shape
    base: str | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage(self) -> str:
        """The name of the tensor that owns the memory."""
        return self.base or self.name

    def view(self, name: str, shape: Shape) -> "Tensor":
        return Tensor(name, shape, self.storage)


@dataclass(frozen=True)
class Parameter:
    """A tensor that outlives a step. SGD changes only those whose role is `trained`."""

    tensor: Tensor
    initial_bound: float = 0.0
    """Without `values`, it starts uniformly random within plus or minus this."""
    role: Role = "trained"
    values: "ArrayLike | None" = field(default=None, compare=False, repr=False)
    """Initial values, which are broadcast to the tensor's shape."""


def names_with(parameters: Iterable[Parameter], *roles: Role) -> list[str]:
    return [item.tensor.name for item in parameters if item.role in roles]


@dataclass(frozen=True)
class Operation:
    """One kernel call. An update's outputs are parameters, which it reads as well as writes."""

    node: str
    phase: Phase
    kind: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    attributes: tuple[int, ...] = ()
    device: str = "cpu"
    may_overwrite_input: bool = False
    """Whether the output may be the same memory as the first input."""
    part: str = ""
    """Tells apart several operations of one node and phase."""

    @property
    def id(self) -> str:
        """Independent of the batch size and of the node's position in the graph."""
        return "/".join(filter(None, (self.node, self.phase, self.part)))


@dataclass(frozen=True)
class Plan:
    """The caller fills `input` and `labels`, runs the operations, and reads `scores` and `loss`."""

    input: Tensor
    labels: Tensor
    scores: Tensor
    loss: Tensor
    parameters: tuple[Parameter, ...]
    operations: tuple[Operation, ...]
    vocabulary: int = 0
    """If not 0, the input holds token ids below this, and there is a label for each token."""

    @property
    def ports(self) -> tuple[Tensor, ...]:
        return self.input, self.labels, self.scores, self.loss

    @property
    def batch_size(self) -> int:
        return self.input.shape[0]

    @property
    def parameter_count(self) -> int:
        """Weights only: constants and running statistics do not count."""
        weights = (item for item in self.parameters if item.role in ("trained", "frozen"))
        return sum(weight.tensor.size for weight in weights)

    @property
    def trained(self) -> list[Tensor]:
        return [item.tensor for item in self.parameters if item.role == "trained"]

    @property
    def tensors(self) -> list[Tensor]:
        """Every tensor once, with the parameters first and in their order."""
        tensors = [*(parameter.tensor for parameter in self.parameters), *self.ports]
        for operation in self.operations:
            tensors += operation.inputs + operation.outputs
        return list(dict.fromkeys(tensors))
