"""Networks exported from PyTorch train in the C runtime as they do in PyTorch."""

import json
from itertools import islice

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from ck_model.compiling.sources import open_onnx
from ck_model.compiling.training import Method, Task, compile_training
from ck_model.evaluator import Evaluator
from ck_model.run_files import read_run
from ck_model.schedule import initial_weights, learning_rate_at
from train_bench.graphs import plan_of, small_language_model
from train_bench.test_training_truth import PIXELS, TEST_SET, changed

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]

STEPS, RATE, BATCH, SAMPLE = 5, 0.05, 16, (3, 16, 16)


def unit(channels, out_channels, size, activation=None, **options):
    from torch import nn

    conv = nn.Conv2d(channels, out_channels, size, padding=size // 2, bias=False, **options)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), activation or nn.Identity())


def residual_network():
    from torch import nn

    class Block(nn.Module):
        def __init__(self, channels, width, stride):
            super().__init__()
            first = unit(channels, width, 3, nn.ReLU(), stride=stride)
            self.body = nn.Sequential(first, unit(width, width, 3))
            self.shortcut = unit(channels, width, 1, stride=stride) if stride > 1 else nn.Identity()

        def forward(self, values):
            return (self.body(values) + self.shortcut(values)).relu()

    return nn.Sequential(
        unit(3, 8, 5, nn.ReLU()),
        nn.MaxPool2d(3, stride=2, padding=1),
        Block(8, 8, stride=1),
        Block(8, 16, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 10),
    )


def separable_network():
    from torch import nn

    class Head(nn.Linear):
        def forward(self, values):
            pooled = values.mean((2, 3), keepdim=True)
            return super().forward(pooled.view(pooled.size(0), -1))

    return nn.Sequential(
        unit(3, 8, 3, nn.ReLU6()),
        unit(8, 8, 3, nn.ReLU6(), groups=8, stride=2),
        unit(8, 16, 1, nn.ReLU6()),
        unit(16, 16, 3, nn.ReLU6(), groups=16),
        unit(16, 24, 1, nn.SiLU()),
        nn.AvgPool2d(2),
        Head(24, 300),
    )


def export(network, path, exporter, training, symbolic_batch, sample=SAMPLE):
    """Both exporters must be told not to fold batch normalisation into the convolutions."""
    import torch

    if exporter == "dynamo":
        options = {"dynamo": True, "optimize": False}
        options["dynamic_shapes"] = ({0: "batch"},) if symbolic_batch else None
    else:
        options = {"dynamo": False, "training": torch.onnx.TrainingMode.PRESERVE}
        options["do_constant_folding"] = False
        options["dynamic_axes"] = {"image": {0: "batch"}} if symbolic_batch else None
    example = (torch.zeros(2, *sample),)
    torch.onnx.export(network.train(training), example, path, input_names=["image"], **options)


def plan_of_file(path, batch_size, sample):
    return compile_training(open_onnx(path), Task(batch_size, (sample,)), Method()).plan


def train_in_pytorch(network, batches):
    import torch

    losses = []
    for step, (inputs, labels) in enumerate(islice(batches, STEPS)):
        optimiser = torch.optim.SGD(network.parameters(), learning_rate_at(step, STEPS, RATE))
        optimiser.zero_grad()
        scores = network(torch.from_numpy(inputs))
        loss = torch.nn.functional.cross_entropy(scores, torch.from_numpy(labels).long())
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def arrays_of(network):
    state = network.state_dict()
    return {
        name: value.numpy().copy() for name, value in state.items() if value.is_floating_point()
    }


@pytest.mark.parametrize(("training", "symbolic_batch"), [(True, True), (False, False)])
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("build", [residual_network, separable_network])
def test_losses_and_weight_changes_match(
    shared_cli, build, exporter, training, symbolic_batch, record_property
):
    import torch

    torch.manual_seed(0)
    network = build()
    # With fresh statistics, the gradients in eval mode would be as small as rounding errors.
    for _ in range(0 if training else 50):
        network(torch.randn(BATCH, *SAMPLE))
    export(network, shared_cli.home / "net.onnx", exporter, training, symbolic_batch)
    options = [f"--steps={STEPS}", f"--learning_rate={RATE}", f"--batch_size={BATCH}"]
    command = ["run", "program:train-bench", "--graph=net.onnx", "--save=net.npz", *options]
    losses = [loss for _, loss in shared_cli.json(*command)["curves"]["loss"]]

    # Tracing in training mode moves the running statistics, in the file and the network alike.
    before = arrays_of(network.train(training))
    shared_cli.ok("lower", "model", "--graph=net.onnx", f"--batch_size={BATCH}", "--folder=lowered")
    run = read_run(shared_cli.home / "lowered")
    expected = train_in_pytorch(network, run.train_batches(seed=0))
    assert losses == pytest.approx(expected, rel=1e-3)

    trained = np.load(shared_cli.home / "net.npz")
    moved = {k: v for k, v in arrays_of(network).items() if training or "running" not in k}
    for name in before.keys() - moved:
        np.testing.assert_array_equal(trained[name], before[name])
    errors = {
        name: np.linalg.norm(trained[name] - after) / np.linalg.norm(after - before[name])
        for name, after in moved.items()
    }
    record_property("weight_error", max(errors.values()))
    record_property("loss_error", np.abs(np.divide(losses, expected) - 1).max())
    assert max(errors.values()) < 1e-3, errors


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("build", [residual_network, separable_network])
def test_a_default_export_gives_pytorchs_scores(tmp_path, build, dynamo):
    import torch

    network, inputs = build().eval(), torch.randn(5, *SAMPLE)
    torch.onnx.export(network, (inputs[:1],), tmp_path / "net.onnx", dynamo=dynamo)
    plan = plan_of_file(tmp_path / "net.onnx", len(inputs), SAMPLE)
    evaluator = Evaluator(plan, initial_weights(plan, 0))
    evaluator.predict(inputs.numpy(), np.zeros(len(inputs)))
    np.testing.assert_allclose(evaluator.read(plan.scores), network(inputs).detach(), atol=1e-5)


def test_fresh_layers_whose_weights_the_exporter_merges_are_trained_apart(tmp_path):
    import torch
    from torch import nn

    tied = nn.Linear(4, 4)
    layers = [nn.BatchNorm1d(4), nn.Tanh(), nn.BatchNorm1d(4), tied, nn.Tanh(), tied]
    network = nn.Sequential(*layers).eval()
    torch.onnx.export(network, (torch.zeros(2, 4),), tmp_path / "net.onnx", dynamo=True)
    plan = plan_of_file(tmp_path / "net.onnx", 2, (4,))
    assert len(plan.trained) == len(list(network.parameters()))


def test_the_lstm_is_pytorchs():
    import torch

    plan, tokens = plan_of(small_language_model(), 2), np.arange(10).reshape(2, 5)
    weights = {name: torch.from_numpy(values) for name, values in initial_weights(plan, 0).items()}
    lstm = torch.nn.LSTM(5, 6, bias=False, batch_first=True)
    state = {
        "weight_ih_l0": weights["lstm/weight"].T,
        "weight_hh_l0": weights["lstm/recurrent_weight"].T,
    }
    lstm.load_state_dict(state)
    expected = lstm(weights["embedding/weight"][tokens])[0].reshape(10, 6) @ weights["words/weight"]
    evaluator = Evaluator(plan, initial_weights(plan, 0))
    evaluator.predict(tokens, tokens)
    np.testing.assert_allclose(evaluator.read(plan.scores), expected.detach(), atol=1e-6)


def fashion_network():
    import torch
    from torch import nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mask", torch.rand(28, 28) + 0.5)
            self.gain = nn.Parameter(torch.tensor(1.5))
            self.body = nn.Sequential(unit(1, 4, 3, nn.ReLU6(), stride=2), nn.Flatten())
            self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(784, 10))

        def forward(self, values):
            return self.head(self.body(values * self.mask)) * self.gain

    return Network()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("exporter", "options"), [("dynamo", []), ("torchscript", ["--train=gain,body.*,head.*"])]
)
def test_a_saved_export_has_the_reported_accuracy(shared_cli, exporter, options, training):
    import torch

    torch.manual_seed(0)
    home, network = shared_cli.home, fashion_network()
    export(network, home / "net.onnx", exporter, training, True, (1, 28, 28))
    words = ["--graph=net.onnx", "--save=out.onnx", "--steps=30", "--learning_rate=0.02", *options]
    done = shared_cli.ok("run", "program:train-bench", "--out=json", *words)
    assert "warning" not in done.stderr

    saved = onnx.load(home / "out.onnx")
    expected = {name for name, _ in network.named_parameters()}
    expected |= {"body.0.1.running_mean", "body.0.1.running_var"} if training else set()
    assert changed(onnx.load(home / "net.onnx"), saved) == expected
    onnx.checker.check_model(saved, full_check=True)
    (scores,) = ReferenceEvaluator(saved).run(None, {"image": PIXELS})
    reported = json.loads(done.stdout)["characteristics"]["test_accuracy"]
    assert (scores.argmax(1) == TEST_SET.labels).mean() == pytest.approx(reported, abs=0.0011)
