import base64
import http.server
import shutil
import threading
import zipfile
from functools import partial

import pytest

from support import git, snapshot

SECRET = "s3cr3t-t0ken"


def test_two_homes_add_entries_at_the_same_time(cli, other, remotes):
    bare = remotes.empty("team.git")
    homes = {"mine": cli, "theirs": other}
    for name, home in homes.items():
        home.ok("pull", "repo", f"--url={bare}")
        home.add(f"team:dataset:{name}")
    pushes = [home.start("push", "repo:team") for home in homes.values()]
    errors = [push.communicate()[1] for push in pushes]
    assert [push.returncode for push in pushes] == [0, 0], errors
    for home in homes.values():
        home.ok("pull", "repo")
        assert home.ok("ls", "team:dataset:").stdout.split() == ["mine", "theirs"]
        assert home.json("status", "repo:team")["state"] == "clean"


def test_an_unshared_repo_gets_a_remote_without_a_git_identity(cli, other, remotes):
    (cli.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    uid = cli.json("add", "repo:mine")["data_uid"]
    cli.add("mine:dataset:tiny", {"rows": 3})
    assert "--url" in cli.fails("push", "repo:mine").stderr
    bare = remotes.empty("shared.git")
    assert "no identity" in cli.ok("push", "repo:mine", f"--url={bare}", "--message=First").stderr
    assert git(bare, "log", "--all", "--format=%s") == "First"
    assert other.json("pull", "repo", f"--url={bare}")["data_uid"] == uid
    assert other.json("load", "mine:dataset:tiny")["dict"] == {"rows": 3}
    assert not cli.json("push", "repo:mine")["pushed"]


def test_broken_json_is_not_pushed(cli, remotes, team):
    before = git(remotes.folder / "team", "rev-parse", "HEAD")
    (team / "dataset/tiny/.cm/meta.json").write_text('{"a": ')
    assert cli.json("status", "repo:team")["changed"] == ["dataset:tiny"]
    assert "meta.json: line 1" in cli.fails("push", "repo:team").stderr
    assert git(remotes.folder / "team", "rev-parse", "HEAD") == before


class Guarded(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if (
            self.headers["Authorization"]
            == "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
        ):
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="repos"')
        return self.end_headers()

    def log_message(self, *arguments):
        """Keep requests out of the test's output."""


@pytest.fixture
def host(cli, remotes):
    cli.env["no_proxy"] = "127.0.0.1"
    handler = partial(Guarded, directory=remotes.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_credentials_are_used_but_neither_printed_nor_shared(cli, remotes, host):
    git(remotes.make("team"), "update-server-info")
    assert "prompts disabled" in cli.fails("pull", "repo", f"--url=http://{host}/team").stderr
    url = f"http://me:{SECRET}@{host}"
    runs = [
        cli.fails("pull", "repo", f"--url={url}/missing", "--debug"),
        cli.fails("pull", "repo", f"--url=http://{SECRET}@{host}/team", "--out=json"),
        cli.ok("pull", "repo", f"--url={url}/team", "--out=json"),
        cli.ok("pull", "repo"),
        cli.ok("add", "repo:new", f"--url={url}/new"),
        cli.fails("push", "repo:new", "--debug"),
        cli.ok("status", "repo", "--out=json"),
    ]
    assert not [run for run in runs if SECRET in run.stdout + run.stderr]
    holders = {name for name, data in snapshot(cli.repos).items() if SECRET.encode() in data}
    assert holders == {"team/.git/config", "new/.git/config"}


def test_a_repo_from_the_network_cannot_name_a_local_folder(cli, remotes, host):
    dependency = {"repo_uoa": "private", "repo_url": str(remotes.make("private"))}
    git(remotes.make("team", repo_deps=[dependency]), "update-server-info")
    done = cli.fails("pull", "repo", f"--url=http://me:{SECRET}@{host}/team")
    assert "names a local folder" in done.stderr


def test_the_remote_of_another_repo_is_refused_without_a_trace(cli, remotes, team):
    stranger = remotes.make("stranger")
    cli.ok("add", "repo:mine")
    before = snapshot(cli.repos)
    for name in ("team", "mine"):
        done = cli.fails("push", f"repo:{name}", f"--url={stranger}", "--prefer=remote")
        assert "another repo" in done.stderr
    assert snapshot(cli.repos) == before


def test_a_new_repo_never_merges_another_one(cli, remotes):
    cli.ok("add", "repo:mine", f"--url={remotes.make('stranger')}")
    assert "another repo" in cli.fails("pull", "repo:mine", "--prefer=remote").stderr


def test_a_url_is_saved_only_when_the_push_succeeds(cli, remotes, team):
    mirror, before = remotes.empty("mirror"), cli.json("status", "repo:team")
    (team / "dataset/tiny/.cm/desc.json").write_text("{")
    cli.fails("push", "repo:team", f"--url={mirror}")
    (team / "dataset/tiny/.cm/desc.json").unlink()
    assert cli.json("status", "repo:team") == before
    assert cli.json("push", "repo:team", f"--url={mirror}")["pushed"]
    after = cli.json("status", "repo:team")
    assert (after["url"], after["state"]) == (str(mirror), "clean")


@pytest.mark.parametrize("state", ["empty", "untracked", "added"])
def test_a_checkout_inside_an_entry_is_refused(cli, remotes, team, state):
    inner = team / "dataset/tiny/src"
    git(team, "init", inner)
    (inner / "a.c").write_text("")
    if state != "empty":
        git(inner, "commit", "--allow-empty", "-m", "First")
    if state == "added":
        git(team, "add", "--all")
    error = cli.fails("push", "repo:team").stderr
    assert "dataset/tiny/src" in error and "delete the .git" in error
    shutil.rmtree(inner / ".git")
    git(team, "rm", "--cached", "--force", "--ignore-unmatch", inner)
    cli.ok("push", "repo:team")
    assert "src/a.c" in git(remotes.folder / "team", "ls-tree", "-r", "HEAD")


def test_backups_are_neither_pushed_nor_zipped(cli, remotes, team, tmp_path):
    cli.add("team:dataset:data.orig")
    for name in ("meta.json.orig", "meta.json.orig1"):
        (team / "dataset/tiny/.cm" / name).write_text("{")
    cli.ok("push", "repo:team")
    assert cli.json("status", "repo:team")["state"] == "clean"
    cli.ok("zip", "repo:team", f"--file={tmp_path}/a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        zipped = " ".join(archive.namelist())
    for names in (zipped, git(remotes.folder / "team", "ls-tree", "-r", "HEAD")):
        assert "json.orig" not in names and "alias-a-data.orig" in names


def test_what_a_killed_command_left_is_not_pushed(cli, remotes, team):
    git(team, "init", ".ck-incoming/0123")
    for name in (".ck-0123456789ab.tmp", "dataset/tiny/.ck-pull-a_1/out", "dataset/tiny/kept"):
        (team / name).parent.mkdir(exist_ok=True)
        (team / name).touch()
    cli.ok("push", "repo:team")
    names = git(remotes.folder / "team", "ls-tree", "-r", "HEAD")
    assert "kept" in names and ".ck-" not in names
