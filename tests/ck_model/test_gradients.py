import numpy as np
import pytest

from ck_model.evaluator import Evaluator
from ck_model.schedule import dropout_mask, initial_weights
from train_bench.graphs import (
    assert_gradients_agree_with_finite_differences,
    bundled,
    odd_model,
    plan_of,
    small_language_model,
    small_transformer,
    tangled_model,
)

TOKENS = np.array([[3, 1, 4, 1, 5], [9, 2, 6, 0, 0]])
NEXT_TOKENS = np.array([[1, 4, 1, 5, 299], [2, 6, 5, -1, -1]])


@pytest.mark.parametrize(
    "meta",
    [bundled("mlp"), bundled("lenet"), bundled("branches"), odd_model(), tangled_model()],
    ids=["mlp", "lenet", "branches", "odd", "tangled"],
)
def test_gradients_agree_with_finite_differences(meta):
    plan = plan_of(meta, batch_size=3)
    inputs = np.random.default_rng(0).standard_normal(plan.input.shape)
    assert_gradients_agree_with_finite_differences(plan, (inputs, np.arange(3)))


def test_gradients_through_an_lstm_and_a_masked_loss_agree_with_finite_differences():
    plan = plan_of(small_language_model(), batch_size=2)
    assert_gradients_agree_with_finite_differences(plan, (TOKENS, NEXT_TOKENS))


def test_gradients_through_a_transformer_agree_with_finite_differences():
    plan = plan_of(small_transformer(), batch_size=2)
    assert_gradients_agree_with_finite_differences(plan, (TOKENS, NEXT_TOKENS))


def weight_changes(max_gradient_norm):
    plan = plan_of(small_language_model(max_gradient_norm), batch_size=2)
    before = initial_weights(plan, 0)
    evaluator = Evaluator(plan, before)
    evaluator.step(TOKENS, NEXT_TOKENS, learning_rate=1)
    return np.concatenate(
        [(evaluator.read(item) - before[item.name]).ravel() for item in plan.trained]
    )


def test_clipping_scales_all_gradients_together_and_only_downwards():
    free = weight_changes(None)
    np.testing.assert_allclose(weight_changes(100), free, atol=1e-12)
    np.testing.assert_allclose(
        weight_changes(0.125), free * 0.125 / np.linalg.norm(free), atol=1e-12
    )


def test_dropout_keeps_its_share_and_draws_anew_in_each_step():
    first, second = (dropout_mask(100_000, step, salt=7, keep=0.75) for step in (0, 1))
    assert first.mean() == pytest.approx(0.75, abs=0.01)
    assert (first & second).mean() == pytest.approx(0.75**2, abs=0.01)
