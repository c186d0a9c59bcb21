"""Runs a plan in NumPy and float64: the reference that the C runtime is checked against."""

from collections.abc import Sequence

import numpy as np

from ck import CkError
from ck_model.data.dataset import Dataset
from ck_model.graph.values import Array
from ck_model.plans.plan import RATE, STEP_NUMBER, TEST_LOSS, Operation, Plan
from ck_model.plans.views import Tensor, View
from ck_model.plans.weights import Weights, as_shaped, as_stored
from ck_model.reference_kernels import KERNELS
from ck_model.schedule import batch_indices, gather_batch, learning_rate_at

Inputs = Array | Sequence[Array]
"""The model's input, or a tuple of all its inputs."""


class Evaluator:
    """Gives every tensor its own array, so it also shows up mistakes in the arena's reuse."""

    def __init__(self, plan: Plan, weights: Weights) -> None:
        if any(operation.kind not in KERNELS for operation in plan.operations):
            raise CkError("only the C runtime runs a ck-plan 1", hint="lower the model again")
        self.plan = plan
        self.steps_taken = 0
        self._arrays = {
            tensor.storage: np.zeros(
                tensor.size, np.float64 if tensor.dtype == "float" else np.int32
            )
            for tensor in plan.tensors
        }
        for parameter in plan.parameters:
            self._write(parameter.tensor, as_stored(parameter, weights[parameter.tensor.name]))

    @property
    def weights(self) -> dict[str, Array]:
        """The live parameters by name."""
        return {
            parameter.tensor.name: as_shaped(parameter, self._arrays[parameter.tensor.storage])
            for parameter in self.plan.parameters
        }

    def read(self, tensor: Tensor) -> Array:
        return self._arrays[tensor.storage].reshape(tensor.shape)

    def predict(
        self, inputs: Inputs, labels: Array | None = None, *, training: bool = False
    ) -> float:
        """The loss of one batch. `training` turns on dropout and the batch's own statistics."""
        self._load(inputs, labels)
        if training:
            kept = (*(parameter.tensor for parameter in self.plan.parameters), *self.plan.state)
            before = {tensor: self.read(tensor).copy() for tensor in kept}
            self._run(self.plan.operations)
            for tensor, values in before.items():
                self._write(tensor, values)
        self._run(self.plan.predictions)
        return (
            float(self.read(self.plan.loss if training else TEST_LOSS))
            if self.plan.operations
            else 0
        )

    def step(self, inputs: Inputs, labels: Array, learning_rate: float) -> float:
        """Take one step, and return the batch's loss before it."""
        self._load(inputs, labels)
        self._write(RATE, learning_rate)
        self._run(self.plan.operations)
        self.steps_taken += 1
        return float(self.read(self.plan.loss))

    def train(self, dataset: Dataset, steps: int, learning_rate: float, seed: int) -> list[float]:
        """Train on the batches and at the rates that train-bench uses; return each step's loss."""
        batches = batch_indices(len(dataset.train.labels), self.plan.batch_size, seed)
        losses = []
        for step, indices in zip(range(steps), batches, strict=False):
            *inputs, labels = gather_batch(self.plan, dataset, dataset.train, indices)
            losses.append(self.step(inputs, labels, learning_rate_at(step, steps, learning_rate)))
        return losses

    def _load(self, inputs: Inputs, labels: Array | None) -> None:
        arrays = [inputs] if isinstance(inputs, np.ndarray) else inputs
        for tensor, values in zip(self.plan.inputs, arrays, strict=True):
            self._write(tensor, values)
        if self.plan.operations:
            self._write(self.plan.labels, -1 if labels is None else labels)
            self._write(STEP_NUMBER, self.steps_taken)

    def _write(self, tensor: Tensor, values: Array | float) -> None:
        self._arrays[tensor.storage][:] = np.ravel(values)

    def _run(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            results = KERNELS[operation.kind](operation, *map(self._elements, operation.reads))
            for view, values in zip(operation.writes, [*map(np.array, results)], strict=True):
                self._elements(view)[tuple(map(slice, values.shape))] = values

    def _elements(self, view: View) -> Array:
        words = self._arrays[view.tensor.storage]
        strides = [stride * words.itemsize for stride in view.strides]
        return np.ndarray(view.shape, words.dtype, words, view.offset * words.itemsize, strides)
