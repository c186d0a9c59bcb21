"""`--data` and dataset entries, from the command line to a trained model."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import ck
from ck_model.run_files import read_run
from train_bench.graphs import FASHION_5K, chain, small_transformer

MODELS = {
    "points": chain([2], ("fc", "Gemm", {"out_features": 2})),
    "line": chain([2], ("fc", "Gemm", {"out_features": 1})),
    "colour": chain([3, 4, 4], ("flat", "Flatten", {}), ("fc", "Gemm", {"out_features": 10})),
    "words": small_transformer(),
}
OPEN_GRAPH = """<ir_version: 8, opset_import: ["": 17]>
open (float[batch, 1, height, width] x) => (float[batch, 10] y)
<float[1, 10] w = {1,2,3,4,5,6,7,8,9,0}>
{ pooled = GlobalAveragePool(x) flat = Flatten(pooled) y = Gemm(flat, w) }"""
KINDS = [
    ("points", "points.npz"),
    ("points", "points.csv"),
    ("colour", "pictures"),
    ("words", "words.txt"),
]


@pytest.fixture(scope="module")
def home(shared_cli):
    folder, generator = shared_cli.home, np.random.default_rng(0)
    y = np.arange(60) % 2
    x = generator.normal(size=(60, 2)) + 6 * y[:, None] - 3
    np.savez(folder / "points.npz", x=x, y=y)
    np.savez(folder / "floats.npz", x=x, y=y / 1)
    np.savez(folder / "line.npz", x=x, y=x.sum(axis=1))
    np.savez(folder / "stray.npz", x=x, y=np.where(np.arange(60) == 41, 7, y))
    rows = (f"{['near', 'far'][label]},{a},{b}\n" for (a, b), label in zip(x, y, strict=True))
    (folder / "points.csv").write_text("class,a,b\n" + "".join(rows))
    (folder / "words.txt").write_text("abcdefg" * 50)
    for number in range(30):
        name = ("red", "green", "blue")[number % 3]
        (subfolder := folder / "pictures" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (7, 5), name).save(subfolder / f"{number}.jpg")
    onnx.save(onnx.parser.parse_model(OPEN_GRAPH), folder / "open.onnx")
    return shared_cli


@pytest.fixture
def call(home, monkeypatch):
    """Runs a command inside this process, which is quicker."""
    monkeypatch.chdir(home.home)
    monkeypatch.setenv("CK_REPOS", str(home.repos))
    monkeypatch.setenv("CK_TOOLS", str(home.tools))
    if ck.access("find model:points")["return"]:
        for name, meta in MODELS.items():
            ck.access({"action": "add", "cid": f"model:{name}", "dict": meta})
    return ck.access


def lowered(call, words):
    result = call(f"lower {words} --batch_size=4 --folder=out")
    assert result["return"] == 0, result
    return read_run(Path(result["path"]))


@pytest.mark.full
@pytest.mark.parametrize(("model", "data"), KINDS)
def test_a_model_learns_each_kind_of_data(home, call, model, data):
    words = f"--model={model}", f"--data={data}", "--batch_size=8", "--learning_rate=0.3"
    result = home.json("run", "program:train-bench", *words)["characteristics"]
    assert (result["data"], result["test_accuracy"]) == ("dataset", 1)


@pytest.mark.parametrize(("model", "data"), KINDS)
def test_a_dataset_entry_holds_any_kind(home, call, model, data):
    entry = Path(call({"action": "add", "cid": f"dataset:{data}"})["path"])
    (shutil.copy if "." in data else shutil.copytree)(data, entry / data)
    given = lowered(call, f"model:{model} --data={data}").dataset
    stored = lowered(call, f"model:{model} '--dataset_path={entry}' --dataset_chosen").dataset
    assert not stored.synthetic
    assert np.array_equal(stored.train.images, given.train.images)
    assert np.array_equal(stored.test.labels, given.test.labels)


def test_the_chosen_file_of_an_entry_is_checked_before_anything_is_built(call):
    meta = {"dataset_files": ["points.npz", "stray.npz"]}
    entry = call({"action": "add", "cid": "dataset:both", "dict": meta})["path"]
    for name in meta["dataset_files"]:
        shutil.copy(name, entry)
    run = "run program:train-bench --model=points --batch_size=4 --dataset_uoa=both --dry_run"
    assert call(run)["return"] == 0
    assert "stray.npz, row 41: the label is 7" in call(f"{run} --dataset_file=stray.npz")["error"]
    assert "not both" in call(f"{run} --data=points.csv")["error"]


@pytest.mark.parametrize(
    ("model", "data", "loss", "outputs"),
    [
        ("points", "floats.npz", "cross_entropy", 2),
        ("colour", "pictures", "cross_entropy", 3),
        ("line", "points.csv", "binary", 1),
        ("line", "line.npz", "squared", 1),
    ],
)
def test_the_labels_decide_the_loss_and_the_classes(call, model, data, loss, outputs):
    plan = lowered(call, f"model:{model} --data={data}").plan
    assert (plan.loss_kind, plan.scores.shape[1]) == (loss, outputs)


@pytest.mark.parametrize(
    "words",
    [
        "model:points --data=points.npz --mean=0.5",
        "model:points --data=points.npz --label_column=a",
        "model:points --data=points.csv --std=2",
        "model:colour --data=pictures --tokenizer=words.txt",
        "model:words --data=words.txt --size=5",
        "model:words --sequence_length=9",
        "model:words --tokenizer=words.txt",
        "model:colour --mean=0.5",
        "model:mlp --label_column=a",
        "model:mlp --size=32",
        "model:mlp --sequence_length=28",
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(call, words):
    error = call(f"lower {words} --folder=out '--dataset_path={FASHION_5K}'")["error"]
    assert f"{words.split()[-1].partition('=')[0]} has no effect" in error


def test_the_default_dataset_is_used_at_its_own_size_and_takes_a_scaling(call):
    words = f"model:mlp --graph=open.onnx '--dataset_path={FASHION_5K}'"
    small = lowered(call, f"{words} --size=6")
    assert (small.dataset.synthetic, small.plan.input.shape) == (True, (4, 1, 6, 6))
    real = lowered(call, f"{words} --size=28 --mean=0 --std=1").dataset
    assert (real.synthetic, real.pixel_scale) == (False, pytest.approx(1 / 255))
