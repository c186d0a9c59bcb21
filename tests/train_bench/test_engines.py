"""`--engine`: PyTorch and JAX train as the native engine does, and TensorFlow times a graph."""

import importlib.util
import os
import re
import shlex
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from ck_model.plans.plan import names_with
from ck_model.run_files import read_run, read_weights
from support import ROOT
from train_bench.graphs import chain, small_transformer

pytestmark = pytest.mark.full

ENGINES = ROOT / "repos/ck-ml/program/train-bench/engines"
TOLERANCE, ROUNDING = 1e-3, 1e-6
MOMENTUM = {"momentum": 0.8, "weight_decay": 0.1, "schedule": "cosine"}
ADAMW = {"optimizer": "adamw", "weight_decay": 0.5, "schedule": "constant"}
CASES = {
    "mlp": {"model": "mlp", "seed": 3},
    "lenet": {"model": "lenet", "batch_size": 24, "threads": 1},
    "branches": {"model": "branches", "batch_size": 16, **MOMENTUM},
    "lstm-lm": {"model": "lstm-lm", "batch_size": 4, "learning_rate": 1},
    "clipped": {"model": "clipped", "batch_size": 6, "learning_rate": 5},
    "images": {"graph": "images.onnx", "batch_size": 8},
    "chosen": {"model": "lenet", "batch_size": 8, "train": "conv1/bias,conv2/w*,fc2/bias"},
    "transformer": {"model": "transformer", "batch_size": 4, "max_gradient_norm": 0.5},
    "lora": {"model": "transformer", "batch_size": 4, "lora_rank": 2, **ADAMW},
    "binary": {"graph": "signals.onnx", "data": "signals.npz", "loss": "binary", "batch_size": 8},
    "squared": {"graph": "signals.onnx", "data": "signals.npz", "batch_size": 8, **MOMENTUM},
    "target": {"model": "mlp", "batch_size": 2500, "target_accuracy": 0.2, **ADAMW},
}

# Unlike lstm-lm, it trains its LSTM, and its gradients are always over the limit.
CLIPPED = {
    **chain(
        [4],
        ("embedding", "Embedding", {"vocabulary": 11, "out_features": 6}),
        ("lstm", "LSTM", {"hidden_size": 7}),
        ("dropout", "Dropout", {"ratio": 0.3}),
        ("words", "Gemm", {"out_features": 11}),
    ),
    "max_gradient_norm": 0.05,
}
CLIPPED["nodes"][0]["frozen"] = True

# The graph fails to run unless its ids and labels are in range and its sequences have 3 words.
TENSORFLOW_GRAPHS = """
import tensorflow.compat.v1 as tf

def save(file, shape, rows):
    with tf.Graph().as_default() as graph:
        words = tf.placeholder(tf.int32, shape, "words")
        labels = tf.placeholder(tf.int32, shape, "labels")
        tf.placeholder(tf.string, name="unused")
        table = tf.get_variable("table", [7, 5])
        scores = tf.reshape(tf.gather(table, words), [rows, 5])
        loss = tf.losses.sparse_softmax_cross_entropy(tf.reshape(labels, [-1]), scores)
        rate = tf.placeholder(tf.float32, [], "learning_rate")
        tf.train.GradientDescentOptimizer(rate).minimize(loss, name="descend")
        tf.variables_initializer([table], name="set_up")
    tf.io.write_graph(graph, ".", file, as_text=False)

save("fixed.pb", [4, 3], 12)
save("shapeless.pb", None, 12)
save("any_length.pb", [None, None], -1)
tf.disable_resource_variables()
save("old_variables.pb", [4, 3], 12)
"""
TENSORFLOW = {"engine": "tensorflow", "batch_size": 4, "init_op": "set_up", "train_op": "descend"}


@dataclass
class Outcome:
    characteristics: dict
    losses: list
    weights: dict
    start: dict


def flags(**options):
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


class Builder:
    def __init__(self):
        self._generator, self._weights, self._nodes = np.random.default_rng(0), [], []

    def constant(self, values, dtype=np.float32):
        name = f"weight{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def integers(self, *values):
        return self.constant(values, np.int64)

    def weight(self, *shape, centre=0):
        return self.constant(centre + self._generator.normal(scale=0.3, size=shape))

    def node(self, kind, *inputs, **attributes):
        name = f"{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def model(self, outputs, **inputs):
        """Its output is the last node's. An input is its type and the shape of a sample."""
        ports = [
            helper.make_tensor_value_info(name, kind, ["batch", *shape])
            for name, (kind, *shape) in inputs.items()
        ]
        last = self._nodes[-1].name
        output = helper.make_tensor_value_info(last, TensorProto.FLOAT, ["batch", outputs])
        graph = helper.make_graph(self._nodes, "test", ports, [output], self._weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def image_layers():
    """Each layer on images, with both even and uneven pads."""
    built = Builder()
    node, constant, weight = built.node, built.constant, built.weight

    def normalised(x, size, **mode):
        scale, variance = weight(size, centre=1), weight(size, centre=2)
        return node("BatchNormalization", x, scale, weight(size), weight(size), variance, **mode)

    x = node("Conv", "image", weight(4, 3, 3, 2), strides=[2, 1], pads=[2, 0, 1, 1])
    x = node("Clip", normalised(x, 4, training_mode=1), constant(-1), constant(1.5))
    wide = node("Conv", x, weight(4, 2, 3, 3), weight(4), group=2, dilations=[2, 2], pads=[2] * 4)
    x = node("Add", x, node("Tanh", wide))
    x = node("Mul", x, node("Sigmoid", node("GlobalAveragePool", x)))
    for pads in [1, 1, 0, 0], [0, 1, 2, 1]:
        x = node("ConvTranspose", x, weight(4, 2, 3, 3), group=2, strides=[2, 2], pads=pads)
        x = node("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    x = node("GroupNormalization", x, weight(4, centre=1), weight(4), num_groups=2)
    x = node("HardSwish", node("LeakyRelu", node("Mul", x, node("Sigmoid", x)), alpha=0.2))
    pools = [
        node(kind, x, kernel_shape=[3, 3], strides=[2, 2], pads=pads, **counting)
        for pads in ([1, 1, 1, 1], [0, 2, 2, 0])
        for kind, counting in [
            ("MaxPool", {}),
            ("AveragePool", {"count_include_pad": 0}),
            ("AveragePool", {"count_include_pad": 1}),
        ]
    ]
    x = node("MatMul", node("Flatten", node("Concat", *pools, axis=1)), weight(24 * 3 * 5, 12))
    x = node("Mul", node("Relu", normalised(x, 12)), node("Softmax", node("Tanh", x)))
    node("Gemm", x, weight(5, 12), weight(5), transB=1)
    return built.model(5, image=(TensorProto.FLOAT, 3, 10, 9))


def signal_layers():
    """Windows over one axis, the operators that move values, and inputs of every type."""
    built = Builder()
    node, integers, weight = built.node, built.integers, built.weight
    x = node("Pad", "signal", integers(0, 0, 2, 0, 0, 1), built.constant(0.5))
    x = node("Softplus", node("Conv", x, weight(4, 2, 3), weight(4), pads=[1, 0]))
    x = node("MaxPool", x, kernel_shape=[2], strides=[1])
    x = node("AveragePool", x, kernel_shape=[2], dilations=[2], pads=[1, 0])
    x = node("Slice", x, integers(-1), integers(0), integers(2), integers(-2))
    x = node("LayerNormalization", x, weight(4, centre=1), weight(4))
    x = node("Where", node("Unsqueeze", node("Not", "mask"), integers(1)), x, weight(4, 1))
    picks = node("GatherElements", node("Flatten", x), node("Div", "ids", integers(2)), axis=1)
    rows = node("ReduceMax", node("Gather", weight(7, 4), "ids"), integers(1), keepdims=0)
    step = node("Add", node("Erf", node("Div", picks, built.constant(2**0.5))), built.constant(1))
    picks = node("Mul", node("Mul", picks, step), built.constant(0.5))
    x = node("Concat", node("Elu", picks), node("LogSoftmax", node("Erf", rows)), axis=1)
    node("Gemm", node("Gelu", x, approximate="tanh"), weight(7, 2), weight(2))
    others = {"ids": (TensorProto.INT64, 3), "mask": (TensorProto.BOOL, 4)}
    return built.model(2, signal=(TensorProto.FLOAT, 2, 9), **others)


def write_signals(file):
    """The held-out tenth is one batch and a part of another."""
    generator, count = np.random.default_rng(0), 110
    ids, mask = generator.integers(7, size=(count, 3)), generator.random((count, 4)) < 0.3
    x, y = generator.normal(size=(count, 2, 9)), generator.random((count, 2))
    np.savez(file, x=x, y=y, ids=ids, mask=mask)


@pytest.fixture(scope="module")
def home(shared_cli):
    """Each framework that this Python lacks is installed here once, by the first run to need it."""
    if os.environ.get("PIP_FIND_LINKS") and not importlib.util.find_spec("torch"):
        # A machine with wheels of its own may not be able to reach PyTorch's site.
        shared_cli.ok("install", "package:lib-torch", "--env.TORCH_PIP_FLAGS=")
    shared_cli.add("model:clipped", CLIPPED)
    shared_cli.add("model:transformer", small_transformer())
    onnx.save(image_layers(), shared_cli.home / "images.onnx")
    onnx.save(signal_layers(), shared_cli.home / "signals.onnx")
    write_signals(shared_cli.home / "signals.npz")
    return shared_cli


@pytest.fixture(scope="module")
def train(home, tmp_path_factory):
    @cache
    def lowered(case):
        """A run's own folder does not keep its plan."""
        options, folder = CASES[case], tmp_path_factory.mktemp(case)
        names = "graph", "data", "batch_size", "seed", "train", "lora_rank", "loss"
        words = flags(**{name: options.get(name) for name in names}, folder=folder)
        home.ok("lower", f"model:{options.get('model', 'mlp')}", *words)
        return read_run(folder)

    @cache
    def run(case, engine="native", **options):
        words = flags(**CASES[case], **options, engine=engine, steps=5, save="weights.npz")
        result = home.json("run", "program:train-bench", *words)
        folder = Path(result["path"])
        lines = (folder / "stdout.txt").read_text()
        losses = [*map(float, re.findall(r"^step \d/5 loss (\S+)$", lines, re.MULTILINE))]
        start = lowered(case)
        trained = read_weights(folder / "trained.bin", start.plan)
        names = names_with(start.plan.parameters, "trained", "frozen", "statistics")
        first = {name: start.weights[name] for name in names}
        return Outcome(result["characteristics"], losses, trained, first)

    return run


@pytest.fixture(scope="module")
def graphs(home):
    """The home, with the graphs in it."""
    tags = "--tags=lib,python,tensorflow"
    if not importlib.util.find_spec("tensorflow"):
        home.ok("install", "package:lib-tensorflow")
    else:
        home.ok("detect", "soft", tags)
    command = shlex.join([sys.executable, "-c", TENSORFLOW_GRAPHS])
    home.ok("virtual", "env", tags, f"--shell_cmd={command}")
    return home


def assert_trains_alike(ours, native):
    assert len(ours.losses) == native.characteristics["steps"]
    assert ours.losses == pytest.approx(native.losses, rel=TOLERANCE)
    changes = {name: native.weights[name] - start for name, start in native.start.items()}
    assert any(change.any() for change in changes.values())
    for name, change in changes.items():
        error = np.linalg.norm(ours.weights[name] - native.weights[name])
        assert error <= TOLERANCE * np.linalg.norm(change) + ROUNDING, name
    assert native.characteristics.keys() - ours.characteristics.keys() == {"gemm_kernel"}
    for key in "first_loss", "final_loss", "test_loss":
        expected = native.characteristics[key]
        assert ours.characteristics[key] == pytest.approx(expected, rel=TOLERANCE)
    accuracy = native.characteristics.get("test_accuracy")
    assert ours.characteristics.get("test_accuracy") == pytest.approx(accuracy, abs=0.005)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", ["torch", "jax"])
def test_a_framework_trains_as_the_native_engine_does(train, engine, case):
    assert_trains_alike(train(case, engine), train(case))


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("images", {"memory_format": "channels_last"}),
        ("branches", {"memory_format": "channels_last", "torch_mode": "compile"}),
        ("clipped", {"torch_mode": "compile"}),
    ],
)
def test_torch_trains_alike_in_each_mode_and_memory_format(train, case, options):
    ours = train(case, "torch", **options)
    assert ours.characteristics.items() >= options.items()
    assert ("compile_ms" in ours.characteristics) == ("torch_mode" in options)
    assert_trains_alike(ours, train(case))


@pytest.mark.parametrize("engine", ["torch", "jax"])
def test_a_framework_stops_at_the_target(train, engine):
    ours = train("target", engine).characteristics
    assert (ours["reached_target"], ours["steps"]) == (True, 2)
    assert ours["step_ms"] / 1e3 < ours["time_to_target_s"] < ours["execution_time"]


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", ["torch", "jax"])
def test_a_framework_trains_alike_on_a_gpu(train, engine, case):
    ours = train(case, engine, device="cuda")
    assert ours.characteristics["device_type"] == "gpu"
    assert_trains_alike(ours, train(case))


@pytest.mark.parametrize("engine", ["torch", "jax"])
def test_a_framework_reports_what_the_native_engine_does(train, engine):
    ours = train("lenet", engine).characteristics
    native = train("lenet").characteristics
    for key in "threads", "steps", "precision", "device_name", "device_type", "data":
        assert ours[key] == native[key]
    assert re.match(r"\d+\.\d+", ours["engine_version"])
    assert not list(ENGINES.glob("__pycache__"))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--learning_rate=1000", "training diverged"),
        ("--steps=5", "either --steps or --epochs"),
        ("--device=opencl", "cannot use OpenCL"),
        ("--torch_mode=compile", "--engine=jax takes no --torch_mode"),
        ("--memory_format=contiguous", "--engine=jax takes no --memory_format"),
    ],
)
def test_a_bad_run_fails_and_says_why(home, option, message):
    done = home.fails("run", "program:train-bench", "--engine=jax", "--epochs=1", option)
    assert message in done.stderr


@pytest.mark.parametrize("engine", ["torch", "jax", "tensorflow"])
def test_cuda_without_a_gpu_is_one_line_and_no_result(graphs, train, engine, tmp_path):
    """Through the CPU build, because `ck run` would first download gigabytes of CUDA libraries."""
    if engine != "tensorflow":
        train("mlp", engine)
    graphs.ok("lower", "model:mlp", "--engine=torch", f"--folder={tmp_path}")
    options = [f"--engine={engine}", "--device=cuda", "--learning_rate=1", "--graph=any.pb"]
    command = shlex.join([sys.executable, str(ENGINES / "main.py"), *options])
    words = ["virtual", "env", f"--tags=lib,python,{engine}", f"--shell_cmd={command} 2>errors"]
    graphs.fails(*words, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    (line,) = (tmp_path / "errors").read_text().splitlines()
    assert "finds no CUDA device" in line
    assert not (tmp_path / "tmp-ck-timer.json").exists()


@pytest.mark.parametrize("file", ["fixed.pb", "shapeless.pb"])
def test_tensorflow_times_a_graph_and_claims_no_loss(graphs, file):
    words = ["program:train-bench", *flags(**TENSORFLOW, graph=file, steps=3)]
    result = graphs.json("run", *words)["characteristics"]
    assert result["inputs"] == "labels [4, 3], learning_rate [], words [4, 3]"
    assert (result["data"], result["steps"], result["precision"]) == ("synthetic", 3, "float32")
    assert result["samples_per_s"] == pytest.approx(4000 / result["step_ms"], rel=1e-2)
    assert not result.keys() & {"first_loss", "final_loss", "test_accuracy"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"init_op": None}, "--init_op is missing; likely ones: set_up\n"),
        ({"train_op": "train"}, "no operation 'train'; likely ones: descend"),
        ({"init_op": "table/Initializer/random_uniform"}, "TensorFlow cannot run the graph"),
        ({"learning_rate": 1e300}, "training diverged"),
        ({"learning_rate": 1e300, "graph": "old_variables.pb"}, "training diverged"),
        ({"schedule": "cosine"}, "takes no --schedule"),
        ({"optimizer": "adamw"}, "takes no --optimizer"),
        ({"batch_size": 5}, "give its --batch_size"),
        ({"graph": "shapeless.pb", "batch_size": 5}, "refuses its synthetic inputs"),
        ({"graph": "any_length.pb"}, "more than one size"),
        ({"graph": "text.pb"}, "binary GraphDef"),
    ],
)
def test_tensorflow_says_what_is_wrong(graphs, changes, message):
    (graphs.home / "text.pb").write_text("node { name: 'x' }")
    words = flags(**TENSORFLOW | {"graph": "fixed.pb"} | changes)
    assert message in graphs.fails("run", "program:train-bench", *words).stderr
