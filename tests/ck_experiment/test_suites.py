"""The gate over a project's cases, and what it writes for CI."""

import json
import random
import venv
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.verdicts import compare_points
from ck_experiment.records.points import Goal
from projects import SUITE_YAML, Checkout, by_case, listed, suite, verdicts
from recordings import point
from subjects import recorded
from support import git

GATE = ("benchmark", "--against=HEAD", "--fail_on_regression")
TIMES = {"load": 1, "store": 2, "scan": 3}


def test_the_slower_case_is_blamed_and_only_one_in_doubt_goes_on(cli):
    project = suite(cli, {**TIMES, "shaky": "1~0.9"})
    project.write(listed({**TIMES, "store": 3, "scan": 2, "shaky": "1.3~0.9"}))
    result = project.failure(*GATE, "--max_repetitions=20")
    assert verdicts(result) | {"shaky": ""} == {
        "load": "same",
        "store": "worse",
        "scan": "better",
        "shaky": "",
    }
    runs = {name: change["n"] for name, change in by_case(result["comparison"]["points"]).items()}
    assert runs["load"] == runs["store"] == runs["scan"] == [10, 10]
    asked = [json.loads(line) for line in (cli.home / "asked").read_text().splitlines()]
    assert asked == [[]] * 22 + [["shaky"]] * (2 * runs["shaky"][0] - 20)
    assert "most at s" in result["error"]
    again = project.json("compare", "experiment:suite", "--old.version=HEAD")
    assert [c["p"] for c in again["points"]] == [c["p"] for c in result["comparison"]["points"]]
    assert cli.ok("validate", "experiment:suite")


def test_each_look_counts_as_one_more_chance_of_a_false_verdict():
    rng = random.Random(1)
    old, new = ([rng.gauss(mean, 1) for _ in range(20)] for mean in (10, 10.8))
    plain = stats.mannwhitneyu(old, new, method="exact").pvalue
    for looks in (1, 2, 5):
        criteria = Criteria([Goal()], looks=looks)
        (change,) = compare_points([point({}, old)], [point({}, new)], criteria).points
        assert change.p == pytest.approx(looks * plain)


def test_a_threshold_accepts_a_slowdown_and_must_name_a_case(cli):
    project = suite(cli, TIMES)
    project.write(
        {**listed({**TIMES, "store": 2.2}), "ck.yaml": SUITE_YAML + "    thresholds: {sto*: 0.15}"}
    )
    assert set(verdicts(project.json(*GATE, "--repetitions=6")).values()) == {"same"}
    project.ok("compare", "experiment:suite", "--old.version=HEAD", "--fail_on_regression")
    project.fails(
        "compare",
        "experiment:suite",
        "--old.version=HEAD",
        "--fail_on_regression",
        "--thresholds.store=0.05",
    )
    assert (
        "stroe matches no case"
        in project.fails(*GATE, "--repetitions=6", "--thresholds.stroe=1").stderr
    )


def test_every_characteristic_that_the_file_names_is_judged(cli):
    project = suite(cli, TIMES, "    minimize: [execution_time, bytes]\n")
    project.write({"suite.py": (project.path / "suite.py").read_text().replace("64", "80")})
    changes = project.failure(*GATE, "--repetitions=6")["comparison"]["points"]
    assert {(c["characteristic"], c["verdict"]) for c in changes} == {
        ("execution_time", "same"),
        ("bytes", "worse"),
    }
    project.ok(*GATE, "--repetitions=6", "--minimize=execution_time")
    assert "did you mean bytes" in project.fails(*GATE, "--minimize=execution_time,byte").stderr


@pytest.mark.parametrize(
    ("old", "new", "passes", "unpaired"),
    [
        ({"a": 1, "gone": 1}, {"a": 1, "new": 1}, True, ["only in the old", "only in the new"]),
        ({"a": 1}, {"renamed": 1}, False, ["only in the old", "only in the new"]),
        ({"a": 1, "b": "error"}, {"a": 1, "b": 1}, True, ["failed in the old"]),
        ({"a": 1, "b": 1}, {"a": 1, "b": "error"}, False, []),
    ],
)
def test_a_new_removed_or_mended_case_passes_but_no_pair_or_a_broken_one_fails(
    cli, old, new, passes, unpaired
):
    project = suite(cli, old)
    project.write(listed(new))
    result = json.loads(cli.run(*GATE, "--repetitions=5", "--out=json", cwd=project.path).stdout)
    assert (result["return"] == 0) == passes
    assert [each["reason"] for each in result["comparison"]["unpaired"]] == unpaired


def test_a_new_program_is_listed_and_cases_selects_among_all(cli):
    project = suite(cli, TIMES)
    project.write({"ck.yaml": SUITE_YAML + "  other: {run: ['true']}\n"})
    result = project.json(*GATE, "--repetitions=6")
    assert [each["subject"] for each in result["comparison"]["unpaired"]] == ["program:other"]
    assert list(verdicts(project.json(*GATE, "--repetitions=5", "--cases=s?an"))) == ["scan"]
    before = len(recorded(cli.repos))
    assert "did you mean load" in project.fails(*GATE, "--cases=laod").stderr
    assert len(recorded(cli.repos)) == before


def test_names_stay_text_in_markdown_and_junit_and_the_worst_comes_first(cli):
    odd = "a|b <img src=x> [c](d) `e` *f* @team & \x1b"
    project = suite(cli, {"fine": 1, "BM_slower": 1, odd: 1})
    project.write(listed({"fine": 1, "BM_slower": 1.5, odd: 3, "fresh": 1}))
    project.fails(*GATE, "--repetitions=6", "--markdown=../a.md", "--junit=../a.xml")
    cli.ok("compare", "experiment:suite", "--old.version=HEAD", "--markdown=b.md", "--junit=b.xml")
    for stem in "ab":
        page = MarkdownIt().enable("table").render((cli.home / f"{stem}.md").read_text())
        rows = ElementTree.fromstring(f"<p>{page}</p>").findall(".//tbody/tr")
        assert ["".join(row[0].itertext()) for row in rows] == [
            odd[:-2],
            "BM_slower",
            "fresh",
            "fine",
        ]
        assert {element.tag for row in rows for element in row[0].iter()} == {"td", "code"}
        tests = ElementTree.parse(cli.home / f"{stem}.xml").findall(".//testcase")
        kinds = [(test.get("name")[:5], test[0].tag) for test in tests]
        assert kinds == [
            ("a|b <", "failure"),
            ("BM_sl", "failure"),
            ("fine", "system-out"),
            ("fresh", "skipped"),
        ]


def test_a_shallow_clone_is_told_what_to_fetch_and_ci_is_told_why(cli):
    origin = suite(cli, TIMES)
    git(origin.path, "checkout", "-b", "change")
    origin.commit()
    git(cli.home, "clone", "--depth=1", origin.path.as_uri(), "clone")
    words = ["benchmark", "--against=origin/main", "--repetitions=1", "--junit=../a.xml"]
    said = cli.fails(*words, cwd=cli.home / "clone").stderr
    assert ElementTree.parse(cli.home / "a.xml").getroot().get("errors") == "1"
    command = said.partition("; run git ")[2].partition(",")[0]
    git(cli.home / "clone", *command.split())
    cli.ok(*words, cwd=cli.home / "clone")
    assert (
        "--unshallow" in cli.fails("benchmark", "--against=HEAD~1", cwd=cli.home / "clone").stderr
    )


def test_a_suite_is_resumed_replayed_tuned_and_sent_to_a_cluster(cli):
    project = suite(cli, TIMES)
    (project.path / "suite.py").rename(project.path / "away")
    project.fails("benchmark", "--repetitions=2")
    (project.path / "away").rename(project.path / "suite.py")
    first = project.json("benchmark", "--repetitions=2", "--resume")
    assert project.json("benchmark", "--repetitions=2", "--resume")["points"] == first["points"]
    shown = by_case(project.json("show", "experiment:suite")["points"])
    assert list(shown) == list(TIMES)
    replayed = project.json("replay", "experiment:suite", f"--point={shown['scan']['id']}")
    assert (replayed["changes"], round(replayed["statistics"]["execution_time"]["median"])) == (
        [],
        3,
    )
    assert "--cases" in project.fails("autotune", "--sweep.env.X=1,2").stderr
    assert (
        round(project.json("autotune", "--sweep.env.X=1,2", "--cases=store")["best"]["value"]) == 2
    )
    project.write(listed({**TIMES, "scan": 4}))
    result = project.failure(*GATE, "--repetitions=6", "--workers=1")
    assert verdicts(result) == {"load": "same", "store": "same", "scan": "worse"}


def test_a_log_that_grows_in_the_checkout_does_not_spoil_the_verdict(cli):
    project = suite(cli, TIMES)
    with (project.path / "log.txt").open("w") as log:
        assert (
            cli.start(
                *GATE, "--repetitions=6", "--prepare=true", cwd=project.path, stdout=log, stderr=log
            ).wait()
            == 0
        )


def test_a_command_runs_here_with_sweeps_and_a_preparation(cli):
    script = 'test ! -e made && touch made && echo "$0" >> seen'
    words = ["--sweep.level=1..2,9", "--prepare=rm -f made", "--repetitions=1", "--warmups=0"]
    result = cli.json("benchmark", *words, "--", "sh", "-c", script, "a $#level#$ $HOME")
    assert [each["params"]["level"] for each in result["points"]] == [1, 2, 9]
    assert sorted((cli.home / "seen").read_text().splitlines()) == [
        f"a {n} $HOME" for n in (1, 2, 9)
    ]
    assert result["experiment"] == "local:experiment:sh"
    assert cli.json("replay", "experiment:sh")["changes"] == []
    assert (
        "--prepare command ended with status 3"
        in cli.fails("benchmark", "--prepare=exit 3", "--", "true").stderr
    )
    assert "$#n#$ has no value" in cli.fails("benchmark", "--", "echo", "$#n#$").stderr
    assert (
        "no parameter or option n" in cli.fails("benchmark", "--sweep.n=1,2", "--", "true").stderr
    )
    assert "ck init" in cli.fails("benchmark").stderr


def test_a_command_is_compared_with_itself_in_a_private_copy_of_a_revision(cli):
    project = Checkout(cli, {"sub/say": "echo old >> ~/said; touch litter"})
    project.write({"sub/say": "echo new >> ~/said"})
    project.ok(
        "benchmark",
        "--against=HEAD",
        "--repetitions=1",
        "--warmups=0",
        "--",
        "sh",
        "say",
        cwd=project.path / "sub",
    )
    assert sorted((cli.home / "said").read_text().split()) == ["new", "old"]
    assert list(cli.home.rglob("litter")) == []
    said = project.fails("benchmark", "--against=HEAD", "--", "sh", project.path / "sub/say").stderr
    assert "from the live checkout" in said


def test_a_range_is_spelled_out_unless_the_parameter_is_text(cli):
    params = {"n": {"default": 1}, "word": {"type": "string"}}
    cli.add("program:p", {"params": params, "run": ["true", "$#n#$", "$#word#$"]})
    words = ["--sweep.n=-1..0", "--sweep.word=1..3", "--sweep.env.X=7..8", "--repetitions=1"]
    points = cli.json("benchmark", "program:p", *words)["points"]
    assert [list(each["params"].values()) for each in points] == [
        [n, "1..3", x] for n in (-1, 0) for x in "78"
    ]
    assert (
        "more than 10,000" in cli.fails("benchmark", "program:p", "--sweep.n=1..99999999999").stderr
    )
    assert "backwards" in cli.fails("benchmark", "program:p", "--sweep.n=3..1").stderr


def test_an_editable_install_of_the_checkout_is_refused(cli):
    project = Checkout(cli, {"src/own.py": ""})
    venv.create(cli.home / "venv", symlinks=True)
    (packages,) = cli.home.glob("venv/lib/*/site-packages")
    (packages / "__editable__.own.pth").write_text(f"{project.path}/src\n")
    cli.env["PATH"] = f"{cli.home}/venv/bin:{cli.env['PATH']}"
    assert "live checkout" in project.fails(*GATE, "--", "python", "-c", "import own").stderr


def test_a_removed_program_is_listed_and_what_meets_nothing_is_an_error(cli):
    project = suite(cli, TIMES, "  gone: {run: ['true']}\n")
    project.write({"ck.yaml": SUITE_YAML})
    (gone,) = project.json(*GATE, "--repetitions=6")["comparison"]["unpaired"]
    assert (gone["subject"], gone["reason"]) == ("program:gone", "only in the old")
    assert "no case matches zzz" in project.fails("benchmark", "--cases=load,zzz").stderr
    project.write({"ck.yaml": SUITE_YAML + "    thresholds: {load: {byts: 10}}"})
    said = project.fails("benchmark", "--repetitions=1").stderr
    assert "names byts" in said and "100% or more" in said
