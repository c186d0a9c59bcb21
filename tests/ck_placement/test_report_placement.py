"""A placement's recording, and its report as a browser shows it."""

import contextlib
import json
import math
from functools import partial

import pytest

import ck
from browser import column, visit
from ck_experiment.records import experiments
from ck_experiment.report.charts import COLOURS
from ck_placement.record import Candidate, SearchResult, record
from ck_placement.simulator import Simulator
from ck_placement.throughput import throughput
from placement_graphs import graph, layered_graph, node, problem_of

AWKWARD = '<b>$x^$ & "é"'


@pytest.fixture
def report(browser, tmp_path):
    with contextlib.ExitStack() as pages:

        def opened():
            file = tmp_path / "report.html"
            result = ck.access(["report", "experiment:placed", f"--file={file}"])
            assert result["return"] == 0, result
            return pages.enter_context(visit(browser, file.as_uri()))

        yield opened


def recorded(document, *, objective="step_time", best="split", history=(9, 7), measured=((), ())):
    """Everything on the first device, against each half on an accelerator."""
    problem = problem_of(document)
    cost = (
        Simulator(problem).step_time if objective == "step_time" else partial(throughput, problem)
    )
    count, names = len(problem.groups), [device.name for device in problem.devices]
    single = (names.index("cpu0"),) * count
    split = tuple(names.index(f"acc{2 * group // count}") for group in range(count))
    candidates = {
        "single": Candidate(single, cost(single), measured[0], is_baseline=True),
        "split": Candidate(split, cost(split), measured[1]),
        "crammed": Candidate((), math.inf, is_baseline=True, error="does not fit"),
    }
    outcome = SearchResult(problem, objective, "rl", 3, candidates, best, history)
    return record(ck.Context(), "placed", outcome, "graph:demo")


def chain(name="conv"):
    return graph([node(0, name=name), node(1), node(2), node(3)], [(0, 1, 1), (1, 2, 1), (2, 3, 1)])


def figure(page, title):
    return page.locator("figure", has=page.get_by_role("img", name=title, exact=True))


def dots(page, device):
    """How many of the graph's marks have a device's colour."""
    return (
        figure(page, "Graph by device").locator(f"svg:visible [style*='{COLOURS[device]}']").count()
    )


def test_each_candidate_is_a_point_with_its_prediction_and_measurements():
    entry = recorded(chain(), measured=((50, 52), (8,)))
    single, split, crammed = experiments.read_points(ck.Context(), entry)
    assert (single.values("predicted"), single.values("step_ms")) == ([40], [50, 52])
    assert split.params == {
        "placement": "split",
        "objective": "step_time",
        "strategy": "rl",
        "seed": 3,
    }
    assert "does not fit" in crammed.error
    assert (split.recording.kind, split.recording.goal.name) == ("placement", "step_ms")


def test_report_shows_the_graph_the_timeline_and_predicted_beside_measured(report):
    recorded(chain(AWKWARD), history=(math.inf, 9, math.inf, 7), measured=((49, 50, 60), (8,)))
    page = report()
    assert sorted(dots(page, device) for device in range(3)) == [0, 2, 2]
    assert AWKWARD in figure(page, "Graph by device").locator("svg text").all_text_contents()
    assert "copies" in figure(page, "Timeline: split").inner_text()
    assert "did not fit" in figure(page, "Learning curve").inner_text()
    assert page.locator(".tiles b").all_text_contents() == ["8 ms", "-84.0%", "2 of 3"]
    table = page.locator("table", has_text="predicted ms")
    assert column(table, "placement") == ["split", "single"]
    assert column(table, "error") == ["-25.0%", "-20.0%"]
    assert column(page.locator("details table", has_text="name"), "name")[0] == AWKWARD


def test_large_graph_is_drawn_in_groups_with_the_loads_of_throughput(report):
    entry = recorded(layered_graph(0, 500), objective="throughput", history=range(10**5, 0, -1))
    page = report()
    assert 60 <= sum(dots(page, device) for device in range(5)) <= 130
    assert "acc1: 500 operations" in figure(page, "Graph by device").inner_text()
    assert page.locator("figcaption b").all_text_contents()[:2] == [
        "Device loads: split",
        "Device loads: single",
    ]
    assert "100,000 evaluations" in figure(page, "Learning curve").inner_text()
    assert sum(file.stat().st_size for file in entry.path.rglob("*.jsonl")) < 200_000


def test_report_says_when_one_device_is_best_and_survives_a_damaged_recording(report):
    [path] = recorded(chain()).path.rglob("*.jsonl")
    header, *rest = path.read_text().splitlines(keepends=True)
    path.write_text("".join([json.dumps(json.loads(header) | {"details": {}}), "\n", *rest]))
    recorded(graph([node(0, cpu=1, acc=2)]), best="single", history=())
    recorded(graph([node(0, cpu=1, acc=2)]), best="split")
    text = report().inner_text("body")
    assert "One device is best: cpu0." in text
    assert "This is what rl found. The baseline single is better." in text
    assert "damaged" in text


def test_a_long_graph_names_the_slowest_operation_of_each_column(report):
    nodes = [*(node(n, name=f"step{n}", acc=2) for n in range(20)), node(20, name="aside")]
    recorded(graph(nodes, [(0, 20, 1), *((n, n + 1, 1) for n in range(19))]))
    names = figure(report(), "Graph by device").locator("svg text").all_text_contents()
    assert "step1" in names and "aside" not in names


def test_the_headline_is_the_latest_search_and_says_why_it_wins(report):
    recorded(chain(), objective="throughput")
    recorded(chain())
    page = report()
    assert page.locator(".tiles").first.locator("dd").all_text_contents() == [
        "6 time units predicted",
        "-85.0% which takes 40 time units",
        "2 of 3 ",
    ]
    assert (
        "add up to 4, of which 2 on acc0, and all devices wait for 2."
        in figure(page, "Timeline: split").inner_text()
    )
    assert "add up to 40, of which 40 on cpu0" in figure(page, "Timeline: single").inner_text()
    assert "runs for 2 and copies for 1 " in figure(page, "Device loads: split").inner_text()
    assert "1 baseline cannot hold or run this graph" in page.inner_text("main")
    assert page.locator(".bad").count() == 0


def test_a_recording_by_the_first_release_has_only_its_own_timeline(report):
    [path] = recorded(chain()).path.rglob("*.jsonl")
    header, *rest = path.read_text().splitlines(keepends=True)
    older = json.loads(header)
    del older["details"]["rival"]
    path.write_text("".join([json.dumps(older), "\n", *rest]))
    page = report()
    assert [figure(page, f"Timeline: {name}").count() for name in ("split", "single")] == [1, 0]
    assert "-85.0%" in page.inner_text(".tiles")
