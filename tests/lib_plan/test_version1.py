"""Folders that release c8f1490 lowered and froze give the numbers that its executables gave.

In `folders.zip`, `model.json` is the model that a folder was lowered from. `trained.bin` and
`expected.*` are that release's results. The classifier was trained on dataset:fashion-mnist-5k.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lib_plan.sanitized import ML, PLAN, build
from support import ROOT, missing

STB = Path("/usr/include/stb")


@pytest.fixture
def folders(tmp_path):
    shutil.unpack_archive(ROOT / "tests/releases/c8f1490/folders.zip", tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def train_bench(tmp_path_factory):
    return build(tmp_path_factory, "train-bench", ML.glob("program/train-bench/src/*.c"))


def output_of(argv, folder):
    env = os.environ | {"GEMM_NUM_THREADS": "2"}
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def parameters(folder, file):
    lines = re.findall(r"(\S+) parameter +\d+ +\d ([\d ]+)", (folder / "plan.txt").read_text())
    ends = np.cumsum([np.prod([*map(int, shape.split())]) for _, shape in lines])
    *parts, rest = np.split(np.fromfile(folder / file, "<f4"), ends)
    assert rest.size == 0
    return {name: part for (name, _), part in zip(lines, parts, strict=True)}


def test_the_samples_use_every_kind_of_operation(folders):
    plans = "".join(path.read_text() for path in folders.glob("*/plan.txt"))
    table = (PLAN / "src/format/version1_kinds.c").read_text()
    assert set(re.findall(r" cpu (\w+)", plans)) == set(re.findall(r'^    {"(\w+)"', table, re.M))


@pytest.mark.parametrize("name", ["chain", "tangle", "tokens"])
def test_a_lowered_folder_trains_as_it_did(train_bench, folders, name):
    folder = folders / name
    expected = json.loads((folder / "expected.json").read_text())
    lines = output_of([train_bench, *expected["arguments"], "--save=new.bin"], folder)
    report = json.loads((folder / "tmp-ck-timer.json").read_text())

    losses = [float(line.split()[-1]) for line in lines]
    assert losses == pytest.approx(expected["losses"], rel=1e-4)
    assert report["test_accuracy"] == pytest.approx(expected["test_accuracy"], abs=1e-4)
    assert report["data"] == expected["data"]
    first, old, new = (parameters(folder, f"{file}.bin") for file in ("weights", "trained", "new"))
    for key, values in old.items():
        change = np.linalg.norm(values - first[key])
        assert np.linalg.norm(new[key] - values) <= 1e-3 * change, key


def test_a_frozen_folder_predicts_as_it_did(tmp_path_factory, folders):
    if not STB.exists():
        missing("stb_image.h is not installed")
    program, folder = ML / "program/image-classify", folders / "classifier"
    sources = program.glob("src/*.c")
    executable = build(tmp_path_factory, "image-classify", sources, f"-isystem{STB}")
    argv = [executable, "--model_folder=.", f"--image={program / 'sample.png'}", "--top=10"]

    found = [line.split(" - ") for line in output_of(argv, folder)]
    expected = [line.split(" - ") for line in (folder / "expected.txt").read_text().splitlines()]
    assert {label: float(share) for share, label in found} == pytest.approx(
        {label: float(share) for share, label in expected}, abs=1.5e-4
    )
