"""Checkouts with a ck.yaml, as teams have them."""

import json
import textwrap

from support import git

# Reports the times that times.txt lists, with a little noise, and logs what it was asked for.
SUITE = """
import json, os, random, sys
rows = [line.rsplit(" ", 1) for line in open(sys.argv[1]).read().splitlines()]
wanted = os.environ.get("CK_CASES", "").splitlines()
with open(os.path.expanduser("~/asked"), "a") as log:
    print(json.dumps(wanted), file=log)
cases = []
for name, value in rows:
    value, _, spread = value.partition("~")
    if value == "error":
        cases.append({"name": name, "error": "wrong answer"})
    elif not wanted or name in wanted:
        noise = 1 + random.uniform(-1, 1) * float(spread or 0.001)
        cases.append({"name": name, "execution_time": float(value) * noise, "bytes": 64 * noise})
json.dump({"cases": cases, "units": {"bytes": "B"}, "minimize": ["bytes"]}, open("cases.json", "w"))
"""
SUITE_YAML = """\
programs:
  suite:
    run: ["$#python#$", -IS, "$#src_path#$suite.py", "$#src_path#$times.txt"]
    results: cases
"""


class Checkout:
    """A git repository in which a `Cli` runs."""

    def __init__(self, cli, files, name="team's project"):
        self.cli, self.path = cli, cli.home / name
        self.write(files)
        git(self.path, "init")
        self.commit()

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def commit(self, files=None, message="A change"):
        self.write(files or {})
        git(self.path, "add", "-A")
        git(self.path, "commit", "--allow-empty", "-m", message)
        return git(self.path, "rev-parse", "HEAD")

    def ok(self, *words, **options):
        return self.cli.ok(*words, **{"cwd": self.path} | options)

    def fails(self, *words, **options):
        return self.cli.fails(*words, **{"cwd": self.path} | options)

    def json(self, *words, **options):
        return self.cli.json(*words, **{"cwd": self.path} | options)

    def failure(self, action, *words, **options):
        return json.loads(self.fails(action, "--out=json", *words, **options).stdout)


def suite(cli, times, more=""):
    return Checkout(cli, {"ck.yaml": SUITE_YAML + more, "suite.py": SUITE, **listed(times)})


def listed(times):
    return {"times.txt": "".join(f"{name} {value}\n" for name, value in times.items())}


def by_case(points):
    return {point["params"]["case"]: point for point in points}


def verdicts(result):
    points = result.get("comparison", result)["points"]
    return {name: point["verdict"] for name, point in by_case(points).items()}
