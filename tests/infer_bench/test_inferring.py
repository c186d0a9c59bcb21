"""`ck stage` and `ck run program:infer-bench`."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from PIL import Image

import ck
from support import ROOT, require
from tflite import write_dense_models
from train_bench.pocl import pocl_variables

PROGRAM = "program:infer-bench"
RANDOM = np.random.default_rng(0)
TABLE, DENSE, MIXER = (RANDOM.normal(size=shape) for shape in ((50, 8), (8, 3), (3, 3, 1, 1)))

TEXT = """text (int64[batch, seq] ids, int64[batch, seq] attention_mask, float[1, extra] offsets)
    => (float[batch, seq, 3] scores, int64[batch, seq] best, float total) {
    axis = Constant <value = int64[1] {2}> ()
    rows = Gather (table, ids)
    mask = Cast <to = 1> (attention_mask)
    column = Unsqueeze (mask, axis)
    masked = Mul (rows, column)
    scores = MatMul (masked, dense)
    best = ArgMax <axis = 2, keepdims = 0> (scores)
    total = ReduceSum <keepdims = 0> (offsets)
}"""
SEGMENTER = """segmenter (float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Conv (x, mixer) }"""
COLOURS = """colours (float[n, 3, h, w] x) => (float[n, 3] y) {
    means = GlobalAveragePool (x)
    y = Flatten (means)
}"""
CHANCE = """chance (float[n, 1] x) => (float[n, 1] y) { y = Sigmoid (x) }"""
FIXED = """fixed (float[2, 8] x) => (float[2, 3] y) { y = MatMul (x, dense) }"""
UNUSUAL = """unusual (float[3, 3] x) => (float y) { y = Det (x) }"""
LOGARITHM = """logarithm (float[4] x) => (float[4] y) { z = Neg (x) y = Log (z) }"""


def save(path, text):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]>{text}')
    for name, values in {"table": TABLE, "dense": DENSE, "mixer": MIXER}.items():
        if name in text:
            model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    onnx.save(model, path)


@pytest.fixture(scope="module")
def home(shared_cli):
    for text in TEXT, SEGMENTER, COLOURS, CHANCE, FIXED, UNUSUAL, LOGARITHM:
        save(shared_cli.home / f"{text.split()[0]}.onnx", text)
    return shared_cli.home


@pytest.fixture(scope="module")
def run(shared_cli, home):
    def characteristics(*options, **more):
        return shared_cli.json("run", PROGRAM, "--runs=3", *options, **more)["characteristics"]

    return characteristics


@pytest.fixture
def stage(shared_cli, home, tmp_path, monkeypatch):
    """`ck stage` in this process, which is far quicker than a run."""
    monkeypatch.chdir(home)
    monkeypatch.setenv("CK_TOOLS", str(shared_cli.tools))
    monkeypatch.setenv("CK_REPOS", str(shared_cli.repos))
    return lambda *words: ck.access(["stage", *words, f"--folder={tmp_path}"])


@pytest.fixture(scope="module")
def binary(shared_cli):
    return shared_cli.json("compile", PROGRAM)["binary"]


@pytest.fixture(params=["native", "onnxruntime"])
def engine(request, binary, stage, home, tmp_path):
    """Stages a graph and starts an engine on the files. Gives its report, or else its error."""
    name = request.param

    def start(graph, *options, tamper=lambda: None):
        staged = stage("model", f"--graph={graph}", f"--engine={name}", *options)
        assert staged["return"] == 0, staged["error"]
        tamper()
        script = ROOT / "repos/ck-ml/program/infer-bench/engines/infer.py"
        argv = [sys.executable, script, f"--engine={name}", f"--graph={home / graph}"]
        argv = [binary] if name == "native" else argv
        done = subprocess.run([*argv, "--runs=2"], cwd=tmp_path, capture_output=True, text=True)
        report = tmp_path / "tmp-ck-timer.json"
        assert report.exists() == (done.returncode == 0), done.stderr
        return done.stderr if done.returncode else json.loads(report.read_text())

    return start


@pytest.mark.parametrize(("name", "other"), [("native", "onnxruntime"), ("onnxruntime", "numpy")])
def test_any_inputs_and_outputs_are_timed_and_checked(run, name, other):
    axes = ["--batch_size=2", "--sequence_length=5", "--axes=extra=7"]
    found = run("--graph=text.onnx", f"--engine={name}", "--threads=1", *axes)
    assert (found["engine"], found["reference"], found["threads"]) == (name, other, 1)
    assert found["input_shapes"] == "2x5,2x5,1x7"
    assert 0 < found["inference_ms"] <= found["inference_p90_ms"]
    assert min(found["load_ms"], found["peak_memory_mb"]) > 0
    assert found["max_error"] < 1e-5
    assert "accuracy" not in found


def test_the_profile_of_the_default_entry_is_a_table_of_its_layers(shared_cli):
    table = shared_cli.ok("run", PROGRAM, "--profile", "--batch_size=4").stdout
    assert re.search(r"^Layer +Time \(ms\) +Share +GFLOPS$", table, re.M)
    rows = re.findall(r"^(\w+) +([\d.]+) +([\d.]+)% *([\d.]*)$", table, re.M)
    *layers, (last, _, whole, _) = rows
    assert (last, whole) == ("Total", "100.0")
    assert sum(float(share) for _, _, share, _ in layers) == pytest.approx(100, abs=0.5)
    (conv,) = (row for row in layers if row[0] == "conv1")
    assert float(conv[1]) * float(conv[3]) * 1e6 == pytest.approx(2 * 4 * 6 * 25 * 28**2, rel=0.2)


@pytest.mark.parametrize(
    ("position", "change", "output"),
    [(0, lambda x: x + np.float32(1), 0), (0, lambda x: np.inf, 0), (-2, lambda x: 1e-44, 1)],
    ids=["float", "infinity", "integer"],
)
def test_a_wrong_answer_has_no_timing(engine, tmp_path, position, change, output):
    def tamper():
        expected = np.fromfile(tmp_path / "expected.bin", "<f4")
        expected[position] = change(expected[position])
        expected.tofile(tmp_path / "expected.bin")

    assert f"output {output} differs from that of" in engine("text.onnx", tamper=tamper)


def test_max_error_is_relative_to_the_largest_output(engine, home, tmp_path):
    np.savez(home / "x.npz", x=np.eye(2, 8) * 1000)

    def tamper():
        expected = np.fromfile(tmp_path / "expected.bin", "<f4")
        np.testing.assert_allclose(expected, DENSE[:2].ravel() * 1000, rtol=1e-6)
        expected[np.abs(expected).argmin()] += 0.01 * np.abs(expected).max()
        expected.tofile(tmp_path / "expected.bin")

    found = engine("fixed.onnx", "--inputs=x.npz", "--tolerance=0.02", tamper=tamper)
    assert found["max_error"] == pytest.approx(0.01, rel=1e-2)


def test_every_pixel_of_a_test_part_is_scored_once(engine, home):
    x = np.float32(RANDOM.normal(size=(7, 3, 4, 5)))
    y = RANDOM.integers(-1, 3, (7, 4, 5))
    np.savez(home / "masks.npz", x=x[:2], y=y[:2], x_test=x, y_test=y)
    best = np.einsum("oc,nchw->nohw", MIXER[:, :, 0, 0], x).argmax(axis=1)
    found = engine("segmenter.onnx", "--data=masks.npz", "--batch_size=3")
    assert found["labels_scored"] == (y >= 0).sum()
    assert found["accuracy"] == pytest.approx((best == y)[y >= 0].mean())


def test_a_folder_without_a_test_part_is_scored_whole_and_scaled_by_channel(engine, home):
    colours = {"a": ["#f00", "#400"], "b": ["#0f0", "#00f"], "c": ["#00f"]}
    for name, shades in colours.items():
        (home / "photos" / name).mkdir(parents=True, exist_ok=True)
        for number, shade in enumerate(shades):
            Image.new("RGB", (9, 7), shade).save(home / "photos" / name / f"{number}.png")
    options = ["--data=photos", "--size=4", "--batch_size=2", "--mean=0.5,0,0", "--std=1"]
    found = engine("colours.onnx", *options)
    assert (found["accuracy"], found["labels_scored"]) == (pytest.approx(3 / 5), 5)


def test_a_single_probability_means_yes_above_a_half(engine, home):
    (home / "rows.csv").write_text("x,label\n-2,0\n-1,0\n1,1\n2,0\n")
    assert engine("chance.onnx", "--data=rows.csv")["accuracy"] == 0.75


def test_onnxruntime_runs_what_the_compiler_lacks(run):
    assert run("--graph=unusual.onnx", "--engine=onnxruntime")["reference"] == "onnx.reference"


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ("--graph=text.onnx", "1x128,1x128,1x128"),
        ("--graph=text.onnx --axes=ids.1=3,offsets.1=2", "1x3,1x3,1x2"),
        ("--graph=text.onnx --inputs=ids.npz", "2x3,2x3,1x128"),
        ("--graph=colours.onnx", "1x3x224x224"),
        ("--graph=colours.onnx --size=6 --axes=w=9", "1x3x6x9"),
        ("--graph=fixed.onnx --batch_size=2", "2x8"),
    ],
)
def test_flags_and_arrays_fix_the_open_axes(stage, home, tmp_path, options, shapes):
    np.savez(home / "ids.npz", ids=[[1, 2, 3], [4, 5, 49]])
    assert stage("model", *options.split())["return"] == 0
    assert f"shapes {shapes}\n" in (tmp_path / "task.txt").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model --graph=absent.onnx", "absent.onnx: no such file"),
        ("model --graph=far.npz", "cannot be read as an ONNX model"),
        ("model --graph=unusual.onnx", "Det: y"),
        ("model --graph=logarithm.onnx", "holds NaN"),
        ("model:mlp --graph=fixed.onnx", "either --graph or a model entry"),
        ("model:mlp --data=far.npz", "random weights"),
        ("model:mlp --device=opencl --threads=2", "--threads has no effect"),
        ("model --graph=fixed.onnx --batch_size=4", "--batch_size=4 has no effect"),
        ("model --graph=text.onnx --size=4", "--size=4 has no effect"),
        ("model --graph=text.onnx --axes=sqe=4", "no open axis 'sqe'"),
        ("model --graph=text.onnx --axes=seq=0", "NAME=LENGTH"),
        ("model --graph=text.onnx --axes=seq=4,ids.1=5", "two lengths"),
        ("model --graph=text.onnx --inputs=far.npz", "not among the model's 50"),
        ("model --graph=text.onnx --inputs=far.npz --batch_size=2", "is 2x?, but 'ids'"),
        ("model --graph=text.onnx --inputs=text.onnx", "cannot read"),
        ("model --graph=fixed.onnx --inputs=far.npz", "'ids', which is not an input"),
        ("model --graph=fixed.onnx --mean=0.5", "--mean has no effect without --data"),
        ("model --graph=fixed.onnx --data=labels.npz", "row 1: the label is 3"),
        ("model --graph=fixed.onnx --engine=onnxruntime --profile", "takes no --profile"),
        ("model --graph=fixed.onnx --engine=onnxruntime --device=cuda", "takes no --device"),
    ],
)
def test_a_bad_request_says_why_and_writes_nothing(stage, home, tmp_path, words, message):
    np.savez(home / "far.npz", ids=[[50]])
    np.savez(home / "labels.npz", x=np.zeros((2, 8)), y=[0, 3])
    assert message in stage(*words.split())["error"]
    assert not list(tmp_path.iterdir())


@pytest.mark.full
def test_an_android_build_checks_itself_without_python(run, zig_cache):
    require("qemu-aarch64")
    found = run("--graph=text.onnx", "--profile", "--target_os=android21-arm64", env=zig_cache)
    assert found["max_error"] < 1e-5
    assert sum(layer["share"] for layer in found["profile"]) == pytest.approx(1, abs=1e-3)


@pytest.mark.full
def test_opencl_agrees_with_onnxruntime(run, pocl_cache):
    found = run("--graph=text.onnx", "--device=opencl", "--profile", env=pocl_variables(pocl_cache))
    assert found["max_error"] < 1e-5


@pytest.mark.full
def test_litert_is_checked_and_scored_with_floats_and_with_bytes(shared_cli, run, home):
    weights = np.float32(RANDOM.normal(0, 192**-0.5, (5, 192)))
    write_dense_models(shared_cli, weights)
    x = RANDOM.integers(256, size=(40, 8, 8, 3), dtype=np.uint8)
    np.savez(home / "pixels.npz", x=x, y=(x.reshape(40, -1) @ weights.T).argmax(axis=1))
    found = run("--graph=dense.tflite", "--data=pixels.npz", "--mean=0", "--std=1")
    assert (found["engine"], found["reference"]) == ("litert", "litert.reference")
    assert (found["accuracy"], found["max_error"]) == (1, pytest.approx(0, abs=1e-5))
    assert run("--graph=bytes.tflite", "--data=pixels.npz")["accuracy"] >= 0.9
    assert run("--graph=bytes.tflite")["max_error"] < 0.05


@pytest.mark.full
def test_minilm_agrees_with_onnxruntime(run, pytestconfig):
    from huggingface_hub import hf_hub_download

    folder = pytestconfig.cache.mkdir("models")
    graph = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", cache_dir=folder)
    mask = np.arange(32) < np.array([[32], [11]])
    np.savez(folder / "padded.npz", attention_mask=mask)
    for options in [], [f"--inputs={folder}/padded.npz"]:
        found = run(f"--graph={graph}", *options)
        assert found["reference"] == "onnxruntime"
        assert found["max_error"] < 1e-4
