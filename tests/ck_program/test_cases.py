"""The cases of real benchmarking tools, their counts, and their files."""

import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ck_program import Case, Selection
from projects import Checkout, by_case, verdicts
from support import Cli, require

GOOGLE = """
#include <benchmark/benchmark.h>
#include <cmath>
#include <cstring>
#include <unistd.h>
#include <vector>
static void spin(benchmark::State &state) {
    for (auto _ : state) {
        state.PauseTiming();
        for (int i = 0; i < 300000; i++) benchmark::DoNotOptimize(i);
        state.ResumeTiming();
        for (int i = 0; i < state.range(0) * SCALE * 10; i++) benchmark::DoNotOptimize(i);
    }
    state.SetBytesProcessed(state.iterations());
    state.counters["undefined"] = NAN;
}
static void nap(benchmark::State &state) { for (auto _ : state) usleep(2000); }
static void hoard(benchmark::State &state) {
    for (auto _ : state) { std::vector<char> all(50 << 20, 1); benchmark::DoNotOptimize(all[9]); }
}
static void broken(benchmark::State &state) { state.SkipWithError("no input"); }
BENCHMARK(spin)->Arg(100)->Name("spin<a, b>");
BENCHMARK(nap)->Unit(benchmark::kMillisecond)->Repetitions(3)->Iterations(2);
BENCHMARK(hoard);
BENCHMARK(broken);
BENCHMARK_MAIN();
"""
SPIN, NAP = "spin<a, b>/100", "nap/iterations:2/repeats:3"
GOOGLE_YAML = """
programs:
  suite:
    source_files: [suite.cc]
    link_flags: [-lbenchmark, -pthread]
    run: ["$#BIN_FILE#$", --benchmark_min_time=0.001]
    results: google-benchmark
    min_effect: 0.03
"""
PYTEST = """
import time, pytest
@pytest.mark.parametrize("ms", [1, 3])
def test_nap(benchmark, ms):
    benchmark.pedantic(time.sleep, [ms / 1000], rounds=3)
def test_wrong(benchmark):
    assert benchmark.pedantic(len, ["ab"]) == 3
def test_twin(benchmark):
    benchmark(len, "")
def test_ordinary():
    assert False
"""


@pytest.fixture(scope="module")
def google(tmp_path_factory):
    require("g++")
    files = {"ck.yaml": GOOGLE_YAML, "suite.cc": GOOGLE.replace("SCALE", "100")}
    return Checkout(Cli(tmp_path_factory.mktemp("google")), files)


def median(point, name="execution_time"):
    return point["statistics"][name]["median"]


def test_google_benchmark_gives_a_sample_for_each_process_and_none_for_an_error(google):
    result = google.failure("benchmark", "--repetitions=2")
    points = by_case(result["points"])
    assert list(points) == [SPIN, NAP, "hoard", "broken"]
    assert points[NAP]["statistics"]["execution_time"]["n"] == 2
    assert median(points[NAP]) >= 0.002 > median(points[NAP], "cpu_time")
    assert set(points[SPIN]["statistics"]) == {"execution_time", "cpu_time", "bytes_per_second"}
    assert points[SPIN]["units"]["bytes_per_second"] == {"unit": "B/s", "better": "more"}
    assert (points["broken"]["error"], points["broken"]["statistics"]) == ("no input", {})


def test_cases_selects_within_the_tool(google):
    done = google.ok("run", "--cases=spin<a, b>/*")
    assert "hoard" not in done.stdout and SPIN in done.stdout
    assert (
        "no case of program:suite matches spin" in google.fails("benchmark", "--cases=spin").stderr
    )
    said = google.fails("benchmark", "--cases=spin*", "--minimize=bytes_per_second").stderr
    assert "--maximize=bytes_per_second" in said


def test_a_cases_memory_is_that_of_a_process_of_its_own(google):
    words = ["--cases=spin*,hoard", "--minimize=peak_memory_mb", "--repetitions=1"]
    points = by_case(google.json("benchmark", *words)["points"])
    assert (
        median(points[SPIN], "peak_memory_mb") < 10 < 50 < median(points["hoard"], "peak_memory_mb")
    )


def test_one_percent_more_instructions_fail_the_gate_and_a_comment_does_not(google):
    require("valgrind")
    gate = ["--against=HEAD", "--fail_on_regression", "--minimize=instructions", "--cases=spin*"]
    google.write({"suite.cc": GOOGLE.replace("SCALE", "100 /* as it was */")})
    assert verdicts(google.json("benchmark", *gate, "--repetitions=1")) == {SPIN: "same"}
    google.write({"suite.cc": GOOGLE.replace("SCALE", "101")})
    result = google.failure("benchmark", *gate, "--repetitions=1")
    google.write({"suite.cc": GOOGLE.replace("SCALE", "100")})
    if "valgrind" in result["points"][0]["counted"]:  # hardware also counts this version's start-up
        assert result["comparison"]["points"][0]["ratio"] == pytest.approx(1.01, abs=0.0005)
        assert verdicts(result) == {SPIN: "worse"}


def test_google_benchmarks_file_is_imported_without_its_aggregates(google, tmp_path):
    files = [tmp_path / name for name in ("a.json", "b.json")]
    binary = google.json("compile")["binary"]
    for file, more in zip(files, ([], ["--benchmark_report_aggregates_only"]), strict=True):
        words = [
            f"--benchmark_out={file}",
            "--benchmark_min_time=0.001",
            "--benchmark_repetitions=3",
        ]
        subprocess.run([binary, *words, *more], check=True, capture_output=True)
    points = by_case(
        google.json("import", "experiment:old", f"--file={files[0]}", files[1])["points"]
    )
    assert list(points) == [SPIN, NAP, "hoard", "broken"]
    assert points[NAP]["statistics"]["execution_time"]["n"] == 2
    assert points[NAP]["statistics"]["execution_time"]["min"] >= 0.002
    assert "repeats" in google.fails("import", "experiment:old", files[0], files[0]).stderr

    text = files[0].read_text()
    faults = {
        text[: len(text) // 2]: "is cut short",
        text.replace('"ms"', '"ticks"'): "unknown unit 'ticks'",
        "": "is empty",
        "[1]": "no known format",
    }
    for content, said in faults.items():
        files[0].write_text(content)
        message = google.fails("import", "experiment:none", f"--file={files[0]}").stderr
        assert said in message and str(files[0]) in message
    google.fails("find", "experiment:none")


def test_pytest_benchmark_names_its_cases_and_gives_a_wrong_one_no_timing(cli):
    text = """
    programs:
      api:
        run: ["$#python#$", -m, pytest, "$#src_path#$tests", --benchmark-max-time=0.01]
        results: pytest-benchmark
    """
    twin = "def test_twin(benchmark):\n    benchmark(len, '')\n"
    project = Checkout(
        cli, {"ck.yaml": text, "tests/test_a.py": PYTEST, "tests/test_b.py": twin, "pytest.ini": ""}
    )
    cases = {case.pop("name"): case for case in project.failure("run")["cases"]}
    twins = {f"tests/test_{letter}.py::test_twin" for letter in "ab"}
    assert set(cases) == {"test_nap[1]", "test_nap[3]", "test_wrong", *twins}
    assert cases["test_nap[3]"]["execution_time"] >= 0.003
    assert "assert 2 == 3" in cases["test_wrong"]["error"] and len(cases["test_wrong"]) == 1
    assert "assert 2 == 3" in project.fails("run", "--cases=test_wrong").stderr
    assert "no case" in project.fails("run", "--cases=nothing").stderr
    (case,) = project.json("run", "--cases=*b.py::*", "--counters=page_faults")["cases"]
    assert case["page_faults"] < 1 and case["peak_memory_mb"] > 5
    assert {path.name for path in project.path.rglob(".*")} == {".git"}


def test_hyperfine_runs_and_each_of_its_times_is_imported(cli, tmp_path):
    words = [require("hyperfine"), "-Ni", "--runs=4", "sleep 0.002", "false"]
    cli.add("program:h", {"run": words, "results": "hyperfine"})
    result = json.loads(cli.fails("run", "program:h", "--out=json").stdout)
    assert result["cases"][0]["execution_time"] >= 0.002
    assert result["cases"][1] == {"name": "false", "error": "it ended with status 1"}
    points = cli.json("import", "experiment:h", f"--file={result['path']}/results.json")["points"]
    assert [p["statistics"].get("execution_time", {}).get("n") for p in points] == [4, None]


def test_the_messages_of_cargo_criterion_are_imported(cli):
    done = {"reason": "benchmark-complete", "id": "g/f", "unit": "ns"}
    done |= {"iteration_count": [10, 20, 30], "measured_values": [50, 120, 900]}
    lines = [json.dumps(done), json.dumps({"reason": "group-complete"})]
    (cli.home / "c.json").write_text("\n".join(lines))
    (point,) = cli.json("import", "experiment:c", "--file=c.json")["points"]
    assert median(point) == pytest.approx(6e-9)


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ('{"cases": [{"name": "a", "execution_time": 1}', "cases.json is cut short"),
        ('{"cases": [{"execution_time": 1}]}', "'name' is missing"),
        ('{"cases": [{"name": "a"}, {"name": "a"}]}', "case a appears twice"),
        ('{"cases": []}', "reported no cases"),
        ('{"cases": [{"name": "a", "execution_time": 0}]}', "which is no time"),
        ('{"cases": [{"name": "a", "execution_time": "1"}]}', "which is no time"),
        (
            '{"cases": [{"name": "a", "execution_time": 1}], "units": {"execution_time": "ticks"}}',
            "unknown unit",
        ),
        ('{"cases": [{"name": "a", "rate": 1}]}', "no number named execution_time"),
    ],
)
def test_a_bad_file_of_our_own_gives_no_timing(shared_cli, tmp_path, document, said):
    (tmp_path / "given").write_text(document)
    (tmp_path / "ck.yaml").write_text(
        "programs: {p: {run: [cp, $#src_path#$given, cases.json], results: cases}}"
    )
    result = json.loads(shared_cli.fails("benchmark", "--out=json", cwd=tmp_path).stdout)
    assert said in result["error"]
    assert not any(point["statistics"] for point in result["points"])


def test_a_count_is_of_one_iteration_or_refused_if_cases_share_a_process(cli):
    require("valgrind")
    source = r"""
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
        long n = getenv("CK_ITERATIONS") ? atol(getenv("CK_ITERATIONS")) : 1;
        for (volatile long i = 0; i < 1000000 + n * 1000; i++) {}
        FILE *file = fopen("cases.json", "w");
        fprintf(file, "{\"cases\": [{\"name\": \"a\", \"execution_time\": 1e-4,"
                      "\"iterations\": %ld}", n);
        fputs(getenv("MORE") ? ", {\"name\": \"b\", \"execution_time\": 1}]}" : "]}", file);
    }"""
    cli.add("program:p", {"source_files": ["p.c"], "results": "cases"}, {"p.c": source})
    (case,) = cli.json("run", "program:p", "--counters=instructions")["cases"]
    assert 3000 <= case["instructions"] <= 12_000
    assert (
        "CK_CASES"
        in cli.fails("run", "program:p", "--counters=instructions", "--env.MORE=1").stderr
    )


NAMES = st.text("ab*?[]().\\|^$+{, <-", min_size=1, max_size=6)


@given(st.lists(NAMES, min_size=1, max_size=4), NAMES)
def test_the_regex_of_names_matches_just_those(names, other):
    selection = Selection(names=names)
    assert bool(re.match(selection.regex, other)) == (other in names)
    assert all(re.match(selection.regex, name) for name in names)
    assert Selection(names[0]).among([Case(names[0])])
