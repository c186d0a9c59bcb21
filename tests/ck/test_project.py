"""ck.yaml: finding it, its entries beside the store's, and its mistakes."""

import codecs
import os

import pytest

from projects import Checkout
from support import snapshot

TWO = """
programs:
  codec-a:
    run: [sh, -c, 'echo "n $#n#$"']
    params: {n: {default: 3}}
    metrics: {n: 'n (\\d+)'}
  codec-b:
    run: ["true"]
"""


@pytest.fixture
def project(cli):
    return Checkout(cli, {"ck.yaml": TWO, "src/deep/file": ""})


def test_its_programs_run_from_any_subfolder_and_nothing_is_written_there(project):
    before = snapshot(project.path)
    result = project.json("run", "program:codec-a", "--n=5", cwd=project.path / "src/deep")
    assert result["characteristics"]["n"] == 5
    project.ok("benchmark", "--repetitions=1")
    assert snapshot(project.path) == before
    assert "not found" in project.cli.fails("run", "program:codec-a").stderr


def test_no_address_and_patterns_mean_each_program(project):
    for address in ([], ["program:codec*"]):
        assert len(project.json("run", *address)["results"]) == 2
        points = project.json("benchmark", *address, "--repetitions=1", "--sweep.n=1..2")["points"]
        assert [(p["subject"], p["params"]) for p in points] == [
            ("program:codec-a", {"n": 1}),
            ("program:codec-a", {"n": 2}),
            ("program:codec-b", {}),
        ]
    assert project.json("run", "program:*-a")["characteristics"]["n"] == 3
    assert len(project.json("clean", "program")["removed"]) > 2
    assert "unknown option --m" in project.fails("benchmark", "--m=1").stderr


def test_its_entries_come_first_and_cannot_be_changed(project):
    project.cli.add("program:codec-a", {"run": ["false"]})
    project.ok("run", "program:codec-a")
    project.fails("run", "local:program:codec-a")
    before = snapshot(project.path)
    for words in (
        ["rm", "-f"],
        ["update", "--dict.a=1"],
        ["ren", "x"],
        ["mv", "local::"],
        ["cp", "x"],
    ):
        assert "project" in project.fails(words[0], "program:codec-b", *words[1:]).stderr
    project.ok("rm", "-f", "program:*")
    assert snapshot(project.path) == before


def test_results_go_where_the_file_says(project):
    project.cli.ok("add", "repo:team")
    project.write({"ck.yaml": 'record_uoa: "team::"' + TWO})
    recorded = project.json("benchmark", "--repetitions=1")["recordings"]
    assert [each["experiment"] for each in recorded] == [f"team:experiment:codec-{x}" for x in "ab"]
    result = project.json("benchmark", "--repetitions=1", "--record_uoa=both")
    assert result["experiment"] == "local:experiment:both"
    latest = project.json("show", "experiment:both", "--where.recording=latest")["points"]
    assert len(latest) == 2


def test_a_package_is_declared_beside_the_program_that_needs_it(cli):
    text = """
    packages:
      answer:
        build: {system: cc, library: answer, sources: [lib/answer.c], headers: [lib/answer.h]}
    programs:
      ask:
        source_files: [ask.c]
        compile_deps: {answer: {tags: answer}}
    """
    files = {
        "lib/answer.c": "int answer(void) { return 42; }",
        "lib/answer.h": "int answer(void);",
        "ask.c": '#include <answer.h>\n#include <stdio.h>\nint main() { printf("%d", answer()); }',
    }
    project = Checkout(cli, {"ck.yaml": text, **files})
    assert "42" in project.ok("run").stdout
    project.write({"lib/answer.c": "int answer(void) { return 43; }"})
    assert "43" in project.ok("run").stdout


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("    reslts: cases", "line 4: program:p: unknown key reslts\nhint: did you mean results?"),
        (
            "    build: {system: cmake, optoins: {}}",
            "line 4: program:p: unknown key optoins\nhint: did you mean options?",
        ),
        (
            "    build: {system: cmak}",
            "line 4: program:p: unknown build system 'cmak'\nhint: did you mean cmake?",
        ),
        ("    build: {system: cargo, options: {}}", "unknown key options"),
        (
            "    results: google-bench",
            "unknown reader 'google-bench'\nhint: did you mean google-benchmark?",
        ),
        ("    params: {n: {defualt: 1}}", "did you mean default?"),
        ("    params: {n: {default: 1}}", "line 4: program:p: the parameter n has no effect"),
        ("    compile_flags: [-O3]", "line 4: program:p: compile_flags has no effect"),
        ("    thresholds: {a: 0.1}", "line 4: program:p: thresholds has no effect"),
        ("    min_effect: 5%", "line 4: program:p: min_effect: '5%' is not of type 'number'"),
        ("   results: cases", "ck.yaml: line 4:"),
        ("    run: [a]", "line 4: the key 'run' appears twice"),
        ("pakages: {}", "line 4: unknown key pakages\nhint: did you mean packages?"),
        ("  a/b: {}", "line 4: 'a/b' cannot be used as a name"),
    ],
)
def test_a_mistake_is_refused_with_its_line(shared_cli, tmp_path, line, said):
    (tmp_path / "ck.yaml").write_text(f"programs:\n  p:\n    run: ['true']\n{line}\n")
    assert said in shared_cli.fails("benchmark", cwd=tmp_path).stderr
    assert (
        said.splitlines()[0]
        in shared_cli.fails("validate", "ck.yaml::", cwd=tmp_path).stderr
        + shared_cli.run("validate", "ck.yaml::", cwd=tmp_path).stdout
    )
    assert shared_cli.ok("ls", "experiment").stdout == ""


def test_a_broken_file_stops_only_what_it_may_declare(project):
    project.cli.add("program:other", {"run": ["true"]})
    project.cli.add("program:codec-a", {"run": ["true"]})
    project.write({"ck.yaml": TWO + "  [broken"})
    assert "ck.yaml: line" in project.fails("run", "program:codec-a").stderr
    assert "warning: skipping" in project.ok("run", "program:other").stderr
    assert "ck.yaml" not in project.ok("benchmark", "--repetitions=1", "--", "true").stderr


@pytest.mark.parametrize(
    "encode",
    [lambda t: codecs.BOM_UTF8 + t.replace("\n", "\r\n").encode(), lambda t: t.encode("utf-16")],
)
def test_it_is_read_as_windows_saves_it(project, encode):
    (project.path / "ck.yaml").write_bytes(encode(TWO))
    assert project.json("run", "program:codec-a")["characteristics"]["n"] == 3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_strangers_file_further_up_is_not_taken(cli):
    (cli.home / "ck.yaml").write_text(TWO)
    os.chown(cli.home / "ck.yaml", 54321, 54321)
    assert "not found" in cli.fails("run", "program:codec-a").stderr


def test_an_old_entrys_own_keys_of_the_new_names_are_passed_over(cli):
    own = {
        "build": "by hand",
        "run": {"when": "nightly"},
        "results": "see the wiki",
        "thresholds": [1],
    }
    cli.add("program:old", {**own, "run_cmds": {"default": {"run_time": {"argv": ["true"]}}}})
    assert (
        "the key build is ignored" in cli.ok("benchmark", "program:old", "--repetitions=1").stderr
    )
    assert cli.json("load", "program:old")["dict"]["build"] == "by hand"


def test_a_new_option_yields_its_name_to_a_parameter(cli):
    params = {"cpus": {"default": 8}, "markdown": {"default": "no"}, "case": {"default": "upper"}}
    text = "echo $#cpus#$ $#markdown#$ $#case#$ $(nproc)"
    cli.add("program:p", {"params": params, "run": ["sh", "-c", text]})
    cpu = min(os.sched_getaffinity(0))
    assert "4 no upper 1\n" in cli.ok("run", "program:p", "--cpus=4", f"--ck.cpus={cpu}").stdout
    words = ["--sweep.cpus=2", f"--sweep.ck.cpus={cpu}", "--markdown=yes", "--ck.markdown=table.md"]
    (point,) = cli.json("benchmark", "program:p", "--repetitions=1", *words)["points"]
    assert point["params"] == {"cpus": 2, "markdown": "yes", "case": "upper", "ck.cpus": str(cpu)}
    assert (cli.home / "table.md").exists()
    assert cli.json("replay", "experiment:p")["params"] == point["params"]
    assert "--ck.cpus=TEXT" in cli.ok("run", "program:p", "--help").stdout
