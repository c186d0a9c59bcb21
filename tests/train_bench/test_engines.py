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

from ck_model.run_files import read_run, read_weights
from support import ROOT
from train_bench.graphs import chain

pytestmark = pytest.mark.full

ENGINES = ROOT / "repos/ck-ml/program/train-bench/engines"
TOLERANCE = 1e-3
CASES = {
    "mlp": {"model": "mlp", "seed": 3},
    "lenet": {"model": "lenet", "batch_size": 24, "threads": 1},
    "branches": {"model": "branches", "batch_size": 16},
    "lstm-lm": {"model": "lstm-lm", "batch_size": 4, "learning_rate": 1},
    "clipped": {"model": "clipped", "batch_size": 6, "learning_rate": 5},
    "onnx": {"model": "mlp", "graph": "every.onnx", "batch_size": 8},
    "chosen": {"model": "lenet", "batch_size": 8, "train": "conv1/bias,conv2/w*,fc2/bias"},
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
    changes: dict


def flags(**options):
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def every_operation():
    """An ONNX graph with each supported operation, and both even and uneven pads."""
    generator, weights, nodes = np.random.default_rng(0), [], []

    def constant(values):
        weights.append(numpy_helper.from_array(np.float32(values), f"weight{len(weights)}"))
        return weights[-1].name

    def weight(*shape, centre=0):
        return constant(centre + generator.normal(scale=0.3, size=shape))

    def node(kind, *inputs, **attributes):
        name = f"{kind}{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def normalised(x, size, **mode):
        scale, variance = weight(size, centre=1), weight(size, centre=2)
        return node("BatchNormalization", x, scale, weight(size), weight(size), variance, **mode)

    x = node("Conv", "image", weight(4, 3, 3, 2), strides=[2, 1], pads=[2, 0, 1, 1])
    x = node("Clip", normalised(x, 4, training_mode=1), constant(-1), constant(1.5))
    wide = node("Conv", x, weight(4, 2, 3, 3), weight(4), group=2, dilations=[2, 2], pads=[2] * 4)
    x = node("Add", x, node("Tanh", wide))
    x = node("Mul", x, node("Sigmoid", node("GlobalAveragePool", x)))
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
    scores = node("Gemm", x, weight(5, 12), weight(5), transB=1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 10, 9])
    output = helper.make_tensor_value_info(scores, TensorProto.FLOAT, ["batch", 5])
    graph = helper.make_graph(nodes, "every", [image], [output], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@pytest.fixture(scope="module")
def home(shared_cli):
    """Each framework that this Python lacks is installed here once, by the first run to need it."""
    if os.environ.get("PIP_FIND_LINKS") and not importlib.util.find_spec("torch"):
        # A machine with wheels of its own may not be able to reach PyTorch's site.
        shared_cli.ok("install", "package:lib-torch", "--env.TORCH_PIP_FLAGS=")
    shared_cli.add("model:clipped", CLIPPED)
    onnx.save(every_operation(), shared_cli.home / "every.onnx")
    return shared_cli


@pytest.fixture(scope="module")
def train(home, tmp_path_factory):
    @cache
    def lowered(case):
        options, folder = CASES[case], tmp_path_factory.mktemp(case)
        shaping = {name: options.get(name) for name in ("graph", "batch_size", "seed", "train")}
        home.ok("lower", f"model:{options['model']}", *flags(**shaping, folder=folder))
        return read_run(folder)

    @cache
    def run(case, engine="native", device="cpu"):
        words = flags(**CASES[case], engine=engine, device=device, steps=5, save="weights.npz")
        result = home.json("run", "program:train-bench", *words)
        folder, start = Path(result["path"]), lowered(case)
        trained = read_weights(folder / "trained.bin", start.plan)
        # The native engine's fused updates write a fixed weight's share to a tensor nobody reads.
        names = (name for name in start.weights if not name.endswith("/unused"))
        changes = {name: trained[name] - start.weights[name] for name in names}
        lines = (folder / "stdout.txt").read_text()
        losses = re.findall(r"^step \d/5 loss (\S+)$", lines, re.MULTILINE)
        return Outcome(result["characteristics"], [*map(float, losses)], changes)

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
    assert len(ours.losses) == 5
    assert ours.losses == pytest.approx(native.losses, rel=TOLERANCE)
    for name, change in native.changes.items():
        error = np.linalg.norm(ours.changes[name] - change)
        assert error <= TOLERANCE * np.linalg.norm(change), name
    assert any(change.any() for change in native.changes.values())
    for key in "first_loss", "final_loss":
        assert ours.characteristics[key] == pytest.approx(
            native.characteristics[key], rel=TOLERANCE
        )
    accuracy = native.characteristics["test_accuracy"]
    assert ours.characteristics["test_accuracy"] == pytest.approx(accuracy, abs=0.005)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", ["torch", "jax"])
def test_a_framework_trains_as_the_native_engine_does(train, engine, case):
    assert_trains_alike(train(case, engine), train(case))


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", ["torch", "jax"])
def test_a_framework_trains_alike_on_a_gpu(train, engine, case):
    ours = train(case, engine, "cuda")
    assert ours.characteristics["device_type"] == "gpu"
    assert_trains_alike(ours, train(case))


@pytest.mark.parametrize("engine", ["torch", "jax"])
def test_a_framework_reports_what_the_native_engine_does(train, engine):
    ours = train("lenet", engine).characteristics
    native = train("lenet").characteristics
    assert native.keys() - ours.keys() == {"gemm_kernel"}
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
    graphs.ok("lower", "model:mlp", f"--folder={tmp_path}")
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
