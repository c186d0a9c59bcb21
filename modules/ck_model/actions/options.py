"""The groups of flags that the commands on models share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class ModelOptions:
    """Which model, and where it runs.

    Args:
        graph: An ONNX file to use instead of the entry, or a .pb file for TensorFlow.
        placement: A JSON or YAML file that gives operations their own devices.
        device: Where the other operations run: cpu, opencl[:N] or cuda[:N].
        batch_size: Samples in each step.
        seed: Seed of the initial weights, of a held-out test part and of any synthetic data.
    """

    graph: Path | None = None
    placement: Path | None = None
    device: str = "cpu"
    batch_size: int = 128
    seed: int = 0


@dataclass(frozen=True)
class MethodOptions:
    """How it learns.

    Args (Training):
        train: Shell patterns for the names of the weights to train; the others stay fixed.
        lora_rank: Train adapters of this rank instead of the weight matrices.
        loss: What is minimised; by default what suits the labels.
        optimizer: The rule that updates the weights; sgd by default.
        momentum: The share of the last update that carries on; 0 for sgd and 0.9 for adamw.
        weight_decay: As in PyTorch; 0 for sgd and 0.01 for adamw.
        max_gradient_norm: Scale all gradients down together to at most this norm.
    """

    train: Sequence[str] = ()
    lora_rank: int | None = None
    loss: Literal["cross_entropy", "binary", "squared"] | None = None
    optimizer: Literal["sgd", "adamw"] | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    max_gradient_norm: float | None = None


@dataclass(frozen=True)
class DataFlags:
    """What it reads.

    Args (Data):
        data: An .npz, a folder of images by class, a CSV or a text file.
        size: The images' height and width, if the graph leaves them open.
        sequence_length: Tokens in a sample, if the graph leaves that open.
        tokenizer: A tokenizer.json for a text file.
        label_column: The column of a CSV file that holds the labels.
        mean: What to subtract from pixels of 0 to 1: one number, or one for each channel.
        std: What to divide them by then, in the same form.
    """

    data: Path | None = None
    size: int | None = None
    sequence_length: int | None = None
    tokenizer: Path | None = None
    label_column: str = ""
    mean: str = ""
    std: str = ""
