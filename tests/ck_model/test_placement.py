import json
from ctypes.util import find_library

import pytest
from jsonschema import Draft202012Validator

from ck import CkError
from ck_model.passes.placement import place
from support import ROOT
from train_bench.graphs import bundled, plan_of

SCHEMA = Draft202012Validator(json.loads((ROOT / "schemas/placement.schema.json").read_text()))


def devices_of(tmp_path, document, device="cpu"):
    (tmp_path / "placement.json").write_text(json.dumps(document))
    plan = place(plan_of(bundled("branches"), 4), device, tmp_path / "placement.json")
    return {operation.id: operation.device for operation in plan.operations}


def test_the_most_specific_name_wins_and_the_default_covers_the_rest(tmp_path):
    names = {"scores/forward/map": "cpu", "scores/forward": "cuda:1", "scores": "cuda"}
    document = {"default": "opencl", "placement": names}
    SCHEMA.validate(document)
    devices = devices_of(tmp_path, document)
    assert devices["scores/forward/map"] == "cpu"
    assert devices["scores/forward/matmul"] == "cuda:1"
    assert devices["scores/backward/matmul"] == "cuda:0"
    assert devices["dense/forward"] == "opencl:0"


def test_a_fused_operation_follows_its_own_node_and_else_one_whose_work_it_does(tmp_path):
    def device_of(**names):
        return devices_of(tmp_path, {"placement": names})["features/forward"]

    assert device_of(dense="cuda") == "cuda:0"
    assert device_of(dense="cuda", features="opencl") == "opencl:0"


def test_the_device_option_is_the_default_of_a_file_without_one(tmp_path):
    assert set(devices_of(tmp_path, {"placement": {}}, "opencl:2").values()) == {"opencl:2"}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"dense": "cpu"}, "unknown key 'dense'"),
        ({"default": "cpu"}, "'placement' must map"),
        ({"placement": {"dense": "gpu"}}, "unknown device 'gpu'"),
        ({"placement": {}, "default": 0}, "unknown device '0'"),
    ],
)
def test_what_the_schema_refuses_is_refused(tmp_path, document, message):
    assert not SCHEMA.is_valid(document)
    with pytest.raises(CkError, match=f"placement.json: {message}"):
        devices_of(tmp_path, document)


def test_an_unknown_id_gets_a_suggestion(tmp_path):
    with pytest.raises(CkError, match=r"'dense/froward'\nhint: did you mean dense/forward\?"):
        devices_of(tmp_path, {"placement": {"dense/froward": "cpu"}})


def test_check_names_the_back_ends_that_a_placement_needs(cli):
    (cli.home / "mixed.yaml").write_text("default: cpu\nplacement: {coarse: opencl}\n")
    result = cli.json("check", "model:branches", "--placement=mixed.yaml", "--device=cuda")
    assert (result["opencl"], result["cuda"]) == ("opencl", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--engine=torch", "--device=opencl"], "cannot use OpenCL"),
        (["--engine=jax", "--placement=any.json"], "takes no --placement"),
        (["--engine=tensorflow"], "needs --graph=FILE.pb"),
        (["--graph=frozen.pb"], "add --engine=tensorflow"),
        (["--save=mlp.onnx"], "cannot save the weights as mlp.onnx"),
    ],
)
def test_check_refuses_a_bad_combination(cli, options, message):
    assert message in cli.fails("check", "model:mlp", *options).stderr


@pytest.mark.skipif(find_library("cuda") is not None, reason="there is an NVIDIA driver")
def test_a_framework_on_cuda_is_refused_without_a_driver(cli):
    words = ["run", "program:train-bench", "--engine=torch", "--device=cuda", "--dry-run"]
    assert "no NVIDIA driver is installed" in cli.fails(*words).stderr
