"""How often the gate is right, on a Google Benchmark suite of 30 cases.

Each trial commits nothing and edits the source: a comment, so that both sides are built apart, or
the work of one case. Needs libbenchmark-dev and CMake, and valgrind or hardware counters for
--instructions. Every trial is printed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = 30
SUITE = """
#include <benchmark/benchmark.h>
#include <cmath>
#include <map>
#include <string>
#include <vector>

// trial %(trial)d
static volatile int slowed = %(slowed)d, extra_per_mille = %(extra)d;

static void work(benchmark::State &state) {
    const int number = state.range(0);
    const int size = 2000 + (number == slowed ? 2 * extra_per_mille : 0);
    std::vector<unsigned> table(4096, 7);
    std::map<unsigned, int> tree;
    for (unsigned i = 0; i < 256; i++) tree[i * 2654435761u] = i;
    unsigned x = number + 1;
    double y = 1;
    for (auto _ : state) {
        for (int i = 0; i < size; i++) {
            x = x * 1664525 + 1013904223;
            switch (number %% 5) {
            case 0: x ^= x >> 7; break;
            case 1: y = std::sqrt(y + (x & 255)); break;
            case 2: table[x >> 20] += i; break;
            case 3: x += tree.count((i & 255) * 2654435761u); break;
            case 4: x += std::to_string(1000 + (i & 255)).size(); break;
            }
        }
        benchmark::DoNotOptimize(x);
        benchmark::DoNotOptimize(y);
        benchmark::ClobberMemory();
    }
}
BENCHMARK(work)->DenseRange(0, %(last)d);
BENCHMARK_MAIN();
"""
FILES = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(suite CXX)
find_package(benchmark REQUIRED)
add_executable(suite suite.cc)
target_link_libraries(suite benchmark::benchmark)
""",
    "ck.yaml": """programs:
  suite:
    build: {system: cmake}
    run: ["$#build_path#$suite", --benchmark_min_time=0.002]
    results: google-benchmark
""",
}


def write_suite(folder, trial, slowed=-1, extra=0):
    values = {"trial": trial, "slowed": slowed, "extra": extra, "last": CASES - 1}
    (folder / "suite.cc").write_text(SUITE % values)


def gate(folder, options):
    """Whether the gate failed, the cases that it blamed, and all its comparisons."""
    words = ["benchmark", "--against=HEAD", "--fail_on_regression", "--out=json", *options]
    done = subprocess.run([sys.executable, "-m", "ck", *words], cwd=folder, capture_output=True)
    result = json.loads(done.stdout)
    assert result.get("comparison"), result["error"]
    changes = {change["params"]["case"]: change for change in result["comparison"]["points"]}
    return (
        bool(done.returncode),
        [n for n, c in changes.items() if c["verdict"] == "worse"],
        changes,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--instructions", action="store_true", help="plant 1%% instead of 10%%")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"CK_REPOS": f"{scratch}/CK", "CK_TOOLS": f"{scratch}/CK-TOOLS"}
        (folder := Path(scratch, "project")).mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text)
        write_suite(folder, -1)
        git = ["git", "-c", "user.name=ck", "-c", "user.email=ck@example.org"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the suite"]):
            subprocess.run([*git, *words], cwd=folder, check=True)
        options = ["--minimize=instructions", "--repetitions=1"] * arguments.instructions
        alarms = caught = 0
        for trial in range(arguments.trials):
            for slowed in (-1, trial * 7 % CASES):
                write_suite(folder, trial, slowed, 10 if arguments.instructions else 100)
                started = time.monotonic()
                failed, blamed, changes = gate(folder, options)
                planted = changes.get(f"work/{slowed}")
                alarms += failed and not planted
                caught += f"work/{slowed}" in blamed
                what = f"work/{slowed} ratio {planted['ratio']:.3f}" if planted else "identical"
                runs = sum(change["n"][0] for change in changes.values()) / CASES
                cost = f"{runs:.0f} runs a case, {time.monotonic() - started:.0f} s"
                print(f"{trial + 1}: {what}: failed {failed}, blamed {blamed}; {cost}", flush=True)
        print(f"Of {arguments.trials}: {alarms} false alarms, and {caught} slowdowns caught")


if __name__ == "__main__":
    main()
