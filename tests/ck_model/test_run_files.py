import numpy as np
import pytest

from train_bench.graphs import (
    FASHION_5K,
    chain,
    lowered,
    plan_of,
    small_language_model,
    tangled_model,
    write_odd_dataset,
)

COLOUR = chain([3, 5, 5], ("flat", "Flatten", {}), ("scores", "Gemm", {"out_features": 1000}))


def test_a_run_reads_back_with_each_test_sample_once(cli):
    run = lowered(cli, tangled_model(), 7, f"--data={write_odd_dataset(cli.home / 'data')}")
    assert run.plan == plan_of(tangled_model(), 7)
    labels = np.concatenate([labels for _, labels in run.test_batches()])
    assert labels.tolist() == [*np.arange(23) % 3, -1, -1, -1, -1, -1]


@pytest.mark.parametrize("meta", [COLOUR, small_language_model()], ids=["images", "tokens"])
def test_synthetic_data_follows_the_seed_and_uses_wide_labels(cli, meta):
    first, again, other = (
        lowered(cli, meta, 8, f"--seed={seed}").dataset.train for seed in (1, 1, 2)
    )
    assert first.images.tobytes() == again.images.tobytes() != other.images.tobytes()
    assert 256 < first.labels.max() < plan_of(meta, 8).scores.shape[1]


def test_a_misfit_is_an_error_only_for_a_dataset_that_the_user_chose(cli):
    cli.add("model:colour", COLOUR)
    command = ("lower", "model:colour", f"--dataset_path={FASHION_5K}", "--folder=out")
    assert cli.json(*command)["data"] == "synthetic"
    assert "has shape 3x5x5" in cli.fails(*command, "--dataset_chosen=yes").stderr
