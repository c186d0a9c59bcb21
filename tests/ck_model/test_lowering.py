import pytest

from ck import CkError
from ck_model.passes.optimizers import Optimizer
from ck_model.plans.arena import plan_arena
from train_bench.graphs import bundled, chain, node, plan_of, small_language_model, tangled_model


def lenet_with(node_name, **changes):
    meta = bundled("lenet")
    next(node for node in meta["nodes"] if node["name"] == node_name).update(changes)
    return meta


def test_ids_are_unique_and_survive_reordering_and_another_batch_size():
    reordered = bundled("lenet")
    reordered["nodes"].reverse()
    ids = [operation.id for operation in plan_of(bundled("lenet"), 128).operations]
    assert ids == [operation.id for operation in plan_of(reordered, 5).operations]
    assert len(set(ids)) == len(ids)


def test_ids_of_a_branching_model_are_unique_whatever_the_batch_size():
    ids = sorted(operation.id for operation in plan_of(tangled_model(), 4).operations)
    assert ids == sorted({operation.id for operation in plan_of(tangled_model(), 9).operations})


def test_the_language_model_trains_only_its_three_output_tensors():
    plan = plan_of(bundled("lstm-lm"), 128)
    assert [tensor.shape for tensor in plan.trained] == [(400, 40), (40, 20_000), (20_000,)]
    backward = {operation.node for operation in plan.operations if operation.phase != "forward"}
    assert backward == {"_loss", "_clip", "_optimizer", "narrow", "words"}


def test_a_final_softmax_is_left_to_the_loss():
    meta = bundled("mlp")
    meta["nodes"].append(node("probabilities", "Softmax", "fc2"))
    plan = plan_of(meta | {"output": "probabilities"}, 4)
    assert plan.operations == plan_of(bundled("mlp"), 4).operations


@pytest.mark.parametrize("tail", [[], [("flat", "Flatten", {})]])
@pytest.mark.parametrize(
    "head",
    [
        [("row", "Flatten", {}), ("scores", "Gemm", {"out_features": 3})],
        [("scores", "Conv", {"out_channels": 3, "kernel_shape": [4, 4]})],
    ],
)
def test_a_softmax_before_changes_of_shape_is_left_to_the_loss(head, tail):
    plan = plan_of(chain([1, 4, 4], *head, ("soft", "Softmax", {}), *tail), 5)
    assert plan.scores.shape == (5, 3)
    assert "soft" not in {operation.node for operation in plan.operations}


def test_a_softmax_over_part_of_the_scores_is_kept():
    layers = ("rows", "Gemm", {"out_features": 3}), ("soft", "Softmax", {}), ("flat", "Flatten", {})
    assert "soft" in {operation.node for operation in plan_of(chain([2, 4], *layers), 5).operations}


def products(plan):
    return [operation.id for operation in plan.operations if operation.kind == "matmul"]


def test_no_gradient_is_computed_for_the_images():
    assert [name.split("/")[0] for name in products(plan_of(bundled("mlp"), 4))] == [
        *["fc1", "fc2"],
        *["fc2", "fc2", "fc1"],
    ]


def test_a_frozen_weight_has_no_gradient_state_or_saved_activation():
    adamw = Optimizer("adamw", 0.9)
    whole = plan_of(bundled("resnet18"), 32, optimizer=adamw)
    head = plan_of(bundled("resnet18"), 32, optimizer=adamw, train=("scores/*",))
    assert sum(tensor.size for tensor in head.state) == 2 * (512 * 10 + 10)
    assert not any(operation.kind.startswith("conv_") for operation in head.operations)
    assert plan_arena(head).size < plan_arena(whole).size / 3


def test_the_arena_reuses_memory():
    plan = plan_of(bundled("lenet"), 128)
    unshared = sum(tensor.size for tensor in plan.tensors if tensor.base is None)
    assert plan_arena(plan).size < unshared / 2


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        (lenet_with("relu1", op="Swash"), r"'relu1' \(Swash\): unknown op"),
        (lenet_with("pool1", inputs=["relu9"]), "'pool1'.*'relu9' is neither a node"),
        (lenet_with("conv2", inputs=["pool2"]), "cycle: .*conv2 -> relu2"),
        (lenet_with("relu3", name="relu1"), "'relu1'.*already taken"),
        (lenet_with("relu3", inputs=["fc1", "fc1"]), "'relu3'.*too many"),
        (lenet_with("fc2", inputs=["fc1"]), "'relu3'.*does not lead to the output"),
        (lenet_with("fc1", attributes={}), "'fc1'.*missing.*'out_features'"),
        (lenet_with("relu1", attributes={"alpha": 1}), "'relu1'.*unknown attribute 'alpha'"),
        (lenet_with("flatten", op="Relu"), "'fc1'.*has shape 16x5x5"),
        (lenet_with("relu3", op="MaxPool", attributes={"kernel_shape": [2, 2]}), "'relu3'.*120"),
        (lenet_with("pool2", attributes={"kernel_shape": [11, 2]}), "'pool2'.*its 10x10 input"),
        (lenet_with("relu2", op="Add", inputs=["conv2", "pool1"]), "'relu2'.*cannot be broadcast"),
        (lenet_with("relu2", op="Concat", inputs=["conv2", "pool1"]), "cannot join"),
        (lenet_with("flatten", op="Reshape", attributes={"shape": [7, -1]}), "cannot reshape"),
        (lenet_with("relu1", op="Clip", attributes={"min": 2, "max": 1}), "above its max"),
        (small_language_model() | {"input": {"name": "tokens", "shape": [2, 3]}}, r"\[time\]"),
        (bundled("mlp") | {"output": "fc9"}, "output 'fc9' is not a node"),
        (chain([1, 4, 4], ("last", "Flatten", {})), "parameters to train"),
    ],
)
def test_a_bad_graph_is_refused_with_the_node_named(meta, message):
    with pytest.raises(CkError, match=message):
        plan_of(meta, 4)
