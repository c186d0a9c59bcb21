"""The user's own git set-up applies, and nothing that a pull brought runs."""

import shlex
import shutil
import subprocess

import pytest

from support import CK, git, require, script, snapshot

LFS = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
DATA = "dataset/tiny/data.bin"


def configure(cli, *settings):
    for key, value in zip(settings[::2], settings[1::2], strict=True):
        git(cli.home, "config", "--file", cli.home / ".gitconfig", key, value)


def head(folder):
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture(autouse=True)
def _only_own_settings(cli, other):
    cli.env["GIT_CONFIG_NOSYSTEM"] = other.env["GIT_CONFIG_NOSYSTEM"] = "1"


@pytest.fixture
def theirs(cli, other, remotes, team):
    """A second clone of the team's repo. Both homes have Git LFS."""
    for home in (cli, other):
        install = [require("git-lfs"), "install", "--skip-repo"]
        subprocess.run(install, env=home.env, cwd=home.home, check=True)
    other.ok("pull", "repo", f"--url={remotes.folder}/team")
    return other.repos / "team"


def push_data(cli, team, content="one"):
    (team / ".gitattributes").write_text(LFS)
    (team / DATA).write_text(content)
    cli.ok("push", "repo:team")


def test_lfs_data_arrives_by_update_merge_and_clone(cli, other, remotes, team, theirs):
    push_data(cli, team)
    assert "oid sha256" in git(remotes.folder / "team", "show", f"HEAD:{DATA}")
    other.ok("pull", "repo:team")
    assert (theirs / DATA).read_text() == "one"
    push_data(cli, team, "two")
    (theirs / "more.bin").write_text("more")
    git(theirs, "commit", "--allow-empty", "--no-verify", "-m", "Diverge")
    other.ok("push", "repo:team")
    assert (theirs / DATA).read_text() == "two"
    assert other.json("status", "repo:team")["state"] == "clean"
    cli.ok("rm", "repo:team", "--all", "--force")
    assert "pointer" not in cli.ok("pull", "repo:team").stderr
    assert [(team / name).read_text() for name in (DATA, "more.bin")] == ["two", "more"]
    assert not (team / "dev").exists()


def test_a_new_remote_gets_every_version_of_lfs_data(cli, other, remotes, team, theirs):
    push_data(cli, team)
    first = head(team)
    push_data(cli, team, "two")
    other.ok("pull", "repo:team")
    other.ok("push", "repo:team", f"--url={(mirror := remotes.empty('mirror'))}")
    (theirs / "more.bin").write_text("more")
    other.ok("push", "repo:team")
    cli.ok("push", "repo:team", f"--url={mirror}")
    assert (team / "more.bin").read_text() == "more"
    shutil.rmtree(remotes.folder / "team")
    cli.ok("rm", "repo:team", "--all", "--force")
    cli.ok("pull", "repo", f"--url={mirror}", f"--checkout={first}")
    assert (team / DATA).read_text() == "one"


@pytest.mark.parametrize("lacking", ["settings", "program"])
def test_without_lfs_nothing_is_pulled_or_pushed(cli, other, remotes, team, theirs, lacking):
    push_data(cli, team)
    if lacking == "settings":
        (other.home / ".gitconfig").unlink()
    else:
        (tools := other.home / "bin").mkdir()
        (tools / "git").symlink_to(require("git"))
        other.env["PATH"] = str(tools)
    assert "git lfs install" in other.fails("pull", "repo:team").stderr
    assert not (theirs / DATA).exists()
    other.ok("rm", "repo:team", "--all", "--force")
    clone = ("pull", "repo", f"--url={remotes.folder}/team")
    assert "git lfs install" in other.fails(*clone).stderr
    assert "pointers" in other.ok(*clone, env={"GIT_LFS_SKIP_SMUDGE": "1"}).stderr
    (theirs / "more.bin").write_text("more")
    assert "more.bin needs Git LFS" in other.fails("push", "repo:team").stderr


def test_lfs_data_that_the_remote_lacks_fails_the_pull(cli, other, remotes, team, theirs):
    (team / ".lfsconfig").write_text("[lfs]\nskipdownloaderrors = true\n")
    push_data(cli, team)
    shutil.rmtree(remotes.folder / "team/lfs")
    assert "data.bin" in other.fails("pull", "repo:team").stderr
    assert not (theirs / DATA).exists()


@pytest.mark.parametrize("hook", ["pre-commit", "commit-msg", "pre-push"])
def test_an_own_hook_can_refuse_a_push(cli, remotes, team, hook):
    configure(cli, "core.hooksPath", "~/hooks")
    script(cli.home / "hooks" / hook, "echo not today; echo really >&2; exit 1")
    (team / "new.txt").touch()
    before = head(team)
    assert "really" in cli.fails("push", "repo:team").stderr
    assert head(remotes.folder / "team") == before
    assert hook == "pre-push" or head(team) == before


def test_hooks_see_the_commit_and_may_change_it_and_call_ck(cli, remotes, team):
    calls = (
        f"git diff --cached --name-only >list; git add list; {shlex.join(CK)} add team:dataset:x"
    )
    script(team / ".git/hooks/pre-commit", calls)
    script(team / ".git/hooks/commit-msg", 'echo Checked >>"$1"')
    (team / "new.txt").touch()
    cli.ok("push", "repo:team", "--message=Mine")
    assert git(remotes.folder / "team", "show", "HEAD:list") == "new.txt"
    assert git(remotes.folder / "team", "log", "-1", "--format=%B") == "Mine\nChecked"


@pytest.mark.parametrize("way", ["hooks", "../team/hooks", "absolute", "link"])
def test_pulled_hooks_do_not_run_on_push(cli, remotes, team, tmp_path, way):
    for hook in ("pre-commit", "commit-msg", "pre-push"):
        script(remotes.work("team") / "hooks" / hook, f"touch {tmp_path}/ran")
    remotes.commit("team", {})
    if way == "link":
        (team / ".git/hooks/pre-push").symlink_to("../../hooks/pre-push")
    else:
        configure(cli, "core.hooksPath", team / "hooks" if way == "absolute" else way)
    (team / "new.txt").touch()
    assert "not running the hooks" in cli.ok("push", "repo:team").stderr
    assert not (tmp_path / "ran").exists()


def test_a_pulled_attribute_starts_no_filter(cli, remotes, tmp_path):
    configure(cli, "filter.tidy.smudge", "sh tidy.sh", "filter.tidy.clean", "sh tidy.sh")
    files = {".gitattributes": "*.txt filter=tidy\n", "tidy.sh": f"touch {tmp_path}/ran; cat"}
    remotes.make("team", files | {"z.txt": "1"})
    assert "filter tidy was not run" in cli.ok("pull", "repo:team").stderr
    remotes.commit("team", {"z.txt": "2"})
    cli.ok("pull", "repo:team")
    (cli.repos / "team/z.txt").write_text("3")
    cli.ok("status", "repo")
    assert "filter tidy" in cli.fails("push", "repo:team").stderr
    assert not (tmp_path / "ran").exists()
    git(cli.repos / "team", "config", "filter.tidy.clean", "tr 3 4")
    cli.ok("push", "repo:team")
    assert git(remotes.folder / "team", "show", "HEAD:z.txt") == "4"


def test_commits_and_merges_are_signed(cli, remotes, team):
    key = cli.home / "signing"
    subprocess.run([require("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    configure(cli, "commit.gpgsign", "true", "gpg.format", "ssh", "user.signingkey", key)
    git(team, "commit", "--allow-empty", "-m", "Diverge")
    remotes.commit("team", {"theirs.txt": ""})
    (team / "new.txt").touch()
    cli.ok("push", "repo:team")
    for commit in ("HEAD", "HEAD~"):
        assert "SSH SIGNATURE" in git(remotes.folder / "team", "cat-file", "commit", commit)


def test_line_endings_follow_autocrlf_and_arriving_attributes(cli, remotes):
    configure(cli, "core.autocrlf", "true")
    files = {".gitattributes": "*.png binary\n", "rows.txt": "1\n2\n3\n4\n"}
    remotes.make("team", remotes.dataset("tiny", {}) | files)
    cli.ok("pull", "repo:team")
    (rows := cli.repos / "team/rows.txt").write_bytes(b"0\r\n2\r\n3\r\n4\r\n")
    arriving = {".gitattributes": "*.sh eol=lf\n", "a.sh": "a\n", "rows.txt": "1\n2\n3\n5\n"}
    remotes.commit("team", arriving)
    cli.ok("push", "repo:team")
    assert rows.read_bytes() == b"0\r\n2\r\n3\r\n5\r\n"
    assert rows.with_name("a.sh").read_bytes() == b"a\n"
    assert git(remotes.folder / "team", "cat-file", "-s", "HEAD:rows.txt") == "8"
    assert cli.json("status", "repo:team")["state"] == "clean"
    cli.ok("load", "dataset:tiny")


def test_variables_of_a_git_hook_do_not_lead_to_its_repository(cli, other, remotes, tmp_path):
    remotes.make("project", {"mine.txt": ""})
    remotes.make("team", remotes.dataset("tiny", {}))
    project = remotes.work("project")
    before, own = snapshot(project), project / ".git"
    cli.env["GIT_CONFIG_PARAMETERS"] = "'commit.gpgsign=true'"
    cli.env |= {"GIT_DIR": str(own), "GIT_COMMON_DIR": str(own), "GIT_WORK_TREE": str(project)}
    cli.env |= {"GIT_INDEX_FILE": f"{own}/index", "GIT_OBJECT_DIRECTORY": f"{own}/objects"}
    cli.ok("pull", "repo:team")
    cli.ok("add", "repo:new")
    cli.ok("cp", "team:dataset:tiny", "new::copy")
    cli.ok("push", "repo:new", f"--url={remotes.empty('new')}")
    assert snapshot(project) == before
    other.ok("pull", "repo", f"--url={remotes.folder}/new")
    other.ok("load", "dataset:copy")
