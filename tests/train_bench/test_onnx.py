"""ONNX graphs built with onnx.helper, checked against ONNX's own reference implementation."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ck import CkError
from ck_model.compiling.sources import open_onnx
from ck_model.compiling.training import Method, Task, compile_training, input_value
from ck_model.evaluator import Evaluator
from ck_model.graph.graph import STEP_NUMBER
from ck_model.graph.values import evaluate
from ck_model.plans.plan import names_with
from ck_model.run_files import read_run
from ck_model.schedule import initial_weights
from train_bench.graphs import assert_gradients_agree_with_finite_differences

BATCH = 3
SAMPLE = (4, 7, 6)


def op(kind, inputs, output, **attributes):
    return helper.make_node(kind, inputs.split(), output.split(), f"/{output}/{kind}", **attributes)


def integers(name, values):
    return op("Constant", "", name, value=numpy_helper.from_array(np.array(values, np.int64)))


def model_of(nodes, batch="n", opset=18, **weights):
    """From `x` to `y`. A weight given as a tuple is random, of that shape."""
    generator = np.random.default_rng(0)
    initializers = [
        numpy_helper.from_array(
            np.asarray(generator.normal(0, 0.3, item) if isinstance(item, tuple) else item, "f4"),
            name,
        )
        for name, item in weights.items()
    ]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, *SAMPLE])]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [batch, None])]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def around(*nodes, **options):
    """Nodes from `a` to `b`, after a convolution that needs their gradient."""
    whole = [op("Conv", "x stem", "a"), *nodes, op("Flatten", "b", "y")]
    return model_of(whole, stem=(4, 4, 1, 1), **options)


def opened(tmp_path, model):
    onnx.save(model, tmp_path / "model.onnx")
    return open_onnx(tmp_path / "model.onnx")


def imported(tmp_path, model, batch_size=BATCH, classes=None, **method):
    task = Task(batch_size, (SAMPLE,), label_shape=() if classes else None, classes=classes)
    return compile_training(opened(tmp_path, model), task, Method(**method))


def trained_names(tmp_path, model, **options):
    return names_with(imported(tmp_path, model, **options).plan.parameters, "trained")


def random_batch():
    return np.random.default_rng(1).standard_normal((BATCH, *SAMPLE), "f4"), np.arange(BATCH)


def scores_of(plan, weights):
    evaluator = Evaluator(plan, weights)
    evaluator.predict(random_batch()[0])
    return evaluator.read(plan.scores)


def scores_in_training(tmp_path, model):
    network = opened(tmp_path, model)
    x = input_value(network.inputs[0], (BATCH, *SAMPLE))
    graph = network.for_training([x], (), None).training
    weights = {value: np.asarray(weight.values) for value, weight in graph.weights.items()}
    return evaluate(graph.outputs, weights | {x: random_batch()[0], STEP_NUMBER: np.int32(0)})[0]


def normalised(*outputs, **attributes):
    node = op("BatchNormalization", "a scale bias mean variance", " ".join(outputs), **attributes)
    return around(node, scale=(4,), bias=(4,), mean=(4,), variance=[1, 2, 3, 4])


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
FLAT = op("Flatten", "a", "flat")
MODELS = {
    "conv": around(
        op("Conv", "a w c", "b", group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1]),
        w=(6, 2, 3, 2),
        c=(6,),
    ),
    "same padding": around(op("Conv", "a w", "b", auto_pad="SAME_LOWER"), w=(2, 4, 2, 4)),
    "tied filters": around(
        op("Conv", "a stem", "h"), op("Tanh", "h", "t"), op("Conv", "t stem", "b")
    ),
    "max pool": around(op("MaxPool", "a", "b", pads=[1, 1, 1, 1], **WINDOW)),
    "ceil mode": around(op("MaxPool", "a", "b", ceil_mode=1, **WINDOW)),
    "average pool": around(op("AveragePool", "a", "b", pads=[1, 1, 1, 1], **WINDOW)),
    "counted pads": around(
        op("AveragePool", "a", "b", pads=[1] * 4, count_include_pad=1, **WINDOW)
    ),
    "gate": around(
        op("GlobalAveragePool", "a", "g"), op("Sigmoid", "g", "s"), op("Mul", "a s", "b")
    ),
    "mean": around(integers("axes", [-1, -2]), op("ReduceMean", "a axes", "b", keepdims=0)),
    "old mean": around(op("ReduceMean", "a", "b", axes=[1]), opset=13),
    "batch norm": normalised("b"),
    "clip": around(op("Clip", "a low high", "b"), low=-0.5, high=0.25),
    "old clip": around(op("Clip", "a", "b", min=0.1), opset=9),
    "concat": around(op("Relu", "a", "r"), op("Concat", "a r a", "b", axis=-1)),
    "softmax": around(op("Softmax", "a", "b")),
    "softmax over channels": around(op("Softmax", "a", "b", axis=1)),
    "sequence": around(
        integers("size", 3),
        op("SplitToSequence", "a size", "parts", axis=2),
        integers("last", -1),
        op("SequenceAt", "parts last", "b"),
    ),
    "standardise": around(op("Sub", "a m", "d"), op("Div", "d s", "b"), m=(4, 1, 1), s=2.0),
    "broadcast weight": around(op("Add", "c a", "b"), c=(7, 1)),
    "gemm": around(
        FLAT, op("Gemm", "flat w c", "b", transB=1, alpha=0.5, beta=2.0), w=(5, 168), c=(5,)
    ),
    "tied matrix": around(
        op("MatMul", "a w", "h"), op("Transpose", "w", "t"), op("MatMul", "h t", "b"), w=(6, 5)
    ),
    "batched product": around(
        integers("shape", [0, 4, 6, -1]), op("Reshape", "a shape", "r"), op("MatMul", "a r", "b")
    ),
    "computed shape": around(
        op("Shape", "a", "sizes"),
        integers("zero", 0),
        op("Gather", "sizes zero", "count"),
        integers("axes", [0]),
        op("Unsqueeze", "count axes", "first"),
        integers("rest", [-1]),
        op("Concat", "first rest", "shape", axis=0),
        op("Reshape", "a shape", "b"),
    ),
    "squeeze": around(
        integers("axes", [2]), op("Unsqueeze", "a axes", "u"), op("Squeeze", "u axes", "b")
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_scores_match_onnx_and_gradients_match_finite_differences(tmp_path, name):
    plan = imported(tmp_path, MODELS[name]).plan
    (expected,) = ReferenceEvaluator(MODELS[name]).run(None, {"x": random_batch()[0]})
    np.testing.assert_allclose(scores_of(plan, initial_weights(plan, 0)), expected, atol=1e-5)
    assert_gradients_agree_with_finite_differences(plan, random_batch())


def test_batch_normalisation_in_training_mode_matches_onnx(tmp_path):
    model = normalised("b", "new_mean", "new_variance", training_mode=1, momentum=0.75)
    graph = imported(tmp_path, model)
    scores, mean = ReferenceEvaluator(model).run(["y", "new_mean"], {"x": random_batch()[0]})
    evaluator = Evaluator(graph.plan, initial_weights(graph.plan, 0))
    evaluator.step(*random_batch(), learning_rate=0.1)
    np.testing.assert_allclose(scores_in_training(tmp_path, model), scores, atol=1e-5)
    np.testing.assert_allclose(evaluator.weights["mean"], mean, atol=1e-6)
    assert_gradients_agree_with_finite_differences(graph.plan, random_batch())


def test_a_fixed_batch_gives_way_to_the_chosen_one(tmp_path):
    model = around(integers("shape", [1, -1]), op("Reshape", "a shape", "b"), batch=1)
    assert imported(tmp_path, model, batch_size=5).plan.scores.shape == (5, 168)


def test_a_weight_written_as_an_identity_of_an_equal_one_is_trained_apart(tmp_path):
    graph = imported(tmp_path, around(op("Identity", "stem", "twin"), op("Conv", "a twin", "b")))
    assert [tensor.name for tensor in graph.plan.trained] == ["stem", "twin"]


def test_a_final_softmax_is_left_to_the_loss(tmp_path):
    nodes = [op("Flatten", "x", "flat"), op("MatMul", "flat w", "z"), op("Softmax", "z", "y")]
    plan = imported(tmp_path, model := model_of(nodes, w=(168, 3))).plan
    (logits,) = ReferenceEvaluator(model).run(["z"], {"x": random_batch()[0]})
    np.testing.assert_allclose(scores_of(plan, initial_weights(plan, 0)), logits, atol=1e-5)


def reshaped(source, shape, output):
    return integers(f"{output}_shape", shape), op("Reshape", f"{source} {output}_shape", output)


@pytest.mark.parametrize(
    ("batch", "nodes"),
    [
        (
            1,
            [*reshaped("a", [4, -1], "r"), op("Softmax", "r", "s"), *reshaped("s", [-1, 168], "t")],
        ),
        (2, [*reshaped("a", [8, 42], "r"), op("Softmax", "r", "s"), *reshaped("s", [2, -1], "t")]),
        (1, [op("Flatten", "a", "r", axis=0), op("Softmax", "r", "t")]),
        (1, [*reshaped("a", [-1], "r"), integers("k", [[9, 2, 4]]), op("Gather", "r k", "t")]),
        (
            2,
            [
                FLAT,
                integers("k", [[[0, 5], [0, 1]], [[1, 5], [1, 1]]]),
                op("GatherND", "flat k", "t"),
            ],
        ),
    ],
)
def test_a_fixed_batch_inside_a_shape_is_scaled(tmp_path, batch, nodes):
    model = around(*nodes, op("Tanh", "t", "b"), batch=batch)
    plan, reference = imported(tmp_path, model).plan, ReferenceEvaluator(model)
    alone = [reference.run(None, {"x": np.stack([x] * batch)})[0][0] for x in random_batch()[0]]
    np.testing.assert_allclose(scores_of(plan, initial_weights(plan, 0)), alone, atol=1e-5)


@pytest.mark.parametrize(("batch", "batch_size"), [(1, 1), (1, BATCH), ("n", 1)])
def test_a_squeeze_without_axes_keeps_the_batch(tmp_path, batch, batch_size):
    nodes = [op("GlobalAveragePool", "x", "p"), op("Squeeze", "p", "s"), op("MatMul", "s w", "y")]
    model = model_of(nodes, batch, w=(4, 5))
    assert imported(tmp_path, model, batch_size).plan.scores.shape == (batch_size, 5)


def test_a_file_for_one_sample_may_normalise_features(tmp_path):
    nodes = FLAT, op("BatchNormalization", "flat s c m v", "b m2 v2", training_mode=1)
    model = around(*nodes, batch=1, s=(168,), c=(168,), m=(168,), v=np.ones(168))
    assert imported(tmp_path, model).plan.scores.shape == (BATCH, 168)


@pytest.mark.parametrize("softmax", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(
    "tail",
    [
        [op("Identity", "p", "y")],
        [op("Flatten", "p", "y")],
        [*reshaped("p", [0, -1], "r"), op("Identity", "r", "y")],
    ],
)
def test_a_softmax_before_changes_of_shape_is_left_to_the_loss(tmp_path, softmax, tail):
    nodes = [op("Conv", "x w", "z"), op(softmax, "z", "p", axis=1), *tail]
    model = model_of(nodes, w=(5, *SAMPLE))
    plan = imported(tmp_path, model).plan
    (logits,) = ReferenceEvaluator(model).run(["z"], {"x": random_batch()[0]})
    scores = scores_of(plan, initial_weights(plan, 0))
    np.testing.assert_allclose(scores, logits[:, :, 0, 0], atol=1e-5)
    assert_gradients_agree_with_finite_differences(plan, random_batch())


def test_a_softmax_between_transposes_is_left_to_the_loss(tmp_path):
    """As PyTorch writes one over the channels before opset 13."""
    there, back = (
        op("Transpose", "z", "t", perm=[0, 3, 2, 1]),
        op("Transpose", "p", "r", perm=[0, 3, 2, 1]),
    )
    nodes = [op("Conv", "x w", "z"), there, op("Softmax", "t", "p", axis=3), back]
    plan = imported(
        tmp_path, model_of([*nodes, op("Identity", "r", "y")], opset=11, w=(5, 4, 1, 1))
    ).plan
    assert scores_of(plan, initial_weights(plan, 0)).min() < 0


def test_dropout_of_an_old_opset_drops_in_training_only(tmp_path):
    model = around(op("Dropout", "a", "b", ratio=0.75), opset=11)
    plan, trained = imported(tmp_path, model).plan, scores_in_training(tmp_path, model)
    tested = scores_of(plan, initial_weights(plan, 0))
    kept = trained != 0
    assert 0.15 < kept.mean() < 0.35
    np.testing.assert_allclose(trained[kept], 4 * tested[kept], rtol=1e-5)


def constant(name, values):
    return op("Constant", "", name, value=numpy_helper.from_array(np.asarray(values)))


def test_weights_that_stay_fixed_are_warned_of(cli):
    model = around(
        constant("inline", np.eye(6, dtype="f4")),
        op("MatMul", "a inline", "h"),
        op("Cast", "half", "widened", to=TensorProto.FLOAT),
        op("Add", "h widened", "s"),
        op("Mul", "s scalar", "b"),
        scalar=2.0,
    )
    model.graph.initializer.append(numpy_helper.from_array(np.ones(6, "f2"), "half"))
    onnx.save(model, cli.home / "net.onnx")
    assert "stay fixed: inline, widened\n" in cli.ok("check", "model", "--graph=net.onnx").stderr


@pytest.mark.parametrize(
    ("kind", "attributes", "before", "reduce"),
    [
        ("MaxPool", {"auto_pad": "SAME_LOWER"}, 1, np.max),
        ("MaxPool", {"auto_pad": "VALID", "ceil_mode": 1}, 0, np.max),
        ("AveragePool", {"ceil_mode": 1, "count_include_pad": 1}, 0, np.mean),
    ],
)
def test_a_window_over_the_edge_pools_what_it_covers(tmp_path, kind, attributes, before, reduce):
    """By hand, since onnx.reference differs here from PyTorch and from ONNX's shape inference."""
    model = around(op(kind, "a", "b", kernel_shape=[2, 3], strides=[2, 2], **attributes))
    plan = imported(tmp_path, model).plan
    expected = [
        reduce(plane[max(top, 0) : top + 2, max(left, 0) : left + 3])
        for plane in random_batch()[0].reshape(-1, 7, 6)
        for top in range(-before, 7 - before, 2)
        for left in range(-before, 6 - before, 2)
    ]
    weights = initial_weights(plan, 0) | {"stem": np.eye(4, dtype="f4").reshape(4, 4, 1, 1)}
    np.testing.assert_allclose(scores_of(plan, weights).ravel(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        around(op("Clip", "a k", "b"), k=(6,)),
        around(op("Clip", "a k", "b"), k=np.nan),
        around(constant("on", True), op("Dropout", "a k on", "b"), k=(2,)),
        around(op("Reshape", "a k", "b"), k=[3, 168]),
        around(integers("k", [[2, 3]]), op("ReduceMean", "a k", "b")),
        around(constant("k", ["text"]), op("Add", "a k", "b")),
        around(constant("k", [True]), op("Sub", "a k", "b")),
        around(op("Add", "a k", "b"), k=[]),
        around(op("Flatten", "a", "b", axis=9)),
        around(op("MaxPool", "a", "b", kernel_shape=2)),
        around(op("MaxPool", "a", "b", auto_pad="SAME", **WINDOW)),
        around(op("Conv", "a stem", "b", kernel_shape=[3, 3])),
        normalised("b", epsilon=-1.0),
    ],
)
def test_a_malformed_constant_or_attribute_is_blamed_on_its_node(tmp_path, model):
    with pytest.raises(CkError, match="node '/b/"):
        imported(tmp_path, model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (around(op("Concat", "a a", "b", axis=0), batch=1), "would mix the samples"),
        (around(*reshaped("a", [-1], "r"), op("Softmax", "r", "b"), batch=1), "would mix"),
        (around(*reshaped("a", [3, -1], "b"), batch=2), "would mix"),
        (around(op("Conv", "a w", "b"), w=(2, 3, 1, 1)), r"'/b/Conv' \(Conv\): its 4 channels"),
        (around(op("Softmax", "a", "b", axis=0), batch=2), "would mix"),
        (around(integers("k", [1, 0]), op("Gather", "a k", "b"), batch=2), "would mix"),
        (around(FLAT, op("Add", "flat w", "b"), w=(2, 168), batch=2), "a part for each sample"),
        (around(op("Relu", "a", "b", slope=2)), "slope"),
        (around(op("Add", "a nothing", "b")), "its input 'nothing' is not"),
        (around(op("MaxPool", "a", "b", kernel_shape=[2, 2], strides=[0, 1])), "2D window"),
        (model_of([op("Flatten", "x", "y")]), "parameters to train"),
        (around(op("Relu", "a", "b"), opset=6), "opset must be 7 or later"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(tmp_path, model, message):
    with pytest.raises(CkError, match=message):
        imported(tmp_path, model)


def test_a_score_for_each_position_needs_a_label_for_each(tmp_path):
    model = model_of([op("Conv", "x w", "y")], w=(2, 4, 1, 1))
    assert imported(tmp_path, model).plan.labels.shape == (BATCH, 7, 6)
    with pytest.raises(CkError, match="not a score for each class of each label"):
        imported(tmp_path, model, classes=2)


def test_arithmetic_on_bytes_is_refused_since_it_would_not_wrap(tmp_path):
    nodes = [op("Flatten", "x", "f"), op("Add", "f f", "s"), op("Cast", "s", "c", to=1)]
    model = model_of([*nodes, op("MatMul", "c w", "y")], w=(168, 3))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    with pytest.raises(CkError, match=r"\(Add\) computes with uint8"):
        imported(tmp_path, model)
    model.graph.node[2].input[0] = "f"
    assert trained_names(tmp_path, model) == ["w"]


HEADS = {
    "gemm": ([FLAT, op("Gemm", "flat w c", "b", transB=1)], (9, 168)),
    "softmax": ([FLAT, op("Gemm", "flat w c", "z"), op("Softmax", "z", "b")], (168, 9)),
    "transposed": (
        [FLAT, op("Transpose", "w", "t"), op("MatMul", "flat t", "z"), op("Add", "c z", "b")],
        (9, 168),
    ),
    "pooled": (
        [op("Conv", "a w c", "z"), op("GlobalAveragePool", "z", "p"), *reshaped("p", [-1, 9], "b")],
        (9, 4, 1, 1),
    ),
}


@pytest.mark.parametrize("name", HEADS)
def test_other_classes_get_a_new_head_which_is_always_trained(tmp_path, name):
    model = around(*HEADS[name][0], w=HEADS[name][1], c=(9,))
    assert trained_names(tmp_path, model, classes=9, train=("stem",)) == ["stem"]
    plan = imported(tmp_path, model, classes=3, train=("stem",)).plan
    assert (plan.scores.shape, len(plan.trained)) == ((BATCH, 3), 3)
    assert_gradients_agree_with_finite_differences(plan, random_batch())


def two_layers():
    """As the TorchScript exporter names the nodes, and the matrices that it has transposed."""
    first = helper.make_node("MatMul", ["a", "onnx::MatMul_7"], ["h"], "/body/body.0/fc/MatMul")
    nodes = (
        first,
        op("Tanh", "h", "t"),
        op("Flatten", "t", "f"),
        op("Gemm", "f head", "b", transB=1),
    )
    return around(*nodes, head=(3, 140), **{"onnx::MatMul_7": (6, 5)})


@pytest.mark.parametrize(("train", "name"), [((), "body.0.fc.weight"), (("head",), "head")])
def test_only_adapters_learn(tmp_path, train, name):
    plan = imported(tmp_path, two_layers(), lora_rank=2, train=train).plan
    assert [tensor.name for tensor in plan.trained] == [f"{name}.lora_a", f"{name}.lora_b"]
    assert_gradients_agree_with_finite_differences(plan, random_batch())


def test_all_that_is_unsupported_is_listed_before_anything_is_built(cli):
    model = around(
        op("Hardmax", "a", "first"),
        op("Hardmax", "first", "second"),
        op("Det", "second", "det"),
        op("Swish", "det", "b", domain="com.example"),
    )
    onnx.save(model, cli.home / "odd.onnx")
    error = cli.fails("run", "program:train-bench", "--graph=odd.onnx").stderr
    for line in "Hardmax: /first/Hardmax, /second/Hardmax", "Det: /det", "com.example.Swish":
        assert line in error
    assert not list(cli.home.rglob("libgemm*"))


def test_a_file_that_is_not_onnx_is_named(cli):
    (cli.home / "page.onnx").write_text("<html>Not found</html>")
    error = cli.fails("check", "model", "--graph=page.onnx").stderr
    assert "page.onnx: cannot be read as an ONNX model" in error


def test_without_onnx_the_error_gives_the_install_command(cli):
    (cli.home / "sitecustomize.py").write_text("import sys\nsys.modules['onnx'] = None\n")
    done = cli.fails("check", "model", "--graph=any.onnx", env={"PYTHONPATH": str(cli.home)})
    assert "pip install" in done.stderr


LARGE = around(FLAT, op("MatMul", "flat w", "b"), w=(168, 400))
"""Its matrix is read from the external data only when it is needed."""


def test_external_data_that_is_cut_short_is_refused(cli):
    model = onnx.ModelProto.FromString(LARGE.SerializeToString())
    onnx.save(model, cli.home / "net.onnx", save_as_external_data=True, location="net.data")
    (cli.home / "net.data").write_bytes(bytes(1000))
    assert "'w' is damaged" in cli.fails("check", "model", "--graph=net.onnx").stderr


@pytest.mark.parametrize(
    ("model", "more"),
    [
        (normalised("b", "m", "v", training_mode=1), []),
        (two_layers(), ["--lora_rank=2"]),
        (LARGE, []),
    ],
)
def test_a_graph_with_external_data_trains_and_is_saved_as_onnx(shared_cli, model, more):
    cli = shared_cli
    onnx.save(model, cli.home / "net.onnx", save_as_external_data=True, size_threshold=0)
    options = ["--graph=net.onnx", "--batch_size=8", *more, "--steps=4", "--save=trained.onnx"]
    result = cli.json("run", "program:train-bench", *options)
    assert result["characteristics"]["data"] == "synthetic"

    cli.ok("lower", "model", *options[:-2], "--folder=lowered")
    run = read_run(cli.home / "lowered")
    reference = Evaluator(run.plan, run.weights)
    reference.train(run.dataset, 4, 0.1, 0)
    inputs, labels = next(run.test_batches())
    reference.predict(inputs, labels)
    onnx.checker.check_model(cli.home / "trained.onnx")
    (scores,) = ReferenceEvaluator(onnx.load(cli.home / "trained.onnx")).run(None, {"x": inputs})
    np.testing.assert_allclose(scores, reference.read(run.plan.scores), atol=1e-5)


def test_a_pooling_far_larger_than_its_image_takes_the_whole_image(tmp_path):
    """That is how transformers' EfficientNet ends."""
    window = {"kernel_shape": [10**5] * 2, "strides": [10**5] * 2, "ceil_mode": 1}
    for kind in "Average", "Max":
        pools = op(f"{kind}Pool", "a", "b", **window), op(f"Global{kind}Pool", "a", "b")
        plans = (imported(tmp_path, around(pool)).plan for pool in pools)
        np.testing.assert_allclose(*(scores_of(p, initial_weights(p, 0)) for p in plans), 1e-6)
