"""Times ONNX Runtime or LiteRT on the task that `ck stage` left in the working folder.

It measures, checks and scores as the native engine in ../src does.
"""

import argparse
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ck import CkError
from ck_model.data.dataset import MASKED
from ck_model.engines import task as files
from ck_model.engines.machine import count_cpus, peak_memory_mb, processor_name
from ck_model.engines.ports import Array
from ck_model.engines.reporting import run_and_report, timed
from ck_model.engines.runtimes import RUNTIMES, Runtime, blaming_graph, decoded_outputs
from ck_model.engines.task import Task, read_batches, read_words


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--engine", choices=RUNTIMES, required=True)
    parser.add_argument("--graph", type=Path, required=True)
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--threads", type=int, default=count_cpus())
    return parser.parse_args()


def error_of(found: Array, expected: Array) -> float:
    are_real = np.isfinite(found) & np.isfinite(expected) & (found.dtype.kind == "f")
    if not np.array_equal(found[~are_real], expected[~are_real]):
        return 1.0
    wanted = expected[are_real].astype(np.float64)
    difference = np.abs(found[are_real] - wanted).max(initial=0)
    return float(difference / (np.abs(wanted).max(initial=0) or 1))


def checked_error(task: Task, runtime: Runtime, outputs: Sequence[Array]) -> float:
    if Path(files.EXPECTED_FILE).stat().st_size != sum(values.nbytes for values in outputs):
        raise CkError(f"its outputs differ in size from those of {task.reference}")
    with open(files.EXPECTED_FILE, "rb") as file:
        expected = read_words(file, runtime.outputs, [values.shape for values in outputs])
    errors = [*map(error_of, outputs, expected)]
    for number, error in enumerate(errors):
        if error > task.tolerance:
            raise CkError(
                f"output {number} differs from that of {task.reference} by {error:.3g} of its "
                f"largest value, and --tolerance is {task.tolerance:g}"
            )
    return max(errors)


def predicted_classes(task: Task, scores: Array) -> Array:
    if task.classes < 2:
        return (scores > task.threshold if task.classes else scores).ravel()
    return scores.reshape(-1, task.classes, task.stride).argmax(axis=1).ravel()


def score(task: Task, runtime: Runtime, output_size: int) -> dict[str, object]:
    correct = labelled = 0
    with open(files.SAMPLES_FILE, "rb") as file:
        label_count = output_size // max(task.classes, 1)
        for inputs, labels in read_batches(file, task, runtime.inputs, label_count):
            runtime.feed(inputs)
            found = predicted_classes(task, decoded_outputs(runtime, runtime.predict())[0])
            correct += int(np.sum((found == labels) & (labels != MASKED)))
            labelled += int(np.sum(labels != MASKED))
    return {"accuracy": correct / labelled, "labels_scored": labelled}


def benchmark(options: argparse.Namespace) -> dict[str, object]:
    task, kind, loading, predicting = Task.read(Path()), RUNTIMES[options.engine], [], []
    with blaming_graph(options.graph):
        kind.library()
        with timed(loading):
            runtime = kind(options.graph, options.threads)
        with open(files.INPUTS_FILE, "rb") as file:
            inputs = read_words(file, runtime.inputs, task.input_shapes)
        with timed(loading):  # LiteRT prepares its kernels once it knows the shapes
            runtime.feed(inputs)
        for _ in range(1 + options.runs):
            with timed(predicting):
                stored = runtime.predict()
        memory_mb, outputs = peak_memory_mb(), decoded_outputs(runtime, stored)
        error = checked_error(task, runtime, outputs)
        accuracy = score(task, runtime, outputs[0].size) if task.batches else {}
    first_ms, *durations_ms = predicting
    return {
        "inference_ms": statistics.median(durations_ms),
        "inference_p90_ms": sorted(durations_ms)[math.ceil(9 * options.runs / 10) - 1],
        "first_inference_ms": first_ms,
        "load_ms": sum(loading),
        "peak_memory_mb": round(memory_mb, 1),
        "max_error": error,
        "reference": task.reference,
        **accuracy,
        "input_shapes": task.shapes,
        "engine": options.engine,
        "engine_version": runtime.version,
        "device_name": processor_name(),
        "threads": options.threads,
    }


if __name__ == "__main__":
    run_and_report("infer-bench", lambda: benchmark(parse_options()))
