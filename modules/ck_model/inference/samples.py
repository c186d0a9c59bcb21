"""The labelled samples that accuracy is measured on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ck import CkError
from ck_model.compiling.preparing import MOST_BYTE_TOKENS
from ck_model.compiling.training import USUAL_INPUTS
from ck_model.data.columns import Column, format_shape
from ck_model.data.dataset import MASKED, Dataset, InputSpec, check_labels, check_tokens
from ck_model.data.options import DataOptions
from ck_model.data.reading import read_data
from ck_model.engines.ports import Array, Port
from ck_model.engines.task import Task
from ck_model.graph.values import DType, Input, Shape, Value
from ck_model.inference.axes import Axes
from ck_model.inference.inputs import completed
from ck_model.inference.models import Model
from ck_model.passes.losses import choose_objective


@dataclass(frozen=True)
class LabelledData:
    """A dataset's test part, or all of it if it has none."""

    model: Model
    dataset: Dataset
    shapes: Sequence[Shape]

    @classmethod
    def read(
        cls, path: Path, model: Model, axes: Axes, options: DataOptions, cache: Path
    ) -> "LabelledData":
        """Its samples' shapes set the axes."""
        axes.fill("batch_size")
        if path.is_dir():
            axes.fill("channels")
        batch, *others = {axes.known(port)[:1] for port in model.inputs}
        if others or batch in ((), (None,)):
            raise CkError(f"--data needs the batch as each input's first axis, but they are {axes}")
        specs = [InputSpec(p.name, _kind(p), axes.known(p)[1:]) for p in model.inputs]
        dataset = _scaled(read_data(path, specs, options, cache), model, options)
        columns = _columns(model, dataset)
        for port in model.inputs:
            if port.name in columns:
                shape = (batch[0] or 1, *columns[port.name].shape[1:])
                axes.set_shape(port, shape, f"a batch of {path}")
            elif port.name not in USUAL_INPUTS:
                hint = f"give --data an .npz file that has an array '{port.name}'"
                raise CkError(f"{path} has nothing for the model's input '{port.name}'", hint=hint)
        are_bytes = dataset.test.images.dtype == np.uint8
        if are_bytes and (size := model.vocabularies.get(specs[0].name, 0)) > MOST_BYTE_TOKENS:
            problem = f"{path} is read as bytes, but {model.name} has {size:,} tokens"
            raise CkError(problem, hint="give its --tokenizer")
        for name, size in model.vocabularies.items():
            if name in columns:
                check_tokens(dataset, "" if name == specs[0].name else name, size)
        return cls(model, dataset, axes.shapes())

    @property
    def pixels(self) -> int:
        """The size of a sample of the first input, if that is stored as bytes to scale."""
        images = self.dataset.test.images
        are_scaled = images.dtype == np.uint8 and self.model.inputs[0].is_real
        return math.prod(images.shape[1:]) if are_scaled else 0

    def first_inputs(self) -> list[Array]:
        (first, *others), _ = self._batch(0)
        if self.pixels:
            scales, shifts = self._scaling()
            first = first * scales + shifts
        return [first, *others]

    def describe(self, task: Task, output: Shape, is_real: bool) -> Task:
        """Adds how the first output lines up with the labels, which it checks."""
        batch, labels = self.shapes[0][0], self.dataset.test.labels
        task = replace(task, batches=-(-len(labels) // batch), pixels=self.pixels)
        if output[:1] != (batch,):
            problem = f"its first output is {format_shape(output) or 'a scalar'}"
            raise CkError(f"{problem}, so it has no row for each of {batch} samples")
        if math.prod(output[1:]) != math.prod(labels.shape[1:]):
            axis = self._class_axis(output)
            task = replace(task, classes=output[axis], stride=math.prod(output[axis + 1 :]))
        elif is_real:
            if self.model.threshold is None:
                raise CkError("it has no accuracy: its one score may be a logit or a probability")
            task = replace(task, classes=1, threshold=self.model.threshold)
        classes, names = max(task.classes, 2) if task.classes else 2**31, self.dataset.class_names
        if task.classes and names and len(names) != classes:
            raise CkError(f"it scores {classes} classes, but the data has {len(names)}")
        check_labels(replace(self.dataset, train=self.dataset.test), classes)
        return task

    def content(self) -> Iterator[bytes]:
        """That of the samples file."""
        if self.pixels:
            yield from (side.tobytes() for side in self._scaling())
        for start in range(0, len(self.dataset.test.labels), self.shapes[0][0]):
            inputs, labels = self._batch(start)
            yield from (values.tobytes() for values in (*inputs, labels))

    def _batch(self, start: int) -> tuple[list[Array], Array]:
        """The last one is filled up with samples whose labels are masked."""
        count = len(self.dataset.test.labels)
        rows = [row % count for row in range(start, start + self.shapes[0][0])]
        given = {name: item[rows] for name, item in _columns(self.model, self.dataset).items()}
        inputs = completed(self.model, self.shapes, given)
        if self.pixels:
            inputs[0] = given[self.model.inputs[0].name]
        labels = self.dataset.test.labels[rows].astype("<i4")
        labels[count - start :] = MASKED
        return inputs, labels

    def _scaling(self) -> list[Array]:
        """The scale and the shift of each value of a sample."""
        data, sample = self.dataset, self.shapes[0][1:]
        trailing = (1,) * (0 if data.channels_last else len(sample) - 1)
        return [
            np.broadcast_to(np.reshape(side, (-1, *trailing)), sample or 1).astype("<f4")
            for side in (data.pixel_scale, data.pixel_shift)
        ]

    def _class_axis(self, output: Shape) -> int:
        labels, kind = self.dataset.test.labels.shape[1:], _kind(self.model.inputs[0])
        scores, source = Value(Input(""), (), output), Value(Input(""), (), self.shapes[0], kind)
        try:
            return choose_objective(scores, source, "cross_entropy", labels, False).class_axis
        except CkError as error:
            hint = "accuracy needs a classifier; --inputs gives any model your own values"
            raise CkError(error.message, hint=hint) from error


def _kind(port: Port) -> DType:
    """To the readers, only floats can be images."""
    if port.is_real or (port.holds_bytes and len(port.axes) == 4):
        return "float"
    return "bool" if port.dtype.kind == "b" else "int"


def _columns(model: Model, dataset: Dataset) -> dict[str, Column]:
    return {model.inputs[0].name: dataset.test.images, **dataset.test.more}


def _scaled(dataset: Dataset, model: Model, options: DataOptions) -> Dataset:
    """With the scaling that the model's file implies."""
    first, is_chosen = model.inputs[0], bool(options.mean or options.std)
    if is_chosen and (model.scales_itself or not first.is_real):
        problem = "the graph scales its input itself, so --mean and --std would scale it twice"
        raise CkError(problem, hint="leave them out")
    if model.scales_itself:
        return replace(dataset, pixel_scale=1 / 255, pixel_shift=0.0)
    if first.holds_bytes and not is_chosen:
        scale, shift = first.pixel_scaling
        return replace(dataset, pixel_scale=scale, pixel_shift=shift)
    return dataset
