"""The README, the tutorial and the plugin guide work as written, in an empty home."""

import json
import shutil
import site
import subprocess
import venv

import pytest
import yaml

from manual import Terminal, check, ck_commands, shell_blocks, tokens
from support import ROOT, require

NICENESS = {"argv": ["nice"], "metrics": {"nice": r"(-?\d+)"}}


def commands_of(page):
    return "\n".join(shell_blocks(ROOT / page))


def test_the_readme_leads_to_a_report(cli):
    _installing, *using = shell_blocks(ROOT / "README.md")
    assert "test_accuracy" in Terminal(cli).type("\n".join(using))
    assert "<svg" in (cli.home / "report.html").read_text()


@pytest.mark.full
def test_the_readme_installs_ck_from_a_fresh_clone(cli):
    clone = cli.home / "ck"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
    output = Terminal(cli).type(commands_of("README.md") + "ck find program:train-bench", clone)
    assert output.splitlines()[-1].startswith(str(clone / ".venv"))
    assert (clone / "report.html").is_file()


def test_the_tutorial_blames_the_slowed_function_and_shares_its_results(cli):
    shutil.copytree(ROOT / "docs/example-project", cli.home / "ck/docs/example-project")
    output = Terminal(cli).type(commands_of("docs/tutorial.md"), cli.home / "ck")
    folder = cli.home / "ck-tutorial"
    (shown,) = (t.content for t in tokens(ROOT / "docs/tutorial.md") if t.info == "yaml")
    assert shown in output and "The gate has failed" in output
    assert "| `sum/1000` |" in (folder / "verdict.md").read_text()
    assert len((folder / "matrix.csv").read_text().splitlines()) == 1 + 3 * 10
    assert not cli.repos.exists() and not cli.tools.exists()


def test_the_jobs_for_ci_are_valid(tmp_path):
    _, github, gitlab = (t.content for t in tokens(ROOT / "docs/ci.md") if t.info == "yaml")
    (tmp_path / "job.yml").write_text(github)
    subprocess.run([require("actionlint"), tmp_path / "job.yml"], check=True)
    steps = yaml.safe_load(github)["jobs"]["benchmarks"]["steps"]
    lines = [
        *(step.get("run", "") for step in steps),
        *yaml.safe_load(gitlab)["benchmarks"]["script"],
    ]
    assert [check(words) for words in ck_commands("\n".join(lines))] == [None, None]


def test_the_example_plugin_adds_a_module_an_action_and_a_transport(cli, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    ours = (f"import site; site.addsitedir({folder!r})\n" for folder in site.getsitepackages())
    (packages / "tests.pth").write_text("".join(ours))
    shutil.copytree(ROOT / "docs/example-plugin", cli.home / "docs/example-plugin")
    terminal = Terminal(cli, tmp_path / "venv/bin/python")

    assert "of the 60 s allowed" in terminal.type(commands_of("docs/plugins.md"))
    assert terminal.type("ck ls deadline").split() == ["quick"]

    cli.add("program:niceness", {"run_cmds": {"default": {"run_time": NICENESS}}})
    here, there = (
        json.loads(terminal.type(f"ck run program:niceness --target={target} --out=json"))
        for target in ("host", "polite")
    )
    assert there["characteristics"]["nice"] == min(here["characteristics"]["nice"] + 5, 19)

    terminal.type("ck update deadline:quick --dict.seconds=0")
    assert "allows 0 s" in terminal.type("! ck enforce deadline:quick 2>&1")
