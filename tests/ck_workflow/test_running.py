import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ck
from ck_workflow.commands import filled
from ck_workflow.limits import Budget
from ck_workflow.placeholders import Scope
from support import ROOT


def run(*words):
    result = ck.access(["run", *words])
    assert result["return"] == 0, result["error"]
    return result


def meta(cid):
    return ck.access(["load", cid])["dict"]


def test_a_new_workflow_runs_at_once_and_its_parameters_are_flags(cli):
    cli.ok("add", "workflow:mine")
    shown = cli.ok("run", "workflow:mine", "--pattern=android21-*").stdout
    assert "folders[target=android21-arm64]" in shown
    assert "linux" not in shown
    assert "(default: linux-*)" in ck.access("run workflow:mine --help")["help"]


def test_a_secret_variable_is_not_shown(workflow):
    ck.access("add program:p --template=python")
    cid = workflow("""
        steps:
          - run: ck run program:p --size=1 --env.API_TOKEN=hunter2 --env.MODE=fast
          - {action: run, cid: "program:p", options: {size: 1, env: {DB_PASSWORD: hunter2}}}
    """)
    shown = json.dumps(run(cid))
    assert "hunter2" not in shown
    assert "fast" in shown


def test_later_steps_use_earlier_results_with_their_types(workflow):
    cid = workflow("""
        params: {size: 3, fast: {type: boolean, default: no}, rate: {type: number, default: 0.10}}
        steps:
          - name: first
            run: ck add dataset:a --dict.size=$#size#$ --dict.fast=$#fast#$ --dict.rate=$#rate#$
          - action: add
            cid: dataset:after-$#steps.first.data_uoa#$
            options:
              dict: {copy: $#steps.first.dict#$, text: size $#steps.first.dict.size#$}
    """)
    run(cid, "--size=7")
    assert meta("dataset:after-a") == {
        "copy": {"size": 7, "fast": False, "rate": 0.1},
        "text": "size 7",
    }


@pytest.mark.parametrize("value", ["a b --tags=x", "$(id); 'q\"", "$#other#$", "@file", "3", ""])
def test_a_value_stays_one_piece_of_text(workflow, value):
    cid = workflow("params: {v: x, other: y}\nsteps:\n  - add dataset:a --dict.v=$#v#$")
    run(cid, f"--v={value}")
    assert meta("dataset:a") == {"v": value}


@given(st.text(min_size=1))
def test_no_value_changes_the_shape_of_a_request(value):
    scope = Scope({"v": value}, {}, (), Budget())
    template = ck.parse_command("do m:$#v#$ $#v#$ --a=$#v#$ '--b=x $#v#$' -- $#v#$")
    assert {key: filled(scope, key, item) for key, item in template.items()} == {
        "action": "do",
        "cid": f"m:{value}",
        "cids": [value],
        "a": value,
        "b": f"x {value}",
        "unparsed": [value],
    }


def test_an_unset_parameter_drops_its_option_but_never_an_address(workflow):
    cid = workflow("""
        params: {note: {type: string}, name: {type: string}}
        steps:
          - add dataset:$#name#$ --dict.kept=1 --dict.note=x-$#note#$ --tags=$#note#$
    """)
    assert "give --name=VALUE" in ck.access(["run", cid])["error"]
    assert "has no value" in ck.access(["run", cid, "--name="])["error"]
    assert ck.access(["validate", cid])["problems"] == []
    run(cid, "--name=a")
    assert meta("dataset:a") == {"kept": 1}


def test_an_empty_value_does_not_lift_a_filter(workflow):
    ck.access("add dataset:precious")
    cid = workflow("params: {tag: old}\nsteps:\n  - rm local:dataset:* -f --tags=$#tag#$")
    assert "--tags expects" in ck.access(["run", cid, "--tag="])["error"]
    assert meta("dataset:precious") == {}


def test_a_matrix_crosses_its_lists_for_a_whole_group(workflow):
    cid = workflow("""
        params: {letters: [a]}
        steps:
          - name: each
            matrix: {letter: $#letters#$, size: [{n: 1}, {n: 2}]}
            steps:
              - {name: made, run: "add dataset:$#letter#$$#size.n#$"}
              - {name: found, run: "find dataset:$#steps.made.data_uid#$"}
          - run: add dataset:summary --dict.all=$#steps.each.*.found.data_uoa#$
            options: {dict.second: $#steps.each.1.made.data_uoa#$}
    """)
    result = run(cid, "--letters=x,y")
    assert meta("dataset:summary") == {"all": ["x1", "x2", "y1", "y2"], "second": "x2"}
    assert result["results"]["each"][3]["made"]["data_uoa"] == "y2"


def test_a_called_workflow_takes_parameters_and_gives_its_results(workflow):
    workflow(
        """
        params: {name: {type: string}, size: {type: integer, minimum: 1}}
        steps: [{name: made, run: "add dataset:$#name#$ --dict.size=$#size#$"}]
        """,
        "inner",
    )
    cid = workflow("""
        steps:
          - {name: a, run: "run workflow:inner --name=a --size=4"}
          - name: b
            run: run workflow:inner --name=b$#steps.a.made.data_uoa#$
            options: {params: {size: $#steps.a.made.dict.size#$}}
    """)
    assert [step["step"] for step in run(cid)["steps"]] == ["a/made", "b/made"]
    assert meta("dataset:ba") == {"size": 4}


def test_steps_use_what_earlier_steps_create(workflow):
    cid = workflow("""
        steps:
          - add repo:team
          - add module:note
          - add team:note:first
          - cp team:note:first team:note:second
          - add workflow:fresh
          - {name: fresh, run: run workflow:fresh --pattern=linux-64}
          - update note:second --dict.os=$#steps.fresh.folders.0.data_uoa#$
    """)
    assert ck.access(["validate", cid])["problems"] == []
    run(cid)
    assert meta("team:note:second") == {"os": "linux-64"}


def test_a_dry_run_lists_the_commands_and_does_nothing(workflow, cli):
    cid = workflow("""
        steps:
          - {name: made, matrix: {n: [a b, c]}, run: "add dataset:$#n#$"}
          - rm dataset:$#steps.made.0.data_uid#$ -f
    """)
    assert [step["command"] for step in run(cid, "--dry-run")["steps"]] == [
        "ck add 'dataset:a b'",
        "ck add dataset:c",
        "ck rm 'dataset:$#steps.made.0.data_uid#$' --force",
    ]
    assert ck.access("ls local:dataset:")["lst"] == []
    assert not (cli.tools / "workflows").exists()


def test_a_failed_step_names_itself_and_sets_the_status(workflow, cli):
    cid = workflow("""
        steps:
          - add dataset:a
          - {name: look, matrix: {n: [a, b]}, run: "load dataset:$#n#$"}
          - add dataset:never
    """)
    done = cli.fails("run", cid, "--out=json")
    result = json.loads(done.stdout)
    assert done.returncode == 16
    assert result["error"].startswith("step look[n=b] failed: dataset:b not found")
    assert [step["status"] for step in result["steps"]] == ["done", "done", "failed"]


def test_a_key_that_only_the_run_can_miss_fails_its_step(workflow):
    cid = workflow("""
        steps:
          - {name: made, run: "add dataset:a --dict.size=1"}
          - {name: next, run: "add dataset:b --dict.size=$#steps.made.dict.sise#$"}
    """)
    error = ck.access(["run", cid])["error"]
    assert error.startswith("step next failed")
    assert "did you mean size?" in error


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_runs(workflow, encoding):
    run(workflow("steps:\r\n  - add dataset:a --dict.v=é\r\n".encode(encoding)))
    assert meta("dataset:a") == {"v": "é"}


def test_the_example_in_the_manual_passes_every_check(workflow):
    example = (ROOT / "docs/workflows.md").read_text().split("```yaml\n")[1].split("```")[0]
    result = ck.access(["run", workflow(example), "--dry-run"])
    assert (result["problems"], len(result["steps"])) == ([], 4)
