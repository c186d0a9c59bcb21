"""Running git, with nothing switched on that could execute a repo's content."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ck import CkError
from ck_repo.git import urls

INSTALL_HINT = "install git 2.25 or later, as in: sudo apt install git"

_SETTINGS = (
    "core.fsmonitor=",
    "core.splitIndex=false",
    "submodule.recurse=false",
    # Housekeeping takes locks, which would outlive a killed command.
    "gc.auto=0",
    "maintenance.auto=false",
)
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": ":".join(urls.PROTOCOLS),
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
# In a git hook these describe another repository: `git rev-parse --local-env-vars`, and two of a
# server's. GIT_CONFIG_COUNT stays: git never sets it, and CI passes the user's settings in it.
_INHERITED = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE"),
    *("GIT_CONFIG", "GIT_CONFIG_PARAMETERS", "GIT_PREFIX", "GIT_INTERNAL_SUPER_PREFIX"),
    *("GIT_GRAFT_FILE", "GIT_NO_REPLACE_OBJECTS", "GIT_REPLACE_REF_BASE"),
    *("GIT_NAMESPACE", "GIT_QUARANTINE_PATH"),
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}


def is_clone(folder: Path) -> bool:
    """Whether a folder is the top of a git working tree."""
    return (folder / ".git").exists()


class Git(NamedTuple):
    """The git repository whose top is ``folder``, and never one that lies around it."""

    folder: Path
    environment: Mapping[str, str] = {}
    settings: tuple[str, ...] = _SETTINGS
    hooks: Path | None = Path(os.devnull)
    """``None`` leaves the choice to git's config, so it is only for reading that."""

    def using(self, **environment: str) -> Git:
        return self._replace(environment={**self.environment, **environment})

    def setting(self, *settings: str) -> Git:
        return self._replace(settings=self.settings + settings)

    def with_hooks(self, folder: Path | None) -> Git:
        return self._replace(hooks=folder)

    def raw(self, *words: str | Path, feed: str | bytes = "") -> bytes:
        done = self._execute(words, feed)
        if done.returncode:
            raise CkError(f"git {words[0]} failed in {self.folder}: {_error_text(done, '')}")
        return done.stdout

    def text(self, *words: str | Path, feed: str | bytes = "") -> str:
        return os.fsdecode(self.raw(*words, feed=feed)).removesuffix("\n")

    def fields(self, *words: str | Path, feed: str | bytes = "") -> list[str]:
        """Run a command that was given ``-z``, and split its output."""
        return self.text(*words, feed=feed).split("\0")[:-1]

    def attempt(self, *words: str | Path, remote: bool = False) -> bytes | None:
        """Run a command and return its output, or ``None`` if it fails."""
        done = self._execute(words, remote=remote)
        return None if done.returncode else done.stdout

    def ask(self, *words: str | Path) -> str:
        return os.fsdecode(self.attempt(*words) or b"").strip()

    def transfer(self, verb: str, url: str, *words: str | Path) -> bytes:
        """Run a command that contacts ``url``, and that may ask for a password on a terminal."""
        done = self._execute(words, remote=True)
        if done.returncode:
            raise CkError(f"cannot {verb} {urls.public(url)}: {_error_text(done, url)}")
        return done.stdout

    def commit_at(self, revision: str) -> str:
        return self.ask("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}")

    def branch(self) -> str:
        """The current branch, or an empty string when a revision is checked out."""
        return self.ask("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")

    def url(self) -> str:
        return self.ask("config", "remote.origin.url")

    def own_file(self, name: str) -> Path:
        """The path of a file in ``.git``, or in the two folders that a linked worktree has."""
        if (self.folder / ".git").is_dir():
            return self.folder / ".git" / name
        return self.folder / self.text("rev-parse", "--git-path", name)

    def _execute(
        self, words: tuple[str | Path, ...], feed: str | bytes = "", remote: bool = False
    ) -> subprocess.CompletedProcess[bytes]:
        if not shutil.which("git"):
            raise CkError("sharing needs git, which is not on the PATH", hint=INSTALL_HINT)
        hooks = [f"core.hooksPath={self.hooks}"] if self.hooks else []
        settings = [word for setting in (*self.settings, *hooks) for word in ("-c", setting)]
        unattended = remote and not (sys.stdin and sys.stdin.isatty())
        variables = {k: v for k, v in os.environ.items() if k not in _INHERITED} | _ENVIRONMENT
        if is_clone(self.folder):
            variables |= {"GIT_DIR": str(self.folder / ".git"), "GIT_WORK_TREE": str(self.folder)}
        process = subprocess.Popen(
            ["git", *settings, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self.folder,
            env={**variables, **self.environment, **(_NO_PROMPTS if unattended else {})},
            # ssh prompts on the controlling terminal, which a new session lacks.
            start_new_session=unattended,
        )
        try:
            stdout, stderr = process.communicate(os.fsencode(feed))
            return subprocess.CompletedProcess("git", process.returncode, stdout, stderr)
        finally:
            process.terminate()  # after an interrupt; SIGKILL would leave git's locks behind


def _error_text(done: subprocess.CompletedProcess[bytes], url: str) -> str:
    lines = urls.redacted(done.stderr.decode(errors="replace"), url).splitlines()
    told = [line.removeprefix("fatal: ").strip() for line in lines if not line.startswith("hint:")]
    return "; ".join(filter(None, told)) or f"status {done.returncode}"
