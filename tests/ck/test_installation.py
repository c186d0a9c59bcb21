"""ck as users install it: outside the checkout, with awkward characters in every path."""

import json
import shutil
import subprocess
import sys

import pytest

from support import ROOT, git


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a git repository of its own."""
    folder = tmp_path_factory.mktemp("source") / "clône of ck"
    for name in ("ck", "modules", "repos", "schemas"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        git(folder, *command)
    return folder


@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_the_main_job_runs_when_installed_from(route, clone, cli, tmp_path):
    pip, site = [sys.executable, "-m", "pip", "-q"], tmp_path / "sïte packages"
    source = f"git+{clone.as_uri()}"
    if route == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, clone], check=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", site, source], check=True)
    cli.env["PYTHONPATH"] = str(site)
    assert cli.json("find", "program:train-bench")["path"].startswith(str(site))
    assert cli.json("run", "program:train-bench")["characteristics"]["test_accuracy"] >= 0.82
    cli.ok("add", "program:mine", "--template=python")
    assert json.loads(cli.ok("run", "program:mine", "--out=json").stdout)["return"] == 0
