"""The files that tell each engine of infer-bench what to run and what to expect.

docs/infer-bench.md describes them, and the program's task.c reads them too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ck_model.engines.ports import Array, Port

TASK_FILE, INPUTS_FILE, EXPECTED_FILE = "task.txt", "inputs.bin", "expected.bin"
SAMPLES_FILE, LAYERS_FILE = "samples.bin", "layers.txt"


@dataclass(frozen=True)
class Task:
    shapes: str
    """Those of the inputs, as in `1x128,1x3x8x8,scalar`."""
    reference: str
    tolerance: float
    batches: int = 0
    """In the samples file."""
    pixels: int = 0
    """If not 0, the first input is stored there as bytes, and a sample has this many."""
    classes: int = 0
    """Scores for each label. With 0, the first output is the labels themselves."""
    stride: int = 1
    """From one of those scores to the next."""
    threshold: float = 0.0
    """A single score above this means class 1."""

    @classmethod
    def read(cls, folder: Path) -> "Task":
        words = (folder / TASK_FILE).read_text().split()[3::2]
        return cls(*(field.type(word) for field, word in zip(fields(cls), words, strict=True)))  # type: ignore[operator]

    def text(self) -> str:
        return "ck-inference 1\n" + "".join(f"{key} {item}\n" for key, item in vars(self).items())

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        shapes = (text.replace("scalar", "") for text in self.shapes.split(","))
        return [tuple(int(length) for length in text.split("x") if length) for text in shapes]


def shapes_text(shapes: Sequence[Sequence[int]]) -> str:
    return ",".join("x".join(map(str, shape)) or "scalar" for shape in shapes)


def read_words(
    file: BinaryIO, ports: Sequence[Port], shapes: Sequence[tuple[int, ...]]
) -> list[Array]:
    return [
        np.fromfile(file, port.word_type, math.prod(shape)).reshape(shape)
        for port, shape in zip(ports, shapes, strict=True)
    ]


def read_batches(
    file: BinaryIO, task: Task, ports: Sequence[Port], label_count: int
) -> Iterator[tuple[list[Array], Array]]:
    """The inputs and the labels of each batch in the samples file."""
    shapes, skipped = task.input_shapes, int(task.pixels > 0)
    scales, shifts = np.fromfile(file, "<f4", 2 * task.pixels).reshape(2, task.pixels)
    for _ in range(task.batches):
        inputs = []
        if task.pixels:
            pixels = np.fromfile(file, np.uint8, math.prod(shapes[0])).reshape(-1, task.pixels)
            inputs.append((pixels * scales + shifts).reshape(shapes[0]))
        inputs += read_words(file, ports[skipped:], shapes[skipped:])
        yield inputs, np.fromfile(file, "<i4", label_count)
