"""What a repetition costs beside hyperfine, and how often a program differs from itself.

python tests/benchmarks/experiments.py [--trials=40]
"""

import argparse
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ck

CK = [sys.executable, "-m", "ck"]


def call(*words):
    result = ck.access(list(words))
    assert result["return"] == 0, result["error"]
    return result


def process(*argv):
    """The seconds and peak megabytes of a command, which must succeed."""
    started = time.perf_counter()
    child = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, argv
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def overhead(more=2000, rounds=9):
    """What further repetitions add to a whole command, so that its start does not count."""
    tools = {
        "ck": lambda count: [*CK, "benchmark", f"--repetitions={count}", "--", "true"],
        "hyperfine": lambda count: ["hyperfine", "-N", f"--runs={count}", "true"],
    }
    costs = {name: [] for name in tools}
    for _ in range(rounds):
        for name, command in tools.items():
            few, many = (process(*command(count))[0] for count in (10, 10 + more))
            costs[name].append((many - few) / more * 1000)
    ours, theirs = map(statistics.median, costs.values())
    print(f"a repetition: {ours:.2f} ms, hyperfine {theirs:.2f} ms ({ours / theirs:.2f}x)")


def agreement(home, rounds=9):
    ratios = []
    for _ in range(rounds):
        (point,) = call("benchmark", "--repetitions=50", "--", "sleep", "0.01")["points"]
        process("hyperfine", "-N", "--runs=50", f"--export-json={home}/h.json", "sleep 0.01")
        theirs = json.loads(Path(home, "h.json").read_text())["results"][0]["median"]
        ratios.append(point["statistics"]["execution_time"]["median"] / theirs)
    print(f"a 10 ms command's median over hyperfine's: {statistics.median(ratios):.3f}")


def many_cases(home, count=10_000):
    text = (
        "import json, random; json.dump({'cases': [{'name': f'case/{n}', 'execution_time': "
        f"random.gauss(1, 0.03)}} for n in range({count})]}}, open('cases.json', 'w'))"
    )
    meta = json.dumps({"run": [sys.executable, "-c", text], "results": "cases"})
    call("add", "program:many", f"--dict={meta}")
    for name in ("old", "new"):
        process(*CK, "benchmark", "program:many", f"--record_uoa={name}")
    files = [f"--markdown={home}/m.md", f"--junit={home}/j.xml"]
    seconds, megabytes = process(*CK, "compare", "experiment:old", "experiment:new", *files)
    print(f"comparing {count:,} cases: {seconds:.1f} s, {megabytes:.0f} MB")


def drift(trials):
    call("add", "program:real", "--template=c")
    benchmark = ("benchmark", "program:real", "--minimize=work_ms")
    apart = together = 0
    for trial in range(trials):
        for side in "ab":
            call(*benchmark, f"--record_uoa={side}{trial}")
        pair = (f"experiment:{side}{trial}" for side in "ab")
        apart += call("compare", *pair, "--minimize=work_ms")["points"][0]["verdict"] != "same"
        comparison = call(*benchmark, "--against=program:real")["comparison"]
        together += comparison["points"][0]["verdict"] != "same"
    print(f"differs from itself: {apart} of {trials} apart, {together} of {trials} with --against")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    arguments = parser.parse_args()
    logging.getLogger("ck").setLevel(logging.ERROR)  # else each trial warns of noise
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(CK_REPOS=f"{home}/CK", CK_TOOLS=f"{home}/CK-TOOLS")
        overhead()
        agreement(home)
        many_cases(home)
        drift(arguments.trials)
