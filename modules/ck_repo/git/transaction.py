"""Steps of a store change that alter a clone: its files, index, refs and settings.

Git changes these one after another, under lock files that outlive a killed process. Here each is
staged instead, so that the store's journal publishes them together.
"""

from __future__ import annotations

import getpass
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from ck import Change, CkError, Reporter
from ck_repo.git import filters, trees
from ck_repo.git.client import Git
from ck_repo.git.trees import Blob

_OPERATIONS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_RULES = (".gitattributes", ".lfsconfig")


class Publisher:
    def __init__(self, git: Git, change: Change, reporter: Reporter) -> None:
        self._git = git
        self._change = change
        self._reporter = reporter

    def check_idle(self) -> None:
        git = self._git
        own = git.own_file("HEAD").parent
        if any((own / name).exists() for name in _OPERATIONS) or git.raw("ls-files", "--unmerged"):
            hint = "finish or abort it with git; git status says how"
            raise CkError(f"a git merge or rebase is under way in {git.folder}", hint=hint)
        if (own / "reftable").exists():
            hint = "convert it there with: git refs migrate --ref-format=files"
            raise CkError(f"{git.folder} keeps its refs in a reftable", hint=hint)

    def scratch(self) -> Path:
        return self._change.scratch(self._git.folder)

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        return commit(self._git, tree, parents, message, self._reporter)

    def index(self) -> Git:
        """Git on the copy that will become the index."""
        copy = self.scratch()
        self._change.move(copy, self._git.own_file("index"))
        return trees.copy_index(self._git, copy)

    def ref(self, name: str, value: str) -> None:
        staged = self.scratch()
        with staged.open("wb") as file:
            file.write(os.fsencode(f"{value}\n"))
            file.flush()
            os.fsync(file.fileno())
        self._change.move(staged, self._git.own_file(name))

    def head(self, branch: str, commit: str) -> None:
        """Put ``branch`` at ``commit`` and be on it. Without a branch, be on the bare commit."""
        if branch and commit:
            self.ref(f"refs/heads/{branch}", commit)
        if not branch or branch != self._git.branch():
            self.ref("HEAD", f"ref: refs/heads/{branch}" if branch else commit)
        if branch and not self._git.ask("config", f"branch.{branch}.remote"):
            section = f"branch.{branch}"
            self.configure(
                {f"{section}.remote": "origin", f"{section}.merge": f"refs/heads/{branch}"}
            )

    def configure(self, settings: Mapping[str, str]) -> None:
        config, copy = self._git.own_file("config"), self.scratch()
        shutil.copy(config, copy)
        for key, value in settings.items():
            self._git.raw("config", "--file", copy, key, value)
        self._change.move(copy, config)

    def files(self, blobs: Mapping[str, Blob | None], target: str, url: str) -> None:
        """Change the working tree, where ``None`` removes a file.

        The commit ``target`` gives the attributes, and ``url`` the files that are in Git LFS.
        """
        root = self._git.folder
        written = {p: blob for p, blob in blobs.items() if blob and blob.mode != trees.SUBMODULE}
        removed = {path for path, blob in blobs.items() if not blob and _is_file(root, path)}
        needed = {folder for path in written for folder in trees.folders_above(path)}
        leaving = _outermost(root, removed, needed)
        for path in written:
            _check_way(root, path, leaving)
        for path in sorted(leaving):
            self._change.remove(root / path)
        # In an empty working tree git takes attributes from the index, and so the new ones.
        (folder := self.scratch()).mkdir()
        git = self._git.using(GIT_INDEX_FILE=str(self.scratch()), GIT_WORK_TREE=str(folder))
        rules = {p: e.new for p, e in trees.between(git, "", target).items() if p.endswith(_RULES)}
        trees.update_index(git, rules | written)
        filters.check_incoming(git, written, self._reporter)
        git = git.setting(f"remote.origin.url={url}")
        git.transfer("check out files of", url, "checkout-index", "--all")
        # Links go last: where case is ignored, one could stand in for the folder of a later file.
        for path in sorted(written, key=lambda path: written[path].mode == trees.LINK):
            if not _is_file(folder, path):
                raise CkError(f"git refuses to check out {path!r}")
            self._change.move(folder / path, root / path)


def commit(git: Git, tree: str, parents: list[str], message: str, reporter: Reporter) -> str:
    """Make a commit, on no branch, and sign it if the user's settings say so."""
    if not (git.ask("var", "GIT_AUTHOR_IDENT") and git.ask("var", "GIT_COMMITTER_IDENT")):
        git = _with_login_identity(git, reporter)
    options = [word for parent in parents if parent for word in ("-p", parent)]
    if git.ask("config", "--type=bool", "commit.gpgSign") == "true":
        options.append("--gpg-sign")
    return git.text("commit-tree", *options, tree, feed=os.fsencode(f"{message}\n"))


def _with_login_identity(git: Git, reporter: Reporter) -> Git:
    try:
        login = getpass.getuser()
    except (KeyError, OSError):
        login = "ck"
    name = git.ask("config", "user.name") or login
    email = git.ask("config", "user.email") or f"{login}@localhost"
    reporter.warn(
        f"git has no identity, so this commit is by {name} <{email}>; "
        "set user.name and user.email with git config --global"
    )
    return git.using(
        GIT_AUTHOR_NAME=name,
        GIT_AUTHOR_EMAIL=email,
        GIT_COMMITTER_NAME=name,
        GIT_COMMITTER_EMAIL=email,
    )


def _is_file(root: Path, path: str) -> bool:
    behind_link = any((root / folder).is_symlink() for folder in trees.folders_above(path))
    return not behind_link and ((root / path).is_symlink() or (root / path).is_file())


def _outermost(root: Path, removed: set[str], needed: set[str]) -> set[str]:
    """The removed files, with a folder in place of its files where it would be left empty."""
    gone = set(removed)
    folders = {folder for path in removed for folder in trees.folders_above(path)} - needed
    for folder in sorted(folders, key=len, reverse=True):
        if all(f"{folder}/{name}" in gone for name in os.listdir(root / folder)):
            gone.add(folder)
    return {path for path in gone if gone.isdisjoint(trees.folders_above(path))}


def _check_way(root: Path, path: str, leaving: set[str]) -> None:
    for step in (*trees.folders_above(path), path):
        if step in leaving:
            return
        is_folder = (root / step).is_dir() and not (root / step).is_symlink()
        if is_folder if step == path else os.path.lexists(root / step) and not is_folder:
            message = f"{root / step} is in the way of the remote's {path}"
            raise CkError(message, hint="nothing was changed; move it aside and try again")
