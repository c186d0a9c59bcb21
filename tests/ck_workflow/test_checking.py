import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ck


def problems(cid):
    """What stops a run, which must be what `ck validate` finds."""
    found = ck.access(["run", cid]).get("problems")
    assert [problem["message"] for problem in ck.access(["validate", cid])["problems"]] == found
    return found


def test_every_problem_is_reported_before_anything_runs(workflow):
    cid = workflow("""
        param: {}
        params:
          size: {default: 0, minimum: 1}
          kind: {tipe: string}
        steps:
          - {name: first, run: "add dataset:a"}
          - {name: first, run: version}
          - {run: version, matrx: {a: [1]}}
          - instal package:lib-gemm
          - ls datset
          - run program:train-bench --stepz=3 --batch_size=many --engine=torc
          - {name: built, run: "install package:lib-gemm"}
          - ls os --tags=$#steps.built.paht#$ --limit_size=$#steps.last.n#$
          - ls os --tags=$#steps.nobody.x#$ --limit_size=$#sise#$
          - {name: many, matrix: {n: [1, 2, 3]}, run: "ls os --bogus=$#n#$"}
          - ls os --tags=$#steps.many.lst#$
          - {name: last, run: "find $#steps.built.path#$ --nonsense"}
    """)
    expected = [
        "workflow.yaml: unknown key param (did you mean params?)",
        "parameter size: 0 is less than the minimum of 1",
        "parameter kind: unknown key tipe (did you mean type?)",
        "step first: the name is used twice",
        "step 3: unknown key matrx (did you mean matrix?)",
        "step 4: unknown action 'instal' (did you mean install?)",
        "step 5: module 'datset' not found (did you mean dataset?)",
        "step 6: unknown option --stepz (did you mean --steps?)",
        "step 6: --batch_size expects a whole number, got 'many'",
        "step 6: --engine must be one of",
        "step 8: $#steps.built.paht#$: there is no key paht (did you mean path?)",
        "step 8: $#steps.last.n#$: the step last comes later",
        "step 9: $#steps.nobody.x#$: no step has the name nobody",
        "step 9: $#sise#$: no parameter or matrix has the name sise (did you mean size?)",
        "step many[n=1]: unknown option --bogus",
        "step 11: $#steps.many.lst#$: lst is looked up in a list",
        "step last: unknown option --nonsense",
    ]
    found = problems(cid)
    assert [text[: len(start)] for text, start in zip(found, expected, strict=True)] == expected
    assert ck.access("ls local:dataset:")["lst"] == []


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("run program:train-bnch", "did you mean train-bench?"),
        ("ls os --out=json", "--out is for a whole command"),
        ("rm - -f", "- works only on the command line"),
        ("add dataset:a @meta.json", "@meta.json works only on the command line"),
        ("ls os | head", "unexpected word '|'"),
        ("ls 'os", "No closing quotation"),
        ("ls os --limit_size 5", "options are written --name=value"),
        ("ls os --$#src_path#$=1", "cannot name an action or an option"),
        ("{name: x}", "there is nothing to do"),
        ("{run: version, steps: [version]}", "not both"),
        ("{run: version, matrix: {n: 3}}", "needs a list for n"),
        ("{run: version, matrix: {n: []}}", "gives n no values"),
        ("{run: ls os, cid: env}", "cid is given twice"),
    ],
)
def test_a_bad_step_names_its_cause(workflow, step, cause):
    (found,) = problems(workflow(f"steps:\n  - {step}"))
    assert cause in found


def test_broken_yaml_names_its_line(workflow):
    cid = workflow("steps:\n  - version\n  - run: ls: os\n")
    assert "workflow.yaml: line 3" in ck.access(["run", cid])["error"]
    assert "workflow.yaml: line 3" in ck.access(["validate", cid])["problems"][0]["message"]


def test_a_given_parameter_is_checked(workflow):
    cid = workflow("params: {n: {default: 2, maximum: 4}}\nsteps: [version]")
    assert "bad --n: 5 is greater than the maximum" in ck.access(["run", cid, "--n=5"])["error"]
    assert "expects a whole number" in ck.access(["run", cid, "--n=x"])["error"]


def test_an_entry_yet_to_be_made_hides_only_its_own_parameters(workflow):
    steps = "steps:\n  - add program:new --template=c\n  - run program:new --size=3 --timeout=soon"
    assert problems(workflow(steps)) == ["step 2: --timeout expects a number, got 'soon'"]


def test_an_address_that_only_the_run_knows_is_no_problem(workflow):
    cid = workflow("""
        steps:
          - {name: it, run: "find program:train-bench"}
          - run program:$#steps.it.data_uoa#$ --steps=3
          - run $#steps.it.module_uoa#$:$#steps.it.data_uoa#$ --steps=3
          - run --module_uoa=program --data_uoa=$#steps.it.data_uoa#$ --steps=3
          - run --module_uoa=$#steps.it.module_uoa#$ --data_uoa=train-bench --steps=3
    """)
    assert ck.access(["validate", cid])["problems"] == []


def test_a_called_workflow_is_checked_too(workflow):
    workflow("steps: [{name: look, run: ls os --bogus}]", "inner")
    cid = workflow("""
        steps:
          - {name: call, run: "run workflow:inner"}
          - ls os --tags=$#steps.call.lok#$
    """)
    inner, outer = problems(cid)
    assert inner.startswith("step call/look: unknown option --bogus")
    assert "did you mean look?" in outer


def test_a_cycle_is_an_error_even_if_only_the_run_reveals_it(workflow):
    workflow("steps: [run workflow:flow]", "other")
    (found,) = problems(workflow("steps: [run workflow:other]"))
    assert "cycle: flow -> other -> flow" in found
    cid = workflow("""
        steps:
          - {name: me, run: "find workflow:flow"}
          - run workflow:$#steps.me.data_uid#$
    """)
    assert "cycle: flow -> flow" in ck.access(["run", cid])["error"]


def test_a_huge_matrix_is_refused(workflow):
    axes = {f"v{axis}": list(range(100)) for axis in range(30)}
    (found,) = problems(workflow(f"steps: [{{run: version, matrix: {axes}}}]"))
    assert "limit of 1,000 steps" in found


def test_calls_that_multiply_are_refused(workflow):
    cid = workflow("steps: [version]", "level0")
    for level in range(1, 5):
        cid = workflow("steps:\n" + f"  - run {cid}\n" * 9, f"level{level}")
    assert "limit of 1,000 steps" in ck.access(["run", cid])["error"]


def test_values_that_multiply_are_refused(workflow):
    steps = ["version"]
    for _ in range(15):
        steps = [{"matrix": {"v": ["$#v#$" * 10]}, "steps": steps}]
    (found,) = problems(workflow(f"params: {{v: x}}\nsteps: {steps}"))
    assert "limit of 16 MiB" in found


def test_an_alias_bomb_is_refused(workflow):
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))
    cid = workflow("\n".join(["a0: &a0 [x]", *levels]))
    assert "limit of 200,000 values" in ck.access(["run", cid])["error"]


_KEYS = "name run action cid cids options matrix steps params type default enum format minimum v"
_WORDS = ("ls", "ls os", "os", "v", "$#v#$", "$#steps.v.0#$", "find $#v#$", "array", "path")
_keys = st.sampled_from(_KEYS.split())
_values = st.recursive(
    st.sampled_from([*_WORDS, 0, 1.5, True, None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_keys, inner, max_size=3),
    max_leaves=5,
)
_steps = st.lists(st.dictionaries(_keys, _values, max_size=2), max_size=2)


@settings(max_examples=50, suppress_health_check=list(HealthCheck))
@given(parameter=_values, steps=_steps)
def test_any_document_gives_a_plan_or_problems(workflow, parameter, steps):
    document = {"params": {"v": parameter}, "steps": [{"run": "ls os"} | step for step in steps]}
    result = ck.access(["run", workflow(ck.dump_json(document)), "--dry-run"])
    assert bool(result["return"]) == bool(result["problems"])


def test_the_workflow_that_compares_engines_has_a_step_for_each_model_and_graph():
    command = [
        "run",
        "workflow:compare-engines",
        "--models=mlp,gpt",
        "--graphs=a.onnx",
        "--dry-run",
    ]
    programs = [step["command"].split()[2] for step in ck.access(command)["steps"]]
    assert programs == [*["program:train-bench"] * 2, "program:infer-bench", "experiment:engines"]


def test_the_bundled_workflow_builds_for_every_bundled_target():
    cid = "workflow:build-and-benchmark"
    assert ck.access(["validate", cid])["problems"] == []
    *builds, benchmark, report = ck.access(["run", cid, "--dry-run"])["steps"]
    assert {step["command"] for step in builds} == {
        f"ck install package:lib-gemm --target_os={entry['data_uoa']}"
        for entry in ck.access("ls os")["lst"]
    }
    assert benchmark["command"].startswith("ck benchmark program:train-bench")
    assert report["command"].startswith("ck report")
