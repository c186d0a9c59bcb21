"""The training loop and the test, by the rules of the native engine's training.c and testing.c."""

import math
import time
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from options import Options
from report import Characteristics, Progress, speed

from ck import CkError
from ck_model.plans.weights import Weights
from ck_model.run_files import Batch, Run
from ck_model.schedule import batch_indices, gather_batch, learning_rate_at

DEFAULT_EPOCHS = 20
DIVERGENCE_FACTOR = 50


class Trainer(Protocol):
    """A model in some framework. Each method returns only once the device has finished."""

    def train(self, batch: Batch, step: int, rate: float) -> float:
        """Take one step, and return the batch's loss before it."""

    def predict(self, batch: Batch) -> tuple[float, NDArray[Any]]:
        """The batch's loss and scores."""

    def weights(self) -> Weights:
        """At least those that training changes."""

    def describe(self) -> Characteristics: ...


def train_and_test(trainer: Trainer, run: Run, options: Options) -> Characteristics:
    """Tests at the end and, if there is a target, after each epoch."""
    samples, batch_size, target = run.dataset.train, run.plan.batch_size, options.target_accuracy
    epoch = len(samples.labels) // batch_size
    steps = options.steps or (options.epochs or DEFAULT_EPOCHS) * epoch
    draws = batch_indices(len(samples.labels), batch_size, options.seed)
    progress, losses, durations_ms = Progress(steps), [], []
    first_start = time.perf_counter()
    # The shuffle is not timed: in Python it takes longer than a framework's own would.
    for step, indices in zip(range(steps), draws, strict=False):
        start = time.perf_counter()
        batch = tuple(gather_batch(run.plan, run.dataset, samples, indices))
        rate = learning_rate_at(step, steps, options.learning_rate, options.schedule or "linear")
        losses.append(trainer.train(batch, step, rate))
        durations_ms.append((time.perf_counter() - start) * 1e3)
        _check_loss(losses[-1], losses[0], step + 1)
        progress.add(step + 1, losses[-1])
        if step + 1 == steps or (target and (step + 1) % epoch == 0):
            tested = _test(trainer, run)
            _check_loss(tested["test_loss"], losses[0], step + 1)
            if target:
                tested["reached_target"] = tested["test_accuracy"] >= target
                if tested["reached_target"]:
                    tested["time_to_target_s"] = time.perf_counter() - first_start
                    break
    ends = {"first_loss": losses[0], "final_loss": losses[-1]}
    return {**speed(durations_ms, batch_size), **ends, **tested}


def _test(trainer: Trainer, run: Run) -> dict[str, float]:
    """The loss and any accuracy, over the labels that are not masked."""
    kind, total, correct, labelled = run.plan.loss_kind, 0.0, 0, 0
    for batch in run.test_batches():
        (loss, scores), labels = trainer.predict(batch), batch[-1].ravel()
        if kind == "cross_entropy":
            counted, is_right = labels >= 0, scores.argmax(axis=1) == labels
        else:
            counted, is_right = ~np.isnan(labels), (scores.ravel() > 0) == (labels > 0.5)
        total += loss * int(counted.sum())
        correct += int(is_right[counted].sum())
        labelled += int(counted.sum())
    accuracy = {} if kind == "squared" else {"test_accuracy": correct / max(labelled, 1)}
    return {"test_loss": total / max(labelled, 1), **accuracy}


def _check_loss(loss: float, first_loss: float, step: int) -> None:
    if not math.isfinite(loss) or loss > DIVERGENCE_FACTOR * max(first_loss, 1):
        raise CkError(
            f"training diverged: the loss went from {first_loss:.4g} to {loss:.4g} by step {step}",
            hint="try a smaller --learning_rate",
        )
