"""The networks of networks.py as their own libraries define them, and PyTorch's turn at one.

    python tests/benchmarks/peers.py NETWORK FOLDER [THREADS STEPS WAY]

Without the last three, it writes the network's model.onnx and data.npz to the folder.
"""

import json
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ck_model.schedule import batch_indices

# transformers would import it, and PyPI's fails to load beside a PyTorch without CUDA.
sys.modules["torchvision"] = None
import transformers  # noqa: E402

LEARNING_RATE = 1e-4


class FirstOutput(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, inputs):
        return self.inner(inputs)[0]


def classifier(kind, is_cifar, **sizes):
    config = transformers.AutoConfig.for_model(kind, num_labels=10 if is_cifar else 1000, **sizes)
    network = transformers.AutoModelForImageClassification.from_config(config)
    stem = next(item for item in network.modules() if isinstance(item, nn.Conv2d))
    if is_cifar and kind != "vit":
        stem.stride = (1, 1)
    if is_cifar and kind == "resnet":
        stem.weight, stem.padding = nn.Parameter(stem.weight.data[..., :3, :3].clone()), (1, 1)
        network.resnet.embedder.pooler = nn.Identity()
    for layer in network.modules():  # whose defaults would let the activations die away
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            layer.reset_parameters()
    return network


def distilgpt2():
    options = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0, "use_cache": False}
    return transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", **options)


def minilm():
    return transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")


CLASSIFIERS = {
    "resnet18": (
        "resnet",
        {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]},
    ),
    "resnet50": ("resnet", {}),
    "mobilenetv2": ("mobilenet_v2", {"tf_padding": False, "classifier_dropout_prob": 0}),
    "efficientnet-b0": (
        "efficientnet",
        {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280}
        | {"dropout_rate": 0.0, "drop_connect_rate": 0.0},
    ),
    "vit": (
        "vit",
        {"image_size": 32, "patch_size": 4, "hidden_size": 192, "intermediate_size": 768}
        | {"num_hidden_layers": 4, "num_attention_heads": 3},
    ),
}
LANGUAGE_MODELS = {"distilgpt2-step": (distilgpt2, (4, 128)), "minilm": (minilm, (1, 128))}


def network_and_shape(name):
    """A name that ends in -step is for training, and any other for prediction."""
    torch.manual_seed(0)
    if name in LANGUAGE_MODELS:
        make, shape = LANGUAGE_MODELS[name]
        return FirstOutput(make()), shape
    (kind, sizes), is_cifar = CLASSIFIERS[name.removesuffix("-step")], name.endswith("-step")
    shape = (32, 3, 32, 32) if is_cifar else (1, 3, 224, 224)
    return FirstOutput(classifier(kind, is_cifar, **sizes)), shape


def write_files(network, shape, folder, *, trains):
    generator, (batch, *sample) = np.random.default_rng(0), shape
    if len(sample) == 1:
        x, y = generator.integers(1000, 9000, (2, 8 * batch, *sample))
    else:
        x = generator.standard_normal((8 * batch, *sample), np.float32)
        y = np.arange(len(x)) % 10
    example = torch.tensor(x[:batch])
    if not trains:
        torch.optim.swa_utils.update_bn([torch.tensor(x)], network)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "data.npz", x=x, y=y, x_test=x[:batch], y_test=y[:batch])
    torch.onnx.export(
        network.train(trains), (example,), folder / "model.onnx", optimize=not trains, verbose=False
    )


def train(network, batch_size, folder, steps, way):
    """As a PyTorch user would, with AdamW for a language model and otherwise SGD."""
    data = np.load(folder / "data.npz")
    x, y = torch.tensor(data["x"]), torch.tensor(data["y"])
    layout = torch.channels_last if "channels_last" in way else torch.preserve_format
    rule = torch.optim.AdamW if x.ndim == 2 else torch.optim.SGD
    optimizer = rule(
        network.train().to(memory_format=layout).parameters(), LEARNING_RATE, fused=True
    )

    def loss_of(inputs, labels):
        return nn.functional.cross_entropy(network(inputs).flatten(0, -2), labels.flatten())

    loss_of = torch.compile(loss_of) if "compile" in way else loss_of
    durations_ms = []
    for _, batch in zip(range(steps), batch_indices(len(x), batch_size, 0), strict=False):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = loss_of(x[batch].to(memory_format=layout), y[batch])
        loss.backward()
        optimizer.step()
        durations_ms.append((time.perf_counter() - start) * 1e3)
    memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    step_ms = statistics.median(durations_ms)
    return {"step_ms": step_ms, "final_loss": loss.item(), "peak_memory_mb": memory_mb}


def main(name, folder, threads=None, steps=None, way=None):
    network, shape = network_and_shape(name)
    if threads is None:
        write_files(network, shape, Path(folder), trains=name.endswith("-step"))
    else:
        torch.set_num_threads(int(threads))
        print(json.dumps(train(network, shape[0], Path(folder), int(steps), way)))


if __name__ == "__main__":
    main(*sys.argv[1:])
