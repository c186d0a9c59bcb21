import json

import pytest

from ck_repo.merging.files import merge_values
from support import git

either_side = pytest.mark.parametrize("side", ["local", "remote"])
either_state = pytest.mark.parametrize("committed", [False, True])


@pytest.fixture
def mate(other, remotes, team):
    other.ok("pull", "repo", f"--url={remotes.folder / 'team'}")
    return other


def settle(cli, mate, team, side, committed=False):
    """The conflict's message, once it is settled into a valid repo."""
    mate.ok("push", "repo:team")
    if committed:
        git(team, "add", "--all")
        git(team, "commit", "-m", "Mine")
    error = cli.fails("pull", "repo:team").stderr
    cli.ok("pull", "repo:team", f"--prefer={side}")
    cli.ok("validate", "repo:team")
    assert "alias-" not in error
    return error


def entries(team):
    return sorted(f"{p.parts[-4]}:{p.parts[-3]}" for p in team.glob("*/*/.cm/meta.json"))


@either_state
@either_side
def test_one_of_two_entries_of_a_name_is_taken_whole(cli, mate, team, side, committed):
    for home, name in ((cli, "local"), (mate, "remote")):
        home.add("team:dataset:same", {name: 1})
        (home.repos / "team/dataset/same" / name).write_text(name)
    assert "dataset:same" in settle(cli, mate, team, side, committed)
    assert cli.json("load", "dataset:same")["dict"] == {side: 1}
    assert {path.name for path in (team / "dataset/same").iterdir()} == {".cm", side}
    if side == "remote":
        kept = git(team, "for-each-ref", "--format=%(refname)", "refs/ck/kept")
        assert git(team, "show", f"{kept}:dataset/same/local") == "local"


@either_state
@either_side
def test_of_two_renames_one_remains(cli, mate, team, side, committed):
    cli.ok("mv", "dataset:tiny", "team:dataset:local")
    mate.ok("mv", "dataset:tiny", "team:dataset:remote")
    error = settle(cli, mate, team, side, committed)
    assert "dataset:local" in error and "dataset:remote" in error
    assert entries(team) == [f"dataset:{side}"]


@either_side
@pytest.mark.parametrize(("mover", "name"), [("local", "dataset:new"), ("remote", "note:tiny")])
def test_a_rename_against_an_edit_leaves_one_entry(cli, mate, team, side, mover, name):
    moving, editing = (cli, mate) if mover == "local" else (mate, cli)
    moving.ok("add", "team:module:note")
    moving.ok("mv", "dataset:tiny", f"team:{name}")
    (editing.repos / "team/dataset/tiny/rows.txt").write_text("edited")
    assert name in settle(cli, mate, team, side)
    assert set(entries(team)) == {"module:note", name if side == mover else "dataset:tiny"}


@either_side
def test_names_that_differ_only_in_case_conflict(cli, mate, team, side):
    for home, name in ((cli, "Foo"), (mate, "foo")):
        home.add(f"team:dataset:{name}")
        (home.repos / "team" / f"{name}.txt").write_text(name)
    error = settle(cli, mate, team, side)
    assert "dataset:Foo" in error and "Foo.txt and foo.txt differ only in case" in error
    name = "Foo" if side == "local" else "foo"
    assert entries(team) == [f"dataset:{name}", "dataset:tiny"]
    assert [path.stem for path in team.glob("*.txt")] == [name]


def test_a_module_with_two_uids_keeps_the_entries_of_both(cli, remotes, team):
    def module(name, uid):
        aliases = {".cm/alias-a-note": f"{uid}\n", f".cm/alias-u-{uid}": "note\n"}
        return {**aliases, f"note/{name * 16}/.cm/meta.json": json.dumps({})}

    for name, text in module("a", "1" * 16).items():
        (team / name).parent.mkdir(parents=True, exist_ok=True)
        (team / name).write_text(text)
    remotes.commit("team", module("b", "2" * 16))
    cli.ok("pull", "repo:team", "--prefer=remote")
    assert len(list(team.glob("note/*"))) == 2
    assert not (team / f".cm/alias-u-{'1' * 16}").exists()


@pytest.mark.parametrize("local", [["a"], "a"])
@pytest.mark.parametrize("remote", [["a", "b", "c"], "a,b,c"])
def test_a_removed_tag_stays_removed_however_tags_are_written(local, remote):
    sides = ({"tags": tags} for tags in ("a, b", local, remote))
    assert merge_values(*sides, None) == ({"tags": ["a", "c"]}, [])
