"""ONNX graphs built with onnx.helper, checked against ONNX's own reference implementation."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ck import CkError
from ck_model.evaluator import Evaluator
from ck_model.onnx_graphs.importer import import_graph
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


def imported(tmp_path, model, batch_size=BATCH, **options):
    onnx.save(model, tmp_path / "model.onnx")
    return import_graph(tmp_path / "model.onnx", batch_size, **options)


def random_batch():
    return np.random.default_rng(1).standard_normal((BATCH, *SAMPLE), "f4"), np.arange(BATCH)


def scores_of(plan, weights, training=False):
    evaluator = Evaluator(plan, weights)
    evaluator.predict(*random_batch(), training=training)
    return evaluator.read(plan.scores)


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
    np.testing.assert_allclose(evaluator.read(graph.plan.scores), scores, atol=1e-5)
    np.testing.assert_allclose(graph.initializers(evaluator.weights)["mean"], mean, atol=1e-6)
    assert_gradients_agree_with_finite_differences(graph.plan, random_batch())


def test_a_fixed_batch_gives_way_to_the_chosen_one(tmp_path):
    model = around(integers("shape", [1, -1]), op("Reshape", "a shape", "b"), batch=1)
    assert imported(tmp_path, model, batch_size=5).plan.scores.shape == (5, 168)


def test_a_weight_written_as_an_identity_of_an_equal_one_is_trained_apart(tmp_path):
    graph = imported(tmp_path, around(op("Identity", "stem", "twin"), op("Conv", "a twin", "b")))
    assert [tensor.name for tensor in graph.plan.trained] == ["stem", "twin"]


def test_a_final_softmax_is_left_to_the_loss(tmp_path):
    nodes = [op("Flatten", "x", "flat"), op("MatMul", "flat w", "z"), op("Softmax", "z", "y")]
    plan = imported(tmp_path, model_of(nodes, w=(168, 3))).plan
    assert "softmax" not in {operation.kind for operation in plan.operations}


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
    ],
)
def test_a_fixed_batch_inside_a_shape_is_scaled(tmp_path, batch, nodes):
    model = around(*nodes, op("Tanh", "t", "b"), batch=batch)
    plan, reference = imported(tmp_path, model).plan, ReferenceEvaluator(model)
    alone = [reference.run(None, {"x": np.stack([x] * batch)})[0][0] for x in random_batch()[0]]
    np.testing.assert_allclose(scores_of(plan, initial_weights(plan, 0)), alone, atol=1e-5)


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


def test_dropout_of_an_old_opset_drops_in_training_only(tmp_path):
    plan = imported(tmp_path, around(op("Dropout", "a", "b", ratio=0.75), opset=11)).plan
    tested, trained = (scores_of(plan, initial_weights(plan, 0), mode) for mode in (False, True))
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
        (around(*reshaped("a", [3, -1], "b"), batch=2), "does not start with the batch"),
        (around(op("Conv", "a w", "b"), w=(2, 3, 1, 1)), r"'/b/Conv' \(Conv\): its 4 channels"),
        (around(op("Softmax", "a", "b", axis=1)), "works on the last axis"),
        (around(op("Relu", "a", "b", slope=2)), "slope"),
        (around(op("Add", "a nothing", "b")), "its input 'nothing' is not"),
        (around(op("MaxPool", "a", "b", kernel_shape=[2, 2], strides=[0, 1])), "2D window"),
        (model_of([op("Conv", "x w", "y")], w=(2, 4, 1, 1)), "one score for each class"),
        (model_of([op("Flatten", "x", "y")]), "parameters to train"),
        (around(op("Relu", "a", "b"), opset=6), "opset must be 7 or later"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(tmp_path, model, message):
    with pytest.raises(CkError, match=message):
        imported(tmp_path, model)


def test_all_that_is_unsupported_is_listed_before_anything_is_built(cli):
    model = around(
        op("Erf", "a", "erf"),
        op("MaxPool", "erf", "pool", kernel_shape=[2, 2], dilations=[2, 2]),
        op("Conv", "pool w", "line"),
        op("Swish", "line", "b", domain="com.example"),
        w=(4, 4, 3),
    )
    onnx.save(model, cli.home / "odd.onnx")
    error = cli.fails("run", "program:train-bench", "--graph=odd.onnx").stderr
    for line in "Erf: /erf/Erf", "MaxPool with dilations", "Conv in 1D", "com.example.Swish":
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


def test_a_graph_with_external_data_trains_and_is_saved_as_onnx(cli):
    model = normalised("b", "new_mean", "new_variance", training_mode=1)
    onnx.save(model, cli.home / "net.onnx", save_as_external_data=True, size_threshold=0)
    options = ["--graph=net.onnx", "--batch_size=8", "--steps=4", "--save=trained.onnx"]
    result = cli.json("run", "program:train-bench", *options)
    assert result["characteristics"]["data"] == "synthetic"

    cli.ok("lower", "model", *options[:2], "--folder=lowered")
    run = read_run(cli.home / "lowered")
    reference = Evaluator(run.plan, run.weights)
    reference.train(run.dataset, 4, 0.1, 0)
    inputs, labels = next(run.test_batches())
    reference.predict(inputs, labels)
    onnx.checker.check_model(cli.home / "trained.onnx")
    (scores,) = ReferenceEvaluator(onnx.load(cli.home / "trained.onnx")).run(None, {"x": inputs})
    np.testing.assert_allclose(scores, reference.read(run.plan.scores), atol=1e-5)
