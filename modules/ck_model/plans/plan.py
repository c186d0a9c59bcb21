"""A plan: a training step and a prediction, as flat lists of primitive operations."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from numpy.typing import ArrayLike

from ck_model.plans.views import Shape, Tensor, View

Phase = Literal["forward", "backward", "update"]
Role = Literal["trained", "frozen", "statistics", "constant"]
Loss = Literal["cross_entropy", "binary", "squared"]

MAX_RANK, MAX_OPERANDS, MAX_INSTRUCTIONS = 8, 12, 48
"""Of one operation, as in lib-plan's operation.h."""

PRODUCTS = ("matmul", "conv", "conv_data")
"""The kinds of operation that a back end may run together with a map that follows."""

Step = tuple[str, tuple[int, ...]]
"""An instruction and its operands."""


class Program(NamedTuple):
    """What a map computes. A result is `store` or a reduction, and an instruction's number."""

    instructions: tuple[Step, ...] = ()
    results: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Parameter:
    """A tensor of the weights file. The optimiser changes only those whose role is `trained`."""

    tensor: Tensor
    initial_bound: float = 0.0
    """Without `values`, it starts uniformly random within plus or minus this."""
    role: Role = "trained"
    values: ArrayLike | None = field(default=None, compare=False, repr=False)
    """Initial values, which are broadcast to the tensor's shape."""
    stream_position: int = 0
    """Where its part of the seed's random numbers starts."""
    order: Shape | None = None
    """Its axes from the slowest in memory to the fastest, unless that is their own order."""


def names_with(parameters: Iterable[Parameter], *roles: Role) -> list[str]:
    return [item.tensor.name for item in parameters if item.role in roles]


@dataclass(frozen=True)
class Operation:
    """One kernel call."""

    node: str
    phase: Phase
    kind: str
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    attributes: tuple[int, ...] = ()
    program: Program = Program()  # noqa: RUF009 (a tuple)
    device: str = "cpu"
    part: str = ""
    """Tells apart several operations of one node and phase."""
    fused: tuple[str, ...] = ()
    """The other nodes whose work it does, each as NODE/PHASE."""

    @property
    def id(self) -> str:
        return "/".join(filter(None, (self.node, self.phase, self.part)))

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(view.tensor for view in self.reads)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(view.tensor for view in self.writes)

    @property
    def flops(self) -> int:
        """Two for each multiplication and addition of a product, as they are usually counted."""
        if self.kind == "matmul":
            return 2 * self.writes[0].size * self.reads[0].shape[-1]
        if not self.kind.startswith("conv"):
            return 0
        views = (*self.reads, *self.writes)
        filters, result = {"conv": (1, 2), "conv_data": (1, 0), "conv_weights": (2, 1)}[self.kind]
        return 2 * views[filters].size * views[result].size // views[result].shape[-1]


LABELS = Tensor("_labels", (1,))
LOSS, TEST_LOSS, RATE = (Tensor(name, ()) for name in ("_loss", "_test_loss", "_rate"))
STEP_NUMBER = Tensor("_step_number", (), dtype="int")


@dataclass(frozen=True)
class Plan:
    """The caller fills the inputs and labels, and runs `operations` or `predictions`.

    The former are a training step, and give `loss`. The latter give the outputs and `test_loss`.
    A plan that only predicts has no step, no labels and no losses.
    """

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    parameters: tuple[Parameter, ...]
    operations: tuple[Operation, ...]
    predictions: tuple[Operation, ...] = ()
    labels: Tensor = LABELS
    state: tuple[Tensor, ...] = ()
    """The optimiser's, which starts as zeros."""
    loss_kind: Loss = "cross_entropy"
    vocabulary: int = 0
    """If not 0, the first input holds token ids below this."""
    nodes: tuple[str, ...] = ()
    """All that the model has, including those that need no operation of their own."""
    loss: Tensor = LOSS

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def scores(self) -> Tensor:
        return self.outputs[0]

    @property
    def feeds(self) -> tuple[Tensor, ...]:
        """What the host writes before a step or a prediction."""
        return self.inputs + ((self.labels, RATE, STEP_NUMBER) if self.operations else ())

    @property
    def ports(self) -> tuple[Tensor, ...]:
        return self.feeds + self.outputs + ((self.loss, TEST_LOSS) if self.operations else ())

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
        tensors = [*(parameter.tensor for parameter in self.parameters), *self.state, *self.ports]
        for operation in self.operations + self.predictions:
            tensors += operation.inputs + operation.outputs
        return list(dict.fromkeys(tensors))
