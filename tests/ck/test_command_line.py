import json
import subprocess
import sys

import pytest
import yaml

import ck
import ck.kernel
from ck.cli import grammar
from ck.cli.progress import Milestones
from ck.context import Context


def test_grammar_reads_words_left_to_right(tmp_path):
    (tmp_path / "in.json").write_text('{"dict": {"a": 1}, "k": "from file"}')
    words = ["--k=1", "run", f"@{tmp_path}/in.json", "m:e", "k=a=b", "-v", "@@@{'dict':{'b':2}}"]
    assert grammar.parse([*words, "other:", "--", "--raw", "x"]) == {
        "action": "run",
        "cid": "m:e",
        "cids": ["other:"],
        "k": "a=b",
        "v": "yes",
        "dict": {"a": 1, "b": 2},
        "unparsed": ["--raw", "x"],
    }


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        (["serch", "program"], 1, "did you mean search?"),
        (["ls", "progam"], 16, "did you mean program?"),
        (["load", "program:train-bnech"], 16, "did you mean train-bench?"),
        (["ls", "lokal:program:"], 16, "did you mean local?"),
        (["search", "program", "--tgas=x"], 1, "did you mean --tags?"),
        (["run", "program:train-bench", "--stpes=5"], 1, "did you mean --steps?"),
        (["run", "program:train-bench", "--steps", "5"], 1, "--steps=5"),
        (["run", "--steps", "5", "program:train-bench"], 1, "--steps=5"),
        (["run", "program:train-bench", "--steps=many"], 1, "expects a whole number"),
        (["run", "package:lib-gemm"], 1, "it works on: program"),
        (["load", "a:b:c:d"], 1, "too many parts"),
        (["load", "program"], 1, "name an entry"),
        (["load", "program:train-bench", "extra"], 1, "unexpected word 'extra'"),
        (["add", "dataset:d", "--rows=3"], 1, "--dict.rows=VALUE"),
        (["pull", "repo", "--url", "http://me:secret@127.0.0.1/x"], 1, "--url=http://127.0.0.1/x"),
        (["ls", "program", "--out=xml"], 1, "must be one of"),
    ],
)
def test_a_mistake_is_named_with_the_nearest_right_thing(cli, words, status, advice):
    done = cli.fails(*words)
    assert (done.returncode, done.stdout) == (status, "")
    assert advice in done.stderr


def test_json_yaml_and_python_give_the_same_result(cli):
    cli.add("dataset:d", {"version": "3.10", "flag": "yes"})
    printed = cli.json("load", "dataset:d")
    assert printed["return"] == 0
    assert yaml.safe_load(cli.ok("load", "dataset:d", "--out=yaml").stdout) == printed
    assert ck.access("load dataset:d") == printed
    assert ck.access(["load", "dataset:d"]) == printed
    assert ck.kernel.access({"action": "load", "module_uoa": "dataset", "data_uoa": "d"}) == printed
    cli.ok("load", "dataset:d", "--out=json_file", "--out_file=result.json")
    assert json.loads((cli.home / "result.json").read_text()) == printed


@pytest.mark.parametrize("words", [["load", "dataset:none"], ["add", "dataset:d", "@none.json"]])
def test_a_failure_is_one_json_object_too(cli, words):
    done = cli.fails(*words, "--out=json")
    result = json.loads(done.stdout)
    assert result["return"] == done.returncode
    assert "none" in result["error"]


def test_python_calls_are_silent_and_return_their_errors(capfd):
    assert ck.access({"action": "load", "cid": "dataset:none"})["return"] == 16
    assert ck.access({"action": "add", "cid": "dataset:d", "tags": "a,b"})["return"] == 0
    assert capfd.readouterr() == ("", "")


def test_only_debug_shows_a_traceback(cli):
    assert "Traceback" in cli.fails("load", "dataset:none", "--debug").stderr


def test_help_comes_from_the_signature_and_the_entry(cli):
    page = cli.ok("run", "program:train-bench", "--help").stdout
    assert "--timeout=X" in page
    assert "--batch_size=N" in page
    assert "(default: 128)" in page
    assert "ck install package" in cli.ok().stdout


def test_the_overview_fits_a_screen_and_names_every_action(cli):
    short, full = cli.ok("--help").stdout, cli.ok("help", "--all").stdout
    assert len(short.splitlines()) <= 32
    leading = [line.split()[1] for line in short.splitlines() if line.startswith("  ck ")]
    assert leading == ["run", "benchmark", "compare", "report", "init", "install", "pull"]
    for spec in Context().plugins.actions:
        assert spec.names[0] in short.replace(",", " ").split()
        assert f"  {spec.title}" in full


def test_each_option_is_under_one_heading_and_those_for_ck2_come_last(cli):
    for spec in Context().plugins.actions:
        shown = [option.name for section in spec.sections.values() for option in section]
        assert sorted(shown) == sorted(spec.options), spec.title
    page = cli.ok("update", "--help").stdout
    assert page.index("--substitute") < page.index("For CK 2's scripts:\n  --ignore_update")


def test_every_action_documents_each_option_and_has_an_example():
    for spec in Context().plugins.actions:
        assert spec.summary, spec.title
        assert "ck " in spec.example, spec.title
        assert [name for name, option in spec.options.items() if not option.help] == [], spec.title


def test_a_plain_command_loads_no_heavy_library(cli):
    cli.ok("find", "program:train-bench")
    code = "import ck, sys; ck.access('find program:train-bench'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=cli.env, text=True).split()
    heavy = {"pluggy", "yaml", "jsonschema", "numpy", "rich", "requests", "git", "ck_program"}
    assert heavy.isdisjoint(loaded)


def test_names_cannot_steer_the_terminal(cli):
    cli.add("dataset:d", {"note": "\x9b2J"})
    assert "\x9b" not in cli.ok("load", "dataset:d").stdout


@pytest.mark.parametrize(
    ("step_s", "shown"), [(0.1, []), (0.3, [70, 80, 100]), (5, [20, 40, 60, 80, 100])]
)
def test_a_pipe_gets_milestones_only_once_a_task_has_taken_a_while(step_s, shown):
    lines, done = [], 0
    milestones = Milestones("Hashing", lines.append, clock=lambda: done * step_s)
    while done < 10:
        done += 1
        milestones.update(done, 10)
    assert lines == [f"Hashing: {percent}%" for percent in shown]


def test_a_name_that_the_locale_cannot_hold_is_blamed_on_the_locale(cli):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    cli.add("dataset:d", files={"café.c": ""})
    said = cli.fails("zip", "repo:local", env=ascii_only).stderr
    assert "ascii, cannot hold" in said
    assert "dataset/d/caf" in said
    assert "LC_ALL=C.UTF-8" in said
