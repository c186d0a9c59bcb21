"""What is trained is what the run says, and a saved file predicts as the run's test did."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from PIL import Image

from ck import CkError
from ck_model.compiling.training import input_value
from ck_model.data.dataset import read_dataset
from ck_model.evaluator import Evaluator
from ck_model.frontends.onnx.weights import FOLDED_KEY, SIGNATURE_KEY
from ck_model.graph.values import evaluate
from ck_model.plans.plan import names_with
from ck_model.schedule import initial_weights
from train_bench.graphs import (
    FASHION_5K,
    assert_gradients_agree_with_finite_differences,
    chain,
    plan_of,
)
from train_bench.test_onnx import (
    FLAT,
    around,
    constant,
    imported,
    integers,
    model_of,
    normalised,
    op,
    opened,
    random_batch,
    scores_in_training,
    trained_names,
)

RUN = ("run", "program:train-bench")
TEST_SET = read_dataset(FASHION_5K).test
PIXELS = (TEST_SET.images[:, None] / 255).astype("f4")


def classifier(cli, training=True, stored_statistics=True):
    """For Fashion-MNIST, with a buffer, a scalar, a divisor, batch normalisation and dropout."""
    statistics = {"mean": np.zeros(16, "f4"), "variance": np.ones(16, "f4")}
    outputs = "n new_mean new_variance" if training else "n"
    nodes = [
        *([] if stored_statistics else map(constant, statistics, statistics.values())),
        constant("on", training),
        op("Mul", "x mask", "masked"),
        op("Flatten", "masked", "flat"),
        op("Gemm", "flat body.w", "h"),
        op("BatchNormalization", "h bn.w bn.b mean variance", outputs, training_mode=int(training)),
        op("Relu", "n", "r"),
        op("Dropout", "r ratio on", "d"),
        op("Gemm", "d head.w head.b", "z"),
        op("Mul", "z gain", "g"),
        op("Div", "g divisor", "y"),
    ]
    weights = {
        "body.w": np.random.default_rng(0).normal(0, 0.04, (784, 16)),
        "bn.w": np.ones(16),
        "bn.b": (16,),
        "head.w": (16, 10),
    }
    weights |= {"head.b": (10,), "mask": np.ones((28, 28)), "gain": 1.0, "divisor": 2.0}
    model = model_of(nodes, ratio=0.2, **weights, **(statistics if stored_statistics else {}))
    image = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 1, 28, 28])
    model.graph.input[0].CopyFrom(image)
    model.ir_version = 9
    onnx.save(model, cli.home / "net.onnx")
    return model


def stored(model):
    return {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}


def changed(before, after):
    before, after = stored(before), stored(after)
    assert all(after[name].shape == values.shape for name, values in before.items())
    return {name for name, values in before.items() if (after[name] != values).any()}


def scores_in(path):
    onnx.checker.check_model(path)
    return ReferenceEvaluator(onnx.load(path)).run(None, {"x": PIXELS})[0]


def train_and_save(cli, *options, graph="net.onnx", save="out.onnx"):
    return cli.json(*RUN, f"--graph={graph}", f"--save={save}", "--steps=60", *options)


@pytest.mark.parametrize(
    "tail",
    [
        [op("Identity", "z", "y")],
        [op("Sigmoid", "z", "y")],
        [op("Softmax", "z", "y")],
        [integers("axes", [1]), op("Squeeze", "z axes", "y")],
        [integers("axes", [2, 3]), op("Unsqueeze", "z axes", "y")],
    ],
)
def test_a_graph_with_one_output_value_is_refused(tmp_path, tail):
    model = model_of([op("Flatten", "x", "flat"), op("MatMul", "flat w", "z"), *tail], w=(168, 1))
    with pytest.raises(CkError, match="one value for each sample"):
        imported(tmp_path, model)


@pytest.mark.parametrize(
    "command", [(*RUN, "--model=one"), ("freeze", "model:one"), ("show", "model:one")]
)
def test_an_entry_with_one_output_value_is_refused(cli, command):
    cli.add("model:one", chain([784], ("score", "Gemm", {"out_features": 1})))
    assert "one value for each sample" in cli.fails(*command).stderr


def test_a_run_names_what_it_trains_and_what_stays_fixed(shared_cli):
    model = classifier(shared_cli, training=False)
    said = shared_cli.ok(*RUN, "--graph=net.onnx", "--steps=5", "--save=out.onnx").stderr
    trained = ["body.w", "bn.w", "bn.b", "head.w", "head.b", "mask"]
    assert f"Trained weights: {', '.join(trained)}\n" in said
    assert "Fixed weights: ratio, gain, divisor, mean, variance " in said
    assert "warning" not in said
    assert changed(model, onnx.load(shared_cli.home / "out.onnx")) == set(trained)


@pytest.mark.parametrize("engine", ["native", pytest.param("torch", marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("patterns", "moved"),
    [("head.*,gain", {"head.w", "head.b", "gain"}), ("bn.b", {"bn.b"})],
)
def test_only_the_chosen_weights_move(shared_cli, engine, patterns, moved):
    model = classifier(shared_cli)
    train_and_save(shared_cli, f"--train={patterns}", f"--engine={engine}")
    assert changed(model, onnx.load(shared_cli.home / "out.onnx")) == moved | {"mean", "variance"}


def test_an_entrys_weights_can_be_chosen(shared_cli):
    options = ["--model=lenet", "--train=conv1/bias,conv2/w*,fc3/*"]
    for steps in 1, 3:
        shared_cli.ok(*RUN, *options, f"--steps={steps}", f"--save={steps}.npz")
    first, later = (np.load(shared_cli.home / f"{steps}.npz") for steps in (1, 3))
    moved = {name for name in first if (first[name] != later[name]).any()}
    assert moved == {"conv1/bias", "conv2/weight", "fc3/weight", "fc3/bias"}
    assert set(shared_cli.json("show", "model:lenet", options[1])["trained"]) == moved


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--graph=net.onnx", "--train=head.*,haed.w"], "'haed.w' matches no weight"),
        (["--graph=net.onnx", "--train=var*"], "only what cannot be trained: variance"),
        (["--train=fc9/*"], "'fc9/*' matches no weight"),
        (["--train=,"], "train"),
        (["--graph=net.onnx", "--train=ratio"], "only what cannot be trained: ratio"),
        (["--engine=tensorflow", "--graph=net.pb", "--train=*"], "takes no --train"),
    ],
)
def test_a_pattern_without_effect_is_an_error(cli, options, message):
    classifier(cli)
    (cli.home / "net.pb").touch()
    assert message in cli.fails(*RUN, *options).stderr


def test_a_chosen_scalar_and_subtrahend_get_their_gradients(tmp_path):
    model = around(op("Mul", "a gain", "m"), op("Sub", "m centre", "b"), gain=2, centre=(4, 1, 1))
    graph = imported(tmp_path, model, train=["gain", "centre"])
    assert names_with(graph.plan.parameters, "trained") == ["gain", "centre"]
    assert names_with(graph.plan.parameters, "frozen") == ["stem"]
    assert_gradients_agree_with_finite_differences(graph.plan, random_batch())


def test_a_weight_that_is_also_a_divisor_stays_fixed(tmp_path):
    model = around(op("Mul", "a k", "m"), op("Tanh", "m", "t"), op("Div", "t k", "b"), k=(6,))
    assert trained_names(tmp_path, model) == ["stem"]


def test_the_dynamo_exporters_marks_tell_parameters_from_buffers(tmp_path):
    model = around(op("Mul", "a gain", "m"), op("Mul", "m mask", "b"), gain=2, mask=(6,))
    for name, kind in ("gain", "PARAMETER"), ("mask", "BUFFER"):
        notes = model.graph.value_info.add(name=name).metadata_props
        notes.add(key="pkg.torch.export.graph_signature.InputSpec.kind", value=kind)
    assert trained_names(tmp_path, model) == ["stem", "gain"]


def test_what_that_exporter_folded_is_trained_only_if_a_parameter_went_into_it(tmp_path):
    model = around(op("Mul", "a val_1", "m"), op("Add", "m val_2", "b"), val_1=(6,), val_2=(6,))
    signature = "p_fc_gain: PARAMETER target='fc.gain'\nb_mask: BUFFER target='mask'"
    model.graph.metadata_props.add(key=SIGNATURE_KEY, value=signature)
    for name, sources in ("val_1", ["fc.gain", "val_0"]), ("val_2", ["mask", "val_0"]):
        notes = model.graph.value_info.add(name=name).metadata_props
        notes.add(key=FOLDED_KEY, value=repr(sources))
    assert trained_names(tmp_path, model) == ["stem", "fc.gain"]
    assert trained_names(tmp_path, model, train=["fc.*"]) == ["fc.gain"]


@pytest.mark.parametrize("attributes", [{}, {"training_mode": 0}])
def test_batch_normalisation_in_eval_mode_trains_on_its_stored_statistics(tmp_path, attributes):
    model = normalised("b", **attributes)
    graph = imported(tmp_path, model)
    (expected,) = ReferenceEvaluator(model).run(None, {"x": random_batch()[0]})
    evaluator = Evaluator(graph.plan, initial_weights(graph.plan, 0))
    evaluator.step(*random_batch(), learning_rate=0.1)
    np.testing.assert_allclose(scores_in_training(tmp_path, model), expected, atol=1e-5)
    assert evaluator.weights["variance"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("way", ["old opset", "dynamo"])
def test_training_mode_is_recognised_without_its_attribute(tmp_path, way):
    if way == "dynamo":
        model = normalised("b", training_mode=0)
        call = "aten._native_batch_norm_legit_functional.default](args = (%x, True, 0.1, 1e-05)"
        model.graph.node[1].metadata_props.add(key="pkg.torch.onnx.fx_node", value=call)
    else:
        model = normalised("b", "m", "v", "saved_m", "saved_v")
        model.opset_import[0].version = 11
    scores = scores_in_training(tmp_path, model).reshape(3, 4, -1)
    np.testing.assert_allclose(scores.mean((0, 2)), stored(model)["bias"], atol=1e-5)


@pytest.mark.parametrize("stored_statistics", [True, False])
def test_a_saved_file_has_the_reported_accuracy(shared_cli, stored_statistics):
    classifier(shared_cli, stored_statistics=stored_statistics)
    for graph, save in ("net.onnx", "out.onnx"), ("out.onnx", "again.onnx"):
        result = train_and_save(shared_cli, "--learning_rate=0.5", graph=graph, save=save)[
            "characteristics"
        ]
        accuracy = (scores_in(shared_cli.home / save).argmax(1) == TEST_SET.labels).mean()
        assert accuracy == pytest.approx(result["test_accuracy"], abs=0.0011)
        assert accuracy > 0.4


def test_training_a_saved_file_goes_on_from_its_accuracy(shared_cli):
    classifier(shared_cli)
    first = train_and_save(shared_cli)["characteristics"]
    again = shared_cli.json(*RUN, "--graph=out.onnx", "--steps=1", "--learning_rate=1e-12")
    assert again["characteristics"]["test_accuracy"] == pytest.approx(first["test_accuracy"], 2e-3)


@pytest.mark.parametrize("engine", ["native", pytest.param("onnxruntime", marks=pytest.mark.full)])
def test_image_classify_scales_a_saved_files_input_once(shared_cli, engine):
    classifier(shared_cli)
    train_and_save(shared_cli)
    Image.fromarray(TEST_SET.images[0]).save(shared_cli.home / "first.png")
    command = ["run", "program:image-classify", "--graph=out.onnx", "--image=first.png"]
    command.append(f"--engine={engine}")
    powers = np.exp(scores_in(shared_cli.home / "out.onnx")[0])
    result = shared_cli.json(*command)["characteristics"]
    assert result["probability"] == pytest.approx(powers.max() / powers.sum(), rel=1e-3)
    assert "scale it twice" in shared_cli.fails(*command, "--mean=0.29", "--std=0.35").stderr


def test_onnx_runtime_is_not_given_a_graph_in_training_mode(cli):
    command = ("inspect", "model", "--graph=net.onnx", "--engine=onnxruntime")
    model = classifier(cli)
    assert "BatchNormalization' is in training mode" in cli.fails(*command).stderr
    next(node for node in model.graph.node if node.output[0] == "n").attribute[0].i = 0
    onnx.save(model, cli.home / "net.onnx")
    assert "Dropout' is in training mode" in cli.fails(*command).stderr
    classifier(cli, training=False)
    cli.ok(*command)


@pytest.mark.parametrize("save", ["out.onnx", "out.npz"])
def test_saving_weights_from_synthetic_data_warns(shared_cli, save):
    onnx.save(normalised("b"), shared_cli.home / "odd.onnx")
    done = shared_cli.ok(*RUN, "--graph=odd.onnx", "--steps=2", f"--save={save}", "--quiet")
    assert "trained on synthetic data" in done.stderr


def test_zeros_that_stand_for_a_missing_bias_get_no_warning(tmp_path):
    zeros = constant("zero", np.float32(0)), integers("size", [4]), op("Expand", "zero size", "c")
    assert imported(tmp_path, around(*zeros, op("Conv", "a stem c", "b"))).warnings == []


@pytest.mark.parametrize("kind", ["uint8", "float16"])
def test_a_cast_like_another_type_is_refused(tmp_path, kind):
    casts = op("CastLike", "flat like", "c"), op("CastLike", "c a", "b")
    with pytest.raises(CkError, match="can cast only to"):
        imported(tmp_path, around(FLAT, constant("like", np.ones(1, kind)), *casts))


def test_a_loss_that_is_not_a_number_fails_a_build_with_fast_math(shared_cli):
    onnx.save(around(op("Add", "a k", "b"), k=[np.nan]), shared_cli.home / "nan.onnx")
    done = shared_cli.fails(*RUN, "--graph=nan.onnx", "--steps=2", "--flags=-ffast-math")
    assert "training diverged" in done.stderr


def test_training_a_saved_file_keeps_its_scaling(shared_cli):
    classifier(shared_cli)
    first = train_and_save(shared_cli, "--mean=0", "--std=2")["characteristics"]
    again = shared_cli.json(*RUN, "--graph=out.onnx", "--steps=1", "--learning_rate=1e-12")
    assert again["characteristics"]["test_loss"] == pytest.approx(first["test_loss"], 1e-4)


def changes_in_a_step(tmp_path, model, name):
    plan = imported(tmp_path, model).plan
    evaluator = Evaluator(plan, before := initial_weights(plan, 0))
    evaluator.step(*random_batch(), learning_rate=1)
    return evaluator.weights[name] - before[name]


@pytest.mark.parametrize(
    "nodes",
    [
        [op("Mul", "a k", "m"), op("ReduceL2", "m", "n", axes=[3]), op("Add", "m n", "b")],
        [op("Mul", "a k", "m"), op("LpNormalization", "m", "b")],
        [
            constant("far", np.float32(1e3)),
            op("Add", "k far", "m"),
            op("Selu", "m", "s"),
            op("Mul", "a s", "b"),
        ],
        [constant("low", np.float32(0)), op("Clip", "k low", "gate"), op("Mul", "a gate", "b")],
    ],
    ids=["norm", "unit vector", "selu", "clamp"],
)
def test_a_weight_of_zeros_at_an_edge_has_a_gradient(tmp_path, nodes):
    changes = changes_in_a_step(tmp_path, around(*nodes, k=np.zeros(6), opset=17), "k")
    assert np.isfinite(changes).all()
    assert changes.any()


def test_a_head_that_cannot_be_replaced_gets_a_warning(tmp_path):
    model = around(FLAT, op("MatMul", "flat w", "z"), op("Tanh", "z", "b"), w=(168, 10))
    (warning,) = imported(tmp_path, model, classes=3).warnings
    assert "still scores 10 classes, and the data has 3" in warning


def test_a_binary_loss_after_a_softmax_is_refused(tmp_path):
    with pytest.raises(CkError, match="cannot follow a softmax"):
        imported(tmp_path, around(FLAT, op("Softmax", "flat", "b")), loss="binary")


def test_of_two_axes_of_one_length_the_last_layers_has_the_classes():
    plan = plan_of(chain([5, 4], ("scores", "Gemm", {"out_features": 5})), 2)
    evaluator = Evaluator(plan, weights := initial_weights(plan, 0))
    evaluator.predict(x := np.random.default_rng(0).standard_normal((2, 5, 4)))
    expected = x.reshape(10, 4) @ weights["scores/weight"]
    np.testing.assert_allclose(evaluator.read(plan.scores), expected)


def test_an_outlier_in_a_corner_leaves_batch_statistics_accurate(tmp_path):
    network, images = opened(tmp_path, normalised("b", training_mode=1)), random_batch()[0]
    images[0, :, 0, 0] = 1e4
    x = input_value(network.inputs[0], images.shape)
    graph = network.for_training([x], (), None).training
    feeds = {value: np.asarray(weight.values) for value, weight in graph.weights.items()}
    feeds |= {x: images}
    single, double = (
        evaluate(graph.results, {value: array.astype(kind) for value, array in feeds.items()})[-1]
        for kind in ("f4", "f8")
    )
    np.testing.assert_allclose(single, double, rtol=2e-6)


def test_the_dynamo_exporters_second_call_of_a_layer_shares_its_statistics(tmp_path):
    def twice(*aliases, names):
        first = op("BatchNormalization", "a scale bias mean variance", "h", training_mode=1)
        second = op("BatchNormalization", f"h scale bias {names}", "b", training_mode=1)
        first.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'norm', 'call']")
        sizes = dict.fromkeys(("scale", "bias", "mean"), (4,))
        model = around(first, *aliases, second, **sizes, variance=[1, 2, 3, 4])
        return changes_in_a_step(tmp_path, model, "variance")

    aliases = op("Identity", "mean", "m"), op("Identity", "variance", "v")
    np.testing.assert_array_equal(twice(*aliases, names="m v"), twice(names="mean variance"))
