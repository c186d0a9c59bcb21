"""`ck freeze` and `ck run program:image-classify`."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from PIL import Image, ImageOps

from ck_model.data.dataset import read_dataset
from support import require, snapshot
from tflite import write_dense_models
from train_bench.graphs import FASHION_5K

PROGRAM = "program:image-classify"
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
ORIENTATION = 0x112


class Network:
    """Builds an ONNX graph. An input of a node is a name, or an array to store."""

    def __init__(self, shape):
        self.shape, self.nodes, self.stored = shape, [], []
        self.random, self.numbers = np.random.default_rng(0), itertools.count()

    def weight(self, *shape):
        return self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    def add(self, op, *inputs, outputs=1, **attributes):
        results = [f"v{next(self.numbers)}" for _ in range(outputs)]
        names = [item if isinstance(item, str) else self.store(item) for item in inputs]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return results if outputs > 1 else results[0]

    def store(self, values):
        self.stored.append(numpy_helper.from_array(np.asarray(values), f"w{next(self.numbers)}"))
        return self.stored[-1].name

    def save(self, path):
        image = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)
        scores = helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "net", [image], [scores], self.stored)
        opsets = [helper.make_opsetid("", 18)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return path


def mobile_network(path, shape=("n", 3, "h", "w")):
    """The layers of MobileNetV3, ShuffleNet and their kin."""
    net = Network(shape)
    add, weight = net.add, net.weight
    x = add("Transpose", "x", perm=[0, 3, 1, 2]) if shape[3] == 3 else "x"
    x = add("Pad", x, [0, 0, 0, 1, 0, 0, 2, 1], np.float32(0.5))
    x = add("HardSwish", add("Conv", x, weight(8, 3, 3, 3) * 3, weight(8), strides=[2, 2]))
    x = add("Conv", x, weight(20, 8, 3, 2), weight(20), pads=[2, 0, 2, 1], dilations=[2, 1])
    x = add("Conv", add("Conv", x, weight(24, 20, 1, 1)), weight(8, 24, 1, 1))
    left, right = add("Split", x, outputs=2, axis=1, num_outputs=2)
    right = add("LeakyRelu", add("Conv", right, weight(4, 1, 3, 3), group=4, pads=[1] * 4))
    x = add("Reshape", add("Concat", left, right, axis=1), [0, 2, 4, 8, 8])
    x = add("Reshape", add("Transpose", x, perm=[0, 2, 1, 3, 4]), [0, 8, 8, 8])
    gate = add("HardSigmoid", add("Conv", add("GlobalAveragePool", x), weight(8, 8, 1, 1)))
    x = add("Sum", add("Mul", x, gate), x, add("PRelu", x, weight(8, 1, 1)))
    x = add("Flatten", add("GlobalMaxPool", add("Slice", x, [-2, 1], [-99, 7], [3, 2], [-2, 1])))
    x = add("BatchNormalization", x, weight(8), weight(8), weight(8), weight(8) ** 2 + 9)
    add("Softmax", add("MatMul", x, add("Transpose", weight(7, 8))))
    return net.save(path)


def photo(width=61, height=45):
    coarse = np.random.default_rng(1).integers(0, 256, (5, 6, 4), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def pillow_input(path, side=16, crop=0.875):
    """[height, width, channels], prepared by Pillow."""
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    half, x, y = crop * min(image.size) / 2, image.width / 2, image.height / 2
    box = (x - half, y - half, x + half, y + half)
    planes = [
        plane.convert("F").resize((side, side), Image.Resampling.BILINEAR, box)
        for plane in image.split()
    ]
    return ((np.stack(planes, axis=-1) / 255 - MEAN) / STD).astype(np.float32)


def predictions(text):
    return {label: float(p) for p, label in re.findall(r"^(\d\.\d{4}) - (.*)$", text, re.M)}


def classify(cli, *options, program=PROGRAM, **more):
    result = cli.json("run", program, "--top=99", *options, **more)
    return predictions(Path(result["path"], "stdout.txt").read_text()), result["characteristics"]


@pytest.fixture(scope="module")
def binary(shared_cli):
    executable = shared_cli.json("compile", PROGRAM)["binary"]

    def run(folder, image, *options):
        argv = [executable, f"--model_folder={folder}", f"--image={image}", *options]
        return subprocess.run(argv, cwd=folder, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def files(shared_cli):
    """The home, with a graph, a photo, and the graph frozen in `frozen`."""
    home = shared_cli.home
    mobile_network(home / "net.onnx")
    photo().save(home / "my phôto.png")
    shared_cli.ok("freeze", "model", "--graph=net.onnx", "--size=16", "--folder=frozen")
    return home


def test_the_default_model_is_trained_once_and_names_the_sample(shared_cli):
    found, measured = classify(shared_cli, "--epochs=3")
    assert next(iter(found)) == "Ankle boot"
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert sum(found.values()) == pytest.approx(1, abs=1e-3)
    assert (measured["class_index"], measured["engine"]) == (9, "native")
    assert measured["inference_ms"] > 0
    assert "Training" not in shared_cli.ok("run", PROGRAM, "--epochs=3").stderr


def test_a_frozen_entry_classifies_as_well_as_it_was_trained(shared_cli, binary, tmp_path):
    frozen = shared_cli.json("freeze", "model:lenet", "--epochs=3", f"--folder={tmp_path}/m")
    assert sorted(frozen["files"]) == sorted(snapshot(tmp_path / "m"))
    samples, correct = read_dataset(FASHION_5K).test, 0
    for pixels, label in zip(samples.images[:100], samples.labels, strict=False):
        Image.fromarray(pixels).save(tmp_path / "test.png")
        assert len(binary(tmp_path / "m", "../test.png", "--top=2").stdout.splitlines()) == 2
        report = json.loads((tmp_path / "m/tmp-ck-timer.json").read_text())
        correct += report["class_index"] == label
    assert correct >= 60


def test_an_entry_learns_a_datasets_own_classes(shared_cli, binary, tmp_path):
    folder, random = shared_cli.add("dataset:shades"), np.random.default_rng(0)
    for name, level in ("dark", 0), ("grey", 100), ("light", 200):
        (folder / name).mkdir()
        for number in range(50):
            pixels = random.integers(level, level + 50, (9, 9), np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    shared_cli.ok("freeze", "model:mlp", "--dataset_uoa=shades", f"--folder={tmp_path}")
    found = predictions(binary(tmp_path, folder / "light/0.png").stdout)
    assert list(found) == ["light", "grey", "dark"]


@pytest.mark.parametrize("shape", [("n", 3, "h", "w"), (4, 3, 16, 16), (1, 16, 16, 3)])
def test_a_graph_predicts_what_onnx_defines(shared_cli, binary, files, tmp_path, shape):
    graph = mobile_network(tmp_path / "net.onnx", shape)
    shared_cli.ok("freeze", "model", f"--graph={graph}", "--size=16", f"--folder={tmp_path}")
    found = predictions(binary(tmp_path, files / "my phôto.png", "--top=7").stdout)
    inputs = pillow_input(files / "my phôto.png")
    inputs = inputs if shape[3] == 3 else inputs.transpose(2, 0, 1)
    (expected,) = ReferenceEvaluator(str(graph)).run(None, {"x": inputs[None]})[0]
    assert found == pytest.approx({f"class {i}": p for i, p in enumerate(expected)}, abs=1e-3)


def test_a_users_image_and_labels_reach_the_run(shared_cli, binary, files):
    names = [f"Größe {index} %s" for index in range(7)]
    (files / "names.txt").write_bytes("\r\n".join([*names, "", ""]).encode("utf-8-sig"))
    options = ["--graph=net.onnx", "--size=16", "--image=my phôto.png", "--labels=names.txt"]
    plain = predictions(binary(files / "frozen", files / "my phôto.png", "--top=7").stdout)
    expected = {names[int(label.split()[1])]: p for label, p in plain.items()}
    assert classify(shared_cli, *options)[0] == expected


@pytest.mark.parametrize(
    ("suffix", "mode", "size", "settings"),
    [
        *(("png", mode, (61, 45), {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *(("png", "RGB", size, {}) for size in ((1, 1), (5, 9), (2000, 30))),
        *(("jpg", mode, (45, 61), {}) for mode in ("L", "RGB", "CMYK")),
        ("jpg", "RGB", (640, 480), {"progressive": True}),
        *(("jpg", "RGB", (61, 45), {"orientation": number}) for number in range(1, 10)),
    ],
)
def test_images_are_prepared_as_pillow_would(binary, files, tmp_path, suffix, mode, size, settings):
    path, exif = tmp_path / f"photo.{suffix}", Image.Exif()
    exif[ORIENTATION] = settings.get("orientation", 1)
    exif.endian = "<>"[exif[ORIENTATION] % 2]
    photo(*size).convert(mode).save(path, exif=exif, **settings)
    done = binary(files / "frozen", path, f"--save_input={tmp_path}/input")
    assert done.returncode == 0, done.stderr
    found = np.fromfile(tmp_path / "input", "<f4").reshape(3, 16, 16).transpose(1, 2, 0)
    np.testing.assert_allclose(found, pillow_input(path), atol=2 / 255 / STD.min())


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_damaged_image_is_refused_or_read_but_never_crashes(binary, files, tmp_path, suffix):
    path, exif, random = tmp_path / f"bad.{suffix}", Image.Exif(), np.random.default_rng(2)
    exif[ORIENTATION] = 6
    photo().convert("RGB").save(path, exif=exif)
    whole, statuses = np.fromfile(path, np.uint8), set()
    for _ in range(60):
        damaged = whole[: random.integers(2 * len(whole))].copy()
        damaged[random.integers(64, size=2) % len(damaged)] = random.integers(256, size=2)
        damaged.tofile(path)
        done = binary(files / "frozen", path)
        assert done.returncode == 0 or str(path) in done.stderr
        statuses.add(done.returncode)
    assert statuses == {0, 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--image=absent.jpg"], "absent.jpg: no such file"),
        (["--image=net.onnx"], "net.onnx is not a JPEG or PNG image"),
        (["--labels=frozen/labels.txt"], "has 7 labels for 10 classes"),
        (["--mean=1,2"], "--mean has 2 numbers for 1 channel"),
        (["--std=0"], "--std must be above 0"),
        (["--size=32"], "fixed at 28x28"),
        (["--model=lstm-lm"], "reads tokens"),
        (["--engine=onnxruntime"], "needs --graph=FILE.onnx"),
        (["--engine=litert", "--graph=frozen/plan.txt"], "no plan.tflite beside it"),
    ],
)
def test_a_bad_request_says_why(shared_cli, files, options, message):
    assert message in shared_cli.fails("run", PROGRAM, *options).stderr


def test_unsupported_operations_are_named_and_nothing_is_written(cli):
    net = Network((1, 3, 8, 8))
    net.add("Flatten", net.add("Det", net.add("DFT", "x")))
    graph = net.save(cli.home / "odd.onnx")
    error = cli.fails("freeze", "model", f"--graph={graph}", "--folder=out").stderr
    assert "DFT: v0" in error
    assert "Det: v1" in error
    assert not (cli.home / "out").exists()


@pytest.mark.full
@pytest.mark.parametrize("abi", ["arm64", "arm-v7a", "x86_64"])
def test_android_builds_predict_as_the_host_does(shared_cli, files, zig_cache, abi):
    require("qemu-aarch64")
    options = ["--graph=net.onnx", "--size=16", "--image=my phôto.png"]
    found, _ = classify(shared_cli, *options, f"--target_os=android21-{abi}", env=zig_cache)
    assert found == pytest.approx(classify(shared_cli, *options)[0], abs=2e-4)


def test_a_copy_of_the_entry_runs_both_engines_and_they_agree(shared_cli, files):
    shared_cli.ok("cp", PROGRAM, "local:program:mine")
    options = ["--graph=net.onnx", "--size=16", "--image=my phôto.png", "--std=0.5", "--crop=1"]
    found, measured = classify(shared_cli, *options, "--engine=onnxruntime", program="program:mine")
    assert found == pytest.approx(
        classify(shared_cli, *options, program="program:mine")[0], abs=2e-4
    )
    assert measured["engine"] == "onnxruntime"


@pytest.mark.full
def test_litert_agrees_with_the_native_engine_and_one_sweep_compares_all(shared_cli, files):
    net = Network((1, 8, 8, 3))
    weights = net.weight(5, 192)
    net.add("Gemm", net.add("Flatten", "x"), weights, transB=1)
    net.save(files / "dense.onnx")
    write_dense_models(shared_cli, weights)

    image = "--image=my phôto.png"
    expected, _ = classify(shared_cli, "--graph=dense.onnx", image)
    assert classify(shared_cli, "--graph=dense.tflite", image)[0] == pytest.approx(
        expected, abs=2e-4
    )
    expected, _ = classify(shared_cli, "--graph=dense.onnx", image, "--mean=0", "--std=1")
    assert classify(shared_cli, "--graph=bytes.tflite", image)[0] == pytest.approx(
        expected, abs=0.01
    )

    sweep = ["--graph=dense.onnx", "--sweep.engine=native,onnxruntime,litert", "--repetitions=2"]
    points = shared_cli.json("benchmark", PROGRAM, image, *sweep)["points"]
    first, *others = (point["statistics"]["probability"]["median"] for point in points)
    assert others == pytest.approx([first, first], abs=1e-4)
