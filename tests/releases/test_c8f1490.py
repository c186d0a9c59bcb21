"""What was written against release c8f1490, and what that release stored, still works.

`local.zip` is its `local` repo after `ck install package:answer --n=42` and a benchmark of
`program:ask`, which `bundle.zip` holds too. `ck_example` is its example plugin.
"""

import importlib
import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).with_name("c8f1490")
PUBLIC = {
    "ck": """Change Cid CkError Context Curve Draft Entry Finding ModuleAction NotFound Option Repo
    Reporter Table TagQuery TimedOut access action added as_flag as_list as_text did_you_mean
    dump_json hookimpl hookspec is_archive locked merged pack parse_command read_document
    remove_tree staged_file to_plain unpack without_credentials write_atomically""",
    "ck_experiment.records": "Goal Point Recording",
    "ck_experiment.report.charts": "COLOURS chart",
    "ck_experiment.report.page": "Section facts folded listing render table tiles",
    "ck_experiment.tuning.strategy": "Strategy",
    "ck_model.run_files": "read_run",
    "ck_package.build": "Build Builder",
    "ck_package.detection": "Detector",
    "ck_package.env": "Env Origin",
    "ck_package.recipe": "Recipe",
    "ck_package.steps": "Step",
    "ck_package.toolchain": "Clang Gcc Toolchain",
    "ck_placement.search": "Strategy",
    "ck_platform.machine": "Files",
    "ck_platform.process": "Outcome Sink run_process",
    "ck_platform.transport": "Transport",
    "ck_program.compilation": "Compilation",
    "ck_program.dialect": "Dialect",
    "ck_program.invocation": "Invocation",
    "ck_program.program": "Program",
    "ck_program.running": "Run",
}


@pytest.mark.parametrize("module", PUBLIC)
def test_its_public_names_import(module):
    loaded = importlib.import_module(module)
    assert [name for name in PUBLIC[module].split() if not hasattr(loaded, name)] == []


def test_its_classes_keep_their_cuda_fields():
    from ck_package.build import Dependencies
    from ck_package.toolchain import Gcc

    assert Gcc(None, None, None).nvcc is None
    assert Dependencies({}, [], [], [], None).capabilities == ()


def test_its_example_plugin_works(cli, tmp_path):
    shutil.copytree(SAMPLES / "ck_example", tmp_path / "site/ck_example")
    (info := tmp_path / "site/example-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: example\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ck]\nexample = ck_example.plugin\n")
    cli.env["PYTHONPATH"] = str(info.parent)
    cli.ok("add", "program:mine", "--template=c")
    cli.ok("add", "deadline:quick", "--dict.program=mine", "--dict.seconds=60")
    cli.ok("add", "machine:polite", "--dict.transport=wrapper", "--dict.address=nice -n 5")
    assert "of the 60 s allowed" in cli.ok("enforce", "deadline:quick", "--target=polite").stdout


def test_its_entries_envs_and_recordings_open_whole(cli):
    shutil.unpack_archive(SAMPLES / "local.zip", cli.repos)
    cli.ok("validate", "repo:local")
    costs = [point["statistics"]["cost"] for point in cli.json("show", "experiment:ask")["points"]]
    assert [(cost["n"], cost["median"]) for cost in costs] == [(6, 42), (6, 84)]
    assert cli.json("run", "program:ask")["characteristics"]["cost"] == 42
    assert cli.json("replay", "experiment:ask", "--fail_on_regression")["holds"]
    cli.ok("benchmark", "program:ask", "--sweep.size=1,2", "--minimize=cost", "--record_uoa=new")
    compared = cli.json("compare", "experiment:ask", "experiment:new", "--fail_on_regression")
    assert [point["ratio"] for point in compared["points"]] == [1, 1]


def test_its_bundle_installs_and_runs(cli):
    cli.ok("add", "repo", f"--zip={SAMPLES / 'bundle.zip'}")
    assert cli.json("run", "program:ask", "--size=3")["characteristics"]["cost"] == 3
