"""The command line: the native executable's, and what only the frameworks need."""

import argparse
import os
import re
from dataclasses import dataclass
from pathlib import Path

from ck import CkError
from ck_model.engines.machine import count_cpus

ONLY_FOR = {
    **dict.fromkeys(("epochs", "schedule", "target_accuracy", "save"), ("torch", "jax")),
    **dict.fromkeys(("torch_mode", "memory_format"), ("torch",)),
}


@dataclass(frozen=True)
class Options:
    engine: str
    gpu: int | None
    """The number of a CUDA device, or None for the CPU."""
    threads: int
    steps: int | None
    epochs: int | None
    learning_rate: float
    schedule: str | None
    target_accuracy: float | None
    seed: int
    save: Path | None
    torch_mode: str | None
    memory_format: str | None
    graph: Path | None
    init_op: str | None
    train_op: str | None
    batch_size: int


def parse_options(words: list[str]) -> Options:
    given = vars(_parser().parse_args(words))
    options = Options(gpu=_gpu_number(given.pop("device"), given["engine"]), **given)
    if options.steps and options.epochs:
        raise CkError("give either --steps or --epochs, not both")
    for name, engines in ONLY_FOR.items():
        if given[name] is not None and options.engine not in engines:
            raise CkError(f"--engine={options.engine} takes no --{name}")
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="train-bench", allow_abbrev=False)
    parser.add_argument("--engine", required=True, choices=["torch", "jax", "tensorflow"])
    parser.add_argument("--device", default="cpu")
    # The variable is how --threads reaches the native engine too.
    threads = os.environ.get("GEMM_NUM_THREADS") or count_cpus()
    parser.add_argument("--threads", type=positive_integer, default=threads)
    parser.add_argument("--steps", type=positive_integer)
    parser.add_argument("--epochs", type=positive_integer)
    parser.add_argument("--learning_rate", type=float, required=True)
    parser.add_argument("--schedule", choices=["linear", "cosine", "constant"])
    parser.add_argument("--target_accuracy", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path)
    parser.add_argument("--torch_mode", choices=["eager", "compile"])
    parser.add_argument("--memory_format", choices=["contiguous", "channels_last"])
    parser.add_argument("--graph", type=Path)
    parser.add_argument("--init_op")
    parser.add_argument("--train_op")
    parser.add_argument("--batch_size", type=positive_integer, default=128)
    return parser


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _gpu_number(device: str, engine: str) -> int | None:
    if device == "cpu":
        return None
    if match := re.fullmatch(r"cuda(?::([0-9]+))?", device):
        return int(match[1] or 0)
    raise CkError(
        f"--engine={engine} runs on cpu or cuda, not {device}", hint="use --engine=native"
    )
