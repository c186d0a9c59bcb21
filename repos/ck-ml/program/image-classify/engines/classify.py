"""Classifies an image with ONNX Runtime or LiteRT, in the folder of a run.

The native binary decodes and scales the image, so that every engine gets the same input.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from runtimes import RUNTIMES, Runtime

from ck import CkError
from ck_model.labels import read_labels
from ck_model.preprocessing import image_input, preprocessing_bytes

sys.path.append(str(Path(__file__).parents[2] / "train-bench" / "engines"))
from machine import count_cpus, peak_memory_mb, processor_name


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


@contextmanager
def timed(durations_ms: list[float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    durations_ms.append((time.perf_counter() - start) * 1e3)


@contextmanager
def blaming(graph: Path) -> Iterator[None]:
    try:
        yield
    except CkError as error:
        raise CkError(f"{graph}: {error.message}", hint=error.hint) from error
    except Exception as error:  # the runtimes' own classes share no other base
        raise CkError(f"{graph}: {error}") from error


def read_input(runtime: Runtime, options: argparse.Namespace) -> np.ndarray:
    with blaming(options.graph):
        image = replace(
            image_input(runtime.sample, options.size), scales_itself=runtime.scales_itself
        )
    recipe = runtime.usual_recipe(image).overridden(options.mean, options.std, options.crop)
    Path("preprocessing.txt").write_bytes(preprocessing_bytes(image, recipe))
    arguments = ["--model_folder=.", f"--image={options.image}", "--save_input=input.bin"]
    if status := subprocess.run([options.binary, *arguments]).returncode:
        sys.exit(status)
    return runtime.encoded(np.fromfile("input.bin", "<f4").reshape(image.shape))


def classify(options: argparse.Namespace) -> dict[str, object]:
    loading, preprocessing, predicting = [], [], []
    with blaming(options.graph), timed(loading):
        runtime = RUNTIMES[options.engine](options.graph, options.threads)
    with timed(preprocessing):
        inputs = read_input(runtime, options)
    with blaming(options.graph):
        with timed(loading):
            runtime.feed(inputs)
        for _ in range(1 + options.runs):
            with timed(predicting):
                output = runtime.predict()
        probabilities = runtime.probabilities(output)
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


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")
    try:
        Path("tmp-ck-timer.json").write_text(json.dumps(classify(parse_options()), indent=2) + "\n")
    except CkError as error:
        sys.exit("; ".join(filter(None, (f"image-classify: {error.message}", error.hint))))


if __name__ == "__main__":
    main()
