"""The plan reader refuses a damaged plan with one line, and whatever it accepts is safe to run.

`primitives.txt` is a `ck-plan 2` with every primitive. `PLAN_MUTANTS=N` makes a longer search.
"""

import os
import re
import shutil
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from lib_plan.mutations import mutants
from lib_plan.sanitized import FLAGS, PLAN, build
from support import ROOT, require

HERE = Path(__file__).parent
MUTANTS = int(os.environ.get("PLAN_MUTANTS", 500))


def stored(name):
    with zipfile.ZipFile(ROOT / "tests/releases/c8f1490/folders.zip") as folders:
        return folders.read(f"{name}/plan.txt").decode()


PLANS = {name: stored(name) for name in ("chain", "tangle", "tokens", "classifier")}
PLANS["training"] = (HERE / "primitives.txt").read_text()
PLANS["predicting"] = re.sub(r"dataset.*\npredict", "predict", PLANS["training"], flags=re.S)


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """Gives the line that `run_plans.c` writes for each plan."""
    wraps = "-Wl,--wrap=fail,--wrap=allocate,--wrap=free,--wrap=open_file,--wrap=fclose"
    executable = build(tmp_path_factory, "run-plans", [HERE / "run_plans.c"], wraps)

    def run(plans):
        done = subprocess.run(
            [executable],
            input="".join(f"{plan}\0" for plan in plans),
            cwd=executable.parent,
            env=os.environ | {"GEMM_NUM_THREADS": "2"},
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode or done.stderr:
            last = shutil.copy(executable.with_name("plan.txt"), tmp_path_factory.mktemp("fault"))
            pytest.fail(f"{last}\n{done.stderr}")
        lines = done.stdout.splitlines()
        assert len(lines) == len(plans)
        return lines

    return run


def test_whole_plans_run_however_they_are_spaced(verdicts):
    plans = [text.replace("\n", end) for text in PLANS.values() for end in ("\n", "\r\n", "\t")]
    assert set(verdicts(plans)) == {"ran"}


@pytest.mark.parametrize("name", PLANS)
def test_a_mutated_plan_is_refused_or_stays_inside_its_tensors(verdicts, name):
    count = MUTANTS * 3000 // max(len(PLANS[name]), 3000)  # Long plans are slow to run.
    lines = verdicts(list(mutants(PLANS[name], count, seed=name)))
    found = Counter("refused" if line.startswith("plan.txt:") else line for line in lines)
    assert set(found) <= {"refused", "ran", "too large"}
    assert min(found["ran"], found["refused"]) > count / 20


@pytest.mark.parametrize("name", ["classifier", "training"])
def test_a_plan_that_is_cut_short_is_refused(verdicts, name):
    plan = PLANS[name]
    assert "ran" not in verdicts([plan[: word.start()] for word in re.finditer(r"\S+", plan)])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("training", "ck-plan 2", "ck-plan 3", "plan.txt:1: expected a format version of 1 or 2"),
        ("training", "arena 4096", "arena 2700", "plan.txt:21: expected a size that fits"),
        ("training", "step 14", "step 1000000", "a count that the file is long enough for"),
        ("training", "8 4 2 2 5 5 -1", "8 3 2 2 5 5 -1", "a stride that stays within the tensor"),
        ("training", "add 0 1 constant", "add 0 2 constant", "a value that is not computed yet"),
        ("training", "5 load 0 load 1", "5 load 0 load 2", "an input that it does not have"),
        ("training", "float parameter  448", "float constant 448", "update: it writes a constant"),
        ("training", "value      944", "value 561", "relu/forward: an output overlaps"),
        ("training", "value      560", "value 419", "conv/forward: its output overlaps an input"),
        ("training", "7 1 1 1 0 1 1 2", "7 1 1 1 0 1 1 3", "conv/forward: its shapes do not fit"),
        ("training", "labels 1 2", "labels 1 1", "its ports are missing or do not fit"),
        ("training", "0 0 1 1 1\n", "0 0 1 1 1 1\n", "expected the end of the file, found '1'"),
        ("chain", "4 4 1 11 13", "4 4 1 11 1300000", "a length that fits the arena"),
        ("chain", "4 4 1 11 13", "4 4 1 11 12", "conv1/forward (conv): its shapes do not fit"),
        ("chain", "4 3 2 2 1\n", "4 3 2 0 1\n", "pool1/forward (max_pool): its shapes do not fit"),
        ("chain", "ports image", "ports nothing", "the name of a tensor, found 'nothing'"),
        ("chain", "relu  1 pool1", "relu  2 pool1 pool1", "wrong number of operands"),
        ("chain", "cpu relu ", "cpu swish ", "relu1/forward (swish): its kind is unknown"),
    ],
)
def test_a_damaged_plan_is_refused_with_the_reason(verdicts, name, old, new, message):
    assert old in PLANS[name]
    assert message in verdicts([PLANS[name].replace(old, new, 1)])[0]


def test_clang_has_no_warnings():
    command = [require("clang"), *FLAGS, "-fsyntax-only", *PLAN.glob("src/**/*.c")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
