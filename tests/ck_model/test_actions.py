import os

import numpy as np
import pytest

from train_bench.graphs import FASHION_5K, odd_model, write_odd_dataset


@pytest.mark.parametrize(
    ("model", "parameter_count"),
    [
        ("mlp", 203_530),
        ("lenet", 61_706),
        ("lstm-lm", 4_215_200),
        ("resnet18", 11_173_962),
        ("mobilenet-v2", 2_236_682),
        ("gpt", 867_328),
    ],
)
def test_show_counts_the_parameters(cli, model, parameter_count):
    assert cli.json("show", f"model:{model}")["parameter_count"] == parameter_count


def test_show_lists_ids_and_shapes(cli):
    lines = cli.ok("show", "model:lenet", "--batch_size=3").stdout.splitlines()
    assert any("conv2/forward" in line and "3x10x10x16" in line for line in lines)


def test_a_users_own_model_is_lowered(cli):
    cli.add("model:odd", odd_model())
    data = write_odd_dataset(cli.home / "data")
    result = cli.json("lower", "model:odd", "--dataset_path=data", "--folder=out", "--batch_size=7")
    assert sorted(result["files"]) == sorted(path.name for path in (cli.home / "out").iterdir())
    labels = (data / "t10k-labels-idx1-ubyte").read_bytes()[8:]
    assert (cli.home / "out/test.bin").read_bytes().endswith(labels)


def test_a_bad_graph_is_reported_with_its_entry_and_node(cli):
    meta = odd_model()
    meta["nodes"][2]["op"] = "Swash"
    cli.add("model:odd", meta)
    assert "local:model:odd: node 'relu1' (Swash)" in cli.fails("show", "model:odd").stderr


def test_the_schema_refuses_a_malformed_model(cli):
    error = cli.fails("add", "model:bad", "--dict.output=last").stderr
    assert "'nodes' is a required property" in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dataset_chosen=yes"], "--dataset_path is missing"),
        (["--device=abacus"], "unknown device 'abacus'"),
        ([f"--dataset_path={FASHION_5K}", "--batch_size=0"], "batch size must be at least 1"),
        ([f"--dataset_path={FASHION_5K}", "--seed=-1"], "seed must be from 0"),
    ],
)
def test_lower_refuses_bad_options_and_writes_nothing(cli, options, message):
    assert message in cli.fails("lower", "model:mlp", "--folder=out", *options).stderr
    assert not (cli.home / "out").exists()


@pytest.mark.parametrize("option", ["--init_op", "--train_op"])
def test_only_tensorflow_takes_the_names_of_operations(cli, option):
    assert f"takes no {option}" in cli.fails("check", "model:mlp", f"{option}=go").stderr
    (cli.home / "net.pb").touch()
    cli.ok("check", "model", "--engine=tensorflow", "--graph=net.pb", f"{option}=go")


def test_a_step_may_pass_2_gib_but_no_tensor_2_to_the_31_elements(cli):
    cli.ok("check", "model:lenet", "--batch_size=100000")
    assert "the limit is 2^31" in cli.fails("check", "model:lenet", "--batch_size=1000000").stderr


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("folder.npz", "it is a folder"),
        ("missing/net.npz", "there is no folder"),
        ("file/net.npz", "there is no folder"),
    ],
)
def test_check_refuses_a_destination_that_cannot_be_a_file(cli, file, message):
    (cli.home / "folder.npz").mkdir()
    (cli.home / "file").touch()
    assert message in cli.fails("check", "model:mlp", f"--save={file}").stderr


def test_check_refuses_a_destination_in_a_read_only_folder(cli):
    (cli.home / "locked").mkdir(mode=0o555)
    if os.access(cli.home / "locked", os.W_OK):
        pytest.skip("this user may write anywhere")
    assert "not writable" in cli.fails("check", "model:mlp", "--save=locked/net.npz").stderr


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ({"y": np.eye(10)}, [], "are one-hot"),
        ({"y": np.eye(10, dtype=int)}, ["--loss=cross_entropy"], "are one-hot"),
        ({"y": np.arange(10)}, ["--save=d.npz"], "that is the training data"),
        (
            {"y": np.arange(10), "x_test": np.ones((1, 1, 28, 28)), "y_test": [-1]},
            [],
            "test label is -1",
        ),
    ],
)
def test_check_refuses_what_would_give_a_wrong_result_or_lose_data(cli, labels, options, message):
    np.savez(cli.home / "d.npz", x=np.ones((10, 1, 28, 28)), **labels)
    command = ["check", "model:mlp", "--data=d.npz", "--batch_size=2"]
    assert message in cli.fails(*command, *options).stderr
