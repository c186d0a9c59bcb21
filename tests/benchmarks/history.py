"""How long a large history takes, and how often bisection names the right commit."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments import CK, process

sys.path.insert(0, str(Path(__file__).parent.parent))

WORK = """
int main(void) {
    static unsigned table[4096];
    volatile int rounds = %(rounds)d;
    unsigned x = %(number)d;
    for (int i = 0; i < rounds; i++) x = x * 1664525 + 1013904223, table[x >> 20] += x;
    return table[0] == 1 %(end)s
}
"""


def git(*words):
    identity = ["-c", "user.name=ck", "-c", "user.email=ck@example.org"]
    return subprocess.check_output(["git", *identity, *words], text=True).strip()


def commit():
    git("add", "-A")
    git("commit", "--quiet", "--allow-empty", "--message=A change")
    return git("rev-parse", "HEAD")


def bisections(trials):
    """64 commits of a program of 10 ms: four do not compile, and one adds a tenth to its work."""
    Path("Makefile").write_text("CFLAGS = -O2\nwork: work.c\n")
    Path("ck.yaml").write_text("programs: {work: {build: {system: make}, target_file: work}}")
    right = 0
    for trial in range(trials):
        rng, commits = random.Random(trial), []
        guilty = rng.randrange(2, 64)
        broken = rng.sample([n for n in range(1, 63) if n not in (guilty - 1, guilty)], 4)
        for number in range(64):
            rounds = 8_800_000 if number >= guilty else 8_000_000
            end = "" if number in broken else ";"
            Path("work.c").write_text(WORK % {"rounds": rounds, "number": number, "end": end})
            commits.append(commit())
        started = time.monotonic()
        words = [*CK, "bisect", f"--good={commits[0]}", "--bad=HEAD", "--out=json"]
        result = json.loads(subprocess.run(words, capture_output=True).stdout)
        right += (is_right := result.get("commit") == commits[guilty])
        verdict = "right" if is_right else result.get("error", "wrong")
        print(f"{trial + 1}: {verdict}, {time.monotonic() - started:.0f} s", flush=True)
    print(f"bisect named the commit in {right} of {trials}")


def scale(count, cases, repetitions):
    """One real recording of the cases, copied to each commit with new times and a few steps."""
    from browser import chromium

    rows = [{"name": f"case/{n}", "execution_time": 1} for n in range(cases)]
    Path("made.json").write_text(json.dumps({"cases": rows}))
    text = "programs: {many: {run: [cp, $#src_path#$made.json, cases.json], results: cases}}"
    Path("ck.yaml").write_text(text)
    first = commit()
    process(*CK, "benchmark", f"--repetitions={repetitions}")
    (file,) = Path(os.environ["CK_REPOS"]).glob("local/experiment/many/results/*")
    lines, rng = file.read_text().splitlines(), random.Random(1)
    file.unlink()
    ids = list(dict.fromkeys(json.loads(line)["point"] for line in lines[1:]))
    steps = {name: rng.randrange(20, count - 20) for name in ids[:20]}
    for number in range(count):
        made, name = commit(), f"20260101-{number:09}-00000000"
        levels = {
            each: rng.gauss(1, 0.03) * 1.1 ** (number >= steps.get(each, count)) for each in ids
        }
        with file.with_stem(name).open("w") as copy:
            for line in lines:
                if '"sample"' in line:
                    time_s = levels[line[10:18]] * rng.gauss(1, 0.01)
                    line = line.replace('"execution_time":1.0', f'"execution_time":{time_s}')
                print(line.replace(first, made).replace(file.stem, name), file=copy)
    seconds, megabytes = process(*CK, "history", "experiment:many")
    found = json.loads(subprocess.check_output([*CK, "history", "experiment:many", "--out=json"]))
    print(
        f"history: {seconds:.1f} s, {megabytes:.0f} MB, {len(found['steps'])} steps of {len(steps)}"
    )
    page = Path("report.html").absolute()
    seconds, megabytes = process(*CK, "report", "experiment:many", f"--file={page}")
    with chromium() as browser:
        tab, started = browser.new_page(), time.monotonic()
        tab.goto(page.as_uri())
        tab.screenshot()
        usable = time.monotonic() - started
    size = page.stat().st_size / 1e6
    print(
        f"report: {seconds:.1f} s and {megabytes:.0f} MB to write;",
        f"{size:.1f} MB, drawn in {usable:.1f} s",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--commits", type=int, default=1000)
    parser.add_argument("--repetitions", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(CK_REPOS=f"{home}/CK", CK_TOOLS=f"{home}/CK-TOOLS")
        os.chdir(tempfile.mkdtemp(dir=home))
        git("init", "--quiet")
        if arguments.trials:
            bisections(arguments.trials)
        if arguments.commits:
            scale(arguments.commits, 200, arguments.repetitions)
