"""Print the time and memory of `ck export`, beside a plain script that knows its columns.

    python tests/benchmarks/export.py [--results=100000] [--rounds=3]

The results lie once in ten large recordings, and once in a file each. Every recording has
about 2 kB of provenance. The ratio is the script's time over ck's: above 1, ck is faster.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ck import Context
from ck_experiment.records.experiments import open_experiment, recording_path
from ck_experiment.records.file_format import header_line, point_lines
from ck_experiment.records.points import Point, Recording, point_id

PEER = """
import csv, json, os, sys
with open(sys.argv[2], "w", newline="") as out:
    writer = csv.writer(out)
    for name in sorted(os.listdir(sys.argv[1])):
        with open(f"{sys.argv[1]}/{name}") as file:
            head, *lines = map(json.loads, file)
        for line in lines:
            if "params" in line:
                params = line["params"].values()
            else:
                origin = head["id"], head["time"], head["subject"], line["point"]
                writer.writerow([*origin, *params, *line["sample"].values()])
"""
PROVENANCE = {
    "source": "0" * 16,
    "files": {f"src/file-{number}.c": f"{number:064}" for number in range(16)},
    "toolchain": "gcc 12.2.0",
    "deps": {
        n: {"uid": "1" * 16, "name": n, "version": "1", "options": {"kc": 256}} for n in "abc"
    },
    "machine": {"name": "host", "cpu": "An ordinary processor at 2.50 GHz", "cores": 8},
    "repos": {name: {"commit": "2" * 40, "diff": ""} for name in ("local", "team", "default")},
}


def fill(name, files, points, samples):
    entry, chance = open_experiment(Context(), name), random.Random(0)
    (entry.path / "results").mkdir()
    for _ in range(files):
        recording = Recording.new("benchmark", "program:p", provenance=PROVENANCE)
        lines = [header_line(recording)]
        for number in range(points):
            params = {"tile": number, "threads": 4, "flags": "-O2"}
            names = ("execution_time", "step_ms", "final_loss", "peak_memory_mb")
            measured = [{name: chance.random() for name in names} for _ in range(samples)]
            point = Point(recording, point_id(params), params, samples=measured, complete=True)
            lines += point_lines(point)
        recording_path(entry, recording.id).write_bytes(b"".join(lines))
    return entry


def measure(*argv):
    """Seconds on the clock, seconds of processor, and peak megabytes."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *argv], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(entry, home, rounds):
    export = ["-m", "ck", "export", str(entry), "--quiet"]
    commands = {
        "json and csv by hand": ["-c", PEER, entry.path / "results", home / "peer.csv"],
        "ck, csv": [*export, f"--file={home}/ours.csv"],
        "ck, jsonl": [*export, f"--file={home}/ours.jsonl"],
    }
    turns = [[measure(*argv) for argv in commands.values()] for _ in range(rounds)]
    medians = [
        [*map(statistics.median, zip(*runs, strict=True))] for runs in zip(*turns, strict=True)
    ]
    print(entry)
    for name, (wall_s, cpu_s, peak_mb) in zip(commands, medians, strict=True):
        ratio = medians[0][0] / wall_s
        print(f"  {name:22}{wall_s:6.2f} s {cpu_s:6.2f} s of CPU {peak_mb:5.0f} MB {ratio:5.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(CK_REPOS=f"{home}/CK", CK_TOOLS=f"{home}/CK-TOOLS")
        compare(fill("large-files", 10, options.results // 100, 10), Path(home), options.rounds)
        compare(fill("small-files", options.results, 1, 1), Path(home), options.rounds)


if __name__ == "__main__":
    main()
