"""Results over commits: filling in the past, its steps, and bisection."""

import csv
import json

import pytest

from browser import visit
from ck_experiment.provenance.commits import link_prefix
from ck_repo import Git
from projects import SUITE_YAML, Checkout, listed, suite
from recordings import over_commits
from subjects import recorded
from support import git, snapshot

QUICK = ("--repetitions=1", "--warmups=0")


def grown(cli, costs):
    """A project with a commit for each cost of the case `store`. `None` does not run."""
    project = suite(cli, {"load": 1, "store": 1})
    texts = (
        {"times.txt": "broken"} if c is None else listed({"load": 1, "store": c}) for c in costs
    )
    return project, [project.commit(text, f"Change {n}") for n, text in enumerate(texts)]


def state(project):
    return snapshot(project.path), git(project.path, "status", "--short")


def test_the_past_is_filled_in_once_and_its_step_is_found_and_accepted(cli):
    project, commits = grown(cli, [1, 1, None, 1, 1, 1.5, 1.5, 1.5])
    project.write({"times.txt": "uncommitted"})
    before = state(project)
    result = project.json("benchmark", f"--commits={commits[0]}..", "--every=2", *QUICK)
    assert [point["commit"] for point in result["points"][::2]] == commits[1::2]
    result = project.json("benchmark", "--commits=HEAD~8..HEAD", *QUICK)
    assert list(result["skipped"]) == [commits[2]]
    assert project.json("benchmark", "--commits=HEAD~8..HEAD", *QUICK) == result
    assert len(recorded(cli.repos)) == 8
    assert state(project) == before

    (step,) = project.failure("history", "experiment:suite", "--fail_on_regression")["steps"]
    assert (step["params"], step["commit"]) == ({"case": "store"}, commits[5])
    assert step["interval"][0] < 1.5 < step["interval"][1]
    shown = project.ok("history", "experiment:suite").stdout
    assert "▁▁·▁▁███" in shown and "Change 5" in shown
    assert commits[5][:8] in project.fails("history", "experiment:suite", "--accept=HEAD").stderr
    project.ok("history", "experiment:suite", "--accept=HEAD~2")
    assert (
        project.json("history", "experiment:suite", "--fail_on_regression")["steps"][0]["status"]
        == "accepted"
    )
    assert [file.stem[:40] for file in cli.repos.rglob("accepted/*")] == [commits[5]]
    latest = project.json("show", "experiment:suite", "--where.recording=latest")["points"]
    assert {point["commit"] for point in latest} == {commits[-1]}
    assert "no repository here" in cli.fails("history", "experiment:suite").stderr


def test_the_commit_is_a_column_and_a_filter_that_yields_to_a_parameter(cli):
    project, commits = grown(cli, [1, 2])
    project.ok("benchmark", "--against=HEAD~", *QUICK)
    points = project.json("show", "experiment:suite", f"--where.commit={commits[0][:7]}")["points"]
    assert [(p["commit"], p["dirty"]) for p in points] == [(commits[0], False)] * 2
    project.write(listed({"load": 3}))
    project.ok("benchmark", *QUICK)
    assert f"{commits[1][:8]}+" in project.ok("show", "experiment:suite").stdout
    rows = csv.DictReader(project.ok("export", "experiment:suite").stdout.splitlines())
    assert sorted(row["commit"] for row in rows) == sorted([commits[0]] * 2 + [commits[1]] * 3)

    project.commit(
        {"ck.yaml": "programs: {p: {run: [echo, $#commit#$], params: {commit: {default: x}}}}"}
    )
    project.ok("benchmark", *QUICK)
    head = git(project.path, "rev-parse", "HEAD")
    assert project.json("show", "experiment:p", "--where.commit=x", f"--where.ck.commit={head}")[
        "points"
    ]
    (row,) = csv.DictReader(project.ok("export", "experiment:p").stdout.splitlines())
    assert (row["commit"], row["ck.commit"]) == ("x", head)


@pytest.fixture
def line(cli):
    """A repository of 24 commits, whose dates run backwards."""
    project = Checkout(cli, {"file": ""})
    for number in range(23):
        git(project.path, "commit", "--allow-empty", "-m", number, f"--date={2030 - number}-01-01")
    return project, git(project.path, "rev-list", "--reverse", "HEAD").split()


def steps_of(project, *words):
    result = json.loads(
        project.cli.run("history", "experiment:e", "--out=json", *words, cwd=project.path).stdout
    )
    return result, [(step["commit"], step["status"]) for step in result.get("steps", ())]


def test_an_undone_step_and_an_outlier_pass_and_a_partly_undone_one_does_not(line):
    project, commits = line
    over_commits("e", commits, {"a": [1] * 8 + [1.5] * 8 + [1] * 8, "b": [1] * 23 + [9]})
    result, steps = steps_of(project, "--fail_on_regression")
    assert (result["return"], steps) == (0, [(commits[8], "undone"), (commits[16], "")])
    assert steps_of(project, "--fail_on_regression", "--revision=HEAD~9")[0]["return"] == 1
    over_commits("e", commits[16:], {"a": [1.2] * 8}, at=100)
    result, steps = steps_of(project, "--fail_on_regression")
    assert (result["return"], steps[0]) == (1, (commits[8], "open"))
    assert steps_of(project, "--fail_on_regression", "--min_effect=0.6")[0]["return"] == 0
    assert steps_of(project, "--maximize=execution_time")[1][0] == (commits[16], "open")


def test_each_kind_of_machine_has_its_series_and_a_new_toolchain_is_named(line):
    project, commits = line

    def circumstances(number):
        machine = {"name": f"runner-{number}", "cpu": "Zen", "cores": 2}
        return {"machine": machine, "toolchain": "gcc 12" if number < 12 else "gcc 13"}

    over_commits("e", commits, {"a": [1] * 12 + [1.3] * 12}, circumstances)
    slow = {"machine": {"name": "old", "cpu": "Atom", "cores": 2}}
    over_commits("e", commits[::3], {"a": [5] * 4 + [7] * 4}, lambda _: slow, at=100)
    result, _ = steps_of(project)
    assert [(each["machine"], each["commits"]) for each in result["series"]] == [
        ("Atom, 2 cores", 8),
        ("Zen, 2 cores", 24),
    ]
    found = [(step["since"], step["commit"], step["cause"]) for step in result["steps"]]
    assert found == [
        (commits[9], commits[12], ""),
        (commits[11], commits[12], "toolchain: gcc 12 -> gcc 13"),
    ]
    assert f"{commits[9][:8]}..{commits[12][:8]}" in project.ok("history", "experiment:e").stdout


def test_a_gate_that_cannot_judge_a_history_fails(line):
    project, commits = line
    entry = over_commits("e", commits[:3], {"a": [1] * 3})
    assert "four commits" in steps_of(project, "--fail_on_regression")[0]["error"]
    over_commits("e", commits[3:], {"a": [1] * 21}, at=100)
    assert steps_of(project, "--fail_on_regression")[0]["return"] == 0
    assert "no point has a characteristic" in steps_of(project, "--minimize=nothing")[0]["error"]
    git(project.cli.home, "clone", "--depth=6", project.path.as_uri(), "shallow")
    said = project.fails(
        "history", "experiment:e", "--fail_on_regression", cwd=project.cli.home / "shallow"
    ).stderr
    assert "git fetch --unshallow" in said
    (entry.path / "results/29990101-000000000-0.jsonl").touch()
    assert "is empty" in steps_of(project, "--fail_on_regression")[0]["error"]


def test_an_acceptance_does_not_cover_a_larger_step_that_comes_after(line):
    project, commits = line
    over_commits("e", commits[:8], {"a": [1] * 6 + [1.2] * 2})
    project.ok("history", "experiment:e", f"--accept={commits[6]}", "--fail_on_regression")
    over_commits("e", commits[8:13], {"a": [3] * 5}, at=100)
    assert steps_of(project, "--fail_on_regression")[0]["return"] == 1


@pytest.mark.parametrize(
    ("times", "provenance", "said"),
    [
        ({"a": [3] * 3}, {"repos": {"ck.yaml": {"diff": "+x"}}}, "with uncommitted changes"),
        ({"a": [3] * 3}, {"machine": {"cpu": "New", "cores": 8}}, "reaches the newest commit"),
        ({"a": [0, 5, 500]}, {}, "zero or less"),
    ],
)
def test_newest_results_that_cannot_be_judged_fail_the_gate(line, times, provenance, said):
    project, commits = line
    over_commits("e", commits[:21], {"a": [1] * 21, "b": [1] * 21})
    over_commits("e", commits[21:], times, lambda _: provenance, at=100)
    assert said in steps_of(project, "--fail_on_regression")[0]["error"]


def test_imported_results_join_the_history(line):
    project, commits = line
    for back, time in enumerate([2, 2.01, 1, 1.01, 1]):
        (file := project.cli.home / "r.json").write_text(
            json.dumps({"cases": [{"name": "a", "execution_time": time}]})
        )
        project.ok("import", "experiment:e", f"--file={file}", f"--commit=HEAD~{back}")
    assert steps_of(project)[1] == [(commits[-2], "open")]


@pytest.mark.parametrize(
    ("url", "prefix"),
    [
        ("git@github.com:team/lib.git", "https://github.com/team/lib/commit/"),
        (
            "https://me:token@git.example.org:8443/a/b.git/",
            "https://git.example.org:8443/a/b/commit/",
        ),
        ("ssh://git@bitbucket.org:22/a/b", "https://bitbucket.org/a/b/commits/"),
        ("/srv/git/lib.git", ""),
        ("file:///srv/lib", ""),
    ],
)
def test_a_commit_links_to_its_forge(tmp_path, url, prefix):
    git(tmp_path, "init")
    git(tmp_path, "remote", "add", "origin", url)
    assert link_prefix(Git(tmp_path)) == prefix


def bisect(project, good, *words):
    done = project.cli.run(
        "bisect",
        f"--good={good}",
        "--bad=HEAD",
        "--out=json",
        "--repetitions=7",
        "--warmups=0",
        *words,
        cwd=project.path,
    )
    return json.loads(done.stdout)


def test_bisect_steps_round_broken_commits_and_touches_nothing(cli):
    project, commits = grown(cli, [1, 1, 1, None, None, 1, 1.1, 1.1])
    project.write({"staged": "", "times.txt": "uncommitted"})
    git(project.path, "add", "staged")
    before = state(project)
    result = bisect(project, commits[0])
    assert (result["return"], result["commit"], result["params"]) == (
        0,
        commits[6],
        {"case": "store"},
    )
    assert result["ratio"] == pytest.approx(1.1, abs=0.01)
    assert set(result["skipped"]) <= set(commits[3:5]) and result["skipped"]
    assert state(project) == before
    assert recorded(cli.repos) == []
    assert bisect(project, commits[0], "--cases=load")["outcome"] == "absent"
    assert "cannot be measured" in bisect(project, commits[3])["error"]
    assert "ancestor" in bisect(project, "HEAD")["error"]


@pytest.mark.parametrize(
    ("costs", "outcome", "suspects"),
    [([1 + n / 50 for n in range(8)], "gradual", []), ([1, 1, None, 1.5], "ambiguous", [2, 3])],
)
def test_bisect_names_no_commit_that_it_cannot_show_guilty(cli, costs, outcome, suspects):
    project, commits = grown(cli, costs)
    result = bisect(project, commits[0])
    assert (result["return"], result["outcome"], result["commit"]) == (1, outcome, None)
    assert result["suspects"] == [commits[number] for number in suspects]


def test_bisect_goes_into_a_merged_branch(cli):
    project, (good,) = grown(cli, [1])
    git(project.path, "checkout", "-b", "feature")
    _, guilty, _ = (project.commit(listed({"load": 1, "store": cost})) for cost in (1, 2, 2))
    git(project.path, "checkout", "main")
    project.commit({"ck.yaml": SUITE_YAML + "# a note"})
    git(project.path, "merge", "feature", "-m", "Merge")
    assert bisect(project, good)["commit"] == guilty


def test_bisect_follows_the_way_from_a_good_commit_on_a_merged_branch(cli):
    project, _ = grown(cli, [2])
    git(project.path, "checkout", "-b", "feature")
    good = project.commit(listed({"load": 1, "store": 1}))
    git(project.path, "checkout", "main")
    for number in range(4):
        project.commit({"notes": str(number)})
    git(project.path, "merge", "feature", "-m", "Merge")
    guilty = project.commit(listed({"load": 1, "store": 2}))
    assert bisect(project, good)["commit"] == guilty


def test_bisect_looks_past_a_slowdown_that_was_reverted(cli):
    project, commits = grown(cli, [1, 1, 1, 3, 3, 1, 1, 1.2, 1.2])
    assert bisect(project, commits[0])["commit"] == commits[7]


def test_bisect_finds_what_grew_a_built_programs_memory(cli):
    source = (
        "#include <stdlib.h>\n#include <string.h>\nint main() {{ memset(malloc({0}), 1, {0}); }}"
    )
    files = {
        "Makefile": "CFLAGS = -fno-builtin\np: p.c",
        "ck.yaml": "programs: {p: {build: {system: make}, target_file: p}}",
    }
    project = Checkout(cli, files)
    commits = [project.commit({"p.c": source.format(size << 20)}) for size in (9, 9, 30, 30)]
    assert bisect(project, commits[0], "--minimize=peak_memory_mb")["commit"] == commits[2]


@pytest.mark.parametrize("width", [1280, 390])
def test_the_report_leads_with_the_regression_and_links_its_commit(line, browser, width):
    project, commits = line
    git(project.path, "remote", "add", "origin", "git@example.org:team/lib.git")
    odd = "<b>slow</b>"
    over_commits("e", commits, {"flat": [1e-3] * 24, odd: [1e-3] * 12 + [1.5e-3] * 12})
    project.ok("report", "experiment:e", "--file=../r.html")
    size = {"width": width, "height": 800}
    with visit(browser, (project.cli.home / "r.html").as_uri(), viewport=size) as page:
        section = page.locator("section").first
        assert section.locator("h2").inner_text() == "History"
        link = section.locator(".tiles a")
        assert link.get_attribute("href") == f"https://example.org/team/lib/commit/{commits[12]}"
        assert link.bounding_box()["y"] < 400
        assert section.locator("figcaption b").all_text_contents() == [odd, "flat"]
        assert [chart.locator(".step").count() for chart in section.locator("svg").all()] == [1, 0]
        assert section.locator("svg text").first.bounding_box()["height"] >= 10
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "has no history" in project.cli.ok("report", "experiment:e").stderr
