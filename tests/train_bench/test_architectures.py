"""Well-known networks, as PyTorch exports them, give its predictions and gradients.

The default suite has no PyTorch, so it checks one recorded export of each.
"""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest

from ck_model.compiling.sources import open_onnx
from ck_model.compiling.training import Method, Task, compile_training, input_value
from ck_model.passes.planning import plan_prediction
from ck_model.schedule import initial_weights

pytestmark = pytest.mark.filterwarnings("ignore")

BATCH, RATE = 3, 0.125
RECORDINGS = Path(__file__).with_name("exports")
RECORDED = {
    "resnet": ("torchscript", "any"),
    "mobilenet_v2": ("torchscript", 1),
    "mobilenet_v3": ("dynamo", "any"),
    "efficientnet": ("torchscript", "any"),
    "vit": ("dynamo", 2),
    "bert": ("torchscript", 1),
    "gpt2": ("dynamo", 1),
    "unet": ("dynamo", 1),
    "conv1d": ("torchscript", 2),
    "group_norm": ("dynamo", 1),
    "lstm": ("torchscript", 1),
}
"""The exporter, and the batch that the file has."""
UNCHANGED_BY_FOLDING = ("vit", "bert", "group_norm", "lstm")
"""The others lose their batch normalisation, or the tie between two weights."""


@lru_cache(maxsize=1)
def exported(*options, as_it_is=True):
    from train_bench.architectures import record

    return record(*options, as_it_is=as_it_is)


def check_prediction_and_step(native, arrays):
    """Returns each trained weight's gradient, and the loss after the step."""
    path, labels = native.folder / "net.onnx", arrays["labels"]
    path.write_bytes(arrays["onnx"].tobytes())
    network = open_onnx(path)
    inputs = [arrays[spec.name] for spec in network.inputs]
    values = [input_value(spec, arrays[spec.name].shape) for spec in network.inputs]
    (output,) = native.predict(plan_prediction(network.for_prediction(values)), inputs)
    np.testing.assert_allclose(output, arrays["output"], 0, 1e-4 * np.abs(output).max())

    task = Task(BATCH, tuple(item.shape[1:] for item in inputs), label_shape=labels.shape[1:])
    plan = compile_training(open_onnx(path), task, Method()).plan
    before, (loss, after) = initial_weights(plan, 0), native.step(plan, inputs, labels, RATE)
    assert loss == pytest.approx(arrays["losses"][0], rel=1e-4)
    gradients = {item.name: (before[item.name] - after[item.name]) / RATE for item in plan.trained}
    return gradients, native.step(plan, inputs, labels, RATE, after)[0]


def check_gradients(native, arrays):
    gradients, next_loss = check_prediction_and_step(native, arrays)
    largest = max(np.abs(gradient).max() for gradient in gradients.values())
    for name, gradient in gradients.items():
        expected = arrays[f"gradient of {name}"]
        tolerance = 1e-3 * np.abs(expected).max() + 1e-5 * largest + 1e-6
        np.testing.assert_allclose(gradient, expected, 0, tolerance, err_msg=name)
    # A weight that two layers share has two names in PyTorch.
    distinct = {arrays[key].tobytes() for key in arrays if key.startswith("gradient of")}
    assert {arrays[f"gradient of {name}"].tobytes() for name in gradients} == distinct
    assert next_loss == pytest.approx(arrays["losses"][1], rel=1e-3)


@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_export_has_pytorchs_gradients(native, name):
    check_gradients(native, dict(np.load(RECORDINGS / f"{name}.npz")))


@pytest.mark.full
@pytest.mark.parametrize("batch", ["any", 1], scope="module")
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"], scope="module")
@pytest.mark.parametrize("name", RECORDED, scope="module")
def test_an_export_has_pytorchs_gradients(native, name, exporter, batch):
    check_gradients(native, exported(name, exporter, batch))


@pytest.mark.full
@pytest.mark.parametrize("native", ["cpu"], indirect=True)
@pytest.mark.parametrize(("exporter", "batch"), [("torchscript", "any"), ("dynamo", 1)])
@pytest.mark.parametrize("name", RECORDED)
def test_an_export_with_default_options_learns(native, name, exporter, batch):
    arrays = exported(name, exporter, batch, as_it_is=False)
    gradients, next_loss = check_prediction_and_step(native, arrays)
    assert not [key for key in gradients if key.startswith(("val_", "onnx::MatMul", "onnx::Conv"))]
    if name in UNCHANGED_BY_FOLDING:
        assert next_loss == pytest.approx(arrays["losses"][1], rel=1e-4)
