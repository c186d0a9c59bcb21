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
from projects import SUITE_YAML, listed, suite

AWKWARD = '</script><b>$x^$ & "é" {{7*7}}'


@pytest.fixture
def report(browser, tmp_path):
    """Writes a report, and opens it."""
    with contextlib.ExitStack() as pages:

        def opened(*words, width=1280):
            file = tmp_path / "my report.html"
            result = ck.access(["report", *words, f"--file={file}"])
            assert result["return"] == 0, result
            return pages.enter_context(
                visit(browser, file.as_uri(), viewport={"width": width, "height": 800})
            )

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
    paths = figure.locator("svg:visible").locator(f"g > path[style*='stroke: {colour}']").all()
    numbers = ([float(w) for w in p.get_attribute("d").split() if w not in "ML"] for p in paths)
    return [list(zip(each[::2], each[1::2], strict=True)) for each in numbers]


def test_one_point_gives_only_the_sections_that_have_content(report):
    record("e", [point({"tile": 8}, 2.5)])
    shown = report("experiment:e")
    assert texts(shown, "h2") == ["Results", "Plots", "Provenance"]
    assert texts(section(shown, "Results"), "td") == ["2.5 s2.25 to 2.75", "7"]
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
    grid = itertools.product((("gcc", 2), ("clang", 1)), ("4", "1", "2"))
    record("e", [point({"cc": cc, "env.N": n}, slope * int(n)) for (cc, slope), n in grid])
    figure = section(report("experiment:e"), "Plots").locator("figure")
    assert texts(figure, ".legend li") == ["cc=clang", "cc=gcc"]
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
    assert texts(shown, ".tiles dd")[:2] == [
        "4 s os=b, 20.0% below os=a",
        "1 os=a, 50.0% below os=b",
    ]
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
    assert texts(shown, ".tiles dt")[:3] == ["Against the defaults", "Best size", "Highest size"]
    assert texts(shown, ".tiles b")[:2] == ["Unknown", "40"]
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
    assert column(table, "experiment") == ["old", "new", "old"]
    assert column(table, "machine") == ["m1", "m2", "m1"]
    assert column(table, "status") == ["", "", "superseded"]
    latest = section(report("experiment:*", "--where.recording=latest"), "Results")
    assert column(latest, "execution_time") == ["2 s1.8 to 2.2", "3 s2.7 to 3.3"]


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
    assert texts(section(shown, "Training curves"), "li") == [
        f"{AWKWARD}={v}" for v in sorted(values)
    ]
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


def timed(params, *times, **fields):
    return {
        "params": params,
        "samples": [{"execution_time": t} for t in times],
        "complete": True,
        **fields,
    }


def case(name, time, **params):
    return point({"case": name, **params}, time, details={"case": name})


def verdicts(shown):
    table = shown.locator("section").first.locator("table")
    return list(zip(column(table, "point"), column(table, "verdict"), strict=True))


def test_two_experiments_lead_with_what_compare_says(report):
    record(
        "old", [case(*each) for each in (("a", 2e-6), ("b", 3e-3), ("c", 1), ("d", 1), ("e", 1))]
    )
    record("new", [case(*each) for each in (("a", 1e-6), ("b", 4e-3), ("c", 2), ("d", 1))])
    shown = report("experiment:old", "experiment:new")
    assert (texts(shown, "h2")[0], texts(shown, ".tiles dd")[0]) == (
        "new against old",
        "2 of 4 most at c",
    )
    assert verdicts(shown) == [
        ("c", "worse"),
        ("b", "worse"),
        ("e", "not comparedonly in the old"),
        ("d", "same"),
        ("a", "better"),
    ]
    table = shown.locator("table").first
    said = ck.access("compare experiment:old experiment:new")["points"]
    assert {f"{each['ratio']:.4g}" for each in said} == set(column(table, "ratio")) - {""}
    assert column(table, "old") == ["1 s", "3 ms", "", "1 s", "2 \u00b5s"]
    assert "best" not in texts(shown, ".badge") and "Lowest" not in shown.inner_text("main")
    assert verdicts(report("experiment:new", "experiment:old"))[0] == ("a", "worse")


def test_experiments_without_a_pair_say_so(report):
    record("old", [case("a", 1)])
    record("new", [case("b", 1)])
    refusal = section(report("experiment:old", "experiment:new"), "Not compared")
    assert "no point was measured on both sides" in refusal.inner_text()


def test_a_benchmark_against_a_revision_keeps_its_verdicts_and_intervals(report, cli, monkeypatch):
    times = {"slower": "1~0.05", "allowed": "1~0.01", "faster": "1~0.05"}
    second = SUITE_YAML.removeprefix("programs:\n").replace("  suite:", "  other:")
    checkout = suite(cli, times, "    thresholds: {allowed: 0.9}\n" + second)
    checkout.write(listed({"slower": "2~0.05", "allowed": "1.5~0.01", "faster": "0.5~0.05"}))
    said = checkout.json("benchmark", "--against=HEAD", "--repetitions=12")["comparison"]["points"]
    intervals = {
        each["params"]["case"]: "{:+.1%} to {:+.1%}".format(*(end - 1 for end in each["interval"]))
        for each in said
        if each["subject"] == "program:suite"
    }
    monkeypatch.setenv("CK_REPOS", str(cli.repos))
    shown = report("experiment:suite")
    found = [(name, verdict.removesuffix("noisy")) for name, verdict in verdicts(shown)]
    assert found == [("slower", "worse"), ("allowed", "same"), ("faster", "better")]
    assert column(shown.locator("table").first, "95% interval") == [intervals[n] for n, _ in found]
    assert "best" not in texts(shown, ".badge")
    one = report("experiment:suite", "--where.case=faster").locator("table").first
    assert column(one, "95% interval") == [intervals["faster"]]
    both = report("experiment:suite", "experiment:other")
    assert texts(both, ".tiles b")[0] == "3 of 6"


def test_overlapping_intervals_tie_and_both_ends_are_shown(report):
    record(
        "e",
        [timed({"n": 1}, 1, 1, 1, 1, 1, 3), timed({"n": 2}, *[2] * 6), timed({"n": 3}, *[4] * 6)],
    )
    shown = report("experiment:e")
    assert texts(shown, ".tiles dd")[0] == "1 s n=1, tied with n=2"
    assert column(section(shown, "Results"), "status") == ["tie", "tie", ""]
    assert column(section(shown, "Results"), "execution_time")[0] == "1 s1 to 3"
    record("once", [timed({"n": 1}, 1), timed({"n": 2}, 2)])
    assert column(section(report("experiment:once"), "Results"), "status") == ["ahead", ""]


def test_each_case_has_its_own_best(report):
    record("e", [case("a", 1, n=1), case("a", 2, n=2), case("b", 40, n=1), case("b", 10, n=2)])
    table = report("experiment:e").locator("table").first
    assert column(table, "point") == ["case=a n=1", "case=b n=2"]
    assert column(table, "margin") == ["50.0% below case=a n=2", "75.0% below case=b n=1"]


def test_numbers_written_as_text_sort_as_numbers(report):
    rates = ("0.5", "10", "0.25", "2")
    record("e", [point({"env.R": r, "n": n}, n + 1 / float(r)) for r in rates for n in range(5)])
    shown, ordered = report("experiment:e"), ["0.25", "0.5", "2", "10"]
    assert texts(shown, ".legend li") == [f"env.R={rate}" for rate in ordered]
    table = section(shown, "Results").locator("table")
    table.get_by_role("button", name="env.R").click()
    assert column(table, "env.R")[::5] == ordered
    record("bars", [point({"flags": f"-r{rate}"}, 1) for rate in rates])
    labels = texts(report("experiment:bars"), "svg text")
    assert [label[2:] for label in labels if label.startswith("-r")] == ordered


@pytest.mark.parametrize("width", [390, 800, 1280])
def test_charts_can_be_read_at_any_width(report, width):
    record("e", [point({"n": n}, n, curves={"loss": [[0, n], [1, 0]]}) for n in (1, 2)])
    shown = report("experiment:e", width=width)
    assert shown.locator("svg:visible").count() == shown.locator("figure").count() == 2
    assert (
        min(text.bounding_box()["height"] for text in shown.locator("svg text:visible").all()) >= 11
    )
    assert shown.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize(("first", "gain"), [(16, "-75.0%"), (8, "Unknown")])
def test_the_defaults_of_a_search_by_the_first_release_come_from_its_program(report, first, gain):
    meta = {"no_compile": "yes", "params": {"tile": {"type": "integer", "default": 16}}}
    uid = ck.access({"action": "add", "cid": "program:demo", "dict": meta})["data_uid"]
    points = [point({"tile": first}, 4), point({"tile": 24 - first}, 2), point({"tile": 32}, 1)]
    record("e", points, "autotune", details={"program_uid": uid})
    assert texts(report("experiment:e"), ".tiles b")[0] == gain


def test_only_a_web_address_becomes_a_link():
    address = 'https://example.org/commit/1?a="b"&c'
    html = page.table(["x"], [[page.Cell("<1>", link=address)]])
    assert (
        '<a href="https://example.org/commit/1?a=&#34;b&#34;&amp;c" rel="noreferrer">&lt;1&gt;</a>'
        in html
    )
    for link in ("javascript:alert(1)//https://a", "//example.org", "git@example.org:a", "http://"):
        assert "<a " not in page.table(["x"], [[page.Cell("1", link=link)]])
