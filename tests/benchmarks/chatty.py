"""How much ck adds to the time of a program that prints a lot, and what 1 GB of output costs it."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 21
CHATTY = ["seq", "10000000"]
GIGABYTE = ["sh", "-c", "yes 'rate 12.5 GFLOPS, and some more words to fill a line' | head -c 1G"]


def ck(home, *words):
    """The command's result, and its own peak memory in MB."""
    env = os.environ | {"CK_REPOS": f"{home}/CK", "CK_TOOLS": f"{home}/CK-TOOLS"}
    argv = [sys.executable, "-m", "ck", *words, "--out=json"]
    process = subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    result = json.load(process.stdout)
    usage = os.wait4(process.pid, 0)[2]
    assert result["return"] == 0, result
    return result, usage.ru_maxrss / 1024


def add(home, name, **run_time):
    commands = json.dumps({"default": {"run_time": run_time}})
    ck(home, "add", f"program:{name}", f"--dict.run_cmds={commands}")


def bare(home):
    with tempfile.TemporaryFile(dir=home) as file:
        started = time.perf_counter()
        subprocess.run(CHATTY, stdout=file, check=True)
        return time.perf_counter() - started


def main(home):
    add(home, "chatty", argv=CHATTY)
    times = {"bare": [], "ck run": [], "ck benchmark": []}
    for _ in range(ROUNDS):
        times["bare"].append(bare(home))
        result, _ = ck(home, "run", "program:chatty")
        times["ck run"].append(result["characteristics"]["execution_time"])
        ck(home, "clean", "program:chatty")
        result, _ = ck(home, "benchmark", "program:chatty", "--repetitions=1", "--warmups=0")
        times["ck benchmark"].append(result["points"][0]["statistics"]["execution_time"]["median"])
        ck(home, "clean", "program:chatty")
    for name, seconds in times.items():
        ratio = statistics.median(seconds) / statistics.median(times["bare"])
        print(f"{name}: {statistics.median(seconds) * 1000:.1f} ms, {ratio:.2f} of a bare run")
    metrics, checks = {"gflops": r"rate ([\d.]+) GFLOPS"}, [{"lacks": "FAILED"}]
    add(home, "large", argv=GIGABYTE, metrics=metrics, checks=checks)
    print(
        f"1 GB of output, with a metric and a check: {ck(home, 'run', 'program:large')[1]:.0f} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
