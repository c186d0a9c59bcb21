"""`ck place` on real models, with the CPU and PoCL."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ck import Reporter
from ck_model.passes.optimizers import Optimizer
from ck_placement.measuring import Stopwatch
from ck_placement.profiles import Profile, problem_from
from ck_placement.record import Candidate
from ck_placement.simulator import Simulator
from train_bench.graphs import bundled, plan_of
from train_bench.pocl import pocl_variables

SMALL = "--batch_size=16", "--threads=1"


@pytest.fixture
def pocl(pocl_cache):
    return pocl_variables(pocl_cache)


def problem_of(plan, copies=4):
    """Alone, each operation takes 2 ms; within a step, 1 ms. Every copy takes 1 ms."""
    count, sizes = len(plan.operations), {str(tensor.size): 1 for tensor in plan.tensors}
    host = Profile([2] * count, [2] * count, {}, batch_ms=5, step_ms=5 + count)
    device = Profile([2] * count, [0] * count, sizes, batch_ms=5, step_ms=5 + count + copies)
    return problem_from(plan, {"cpu": host, "opencl:0": device})


@pytest.mark.full
def test_a_placement_found_by_measuring_trains_to_the_same_loss(shared_cli, pocl):
    own = shared_cli.home / "placement.json"
    own.write_text("mine")
    mixed = shared_cli.home / "mixed.yaml"
    mixed.write_text("placement: {_loss: opencl}")
    search = "--devices=cpu,opencl", "--measure", "--budget=6", f"--expert={mixed}"
    placed = shared_cli.json("place", "model:mlp", *search, "--time_limit=600", *SMALL, env=pocl)

    assert placed["baselines"].keys() == {"cpu", "opencl:0", "list_scheduling", "expert"}
    assert placed["candidates"]["expert"]["devices"] == ["cpu", "opencl:0"]
    assert all(one["predicted"] and one["measured"] for one in placed["candidates"].values())
    assert placed["cost"] == min(one["measured"] for one in placed["candidates"].values())
    assert placed["evaluations"] == 6
    assert own.read_text() == "mine"
    assert json.loads(own.with_stem("placement-2").read_text())["placement"] == placed["placement"]

    def final_loss(*options):
        words = "run", "program:train-bench", "--steps=10", *SMALL, *options
        return shared_cli.json(*words, env=pocl)["characteristics"]["final_loss"]

    assert final_loss(f"--placement={placed['file']}") == pytest.approx(final_loss(), rel=1e-3)


def test_a_missing_device_gets_one_line(shared_cli, pocl):
    said = shared_cli.fails("place", "model:mlp", "--devices=opencl:9", *SMALL, env=pocl).stderr
    assert said.splitlines()[-1].startswith("error: cannot use opencl:9: no OpenCL device 9")


# The batch, its labels, the rate and the loss; dropout also needs the step's number.
@pytest.mark.parametrize(("model", "copies"), [("mlp", 4), ("branches", 4), ("lstm-lm", 5)])
def test_single_devices_are_predicted_as_they_were_profiled(model, copies):
    plan = plan_of(bundled(model), 4)
    problem = problem_of(plan, copies)
    simulator, groups = Simulator(problem), len(problem.groups)
    assert simulator.step_time((0,) * groups) == pytest.approx(5 + len(plan.operations))
    assert simulator.step_time((1,) * groups) == pytest.approx(5 + len(plan.operations) + copies)


def test_a_layer_is_one_group_and_fusion_does_not_join_branches():
    problem = problem_of(plan_of(bundled("branches"), 4, optimizer=Optimizer("adamw", 0.9)))

    def groups_of(layer):
        pairs = zip(problem.nodes, problem.group_of, strict=True)
        return {group for node, group in pairs if node.label == layer}

    assert all(len(groups_of(layer)) == 1 for layer in ("dense", "fine", "coarse"))
    assert groups_of("fine") != groups_of("coarse")


def test_an_operation_that_writes_part_of_a_tensor_needs_the_rest():
    plan = plan_of(bundled("branches"), 4)
    writers = {}
    for index, operation in enumerate(plan.operations):
        for view in operation.writes:
            if view.size < view.tensor.size:
                writers.setdefault(view.tensor, []).append(index)
    first, second, *_ = max(writers.values(), key=len)
    assert any(t.producer == first and second in t.consumers for t in problem_of(plan).tensors)


def test_nodes_that_share_a_weight_share_a_group():
    plan = plan_of(bundled("mlp"), 4)
    at, other = [n for n, item in enumerate(plan.operations) if item.kind == "matmul"][:2]
    first = plan.operations[at]
    tied = replace(plan, operations=(*plan.operations, replace(first, node="twin")))
    group_of = problem_of(tied).group_of
    assert group_of[at] == group_of[-1] != group_of[other]


def test_a_placement_with_another_loss_gets_no_timing():
    problem = problem_of(plan_of(bundled("mlp"), 4))
    faulty = SimpleNamespace(
        loss=lambda placement: 2.0 + ("opencl:0" in placement.values()),
        step_ms=lambda placement, expected_ms: 1.0,
    )
    alone = {name: Candidate((d,) * len(problem.groups), 1) for d, name in enumerate("ab")}
    raced = Stopwatch(problem, faulty, Reporter()).time_all(alone)
    assert raced["a"].measured_ms and not raced["a"].error
    assert not raced["b"].measured_ms and "a loss of 3, not 2" in raced["b"].error


def test_a_tensorflow_graph_is_refused_without_naming_a_flag_that_place_lacks(cli):
    said = cli.fails("place", "model", "--graph=frozen.pb").stderr
    assert "convert it to ONNX" in said
    assert "--engine" not in said
