"""Small versions of well-known networks, mostly timm's and transformers' own, and their exports.

`PYTHONPATH=tests python -m train_bench.architectures` records those that the default suite checks.
"""

import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import onnx
import torch
from torch import nn

from train_bench.test_architectures import BATCH, RATE, RECORDED, RECORDINGS

CLASSES, WORDS, LENGTH, SIDE = 5, 40, 7, 32
IMAGE = {"image": (3, SIDE, SIDE)}


def import_torchvision():
    """timm and transformers do so. PyPI's cannot load its C++ beside a PyTorch without CUDA."""
    try:
        import torchvision
    except RuntimeError:
        sys.modules["torchvision._meta_registrations"] = ModuleType("nothing")
        import torchvision  # noqa: F401


import_torchvision()


class Logits(nn.Module):
    """A model of transformers, with tensors as its inputs and output."""

    def __init__(self, model, *names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True))).logits


@dataclass
class Example:
    network: nn.Module
    samples: dict
    """The shape of a sample of each input."""
    label_shape: tuple = ()
    class_axis: int = 1

    def batch(self, size, seed=0):
        """The inputs and the labels. Each sample has a mask of another length."""
        random, inputs = np.random.default_rng(seed), []
        for name, shape in self.samples.items():
            if name == "attention_mask":
                inputs.append((np.arange(LENGTH) < LENGTH - np.arange(size)[:, None] % 4) * 1)
            elif name.endswith("_ids"):
                inputs.append(
                    random.integers(WORDS if name == "input_ids" else 2, size=(size, *shape))
                )
            else:
                inputs.append(random.integers(-8, 9, (size, *shape)).astype("f4") / 4)
        return inputs, random.integers(CLASSES, size=(size, *self.label_shape))

    def scores(self, inputs):
        """With a row for each label."""
        output = self.network(*map(torch.from_numpy, inputs)).movedim(self.class_axis, -1)
        return output.reshape(-1, output.shape[-1])

    def loss(self, inputs, labels):
        return nn.functional.cross_entropy(self.scores(inputs), torch.from_numpy(labels).ravel())


def resnet():
    from timm.models.resnet import BasicBlock, ResNet

    options = {"channels": (4, 4, 6, 6), "output_stride": 16, "zero_init_last": False}
    return Example(ResNet(BasicBlock, (1, 2, 1, 1), CLASSES, **options), IMAGE)


def blocks(*stages):
    from timm.models._efficientnet_builder import decode_arch_def

    return decode_arch_def([[stage] for stage in stages])


def mobilenet_v2():
    from timm.models.efficientnet import EfficientNet

    stages = blocks("ds_r1_k3_s1_c8", "ir_r2_k3_s2_e3_c8", "ir_r1_k3_s2_e3_c16")
    network = EfficientNet(stages, CLASSES, num_features=16, stem_size=8, act_layer=nn.ReLU6)
    return Example(network, IMAGE)


def mobilenet_v3():
    from timm.models._efficientnet_blocks import SqueezeExcite
    from timm.models.mobilenetv3 import MobileNetV3

    stages = blocks("ds_r1_k3_s2_e1_c8_se0.25_nre", "ir_r2_k5_s2_e2_c8_se0.25", "cn_r1_k1_s1_c16")
    gate = partial(SqueezeExcite, gate_layer="hard_sigmoid", force_act_layer=nn.ReLU)
    options = {"num_features": 16, "stem_size": 8, "act_layer": nn.Hardswish, "se_layer": gate}
    return Example(MobileNetV3(stages, CLASSES, **options), IMAGE)


def efficientnet():
    """With TensorFlow's padding, which is computed from the shapes."""
    from timm.models.efficientnet import EfficientNet

    stages = blocks("ds_r1_k3_s1_e1_c8_se0.25", "ir_r2_k5_s2_e3_c8_se0.25")
    options = {"num_features": 16, "stem_size": 8, "act_layer": nn.SiLU, "pad_type": "same"}
    return Example(EfficientNet(stages, CLASSES, **options), IMAGE)


def vit():
    from timm.models.vision_transformer import VisionTransformer

    sizes = {"img_size": SIDE, "patch_size": 8, "embed_dim": 8, "depth": 2, "num_heads": 2}
    return Example(VisionTransformer(num_classes=CLASSES, **sizes), IMAGE)


def bert():
    from transformers import BertConfig, BertForSequenceClassification

    config = BertConfig(
        vocab_size=WORDS,
        hidden_size=12,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=20,
        max_position_embeddings=16,
        num_labels=CLASSES,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        pad_token_id=None,
    )
    names = "input_ids", "attention_mask", "token_type_ids"
    network = Logits(BertForSequenceClassification(config), *names)
    return Example(network, dict.fromkeys(names, (LENGTH,)))


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": WORDS, "n_positions": 16, "n_embd": 12, "n_layer": 2, "n_head": 2}
    dropouts = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    config = GPT2Config(**sizes, **dropouts, use_cache=False, bos_token_id=0, eos_token_id=0)
    names = "input_ids", "attention_mask"
    network = Logits(GPT2LMHeadModel(config), *names)
    return Example(network, dict.fromkeys(names, (LENGTH,)), (LENGTH,), class_axis=-1)


class UNet(nn.Module):
    """It grows once by a transposed convolution, and once by interpolation."""

    def __init__(self):
        super().__init__()
        widths = (3, 4), (4, 6), (6, 8), (12, 6), (10, 4)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b), nn.LeakyReLU()
            )
            for a, b in widths
        )
        self.grow, self.head = nn.ConvTranspose2d(8, 6, 2, stride=2), nn.Conv2d(4, CLASSES, 1)

    def forward(self, image):
        fine = self.blocks[0](image)
        coarse = self.blocks[1](nn.functional.max_pool2d(fine, 2))
        values = self.blocks[2](nn.functional.max_pool2d(coarse, 2))
        values = self.blocks[3](torch.cat([coarse, self.grow(values)], 1))
        values = nn.functional.interpolate(values, size=fine.shape[2:], mode="bilinear")
        return self.head(self.blocks[4](torch.cat([fine, values], 1)))


def unet():
    return Example(UNet(), {"image": (3, 8, 12)}, (8, 12))


def conv1d():
    network = nn.Sequential(
        nn.Conv1d(2, 6, 5, stride=2, padding=2, bias=False),
        nn.BatchNorm1d(6),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Conv1d(6, 8, 3, dilation=2, groups=2, padding=2, padding_mode="reflect"),
        nn.PReLU(8),
        nn.AvgPool1d(2),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        nn.Linear(8, CLASSES),
    )
    return Example(network, {"signal": (2, 40)})


def group_norm():
    network = nn.Sequential(
        nn.Conv2d(3, 8, 3),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(8, 6, 3, stride=3, bias=False),
        nn.InstanceNorm2d(6, affine=True),
        nn.GELU(),
        nn.Flatten(),
        nn.Linear(96, CLASSES),
    )
    return Example(network, {"image": (3, 8, 8)})


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(WORDS, 6), nn.Linear(8, CLASSES)
        self.lstm = nn.LSTM(6, 4, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, tokens):
        return self.head(self.lstm(self.embedding(tokens))[0][:, -1])


def lstm():
    return Example(Recurrent(), {"input_ids": (LENGTH,)})


def pretrained_by_timm(name):
    import timm

    return timm.create_model(f"hf_hub:{name}", pretrained=True).eval()


def pretrained_language_model(name):
    from transformers import AutoModelForCausalLM

    return Logits(AutoModelForCausalLM.from_pretrained(name, use_cache=False), "input_ids").eval()


def example(name):
    """No two weights are equal and none is 0, and the running statistics are those of the data."""
    torch.manual_seed(0)
    made = globals()[name]()
    with torch.no_grad():
        for parameter in made.network.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        for module in made.network.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = 1.0
                module.register_forward_hook(lambda layer, *_: setattr(layer, "momentum", 0.1))
        made.network.train()
        made.scores(made.batch(64, seed=1)[0])
    return made


def export(network, inputs, path, exporter, *, symbolic_batch, as_it_is=True):
    """`inputs` are by name. By default both exporters fold batch normalisation and constants."""
    if exporter == "dynamo":
        shapes = tuple({0: "batch"} for _ in inputs)
        shapes = (shapes,) if isinstance(network, Logits) else shapes
        options = {"optimize": not as_it_is, "dynamic_shapes": shapes if symbolic_batch else None}
        options |= {"dynamo": True, "verbose": False}
    else:
        axes = {name: {0: "batch"} for name in inputs} if symbolic_batch else None
        options = {"dynamo": False, "dynamic_axes": axes}
        if as_it_is:
            options |= {"training": torch.onnx.TrainingMode.PRESERVE, "do_constant_folding": False}
    tensors = tuple(map(torch.from_numpy, inputs.values()))
    torch.onnx.export(network, tensors, path, input_names=[*inputs], **options)


def without_paths(path):
    """The file with its weights inside, and without the notes that name PyTorch's sources."""
    model = onnx.load(path)
    for node in model.graph.node:
        node.ClearField("doc_string")
        for note in [note for note in node.metadata_props if note.key.endswith("stack_trace")]:
            node.metadata_props.remove(note)
    return np.frombuffer(model.SerializeToString(), np.uint8)


def record(name, exporter, batch, *, as_it_is=True):
    """An export with that batch, and what PyTorch computes for a batch of another size."""
    made = example(name)
    network, inputs = made.network.train(as_it_is), made.batch(2 if batch == "any" else batch)[0]
    with tempfile.TemporaryDirectory() as folder:
        path, named = Path(folder, "net.onnx"), dict(zip(made.samples, inputs, strict=True))
        export(network, named, path, exporter, symbolic_batch=batch == "any", as_it_is=as_it_is)
        arrays = {"onnx": without_paths(path)}
    inputs, labels = made.batch(BATCH, seed=2)
    network.eval()
    arrays["output"] = network(*map(torch.from_numpy, inputs)).detach().numpy()
    network.train(as_it_is)
    loss = made.loss(inputs, labels)
    loss.backward()
    for key, parameter in network.named_parameters(remove_duplicate=False):
        arrays[f"gradient of {key}"] = parameter.grad.numpy()
    torch.optim.SGD(network.parameters(), RATE).step()
    arrays["losses"] = np.array([loss.item(), made.loss(inputs, labels).item()])
    return arrays | dict(zip(made.samples, inputs, strict=True)) | {"labels": labels}


if __name__ == "__main__":
    RECORDINGS.mkdir(exist_ok=True)
    for name, options in RECORDED.items():
        np.savez_compressed(RECORDINGS / f"{name}.npz", **record(name, *options))
