"""ONNX's own node tests, through the compiler and the C runtime, and each operator's gradient."""

import re
import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from ck import CkError
from ck_model.frontends.onnx.document import OLDEST_OPSET
from ck_model.frontends.onnx.network import OnnxNetwork
from ck_model.graph.graph import Graph
from ck_model.graph.movement import reshape
from ck_model.graph.reductions import total
from ck_model.graph.values import Input, Value, constant, evaluate
from ck_model.operators.registry import OPERATORS, find_operator
from ck_model.passes.gradients import differentiate
from ck_model.passes.planning import plan_prediction
from support import ROOT
from train_bench.native import Runtime

NUDGE = 1e-6
BY_DEFINITION = [
    *("Attention", "Celu", "MeanVarianceNormalization", "NegativeLogLikelihoodLoss"),
    *("RMSNormalization", "RotaryEmbedding", "Selu", "Shrink", "SoftmaxCrossEntropyLoss"),
    *("Softsign", "Swish", "ThresholdedRelu"),
]
"""Some of those that run because ONNX defines them in terms of others."""
UNTESTED = {"SplitToSequence"}
"""Its node tests end in a sequence."""
RANDOM = "test_training_dropout"
ILL_CONDITIONED = "test_mvn_zero_variance"
REFUSALS = (
    "must be a tensor of|has no elements|takes sequences|is not a supported output"
    "|1 or 2 more axes|can cast only to|cannot take a diagonal|takes only integers"
    "|base must be a float|no values to take the largest of|it can only stretch"
    "|coordinate_transformation_mode must be|computes with uint8|peepholes"
)
"""The limits of supported operators, which docs/onnx.md lists."""


@cache
def node_tests():
    """By operator. Those that spell out its definition in other operators are under `expanded`."""
    from onnx.backend.test.case.node import collect_testcases

    cases = defaultdict(list)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for case in collect_testcases(None):
            if case.name.startswith(RANDOM):
                continue
            is_expanded = "_expanded" in case.name
            cases["expanded" if is_expanded else case.model.graph.node[0].op_type].append(case)
    return cases


def as_array(item):
    return numpy_helper.to_array(item) if isinstance(item, TensorProto) else item


def convert(case, path):
    """The graph and its feeds. Settings, such as a shape or axes, are made initializers."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for imported in model.opset_import:
        imported.version = max(imported.version, OLDEST_OPSET)
    names = [item.name for item in model.graph.input]
    given = dict(zip(names, map(as_array, case.data_sets[0][0]), strict=True))
    if not all(isinstance(item, np.ndarray | np.generic) for item in given.values()):
        raise CkError("it takes sequences or optional values")
    settings = {
        name
        for node in model.graph.node
        for slot, name in enumerate(node.input)
        if (operator := find_operator(node.op_type)) and operator.is_setting(slot)
    }
    for name in settings.intersection(given):
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(given.pop(name)), name))
    onnx.save(model, path)
    network = OnnxNetwork(path)
    feeds = {
        Value(Input(spec.name), (), given[spec.name].shape, spec.dtype): np.asarray(
            given[spec.name]
        )
        for spec in network.inputs
    }
    return network.for_prediction([*feeds]), feeds


def run(native, outputs, feeds):
    return native.predict(plan_prediction(Graph([*feeds], outputs)), feeds.values())


def check_results(native, case, graph, feeds):
    found = run(native, graph.outputs, feeds)
    for actual, expected in zip(found, map(as_array, case.data_sets[0][1]), strict=True):
        assert actual.shape == expected.shape
        assert (actual.dtype.kind == "f") == (expected.dtype.kind not in "iub")
        np.testing.assert_allclose(actual, expected.astype("f8"), case.rtol, max(case.atol, 1e-5))


def check_gradients(native, graph, feeds):
    """Of a random sum of the outputs. Noise moves the inputs off any tie or kink."""
    random = np.random.default_rng(0)
    floats = [value for value in feeds if value.dtype == "float"]
    feeds = feeds | {v: feeds[v] + random.uniform(1e-3, 1e-2, v.shape) for v in floats}
    terms = [y * constant(random.normal(size=y.shape)) for y in graph.outputs if y.dtype == "float"]
    if not terms:
        return
    loss = sum(reshape(total(term), ()) for term in terms)
    if not np.isfinite(evaluate([loss], feeds)[0]):
        return
    gradients = differentiate(loss, floats)
    exact = dict(zip(gradients, evaluate([*gradients.values()], feeds), strict=True))
    for value in floats:
        direction = random.normal(size=value.shape)
        up, down = (
            evaluate([loss], feeds | {value: feeds[value] + nudge * direction})[0]
            for nudge in (NUDGE, -NUDGE)
        )
        slope, noise = np.sum(exact.get(value, 0) * direction), 1e-6 * max(abs(up) / 100, 1)
        assert slope == pytest.approx((up - down) / (2 * NUDGE), rel=1e-4, abs=noise), value
    found = run(native, [*gradients.values()], feeds) if gradients else []
    for actual, expected in zip(found, exact.values(), strict=True):
        np.testing.assert_allclose(actual, expected, 0, 1e-3 * np.abs(expected).max() + 1e-5)


def check_cases(native, cases):
    """The reasons for which cases were refused. All others must be right."""
    refusals = []
    for case in cases:
        print(case.name)
        try:
            graph, feeds = convert(case, native.folder / "node.onnx")
        except CkError as error:
            refusals.append(error.message)
            continue
        with np.errstate(all="ignore"):
            check_results(native, case, graph, feeds)
            if not case.name.startswith(ILL_CONDITIONED):
                check_gradients(native, graph, feeds)
    return refusals


@pytest.mark.parametrize("op", sorted(OPERATORS.keys() - UNTESTED) + BY_DEFINITION)
def test_an_operator_passes_its_node_tests_and_has_the_right_gradient(native, op):
    refusals = check_cases(native, node_tests()[op])
    assert len(refusals) < len(node_tests()[op])
    assert [reason for reason in refusals if not re.search(REFUSALS, reason)] == []


@pytest.mark.parametrize("group", ["others", pytest.param("expanded", marks=pytest.mark.full)])
def test_any_other_node_test_passes_or_is_refused(predictor, tmp_path, group):
    others = node_tests().keys() - {*OPERATORS, *BY_DEFINITION, "expanded"}
    for op in sorted(others) if group == "others" else [group]:
        check_cases(Runtime(predictor, tmp_path), node_tests()[op])


def test_the_manual_lists_each_operator():
    listed = re.findall(r"`(\w+)`", (ROOT / "docs/onnx.md").read_text(encoding="utf-8"))
    assert len(OPERATORS) >= 80
    assert {*OPERATORS, *BY_DEFINITION} - set(listed) == set()
