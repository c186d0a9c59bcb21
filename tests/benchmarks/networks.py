"""Print the native engine's speed as a ratio to its fastest peer's; above 1, ours is faster.

    python tests/benchmarks/networks.py FOLDER [--networks=lenet,vit-step,minilm] [--threads=1,2]

FOLDER keeps the networks that peers.py exports. A step's peer is PyTorch, eager or compiled and
in either memory format, from the same weights and batches to the same loss. A model entry's are
train-bench's torch and jax engines, and a prediction's is ONNX Runtime. A first turn finds the
fastest peer. That and ours then take turns, and a ratio is the median over those rounds, which
cancels the drift in clock speed and load. Memory is that of whole processes, the leanest peer's.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import ck

PEERS = Path(__file__).with_name("peers.py")
ENTRIES = ("mlp", "lenet")
STEPS = "resnet18-step,mobilenetv2-step,vit-step,distilgpt2-step,resnet50-step,efficientnet-b0-step"
PREDICTIONS = "resnet18,mobilenetv2,minilm,resnet50,efficientnet-b0"


def run(program, **params):
    result = ck.access({"action": "run", "cid": f"program:{program}", "params": params})
    if result["return"]:
        sys.exit(result["error"])
    return result["characteristics"]


def run_peer(*arguments):
    argv = [sys.executable, PEERS, *map(str, arguments)]
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout or "null")


def entry_turns(name, threads):
    # The rate is low enough that rounding does not grow into different losses within a turn.
    ours = partial(run, "train-bench", model=name, threads=threads, steps=200, learning_rate=0.01)
    peers = {"jax": partial(ours, engine="jax")}
    for mode in "eager", "compile":
        for layout in ["contiguous"] + ["channels_last"] * (name != "mlp"):
            options = {"engine": "torch", "torch_mode": mode, "memory_format": layout}
            peers[f"{mode} {layout}"] = partial(ours, **options)
    return ours, peers


def step_turns(name, threads, folder):
    is_text, steps = "gpt" in name, 7
    options = {"batch_size": 4, "optimizer": "adamw", "schedule": "constant"}
    options |= {} if is_text else {"batch_size": 32, "optimizer": "sgd"}
    options |= {"graph": folder / "model.onnx", "data": folder / "data.npz", "learning_rate": 1e-4}
    layouts = ["contiguous"] + ["channels_last"] * (not is_text)
    ways = [f"{mode} {layout}" for mode in ("eager", "compile") for layout in layouts]
    peers = {way: partial(run_peer, name, folder, threads, steps, way) for way in ways}
    return partial(run, "train-bench", threads=threads, steps=steps, **options), peers


def turns(name, threads, folder):
    """What takes our turn, and by name, what takes each peer's."""
    if name in ENTRIES:
        return entry_turns(name, threads)
    if not (folder / "model.onnx").exists():
        run_peer(name, folder)
    if name.endswith("-step"):
        return step_turns(name, threads, folder)
    ours = partial(run, "infer-bench", graph=folder / "model.onnx", threads=threads, runs=60)
    return ours, {"onnxruntime": partial(ours, engine="onnxruntime")}


def time_of(result):
    return result.get("step_ms") or result["inference_ms"]


def compare(name, ours, peers, rounds):
    first = {way: turn() for way, turn in peers.items()}
    fastest = min(first, key=lambda way: time_of(first[way]))
    pairs = [(ours(), peers[fastest]()) for _ in range(rounds)]
    for own, other in pairs:
        losses = own.get("final_loss", 0), other.get("final_loss", 0)
        if not math.isclose(*losses, rel_tol=1e-2):
            sys.exit(f"{name}: our final loss is {losses[0]}, but the peer's is {losses[1]}")
    rows = [(time_of(own), time_of(other), time_of(other) / time_of(own)) for own, other in pairs]
    figures = [statistics.median(column) for column in zip(*rows, strict=True)]
    memory = pairs[0][0]["peak_memory_mb"], min(item["peak_memory_mb"] for item in first.values())
    return [*figures, *memory], fastest


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", default=",".join([STEPS, PREDICTIONS, *ENTRIES]))
    parser.add_argument("--threads", default="1,2", help="thread counts (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side")
    options = parser.parse_args()
    columns = "threads", "our ms", "peer's ms", "ratio", "our MB", "peer's MB"
    print(f"{'network':<20}", *(f"{name:>10}" for name in columns), " fastest peer")
    for name in options.networks.split(","):
        for threads in map(int, options.threads.split(",")):
            ours, peers = turns(name, threads, options.folder.resolve() / name)
            figures, peer = compare(name, ours, peers, options.rounds)
            cells = (f"{figure:>10.2f}" for figure in figures)
            print(f"{name:<20} {threads:>10}", *cells, f" {peer}", flush=True)


if __name__ == "__main__":
    main()
