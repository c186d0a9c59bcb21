"""What an ONNX name can stand for during lowering, and a node's view of its inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck import CkError
from ck_model.plan import Parameter, Role, Tensor
from ck_model.tape import Tape

# Leaves room for a phase and a part within the runtime's longest word.
MAX_NAME_LENGTH = 80

Array = NDArray[Any]


@dataclass(frozen=True)
class Weight:
    """An initializer that becomes a parameter of the plan once an operation reads it."""

    name: str
    values: Array
    role: Role

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


@dataclass(frozen=True)
class Transposed:
    """A weight matrix that a product reads the other way round, at no cost."""

    weight: Weight

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weight.shape[::-1]


Value = Tensor | Weight | Transposed | Array


@dataclass
class Workspace:
    """What the nodes of one graph share."""

    tape: Tape
    opset: int
    batch_size: int
    shapes_only: bool = False
    """Whether the nodes are lowered only to learn the shapes of their results."""
    untrained: list[str] = field(default_factory=list)
    """The constants that are read where a weight could be."""
    parameters: dict[tuple[str, ...], Tensor] = field(default_factory=dict)
    """By the initializers that each is made of: one, or a running mean and variance."""

    def parameter(self, sources: tuple[str, ...], values: Array, role: Role) -> Tensor:
        if not values.size:
            raise CkError(f"its input '{sources[0]}' is empty")
        if sources not in self.parameters:
            tensor = self.tape.tensor(values.shape or (1,), plain_name(sources[0]))
            self.parameters[sources] = self.tape.declare(Parameter(tensor, 0, role, values))
        return self.parameters[sources]


@dataclass(frozen=True)
class Call:
    """A node with the values of its inputs. An input that is left out is None."""

    space: Workspace
    names: list[str]
    inputs: list[Value | None]
    attributes: dict[str, Any]
    output_count: int = 1
    in_training_mode: bool = False
    """Of a BatchNormalization."""

    @property
    def tape(self) -> Tape:
        return self.space.tape

    def value(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def tensor(self, index: int = 0) -> Tensor:
        tensor, transposed = self.matrix(index)
        if transposed:
            raise CkError("only MatMul and Gemm can read a transposed weight")
        return tensor

    def matrix(self, index: int) -> tuple[Tensor, bool]:
        """An input, and whether it is to be read transposed."""
        value = self.value(index)
        if isinstance(value, Tensor):
            return value, False
        if isinstance(value, Weight | Transposed):
            weight = value if isinstance(value, Weight) else value.weight
            tensor = self.space.parameter((weight.name,), weight.values, weight.role)
            return tensor, weight is not value
        values = self.constant(index)
        if values.ndim:
            self.space.untrained.append(self.names[index])
        return self.fixed(values), False

    def fixed(self, values: Array) -> Tensor:
        if not values.size:
            raise CkError("one of its constants is empty")
        tensor = self.tape.tensor(values.shape or (1,), f"{self.tape.node}/constant")
        return self.tape.declare(Parameter(tensor, role="constant", values=values))

    def constant(self, index: int) -> Array:
        value = self.value(index)
        if isinstance(value, Weight):
            return value.values
        if not isinstance(value, np.ndarray):
            raise CkError(f"its input {index + 1} must be a constant")
        if value.dtype.kind in "OSUc":
            raise CkError(f"its input {index + 1} must hold real numbers")
        return value

    def number(self, name: str, index: int, default: float) -> float:
        values = self._setting(name, index, default)
        if values.size != 1 or np.isnan(values).any():
            raise CkError(f"its {name} must be one number, not {_brief(values)}")
        return float(values.item())

    def integers(self, name: str, index: int, default: Sequence[int] = ()) -> list[int]:
        values = self._setting(name, index, default)
        if values.ndim > 1 or (values.size and values.dtype.kind not in "iu"):
            raise CkError(f"its {name} must be a list of integers, not {_brief(values)}")
        return [int(value) for value in values.ravel()]

    def _setting(self, name: str, index: int, default: object) -> Array:
        """What was an attribute in old opsets, and is an input in new ones."""
        if self.value(index) is None:
            return np.asarray(self.attributes.get(name, default))
        return self.constant(index)


def _brief(values: Array) -> str:
    return np.array2string(values.ravel(), threshold=6, precision=3)


def plain_name(name: str) -> str:
    """`/layer1/conv/Conv` becomes `layer1.conv.Conv`, since a slash separates an id's parts."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+", ".", name)[-MAX_NAME_LENGTH:].strip("._-")
    return plain if plain[:1].isalpha() else f"n{plain}"
