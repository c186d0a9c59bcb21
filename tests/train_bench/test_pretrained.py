"""Real models from Hugging Face are fine-tuned as a user would, and checked against PyTorch."""

import json
import os
import shutil
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from ck_model.data.dataset import read_dataset
from ck_model.run_files import read_run
from support import ROOT
from train_bench.graphs import FASHION_5K

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]

RUN = ("run", "program:train-bench")
GPT2, STEPS, RATE = "distilbert/distilgpt2", 20, 1e-3
SIDE, CLOTHES = 64, {"bag": 8, "boot": 9, "shirt": 0, "trousers": 1}


def test_distilgpt2_with_lora_follows_pytorch_in_half_its_memory(shared_cli, record_property):
    import torch
    from huggingface_hub import hf_hub_download

    from train_bench.architectures import pretrained_language_model

    home = shared_cli.home
    torch.onnx.export(
        pretrained_language_model(GPT2),
        (torch.zeros(2, 16, dtype=torch.long),),
        home / "gpt2.onnx",
        input_names=["input_ids"],
        dynamic_shapes=(({0: "batch", 1: "sequence"},),),
        optimize=False,
    )
    shutil.copyfile(hf_hub_download(GPT2, "tokenizer.json"), home / "tokenizer.json")
    shutil.copyfile(ROOT / "LICENSE", home / "licence.txt")
    options = ["--graph=gpt2.onnx", "--data=licence.txt", "--lora_rank=8", "--optimizer=adamw"]
    options += ["--batch_size=2", "--sequence_length=64"]
    schedule = [f"--steps={STEPS}", f"--learning_rate={RATE}", "--schedule=constant"]
    result = shared_cli.json(*RUN, *options, *schedule, "--threads=1")

    shared_cli.ok("lower", "model", *options, "--folder=lowered")
    run = read_run(home / "lowered")
    adapters = {
        item.name.removeprefix("model."): run.weights[item.name] for item in run.plan.trained
    }
    assert len(adapters) == 6 * 4 * 2
    np.savez(home / "start.npz", batches=[*islice(run.train_batches(seed=0), STEPS)], **adapters)
    script = [sys.executable, ROOT / "tests/train_bench/lora_in_pytorch.py"]
    argv = [*script, GPT2, home / "start.npz", str(RATE)]
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    expected = json.loads(subprocess.check_output(argv, env=variables, timeout=1800))

    losses = [loss for _, loss in result["curves"]["loss"]]
    memory_mb = result["characteristics"]["peak_memory_mb"], expected["peak_memory_mb"]
    record_property("loss_error", np.abs(np.subtract(losses, expected["losses"])).max())
    record_property("peak_memory_mb", memory_mb)
    assert losses == pytest.approx(expected["losses"], abs=1e-3)
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) - 0.2
    assert memory_mb[0] <= memory_mb[1] / 2


def write_clothes(folder, samples, count):
    """Tinted pictures in a subfolder for each class. Returns their pixels and labels."""
    pictures = []
    for name, label in CLOTHES.items():
        (folder / name).mkdir(parents=True)
        for number, grey in enumerate(samples.images[samples.labels == label][:count]):
            tinted = (grey[..., None] * [1, 0.8, 0.6]).astype(np.uint8)
            pictures.append(Image.fromarray(tinted).resize((SIDE, SIDE)))
            pictures[-1].save(folder / name / f"{number}.png")
    return np.stack(pictures).transpose(0, 3, 1, 2), np.arange(len(CLOTHES)).repeat(count)


def test_resnet18_learns_a_folder_with_a_new_head_and_is_saved(shared_cli, record_property):
    import onnx
    import onnxruntime
    import torch

    from train_bench.architectures import pretrained_by_timm
    from train_bench.test_training_truth import stored

    home, clothes = shared_cli.home, read_dataset(FASHION_5K)
    network = pretrained_by_timm("timm/resnet18.a1_in1k")
    example, shapes = (torch.zeros(2, 3, SIDE, SIDE),), ({0: "batch"},)
    torch.onnx.export(network, example, home / "resnet.onnx", dynamic_shapes=shapes)
    write_clothes(home / "clothes/train", clothes.train, 80)
    pixels, labels = write_clothes(home / "clothes/test", clothes.test, 50)
    options = ["--graph=resnet.onnx", "--data=clothes", "--train=fc.*", "--save=tuned.onnx"]
    options += ["--batch_size=32", "--epochs=5", "--optimizer=adamw", "--learning_rate=0.01"]
    accuracy = shared_cli.json(*RUN, *options)["characteristics"]["test_accuracy"]
    record_property("test_accuracy", accuracy)
    assert accuracy > 0.9

    session = onnxruntime.InferenceSession(home / "tuned.onnx")
    (scores,) = session.run(None, {"x": (pixels / 255).astype("f4")})
    assert scores.shape == (len(labels), len(CLOTHES))
    assert (scores.argmax(1) == labels).mean() == pytest.approx(accuracy)
    before, after = (stored(onnx.load(home / name)) for name in ("resnet.onnx", "tuned.onnx"))
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"fc.weight", "fc.bias"}
