"""The example in each action's --help works."""

import re
import shutil
import subprocess
import tempfile

import pytest

from ck import Context
from manual import Terminal, check, ck_commands
from serving import MODULE, add_scenario, serving
from support import Cli, script

SET_UP = """
git init --quiet --bare team/benchmarks.git
git init --quiet --bare me/mine.git
ck run program:train-bench --steps=1
for name in train-bench tiles sweep before after; do
    ck benchmark program:train-bench --steps=1 --repetitions=1 --warmups=0 --record_uoa=$name
done
"""
WORK = "git init --quiet w; cd w; touch work.sh; git add .; git commit --quiet -m Start"
POINTS = "ck add dataset:points"
TEAM = "ck add repo:team --url=git@example.org:team/benchmarks.git"

# What an example takes for granted, beyond the set-up that all share.
GIVEN = {
    "ck update": POINTS,
    "ck edit": POINTS,
    "ck ren": POINTS,
    "ck mv": f"{POINTS}; {TEAM}",
    "ck rm": "ck add dataset:tmp-1; ck add dataset:stale --tags=old",
    "ck add repo": """
        ck add repo:benchmarks --path=benchmarks; ck rm repo:benchmarks --force
        ck add repo:sent; ck zip repo:sent --file=team.zip; ck rm repo:sent --all --force""",
    "ck pull repo": f"{TEAM}; ck push repo:team; ck rm repo:team --all --force",
    "ck push repo": f"{TEAM}; ck add team:dataset:points; ck add repo:mine",
    "ck status repo": TEAM,
    "ck zip repo": TEAM,
    "ck rm repo": f"{TEAM}; ck add repo:scratch",
    "ck compare experiment": """
        ck add program:flags --template=c
        ck benchmark program:flags --size=9 --sweep.flags=-O1,-O2""",
    "ck moderate experiment": """
        ck add experiment:crowd; cd "$(ck find experiment:crowd)"
        mkdir mispredictions; echo >mispredictions/07d1e6b3.jpg""",
    "ck init": "mkdir p; cd p; echo 'bench: bench.c' >Makefile",
    "ck import experiment": """echo '{"cases": [{"name": "a"}]}' >results.json""",
    "ck history experiment": f"""{WORK}
        for n in 1 2 3 4; do git commit --quiet --allow-empty -m More; done
        ck benchmark --commits=HEAD~4.. --min_effect=99 --record_uoa=nightly -- sh work.sh""",
    "ck bisect program": f"""{WORK}
        echo 'sleep 0.1' >work.sh; git commit --quiet -am Slower
        git commit --quiet --allow-empty -m More""",
    "ck inspect model": """
        touch net.onnx; cp "$(ck find program:image-classify)/sample.png" photo.jpg""",
    "ck check_numerical program.output": "echo 1.001 >out.txt; echo 1.002 >ref.txt",
}
# Examples' hosts are never contacted: a folder stands for each remote, or the line is only checked.
REMOTES = ("git@example.org:", "https://example.org/")
ONLY_CHECKED = ("ck pull repo:ctuning@ck-env",)
SLOW = ("ck autotune", "ck generate", "ck place", "ck freeze")


def examples():
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CK_REPOS", home)
        patch.setenv("CK_TOOLS", home)
        return {spec.title: spec.example for spec in Context().plugins.actions}


EXAMPLES = examples()
WITH_A_SERVER = ("ck serve", f"ck crowdsource {MODULE}")
CASES = [
    pytest.param(title, marks=[pytest.mark.full] if title.startswith(SLOW) else [])
    for title in EXAMPLES
    if title not in WITH_A_SERVER
]


def with_local_remotes(text):
    for remote in REMOTES:
        text = text.replace(f"--url={remote}", '--url="$HOME"/')
    assert not re.search(r'--(url|server|scheduler)=[^"]', text), "this would contact a host"
    return text


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("examples"))
    terminal = Terminal(cli)
    editor = script(cli.home.parent / "editor", """echo '{"rows": 5}' >"$1" """)
    cli.env["VISUAL"] = str(editor)
    terminal.type(SET_UP)
    add_scenario(cli, "training", {"data/weights.bin": "1234"})
    copy(cli.home, cli.home.parent / "prepared")
    return cli, terminal


@pytest.fixture
def terminal(prepared):
    """The prepared home, back in its first place, since its builds know their paths."""
    cli, terminal = prepared
    shutil.rmtree(cli.home)
    copy(cli.home.parent / "prepared", cli.home)
    return terminal


@pytest.mark.parametrize("title", EXAMPLES)
def test_ck_accepts_the_example_of(title):
    for words in ck_commands(EXAMPLES[title]):
        check(words)


@pytest.mark.parametrize("title", CASES)
def test_the_example_runs_for(title, terminal, request):
    if request.node.get_closest_marker("full"):
        for cache in ("zig_cache", "pocl_cache"):
            terminal.env |= request.getfixturevalue(cache)
    lines = [line for line in EXAMPLES[title].splitlines() if line not in ONLY_CHECKED]
    terminal.type(with_local_remotes("\n".join([GIVEN.get(title, ""), *lines])))


def test_the_examples_of_serve_and_crowdsource_meet_on_a_free_port(cli):
    cli.ok("add", "repo:team")
    add_scenario(cli, "training", {"data/weights.bin": "1234"}, cmd="true")
    cli.ok("mv", f"{MODULE}:training", "team::")
    serve, crowdsource = (EXAMPLES[title] for title in WITH_A_SERVER)
    with serving(cli, *next(ck_commands(serve))[2:], "--port=0") as server:
        assert "http://127.0.0.1:3344" in crowdsource
        listing = Terminal(cli).type(crowdsource.replace("http://127.0.0.1:3344", server.url))
    assert "training" in listing
