"""The maintainer's whole loop, and a volunteer's part in it, on the bundled templates.

The tests share a home, so that each program is compiled once for each target.
"""

import json
import platform
import re
import subprocess

import pytest

from browser import chromium, column, visit
from hosting import meta_of
from serving import MODULE, serving
from support import Cli, require

ENGINES = "experiment.bench.dnn.mobile"
HOST = {"x86_64": "linux-64"}
HERE = "--prune_target_os=x86_64"

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs x86_64 builds")


@pytest.fixture(scope="module")
def maintainer(shared_cli):
    """zig builds for arm64. For x86_64 the host's compiler spares it a second libc."""
    shared_cli.ok("cp", f"default:module:{ENGINES}", "local::")
    module = shared_cli.repos / "local/module" / ENGINES
    rows = [row | {"target_os": HOST, "static": "no"} for row in meta_of(module)["prog_uoa"]]
    (module / ".cm/meta.json").write_text(json.dumps({"prog_uoa": rows}))
    return shared_cli


@pytest.fixture
def cli(maintainer, zig_cache):
    maintainer.env |= zig_cache
    return maintainer


def run_as_the_app(scenario, device):
    """Its files for this machine's ABI, laid out as the app does, and its cmd with no shell."""
    meta, work = meta_of(scenario), device / "work"
    work.mkdir(parents=True)
    (device / "openscience").symlink_to(scenario)
    cmd = meta["cmd"].replace("$#local_path#$", str(device))
    for item in meta["files"]:
        file = device / "openscience" / item["path"] / item["filename"]
        if item.get("executable"):
            (work / file.name).symlink_to(file)
        if item.get("default_image"):
            cmd = cmd.replace("$#image#$", str(file))
    return subprocess.check_output(cmd.split(), cwd=work, text=True)


@pytest.mark.full
def test_a_bumped_scenario_is_built_served_run_and_ranked(cli, tmp_path):
    require("qemu-aarch64")
    template, live = f"{MODULE}:image-classification-template", f"{MODULE}:garments-v2"
    first = "--name=garments", "--epochs=1", "--prune_target_os=android21-arm64"
    cli.ok("generate", template, *first)
    cli.ok("bump", f"{MODULE}:garments")
    cli.ok("generate", live, "--prune_target_os=android21-arm64,x86_64")
    cli.ok("process", MODULE)
    cli.ok("process", MODULE, "--check")

    volunteer = Cli(tmp_path / "volunteer")
    with serving(cli) as server, chromium() as browser:
        take_part = "crowdsource", live, f"--server={server.url}"
        here = volunteer.json(*take_part, "--device_name=<b>Desk</b>")["result"]
        emulated = volunteer.json(*take_part, "--target_os=android21-arm64")["result"]
        outdated = volunteer.fails("crowdsource", f"{MODULE}:garments", f"--server={server.url}")
        with visit(browser, f"{server.url}/") as page:
            ranked = page.locator("table", has=page.get_by_text("rank", exact=True))
            unranked = page.locator("table", has_text="Emulated")
            assert column(ranked, "device") == ["<b>Desk</b>"]
            assert len(column(ranked, "inference_ms")) == 1
            assert column(unranked, "ABI") == ["arm64-v8a"]
    assert "did you mean garments-v2" in outdated.stderr
    assert (here["emulated"], emulated["emulated"]) == (False, True)
    answers = [[line[9:] for line in r["prediction"].splitlines()] for r in (here, emulated)]
    assert answers[0] == answers[1]
    assert len(answers[0]) == 5
    assert all(re.fullmatch(r"[A-Z][\w/ -]+", name) for name in answers[0])


def test_a_users_onnx_file_becomes_a_scenario_that_the_app_can_run(cli, tmp_path):
    onnx = pytest.importorskip("onnx")
    graph = """<ir_version: 8, opset_import: ["": 17]>
        net (float[1,3,4,4] x) => (float[1,2] y)
        <float[3,2] w = {0, 0, 0, 0, 0, 0}, float[2] b = {0, 5}>
        { p = GlobalAveragePool(x) f = Flatten(p) y = Gemm(f, w, b) }"""
    onnx.save(onnx.parser.parse_model(graph), cli.home / "net.onnx")
    (cli.home / "labels.txt").write_text("first\nsecond\n")
    inputs = ("--graph=net.onnx", "--labels=labels.txt", "--name=mine")
    cli.ok("generate", f"{MODULE}:onnx-classification-template", *inputs, HERE)
    mine = cli.repos / "local" / MODULE / "mine"
    assert re.match(r"Predictions\n0\.99\d* - second", run_as_the_app(mine, tmp_path))
    timer = json.loads((tmp_path / "work/tmp-ck-timer.json").read_text())
    assert meta_of(mine)["rank_by"]["name"] in timer
    assert meta_of(mine)["supported_abi"] == ["x86_64"]
    assert cli.json("generate", f"{MODULE}:mine", HERE)["updated"] == []


def test_the_training_template_becomes_a_scenario_that_the_app_can_run(cli, tmp_path):
    cli.ok("generate", f"{MODULE}:training-template", "--steps=30", HERE)
    training = cli.repos / "local" / MODULE / "training"
    assert run_as_the_app(training, tmp_path)
    timer = json.loads((tmp_path / "work/tmp-ck-timer.json").read_text())
    assert timer["final_loss"] < timer["first_loss"]
    assert meta_of(training)["rank_by"]["name"] in timer
    assert cli.json("generate", f"{MODULE}:training", HERE)["updated"] == []
