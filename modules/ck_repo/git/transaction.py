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
from typing import NamedTuple

from ck import Change, CkError, Reporter, write_atomically
from ck_repo.git import filters, trees
from ck_repo.git.client import Git
from ck_repo.git.trees import Blob

_OPERATIONS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_RULES = (".gitattributes", ".lfsconfig")


class Transaction(NamedTuple):
    """Stages changes to a clone as steps of ``change``."""

    git: Git
    change: Change
    reporter: Reporter

    def check_idle(self) -> None:
        git, own = self.git, self.git.own_file("HEAD").parent
        if any((own / name).exists() for name in _OPERATIONS) or git.raw("ls-files", "--unmerged"):
            hint = "finish or abort it with git; git status says how"
            raise CkError(f"a git merge or rebase is under way in {git.folder}", hint=hint)
        if (own / "reftable").exists():
            hint = "convert it there with: git refs migrate --ref-format=files"
            raise CkError(f"{git.folder} keeps its refs in a reftable", hint=hint)

    def scratch(self) -> Path:
        return self.change.scratch(self.git.folder)

    def update_index(self, blobs: Mapping[str, Blob | None]) -> None:
        copy = self.scratch()
        self.change.move(copy, self.git.own_file("index"))
        trees.update_index(trees.copy_index(self.git, copy), blobs)

    def set_ref(self, name: str, value: str) -> None:
        staged = self.scratch()
        write_atomically(staged, os.fsencode(f"{value}\n"))
        self.change.move(staged, self.git.own_file(name))

    def set_head(self, branch: str, commit: str) -> None:
        """Put ``branch`` at ``commit`` and be on it. Without a branch, be on the bare commit."""
        if branch and commit:
            self.set_ref(f"refs/heads/{branch}", commit)
        if not branch or branch != self.git.branch():
            self.set_ref("HEAD", f"ref: refs/heads/{branch}" if branch else commit)
        if branch and not self.git.ask("config", f"branch.{branch}.remote"):
            section = f"branch.{branch}"
            self.configure(
                {f"{section}.remote": "origin", f"{section}.merge": f"refs/heads/{branch}"}
            )

    def configure(self, settings: Mapping[str, str]) -> None:
        config, copy = self.git.own_file("config"), self.scratch()
        shutil.copy(config, copy)
        for key, value in settings.items():
            self.git.raw("config", "--file", copy, key, value)
        self.change.move(copy, config)

    def check_out(self, blobs: Mapping[str, Blob | None], target: str, url: str) -> None:
        """Change the working tree, where ``None`` removes a file.

        The commit ``target`` gives the attributes, and ``url`` the files that are in Git LFS.
        """
        root = self.git.folder
        written = {p: blob for p, blob in blobs.items() if blob and blob.mode != trees.SUBMODULE}
        removed = {path for path, blob in blobs.items() if not blob and trees.has_file(root, path)}
        needed = {folder for path in written for folder in trees.folders_above(path)}
        leaving = _outermost(root, removed, needed)
        for path in written:
            _check_unobstructed(root, path, leaving)
        for path in sorted(leaving):
            self.change.remove(root / path)
        # In an empty working tree git takes attributes from the index, and so the new ones.
        (folder := self.scratch()).mkdir()
        git = self.git.using(GIT_INDEX_FILE=str(self.scratch()), GIT_WORK_TREE=str(folder))
        rules = {p: e.new for p, e in trees.diff(git, "", target).items() if p.endswith(_RULES)}
        trees.update_index(git, rules | written)
        filters.check_incoming(git, written, self.reporter)
        git = git.setting(f"remote.origin.url={url}")
        git.transfer("check out files of", url, "checkout-index", "--all")
        # Links go last: where case is ignored, one could stand in for the folder of a later file.
        for path in sorted(written, key=lambda path: written[path].mode == trees.LINK):
            if not trees.has_file(folder, path):
                raise CkError(f"git refuses to check out {path!r}")
            self.change.move(folder / path, root / path)


def commit_tree(git: Git, tree: str, parents: list[str], message: str, reporter: Reporter) -> str:
    """Make a commit, on no branch, and sign it if the user's settings say so."""
    if not (git.ask("var", "GIT_AUTHOR_IDENT") and git.ask("var", "GIT_COMMITTER_IDENT")):
        git = _with_login_identity(git, reporter)
    options = [word for parent in parents if parent for word in ("-p", parent)]
    if git.ask("config", "--type=bool", "commit.gpgSign") == "true":
        options.append("--gpg-sign")
    return git.text("commit-tree", *options, tree, feed=f"{message}\n")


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


def _outermost(root: Path, removed: set[str], needed: set[str]) -> set[str]:
    """The removed files, with a folder in place of its files where it would be left empty."""
    gone = set(removed)
    folders = {folder for path in removed for folder in trees.folders_above(path)} - needed
    for folder in sorted(folders, key=len, reverse=True):
        if all(f"{folder}/{name}" in gone for name in os.listdir(root / folder)):
            gone.add(folder)
    return {path for path in gone if gone.isdisjoint(trees.folders_above(path))}


def _check_unobstructed(root: Path, path: str, leaving: set[str]) -> None:
    for step in (*trees.folders_above(path), path):
        if step in leaving:
            return
        is_folder = (root / step).is_dir() and not (root / step).is_symlink()
        if is_folder if step == path else os.path.lexists(root / step) and not is_folder:
            message = f"{root / step} is in the way of the remote's {path}"
            raise CkError(message, hint="nothing was changed; move it aside and try again")
