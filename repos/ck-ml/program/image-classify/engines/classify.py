"""Classifies an image with ONNX Runtime or LiteRT, in the folder of a run.

The native binary decodes and scales the image, so that every engine gets the same input.
"""

import argparse
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from ck import CkError
from ck_model.data.labels import read_labels
from ck_model.data.preprocessing import Recipe, image_input, preprocessing_bytes, usual_recipe
from ck_model.engines.machine import count_cpus, peak_memory_mb, processor_name
from ck_model.engines.ports import Array, Port
from ck_model.engines.reporting import run_and_report, timed
from ck_model.engines.runtimes import RUNTIMES, Runtime, blaming_graph

QUANTISED_SOFTMAX_STEP = 1 / 256


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in ("binary", "graph", "image", "labels"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("size", "top", "runs"):
        parser.add_argument(f"--{name}", type=int)
    for name in ("mean", "std"):
        parser.add_argument(f"--{name}", default="")
    parser.add_argument("--crop", type=float)
    parser.add_argument("--threads", type=int, default=count_cpus())
    parser.add_argument("--engine", choices=RUNTIMES, required=True)
    return parser.parse_args()


def check_ports(runtime: Runtime) -> None:
    for role, ports in ("input", runtime.inputs), ("output", runtime.outputs):
        if len(ports) != 1:
            raise CkError(f"it must have one {role}, not {len(ports)}")
    (port,) = runtime.inputs
    if not (port.is_real or port.holds_bytes) or not port.axes:
        raise CkError(f"its input must be an image of floats or bytes, not {port.dtype}")


def read_input(runtime: Runtime, options: argparse.Namespace) -> Array:
    """The image, once for each sample of the model's batch."""
    (port,) = runtime.inputs
    batch_size, *sample = (axis if isinstance(axis, int) else 0 for axis in port.axes)
    with blaming_graph(options.graph):
        image = replace(image_input(sample, options.size), scales_itself=runtime.scales_itself)
    usual = usual_recipe(image)
    if port.holds_bytes:
        usual = replace(Recipe.of_pixels(*port.pixel_scaling), crop=usual.crop)
    recipe = usual.overridden(options.mean, options.std, options.crop)
    Path("preprocessing.txt").write_bytes(preprocessing_bytes(image, recipe))
    arguments = ["--model_folder=.", f"--image={options.image}", "--save_input=input.bin"]
    if status := subprocess.run([options.binary, *arguments]).returncode:
        sys.exit(status)
    return np.fromfile("input.bin", "<f4").reshape(1, *image.shape).repeat(batch_size or 1, axis=0)


def probabilities_of(port: Port, output: Array, batch_size: int) -> Array:
    """Scores get a softmax, unless they are the result of one."""
    scores = port.decoded(output).reshape(batch_size, -1)[0].astype(np.float64)
    if scores.size < 2 or sum(length > 1 for length in output.shape[1:]) > 1:
        raise CkError(f"its output, {list(output.shape)}, is not one score for each class")
    if not np.isfinite(scores).all():
        raise CkError("the model's scores are not finite")
    # Quantised probabilities lose whatever rounds to zero, so their sum says little.
    if scores.min() >= 0 and (port.scale == QUANTISED_SOFTMAX_STEP or abs(scores.sum() - 1) < 1e-2):
        return scores
    powers = np.exp(scores - scores.max())
    return powers / powers.sum()


def classify(options: argparse.Namespace) -> dict[str, object]:
    loading, preprocessing, predicting = [], [], []
    with blaming_graph(options.graph), timed(loading):
        runtime = RUNTIMES[options.engine](options.graph, options.threads)
        check_ports(runtime)
    with timed(preprocessing):
        images = read_input(runtime, options)
    with blaming_graph(options.graph):
        with timed(loading):
            runtime.feed([images])
        for _ in range(1 + options.runs):
            with timed(predicting):
                (output,) = runtime.predict()
        probabilities = probabilities_of(runtime.outputs[0], output, len(images))
    labels = read_labels(options.labels, probabilities.size)
    ranking = np.argsort(-probabilities, kind="stable")
    for index in ranking[: options.top]:
        print(f"{probabilities[index]:.4f} - {labels[index]}")
    return {
        "class_index": int(ranking[0]),
        "probability": float(probabilities[ranking[0]]),
        "inference_ms": statistics.median(predicting[1:]),
        "first_inference_ms": predicting[0],
        "load_ms": sum(loading),
        "preprocess_ms": sum(preprocessing),
        "peak_memory_mb": round(peak_memory_mb(), 1),
        "engine": options.engine,
        "engine_version": runtime.version,
        "device_name": processor_name(),
        "threads": options.threads,
    }


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    run_and_report("image-classify", lambda: classify(parse_options()))
