"""`ck autotune` on a device: its winner is kept there, and later runs use it."""

from pathlib import Path

import pytest

from train_bench.pocl import pocl_variables

SEARCH = "--maximize=gflops", "--repetitions=1", "--strategy=grid", "--budget=1", "--seconds=0"
SMALL_PRODUCT = "program:gemm-bench", "--m=65", "--n=33", "--k=70"
SMALL_LAYER = "program:conv-bench", "--batch_size=2", "--side=9", "--channels=20"


@pytest.fixture
def env(pocl_cache, tmp_path):
    return pocl_variables(pocl_cache) | {"GEMM_CACHE_DIR": str(tmp_path / "cache")}


def kept(env):
    return {path: path.read_text() for path in Path(env["GEMM_CACHE_DIR"]).glob("*.txt")}


@pytest.mark.parametrize(
    ("words", "lines"),
    [
        (
            (*SMALL_PRODUCT, "--device=opencl", "--cl_kernel=mobile", "--sweep.cl_item_rows=8,16"),
            "GEMM_CL_ITEM_ROWS=8\nGEMM_CL_KERNEL=mobile\n",
        ),
        pytest.param(
            (*SMALL_LAYER, "--device=opencl", "--sweep.square=8"),
            "PLAN_SQUARE=8\n",
            marks=pytest.mark.full,
        ),
        pytest.param(
            (*SMALL_PRODUCT, "--device=cuda", "--sweep.cuda_side=32,64"),
            "GEMM_CUDA_SIDE=32\n",
            marks=pytest.mark.gpu,
        ),
    ],
    ids=["gemm", "conv", "cuda"],
)
def test_the_winner_is_kept_for_its_device(shared_cli, request, tmp_path, words, lines):
    is_cuda = "--device=cuda" in words
    env = {"GEMM_CACHE_DIR": str(tmp_path)} if is_cuda else request.getfixturevalue("env")
    assert shared_cli.json("autotune", *words, *SEARCH, env=env)["kept"]
    [(path, text)] = kept(env).items()
    assert text == lines

    path.write_text(text.replace("=", "=-", 1))
    usual = [word for word in words if not word.startswith(("--sweep", "--cl_"))]
    assert f" in {path} must be" in shared_cli.fails("run", *usual, env=env).stderr


@pytest.mark.full
def test_the_defaults_are_not_kept_and_a_failure_to_keep_is_said(shared_cli, env):
    words = "autotune", *SMALL_PRODUCT, "--device=opencl", *SEARCH
    assert not shared_cli.json(*words, env=env)["kept"]
    assert not kept(env)
    done = shared_cli.ok(*words, "--sweep.cl_item_rows=2,4", env=env | {"GEMM_CACHE_DIR": ""})
    assert "the winner could not be kept" in done.stderr
    assert "from now on" not in done.stdout
