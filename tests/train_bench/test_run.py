"""`ck run program:train-bench`, from an empty home."""

import numpy as np
import pytest

from ck_model.evaluator import Evaluator
from support import require
from train_bench.graphs import FASHION_5K, bundled, chain, lowered, small_transformer


def train(cli, *options):
    return cli.json("run", "program:train-bench", *options)["characteristics"]


def test_the_defaults_learn_the_bundled_images(shared_cli):
    result = train(shared_cli)
    assert result["test_accuracy"] >= 0.82
    assert result["first_loss"] == pytest.approx(2.454027, rel=1e-6)  # as in every release
    assert result["final_loss"] < result["first_loss"]
    assert result["samples_per_s"] == pytest.approx(128_000 / result["step_ms"], rel=1e-2)
    assert result["precision"] == "float32"
    assert result["device_name"]


def test_every_parameter_reaches_the_optimised_runtime(shared_cli):
    options = ["--model=lenet", "--batch_size=20", "--steps=6", "--learning_rate=0.03", "--seed=4"]
    result = train(shared_cli, *options, "--threads=3")
    run = lowered(shared_cli, bundled("lenet"), 20, f"--data={FASHION_5K}", "--seed=4")
    losses = Evaluator(run.plan, run.weights).train(run.dataset, 6, 0.03, 4)
    assert result["final_loss"] == pytest.approx(losses[-1], rel=1e-4)
    assert result["threads"] == 3


def test_a_users_own_model_trains(shared_cli):
    shared_cli.add("model:linear", chain([784], ("scores", "Gemm", {"out_features": 10})))
    assert train(shared_cli, "--model=linear", "--epochs=2")["test_accuracy"] > 0.7


def test_saved_weights_are_the_trained_ones(shared_cli):
    train(shared_cli, "--steps=3", "--save=mlp.npz")
    run = lowered(shared_cli, bundled("mlp"), 128, f"--data={FASHION_5K}")
    reference = Evaluator(run.plan, run.weights)
    reference.train(run.dataset, 3, 0.1, 0)
    saved = np.load(shared_cli.home / "mlp.npz")
    assert sorted(saved) == ["fc1/bias", "fc1/weight", "fc2/bias", "fc2/weight"]
    np.testing.assert_allclose(saved["fc2/weight"], reference.weights["fc2/weight"], atol=1e-5)


def test_the_language_model_trains_on_synthetic_tokens(shared_cli):
    result = train(
        shared_cli, "--model=lstm-lm", "--batch_size=8", "--steps=20", "--learning_rate=1"
    )
    assert result["data"] == "synthetic"
    assert result["first_loss"] == pytest.approx(np.log(20_000), rel=1e-2)
    assert result["final_loss"] < result["first_loss"]


def test_a_target_accuracy_ends_the_run_and_is_timed(shared_cli):
    result = train(shared_cli, "--optimizer=adamw", "--target_accuracy=0.78")
    assert result["test_accuracy"] >= 0.78
    assert result["steps"] in range(39, 20 * 39, 39)
    assert result["time_to_target_s"] > 0
    assert "time_to_target_s" not in train(shared_cli, "--steps=3", "--target_accuracy=0.99")


@pytest.mark.full
def test_a_transformer_trains_on_android_as_on_the_host(shared_cli):
    require("qemu-aarch64")
    shared_cli.add("model:transformer", small_transformer())
    options = ["--model=transformer", "--batch_size=8", "--steps=10", "--optimizer=adamw"]
    host, phone = (
        train(shared_cli, *options, *more) for more in ([], ["--target_os=android21-arm64"])
    )
    assert phone["gemm_kernel"] == "neon"
    assert phone["final_loss"] == pytest.approx(host["final_loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--learning_rate=1000"], "training diverged"),
        (["--steps=5", "--epochs=1"], "either --steps or --epochs"),
        (["--model=lstm-lm", "--dataset_uoa=fashion-mnist-5k"], "the dataset holds images"),
    ],
)
def test_a_bad_run_fails_and_says_why(shared_cli, options, message):
    assert message in shared_cli.fails("run", "program:train-bench", *options).stderr
