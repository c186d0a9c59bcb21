"""The folders and placements that release c8f1490 wrote still work through today's commands.

tests/lib_plan/test_version1.py describes `folders.zip`, and checks the runtime's numbers closely.
In `placements.zip`, `ck place` wrote the JSON files, each for the model of its name.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import ck
from ck_model.run_files import read_run

SAMPLES = Path(__file__).with_name("c8f1490")
LOWERED = ["chain", "tangle", "tokens"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for name in "folders.zip", "placements.zip":
        shutil.unpack_archive(SAMPLES / name, folder)
    return folder


def call(action, cid, **options):
    result = ck.access({"action": action, "cid": cid, **{k: str(v) for k, v in options.items()}})
    assert result["return"] == 0, result
    return result


def devices(samples, file):
    """Where the placement puts each operation of its model."""
    model = file.split(".")[-2]
    shown = call("show", f"model:{model}", placement=samples / file, batch_size=2)
    return {operation["id"]: operation["device"] for operation in shown["operations"]}


def devices_of(placed, prefix):
    return {device for name, device in placed.items() if f"{name}/".startswith(f"{prefix}/")}


@pytest.mark.parametrize("name", LOWERED)
def test_its_lowered_folder_gives_batches_in_python(samples, name):
    run = read_run(samples / name)
    inputs, labels = next(run.train_batches(seed=0))
    assert (inputs.shape, labels.shape) == (run.plan.input.shape, run.plan.labels.shape)
    assert sum(int((labels >= 0).sum()) for _, labels in run.test_batches()) == np.sum(
        run.dataset.test.labels >= 0
    )


@pytest.mark.parametrize("name", LOWERED)
def test_its_trained_weights_are_exported(samples, tmp_path, name):
    folder = samples / name
    call("export", "model:mlp", folder=folder, file=tmp_path / "weights.npz")

    expected, words = {}, np.fromfile(folder / "trained.bin", "<f4")
    for parameter in json.loads((folder / "plan.json").read_text())["plan"]["parameters"]:
        tensor = parameter["tensor"]
        values, words = np.split(words, [np.prod(tensor["shape"], dtype=int)])
        if parameter["role"] != "constant":
            expected[tensor["name"]] = values.reshape(tensor["shape"]).tolist()
    with np.load(tmp_path / "weights.npz") as saved:
        assert {key: values.tolist() for key, values in saved.items()} == expected


@pytest.mark.parametrize("model", ["mlp", "lenet", "branches", "lstm-lm"])
def test_a_placement_that_it_found_applies(samples, model):
    stored = json.loads((samples / f"{model}.json").read_text())["placement"]
    placed = devices(samples, f"{model}.json")
    phases = {"/".join(name.split("/")[:2]) for name in stored}
    compared = [(devices_of(placed, phase), devices_of(stored, phase)) for phase in phases]
    assert all(now <= then for now, then in compared)
    assert any(now == {"opencl:0"} for now, _ in compared)


def test_a_placement_written_by_hand_applies(samples):
    placed = devices(samples, "by-hand.branches.yaml")
    for prefix in "coarse", "dense/forward":
        assert devices_of(placed, prefix) == {"opencl:0"}
    for prefix in "dense/update", "fine":
        assert devices_of(placed, prefix) == {"cpu"}
    placed = devices(samples, "by-hand.lstm-lm.yaml")
    assert (devices_of(placed, "lstm1"), devices_of(placed, "lstm2")) == ({"opencl:0"}, {"cpu"})


@pytest.mark.full
@pytest.mark.parametrize("name", LOWERED)
def test_its_lowered_folder_trains(shared_cli, samples, name):
    expected = json.loads((samples / name / "expected.json").read_text())
    words = "program:train-bench", "--steps=1", "--", f"--folder={samples / name}"
    result = shared_cli.json("run", *words, *expected["arguments"])["characteristics"]
    assert result["final_loss"] == pytest.approx(expected["losses"][-1], rel=1e-4)


@pytest.mark.full
def test_its_frozen_classifier_classifies(shared_cli, samples):
    folder = samples / "classifier"
    words = "program:image-classify", "--epochs=1", "--", f"--model_folder={folder}"
    printed = Path(shared_cli.json("run", *words)["path"], "stdout.txt").read_text()
    share, label = re.search(r"(\S+) - (.+)", printed).groups()
    assert (float(share), label) == (pytest.approx(0.3648, abs=2e-4), "Sandal")
