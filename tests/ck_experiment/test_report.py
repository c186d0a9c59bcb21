"""`ck report`, read the way its users read it: in a browser."""

import contextlib
import itertools
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ck
from browser import column, visit
from ck_experiment.records import experiments, recorder
from ck_experiment.records.points import Goal, Point, Recording, point_id
from ck_experiment.report import charts, page

AWKWARD = '</script><b>$x^$ & "é" {{7*7}}'


@pytest.fixture
def report(browser, tmp_path):
    """Writes a report, and opens it."""
    with contextlib.ExitStack() as pages:

        def opened(*words):
            file = tmp_path / "my report.html"
            result = ck.access(["report", *words, f"--file={file}"])
            assert result["return"] == 0, result
            return pages.enter_context(visit(browser, file.as_uri()))

        yield opened


_serial = itertools.count()


def record(name, points, kind="benchmark", **fields):
    entry = experiments.open_experiment(ck.Context(), name)
    recording = Recording.new(kind, "program:demo", **fields)
    vars(recording)["id"] = f"{next(_serial):06}"  # two may be made within a millisecond
    made = [Point(recording, point_id(each["params"]), **each) for each in points]
    recorder.save_recording(entry, recording, made)


def point(params, time=None, size=None, **fields):
    """Seven repetitions within 10% of the time."""
    others = {} if size is None else {"size": size}
    factors = (0.9, 1, 1, 1, 1, 1, 1.1) if time else ()
    samples = [{"execution_time": time * factor, **others} for factor in factors]
    return {"params": params, "samples": samples, "complete": True, **fields}


def section(shown, title):
    return shown.locator("section", has=shown.get_by_role("heading", name=title, exact=True))


def texts(parent, selector):
    return [text.strip() for text in parent.locator(selector).all_text_contents()]


def strokes(figure, colour):
    """The corners of each line of a colour, in the drawing's coordinates, where y grows down."""
    paths = figure.locator(f"g > path[style*='stroke: {colour}']").all()
    numbers = ([float(w) for w in p.get_attribute("d").split() if w not in "ML"] for p in paths)
    return [list(zip(each[::2], each[1::2], strict=True)) for each in numbers]


def test_one_point_gives_only_the_sections_that_have_content(report):
    record("e", [point({"tile": 8}, 2.5)])
    shown = report("experiment:e")
    assert texts(shown, "h2") == ["Results", "Plots", "Provenance"]
    assert texts(section(shown, "Results"), "td") == ["2.5±10.0%", "7"]
    assert "repetition" in texts(shown, "svg text")
    assert "default-src 'none'" in shown.locator("meta[http-equiv]").get_attribute("content")


def test_table_starts_with_the_best_and_sorts_numbers_from_the_keyboard(report):
    times = {9: 20, 100: 3, 10: 100}
    failed = point({"tile": 50}, 1, error="wrong answer")
    record("e", [*(point({"tile": tile}, time) for tile, time in times.items()), failed])
    shown = report("experiment:e")
    table = section(shown, "Results").locator("table")
    assert column(table, "tile") == ["100", "9", "10", "50"]
    assert column(table, "status") == ["best", "", "", "failed"]

    table.get_by_role("button", name="tile").press("Enter")
    assert column(table, "tile") == ["9", "10", "50", "100"]
    table.get_by_role("button", name="execution_time").press("Space")
    shown.keyboard.press("Space")
    assert column(table, "tile") == ["10", "9", "100", "50"]
    assert texts(table, "th[aria-sort=descending]") == ["execution_time"]
    assert texts(section(shown, "Failures"), "td") == ["wrong answer", "1", "tile=50"]


def test_a_numeric_choice_is_the_axis_and_another_gives_the_series(report):
    grid = itertools.product((("gcc", 1), ("clang", 2)), ("4", "1", "2"))
    record("e", [point({"cc": cc, "env.N": n}, slope * int(n)) for (cc, slope), n in grid])
    figure = section(report("experiment:e"), "Plots").locator("figure")
    assert texts(figure, ".legend li") == ["cc=gcc", "cc=clang"]
    assert texts(figure, "svg text")[:4] == ["1", "2", "4", "env.N"]

    *bars, line = strokes(figure, charts.COLOURS[0])
    unit = line[0][1] - line[1][1]
    assert line[1][1] - line[2][1] == pytest.approx(2 * unit)
    assert [(low[1] - high[1]) / unit for low, high in bars] == pytest.approx([0.2, 0.4, 0.8], 1e-4)


def test_emulated_points_are_never_ranked_or_drawn_with_real_ones(report):
    real = [point({"os": "a"}, 5, 1), point({"os": "b"}, 4, 2), point({"os": "c"}, 6, 3)]
    emulated = [point({"os": name}, 1, 1, emulated=True) for name in ("qemu1", "qemu2")]
    record("e", emulated + real)
    shown = report("experiment:e", "--minimize=execution_time,size")
    assert texts(shown, ".tiles dd")[:2] == ["4 os=b", "1 os=a"]
    first, second = section(shown, "Results").locator("table").all()
    assert column(first, "os") == ["b", "a", "c"]
    assert column(second, "status") == ["emulated", "emulated"]
    assert column(section(shown, "Pareto front"), "os") == ["b", "a"]
    figures = shown.locator("figure")
    assert texts(figures.filter(has_text="qemu1"), "b") == [
        "execution_time (emulated)",
        "size (emulated)",
    ]


def test_tuning_follows_the_recorded_goal(report):
    sizes = [point({"n": n}, 1, size) for n, size in enumerate((10, 30, 20, 40))]
    record("e", [*sizes, point({"n": 9}, error="crash")], "autotune", goal=Goal("size", True))
    shown = report("experiment:e")
    assert texts(shown, ".tiles dt")[0] == "Highest size"
    figure = section(shown, "Tuning progress").locator("figure")
    assert texts(figure, ".legend li") == ["4 measurements", "best so far", "1 failed"]
    [line] = strokes(figure, charts.COLOURS[0])
    start, second, best = dict.fromkeys(y for _, y in line)
    assert start - second == pytest.approx(2 * (second - best))


def test_experiments_and_machines_are_told_apart_and_the_latest_result_counts(report):
    record("old", [point({}, 1)], provenance={"machine": {"name": "m1"}})
    record("old", [point({}, 3)], provenance={"machine": {"name": "m1"}})
    record("new", [point({}, 2)], provenance={"machine": {"name": "m2"}})
    table = section(report("experiment:old", "experiment:new"), "Results")
    assert column(table, "experiment") == ["new", "old", "old"]
    assert column(table, "machine") == ["m2", "m1", "m1"]
    assert column(table, "status") == ["best", "", "superseded"]
    latest = section(report("experiment:*", "--where.recording=latest"), "Results")
    assert column(latest, "execution_time") == ["2±10.0%", "3±10.0%"]


def test_provenance_states_what_is_shared_once_and_folds_diffs(report):
    repos = {"lab": {"commit": "abc123", "diff": "-old\n+new\n"}}
    facts = [{"toolchain": name, "repos": repos} for name in ("gcc 12", "clang 14")]
    points = [point({"n": n}, 1, provenance=each) for n, each in enumerate(facts)]
    record("e", points, command="ck benchmark program:demo")
    shown = section(report("experiment:e"), "Provenance")
    assert {"ck benchmark program:demo", "abc123"} < set(texts(shown, "dd"))
    assert column(shown, "toolchain") == ["gcc 12", "clang 14"]
    assert not shown.locator("pre").is_visible()
    shown.locator("summary", has_text="uncommitted changes in lab").click()
    assert shown.locator("pre").inner_text() == "-old\n+new\n"


def test_users_text_stays_text(report):
    fields = {
        "warnings": [AWKWARD],
        "curves": {AWKWARD: [[0, 2], "damaged", [1, 1]]},
        "provenance": {"repos": {AWKWARD: {"diff": AWKWARD}}, "dataset": "\udc80"},
    }
    values = ("$x^$", "</svg><i>", "_日本語")
    points = [point({AWKWARD: value}, 1, **fields) for value in values]
    record("e", [*points, point({AWKWARD: AWKWARD}, error=AWKWARD)], command=AWKWARD)
    shown = report("experiment:e", f"--title={AWKWARD}")
    assert shown.title() == texts(shown, "h1")[0] == texts(shown, "th")[0] == AWKWARD
    assert texts(shown, "pre") == [AWKWARD] * 3
    assert set(values) < set(texts(shown, "svg text"))
    assert texts(section(shown, "Training curves"), "li") == [f"{AWKWARD}={v}" for v in values]
    assert shown.locator("script").count() == 1


@settings(max_examples=8)
@given(st.text(st.characters() | st.sampled_from("$\\<&{")))
def test_any_label_gives_well_formed_svg(label):
    drawn = charts.chart("", lambda axes: charts.fit_axis(axes, "x", f"[{label}]", [1]))
    svg = ElementTree.fromstring(drawn[drawn.index("<svg") : drawn.index("</svg>") + 6])
    assert charts.short(f"[{label}]", 48) in svg.itertext()


def test_five_thousand_points_make_a_small_page_that_sorts_them_all(report, tmp_path):
    grid = itertools.product(range(1, 101), range(1, 51))
    record("e", [point({"a": a, "b": b}, a + b, curves={"loss": [[0, a]]}) for a, b in grid])
    shown = report("experiment:e")
    assert (tmp_path / "my report.html").stat().st_size < 2_000_000
    assert texts(shown, "figcaption b") == ["execution_time by a", "execution_time by b", "loss"]
    assert len(texts(shown, ".legend li")) == 8
    for _ in range(2):
        shown.locator("th").nth(2).dispatch_event("click")
    assert texts(shown, "tbody tr:first-child td")[:2] == ["100", "50"]
    assert shown.locator("tbody tr").count() == 5000


def test_a_diverged_value_costs_only_its_own_chart(report):
    record("e", [point({"n": 1}, 1e-300, 2**64 - 1), point({"n": 2}, 1e300, 2**63)])
    assert texts(report("experiment:e"), "figcaption") == [
        "execution_time these values are too large to draw",
        "size",
    ]


def test_a_plugin_adds_a_section(report, tmp_path, monkeypatch):
    (tmp_path / "counting.py").write_text(
        "from ck import hookimpl\n"
        "from ck_experiment.report.page import Section\n"
        "@hookimpl\n"
        "def ck_report_sections(points):\n"
        "    return [Section('Count', [f'{len(points)} <points>'], order=15)]\n"
    )
    (info := tmp_path / "counting-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: counting\nVersion: 1")
    (info / "entry_points.txt").write_text("[ck]\ncounting = counting\n")
    monkeypatch.syspath_prepend(tmp_path)
    record("e", [point({}, error="no compiler")])
    shown = report("experiment:e")
    assert texts(shown, "h2") == ["Results", "Count", "Failures", "Provenance"]
    assert texts(section(shown, "Count"), ".blocks p") == ["1 <points>"]


def test_blocks_nest_without_being_escaped_twice():
    html = page.folded("<a>", page.table(["x"], [[page.listing("<b>")]]), "<c>")
    assert html.striptags() == "<a> x <b> <c>"
    assert "<pre>" in html


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("experiment:e --minimize=sise", "did you mean size?"),
        ("experiment:e --minimize=size --maximize=size", "both minimize and maximize"),
        ("experiment:e --where.n=2", "no point meets"),
        ("experiment:e experiment:absent", "absent"),
        ("experiment:e program:p", "does not name an experiment"),
        ("experiment:empty", "no results in empty"),
        ("experiment:e --file=.", "not an ordinary file"),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_page(words, message, tmp_path, monkeypatch):
    record("e", [point({"n": 1}, 1, 1)])
    record("empty", [])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.html").write_text("old")
    assert message in ck.access(f"report {words}")["error"]
    assert (tmp_path / "report.html").read_text() == "old"


def test_a_missing_library_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install 'matplotlib>=3.7'" in ck.access("report experiment:e")["error"]


def test_failures_that_differ_only_in_their_hint_are_listed_once(report):
    record("e", [point({"i": i}, error=f"wrong\nhint: see run {i}") for i in (1, 2)])
    cells = texts(section(report("experiment:e"), "Failures"), "td")
    assert cells == ["wrong\nhint: see run 1", "2", "i=1; i=2"]
