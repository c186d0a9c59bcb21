"""One run, from the options to the report. Only the chosen framework is imported."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from network import read_network
from options import Options
from report import Characteristics, write_report
from training import Trainer, train_and_test

from ck_model.plans.weights import read_weights, weight_words
from ck_model.run_files import Run, read_run


def run_benchmark(options: Options) -> None:
    if options.engine == "tensorflow":
        # Read on import. Its C++ side would log each refused feed and each missing GPU library.
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        with _without_stderr():  # no level silences oneDNN's notice on processors with AVX-512
            from tensorflow_timing import time_graph

        measured = time_graph(options)
    else:
        measured = _train(Path.cwd(), options)
    write_report(Path("tmp-ck-timer.json"), measured, options)


def _train(folder: Path, options: Options) -> Characteristics:
    # The trainer reads the weights itself. A second copy would count towards its memory.
    run = replace(read_run(folder), weights={})
    trainer = _create_trainer(folder, run, options)
    measured = train_and_test(trainer, run, options)
    if options.save:
        weights = {**read_weights(folder / "weights.bin", run.plan), **trainer.weights()}
        weight_words(run.plan, weights).tofile(options.save)
    data = "synthetic" if run.dataset.synthetic else "dataset"
    return {**measured, **trainer.describe(), "precision": "float32", "data": data}


def _create_trainer(folder: Path, run: Run, options: Options) -> Trainer:
    if options.engine == "torch":
        import torch_layers
        from torch_trainer import TorchTrainer

        return TorchTrainer(read_network(folder, run, torch_layers.KERNELS), options)
    import jax_layers
    from jax_trainer import JaxTrainer

    return JaxTrainer(read_network(folder, run, jax_layers.KERNELS), options)


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
