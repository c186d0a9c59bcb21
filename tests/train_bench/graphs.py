"""Models and datasets for the tests of ck_model and train-bench."""

import json
import struct
import zlib

import numpy as np

from ck_model.compiling.training import Method, Task, compile_training
from ck_model.evaluator import Evaluator
from ck_model.frontends.entries.network import EntryNetwork
from ck_model.run_files import read_run
from ck_model.schedule import initial_weights
from support import ROOT

FASHION_5K = ROOT / "repos/ck-ml/dataset/fashion-mnist-5k"


def bundled(name):
    return json.loads((ROOT / "repos/ck-ml/model" / name / ".cm/meta.json").read_text())


def chain(shape, *layers):
    """The meta of a model whose (name, op, attributes) layers each feed the next."""
    nodes, previous = [], "image"
    for name, op, attributes in layers:
        nodes.append({"name": name, "op": op, "inputs": [previous], "attributes": attributes})
        previous = name
    return {"input": {"name": "image", "shape": shape}, "nodes": nodes, "output": previous}


def odd_model():
    """Uneven pads, overlapping windows, and no size that a tile or a vector divides."""
    return chain(
        [1, 11, 13],
        ("conv1", "Conv", {"out_channels": 7, "kernel_shape": [3, 2], "pads": [2, 0, 1, 3]}),
        ("pool1", "MaxPool", {"kernel_shape": [3, 2], "strides": [2, 1]}),
        ("relu1", "Relu", {}),
        ("conv2", "Conv", {"out_channels": 3, "kernel_shape": [2, 5], "pads": [0, 1, 3, 0]}),
        ("pool2", "MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("conv3", "Conv", {"out_channels": 5, "kernel_shape": [1, 3]}),
        ("flatten", "Flatten", {}),
        ("relu2", "Relu", {}),
        ("fc1", "Gemm", {"out_features": 9}),
        ("fc2", "Gemm", {"out_features": 3}),
    )


def node(name, op, inputs, frozen=False, **attributes):
    return {
        "name": name,
        "op": op,
        "inputs": inputs.split(),
        "attributes": attributes,
        "frozen": frozen,
    }


def tangled_model():
    """Every op on images, with results that are used up to three times. It fits the odd dataset."""
    spaced = {"strides": [1, 2], "dilations": [2, 1], "pads": [2, 1, 2, 0]}
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    nodes = [
        node("stem", "Conv", "image", out_channels=4, kernel_shape=[3, 3], bias=False, **spaced),
        node("norm", "BatchNormalization", "stem"),
        node("clip", "Clip", "norm", min=-1, max=1.5),
        node("grouped", "Conv", "clip", out_channels=4, kernel_shape=[3, 3], pads=[1] * 4, group=2),
        node("sum", "Add", "grouped clip"),
        node("squeeze", "GlobalAveragePool", "sum"),
        node("gate", "Sigmoid", "squeeze"),
        node("gated", "Mul", "gate sum"),
        node("largest", "MaxPool", "gated", **window),
        node("mean", "AveragePool", "sum", **window),
        node("padded_mean", "AveragePool", "clip", count_include_pad=True, **window),
        node("joined", "Concat", "largest mean padded_mean"),
        node("rows", "Reshape", "joined", shape=[12, -1]),
        node("queries", "Gemm", "rows", out_features=12, bias=False),
        node("attention", "Softmax", "queries"),
        node("mixed", "MatMul", "attention rows"),
        node("square", "Mul", "mixed mixed"),
        node("flat", "Flatten", "square"),
        node("hidden", "Gemm", "flat", out_features=6, bias=False),
        node("fixed_norm", "BatchNormalization", "hidden", frozen=True),
        node("tanh", "Tanh", "fixed_norm"),
        node("dropout", "Dropout", "tanh", ratio=0.2),
        node("scores", "Gemm", "dropout", out_features=3),
    ]
    return {"input": {"name": "image", "shape": [1, 11, 13]}, "nodes": nodes, "output": "scores"}


def small_language_model(max_gradient_norm=None):
    """Like model:lstm-lm, but its LSTM is trained too."""
    nodes = [
        node("embedding", "Embedding", "tokens", frozen=True, vocabulary=300, out_features=5),
        node("lstm", "LSTM", "embedding", hidden_size=6),
        node("dropout", "Dropout", "lstm", ratio=0.25),
        node("words", "Gemm", "dropout", out_features=300),
    ]
    meta = {"input": {"name": "tokens", "shape": [5]}, "nodes": nodes, "output": "words"}
    return meta | ({"max_gradient_norm": max_gradient_norm} if max_gradient_norm else {})


def small_transformer():
    nodes = [
        node("embedding", "Embedding", "tokens", vocabulary=300, out_features=12),
        node("positions", "PositionEmbedding", "embedding"),
        node("norm", "LayerNormalization", "positions"),
        node("qkv", "Gemm", "norm", out_features=36),
        node("attention", "Attention", "qkv", heads=2, causal=True),
        node("sum", "Add", "positions attention"),
        node("widen", "Gemm", "sum", out_features=20),
        node("gelu", "Gelu", "widen"),
        node("words", "Gemm", "gelu", out_features=300),
    ]
    return {"input": {"name": "tokens", "shape": [5]}, "nodes": nodes, "output": "words"}


def finite_difference(evaluator, name, index, batch, nudge=1e-6):
    values = evaluator.weights[name].flat
    original, losses = values[index], []
    for nudged in original + nudge, original - nudge:
        values[index] = nudged
        losses.append(evaluator.predict(*batch, training=True))
    values[index] = original
    return (losses[0] - losses[1]) / (2 * nudge)


def assert_gradients_agree_with_finite_differences(plan, batch):
    generator = np.random.default_rng(0)
    weights = initial_weights(plan, seed=0)
    # Zero biases would leave padded positions exactly on ReLU's kink.
    for tensor in plan.trained:
        weights[tensor.name] = weights[tensor.name] + generator.normal(0, 0.01, tensor.shape)
    stepped, probed = Evaluator(plan, weights), Evaluator(plan, weights)
    stepped.step(*batch, learning_rate=1)

    for name in (tensor.name for tensor in plan.trained):
        gradient = (weights[name] - stepped.weights[name]).ravel()
        indices = [np.abs(gradient).argmax(), *generator.integers(gradient.size, size=8)]
        expected = [finite_difference(probed, name, index, batch) for index in indices]
        assert expected[0] != 0, name
        np.testing.assert_allclose(gradient[indices], expected, rtol=1e-5, atol=1e-8, err_msg=name)


def plan_of(meta, batch_size, **method):
    task = Task(batch_size, (tuple(meta["input"]["shape"]),))
    return compile_training(EntryNetwork(meta), task, Method(**method)).plan


def lowered(cli, meta, batch_size, *options):
    """What `ck lower` writes to the folder `lowered` of the home."""
    name = f"model:m{zlib.crc32(json.dumps(meta).encode())}"
    if not cli.json("list", name + "*")["lst"]:
        cli.add(name, meta)
    cli.ok("lower", name, f"--batch_size={batch_size}", "--folder=lowered", *options)
    return read_run(cli.home / "lowered")


def idx_bytes(values):
    header = bytes([0, 0, 8, values.ndim]) + struct.pack(f">{values.ndim}I", *values.shape)
    return header + values.astype(np.uint8).tobytes()


def write_odd_dataset(folder):
    """Plain IDX files of noise that fit odd_model."""
    generator = np.random.default_rng(1)
    folder.mkdir()
    for prefix, count in ("train", 53), ("t10k", 23):
        images = generator.integers(256, size=(count, 11, 13))
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(idx_bytes(images))
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(idx_bytes(np.arange(count) % 3))
    return folder
