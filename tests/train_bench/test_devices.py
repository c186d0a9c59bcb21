"""`ck run program:train-bench` on OpenCL and CUDA devices, against the same run on the CPU."""

import functools
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ck_model.schedule import initial_weights
from support import ROOT, require
from train_bench.graphs import FASHION_5K, bundled, plan_of, small_transformer
from train_bench.pocl import pocl_variables

BATCH = 32
RUN = ["program:train-bench", f"--batch_size={BATCH}", "--steps=5"]
DEVICES = ["opencl", pytest.param("cuda", marks=pytest.mark.gpu)]


class Training:
    def __init__(self, cli, model, *options, env=None):
        saved = cli.home / "weights.npz"
        if model == "transformer":
            options += ("--momentum=0.9", "--max_gradient_norm=0.5")
        result = cli.json("run", *RUN, f"--model={model}", f"--save={saved}", *options, env=env)
        self.characteristics = result["characteristics"]
        self.losses = [loss for _, loss in result["curves"]["loss"]]
        plan = plan_of(small_transformer() if model == "transformer" else bundled(model), BATCH)
        initial = initial_weights(plan, 0)
        with np.load(saved) as trained:
            self.changes = {
                item.name: trained[item.name] - initial[item.name] for item in plan.trained
            }

    def assert_matches(self, reference):
        assert self.losses == pytest.approx(reference.losses, rel=1e-3)
        for name, change in reference.changes.items():
            assert np.linalg.norm(self.changes[name] - change) <= 1e-3 * np.linalg.norm(change), (
                name
            )
        accuracy = reference.characteristics["test_accuracy"]
        assert self.characteristics["test_accuracy"] == pytest.approx(accuracy, abs=0.003)


@pytest.fixture(scope="module")
def on_cpu(shared_cli):
    shared_cli.add("model:transformer", small_transformer())
    return functools.cache(lambda model: Training(shared_cli, model))


@pytest.fixture
def pocl(pocl_cache):
    return pocl_variables(pocl_cache)


@pytest.fixture
def env(request, device):
    return request.getfixturevalue("pocl") if device == "opencl" else {}


def placing(folder, placement):
    path = folder / "placement.json"
    path.write_text(json.dumps({"placement": placement}))
    return f"--placement={path}"


@pytest.mark.parametrize("model", ["mlp", "lenet", "branches", "transformer"])
@pytest.mark.parametrize("device", DEVICES)
def test_a_device_trains_as_the_cpu_does(shared_cli, on_cpu, env, device, model):
    training = Training(shared_cli, model, f"--device={device}", env=env)
    training.assert_matches(on_cpu(model))
    assert training.characteristics["device_name"] != on_cpu(model).characteristics["device_name"]
    assert training.characteristics["device_type"] == ("cpu" if device == "opencl" else "gpu")


@pytest.mark.parametrize("device", DEVICES)
def test_a_mixed_placement_trains_as_the_cpu_does(shared_cli, on_cpu, env, device, tmp_path):
    """Weights cross in both directions, because some updates are apart from their layers."""
    placed = ["conv1/update", "pool1", "conv2/forward", "fc1", "relu3/backward", "_loss/backward"]
    option = placing(tmp_path, dict.fromkeys(placed, device))
    training = Training(shared_cli, "lenet", option, env=env)
    training.assert_matches(on_cpu("lenet"))
    assert training.characteristics["device_type"] == "mixed"
    assert on_cpu("lenet").characteristics["device_name"] in training.characteristics["device_name"]


def test_two_opencl_devices_share_a_step(shared_cli, on_cpu, pocl, tmp_path):
    option = placing(tmp_path, {"fc1/update": "opencl:1", "fc2/forward": "opencl:1"})
    env = pocl | {"POCL_DEVICES": "pthread pthread"}
    training = Training(shared_cli, "mlp", "--device=opencl", option, env=env)
    training.assert_matches(on_cpu("mlp"))
    assert training.characteristics["device_type"] == "mixed"


@pytest.mark.full
def test_work_groups_stay_within_a_small_limit(shared_cli, on_cpu, pocl):
    env = pocl | {"POCL_MAX_WORK_GROUP_SIZE": "16"}
    Training(shared_cli, "mlp", "--device=opencl", env=env).assert_matches(on_cpu("mlp"))


def copies_in_a_later_step(cli, folder, env, model, option):
    """Starts the executable by hand, with lib-gemm's copies logged."""
    result = cli.json("compile", "program:train-bench", "--device=opencl")
    inputs = [f"--batch_size={BATCH}", f"--dataset_path={FASHION_5K}", option]
    cli.ok("lower", f"model:{model}", f"--folder={folder}", *inputs)
    include = ROOT / "repos/ck-ml/package/lib-gemm/include"
    source, logger = Path(__file__).with_name("log_copies.c"), folder / "log_copies.so"
    command = [require("gcc"), "-shared", "-fPIC", f"-I{include}", source, "-ldl", "-o", logger]
    subprocess.run(command, check=True)
    argv = [result["binary"], "--steps=3", "--learning_rate=0.1"]
    env = cli.env | env | {"LD_PRELOAD": str(logger)}
    output = subprocess.check_output(argv, cwd=folder, env=env, text=True)
    return output.split("step 2/3")[1].split("step 3/3")[0].splitlines()[1:]


def test_only_the_batch_and_the_rate_go_up_and_the_loss_comes_down(shared_cli, pocl, tmp_path):
    copies = copies_in_a_later_step(shared_cli, tmp_path, pocl, "lenet", "--device=opencl")
    assert copies == ["up 1", f"up {BATCH * 784}", f"up {BATCH}", "down 1"]


def test_a_mixed_placement_copies_each_tensor_that_crosses_once(shared_cli, pocl, tmp_path):
    """The last two are the step's size and the bias's gradient, which comes with the loss's."""
    option = placing(tmp_path, {"fc2": "opencl", "_loss": "cpu"})
    copies = copies_in_a_later_step(shared_cli, tmp_path, pocl, "mlp", option)
    hidden, scores = BATCH * 256, BATCH * 10
    activations = [f"up {hidden}", f"down {scores}", f"up {scores}", f"down {hidden}"]
    assert sorted(copies) == sorted([*activations, "up 1", "up 10"])


def assert_fails_with_one_line(cli, device, reason, env):
    done = cli.fails("run", *RUN, f"--device={device}", env=env)
    (line,) = {line.strip() for line in done.stderr.splitlines() if "train-bench: " in line}
    assert f"train-bench: {device}: " in line
    assert reason in line


def test_an_opencl_device_that_is_not_there_is_an_error(shared_cli, pocl):
    assert_fails_with_one_line(shared_cli, "opencl:9", "9", pocl)


def test_no_opencl_driver_is_an_error(shared_cli, tmp_path):
    (tmp_path / "vendors").mkdir()
    env = {"OCL_ICD_VENDORS": str(tmp_path / "vendors"), "OCL_ICD_FILENAMES": ""}
    assert_fails_with_one_line(shared_cli, "opencl:0", "OpenCL", env)


@pytest.mark.full
def test_cuda_builds_and_without_a_gpu_is_an_error(cli):
    """The program follows lib-gemm's architectures, and one compiles much sooner than them all."""
    require("nvcc")
    cli.ok("install", "package:lib-gemm", "--tags=cuda", "--cuda_compute_capabilities=8.0")
    assert_fails_with_one_line(cli, "cuda:0", "no CUDA device", {"CUDA_VISIBLE_DEVICES": ""})
