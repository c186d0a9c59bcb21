"""The C runtime on its own, built with AddressSanitizer and UndefinedBehaviorSanitizer."""

import json
import os
import subprocess

import numpy as np
import pytest

from ck_model.evaluator import Evaluator
from ck_model.plans.plan import names_with
from ck_model.run_files import read_weights
from lib_plan import sanitized
from support import require
from train_bench.graphs import (
    FASHION_5K,
    bundled,
    chain,
    lowered,
    odd_model,
    plan_of,
    small_language_model,
    small_transformer,
    tangled_model,
    write_odd_dataset,
)

SOURCES = sorted(sanitized.ML.glob("program/train-bench/src/*.c"))
SEED = 2**63 + 5


@pytest.fixture(scope="module")
def executable(tmp_path_factory):
    return sanitized.build(tmp_path_factory, "train-bench", SOURCES)


class Run:
    """A folder with a lowered model, in which the runtime can be started."""

    def __init__(self, executable, cli, meta, data, batch_size, *options):
        self.executable, self.folder = executable, cli.home / "lowered"
        options += (f"--data={data}",) if data else ()
        self.files = lowered(cli, meta, batch_size, f"--seed={SEED}", *options)
        self.plan, self.dataset = self.files.plan, self.files.dataset

    def start(self, *arguments, threads=1):
        return subprocess.run(
            [self.executable, "--learning_rate=0.05", f"--seed={SEED}", *arguments],
            cwd=self.folder,
            env=os.environ | {"GEMM_NUM_THREADS": str(threads)},
            capture_output=True,
            text=True,
            timeout=300,
        )

    def losses(self, *arguments, threads=1):
        done = self.start(*arguments, threads=threads)
        assert (done.returncode, done.stderr) == (0, "")
        return [float(line.split()[-1]) for line in done.stdout.splitlines()]

    def error(self, *arguments):
        done = self.start(*arguments)
        assert done.returncode == 1
        assert not (self.folder / "tmp-ck-timer.json").exists()
        (line,) = done.stderr.splitlines()
        return line

    @property
    def characteristics(self):
        return json.loads((self.folder / "tmp-ck-timer.json").read_text())


@pytest.fixture
def odd(executable, cli):
    return Run(executable, cli, odd_model(), write_odd_dataset(cli.home / "data"), 7)


def assert_matches_the_evaluator(run, steps, threads):
    losses = run.losses(f"--steps={steps}", "--save=trained.bin", threads=threads)
    initial = run.files.weights
    reference = Evaluator(run.plan, initial)
    expected_losses = reference.train(run.dataset, steps, 0.05, SEED)
    assert losses == pytest.approx(expected_losses, rel=1e-4)
    assert run.characteristics["first_loss"] == pytest.approx(expected_losses[0], rel=1e-4)
    assert run.characteristics["final_loss"] == pytest.approx(expected_losses[-1], rel=1e-4)

    trained = read_weights(run.folder / "trained.bin", run.plan)
    for name in names_with(run.plan.parameters, "trained", "statistics", "frozen"):
        expected = reference.weights[name]
        error = np.linalg.norm(trained[name] - expected)
        assert error <= 1e-3 * np.linalg.norm(expected - initial[name]), name
    return reference


@pytest.mark.parametrize(("model", "threads"), [("mlp", 1), ("lenet", 2), ("branches", 2)])
def test_bundled_models_train_as_in_numpy(executable, cli, model, threads):
    run = Run(executable, cli, bundled(model), FASHION_5K, 32)
    assert_matches_the_evaluator(run, steps=5, threads=threads)


@pytest.mark.parametrize("threads", [1, 3, 9])
def test_odd_shapes_train_as_in_numpy_over_several_epochs(odd, threads):
    assert_matches_the_evaluator(odd, steps=24, threads=threads)


def test_every_op_on_images_trains_as_in_numpy(executable, cli):
    run = Run(executable, cli, tangled_model(), write_odd_dataset(cli.home / "data"), 7)
    assert_matches_the_evaluator(run, steps=5, threads=2)
    assert run.characteristics["data"] == "dataset"


@pytest.mark.parametrize(
    "meta",
    [
        small_language_model(max_gradient_norm=0.2),
        small_transformer(),
        chain([40], ("fc", "Gemm", {"out_features": 300})),
    ],
    ids=["tokens", "transformer", "300 classes"],
)
def test_synthetic_data_trains_and_scores_as_in_numpy(executable, cli, meta):
    run = Run(executable, cli, meta, None, 64)
    reference = assert_matches_the_evaluator(run, steps=5, threads=2)
    ((inputs, labels),) = run.files.test_batches()
    reference.predict(inputs, labels)
    correct = reference.read(run.plan.scores).argmax(axis=1).reshape(labels.shape) == labels
    assert run.characteristics["test_accuracy"] == pytest.approx(correct[labels >= 0].mean())
    assert run.characteristics["data"] == "synthetic"


def test_accuracy_counts_each_test_image_once_when_the_batch_does_not_divide_them(odd):
    weights = assert_matches_the_evaluator(odd, steps=10, threads=1).weights
    dataset, test = odd.dataset, odd.dataset.test
    whole = Evaluator(plan_of(odd_model(), len(test.labels)), weights)
    whole.predict(test.images * dataset.pixel_scale + dataset.pixel_shift, test.labels)
    accuracy = np.mean(whole.read(whole.plan.scores).argmax(axis=1) == test.labels)
    assert odd.characteristics["test_accuracy"] == pytest.approx(accuracy)


def test_the_seed_and_thread_count_decide_every_bit(odd):
    def trained(*arguments):
        odd.losses("--steps=30", "--save=trained.bin", *arguments, threads=3)
        return (odd.folder / "trained.bin").read_bytes()

    assert trained() == trained() != trained("--seed=1")


def test_epochs_are_whole_batches_and_progress_stays_short(odd):
    lines = odd.start("--epochs=43").stdout.splitlines()
    assert len(lines) <= 200
    assert lines[-1].startswith("step 301/301 loss ")


def test_peak_memory_leaves_out_the_parents(odd):
    ballast = np.ones(200 * 2**20, np.uint8)
    odd.losses("--steps=1")
    assert 0 < odd.characteristics["peak_memory_mb"] < ballast.nbytes / 2**20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps=50", "--learning_rate=1000"], "training diverged"),
        (["--steps=1", "--learning_rate=1e30"], "training diverged"),
        (["--steps=5", "--epochs=1"], "either --steps or --epochs"),
        (["--steps=0"], "--steps=0: expected a whole number"),
        (["--learning_rate=nan"], "expected a positive number"),
        (["--momentum=0.9"], "unknown argument --momentum"),
    ],
)
def test_a_bad_run_fails_with_one_line(odd, arguments, message):
    assert message in odd.error(*arguments)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ck-plan 2", "ck-plan 3", "plan.txt:1: expected a format version"),
        ("cpu conv ", "cpu swish ", "kind of operation"),
        ("cpu conv ", "abacus conv ", "conv1/forward"),
        ("dataset 53", "dataset 54", "train.bin is shorter than the plan says"),
        ("dataset 53 23", "dataset 53 22", "test.bin is longer than the plan says"),
    ],
)
def test_a_damaged_plan_is_refused(odd, old, new, message):
    path = odd.folder / "plan.txt"
    path.write_text(path.read_text().replace(old, new, 1))
    assert message in odd.error("--steps=1")


def test_clang_has_no_warnings():
    command = [require("clang"), *sanitized.FLAGS, "-fsyntax-only", *SOURCES]
    command += sanitized.PLAN.glob("src/**/*.c")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
