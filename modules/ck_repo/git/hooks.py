"""The user's own git hooks, which ``ck push`` runs. Those that a pull brought never run."""

from __future__ import annotations

import os
from pathlib import Path

from ck import CkError, Reporter
from ck_repo.git.client import Git


def trusted_folder(git: Git, reporter: Reporter) -> Path:
    """The folder of hooks that cannot have come from a remote, or else the null device."""
    default = git.own_file("config").with_name("hooks")
    chosen = git.with_hooks(None).ask("config", "--type=path", "core.hooksPath")
    tree, private = git.folder.resolve(), default.parent.resolve()
    for folder in (git.folder / chosen, default) if chosen else (default,):
        paths = [path.resolve() for path in (folder, *folder.glob("*"))]
        pulled = any(p.is_relative_to(tree) and not p.is_relative_to(private) for p in paths)
        # A relative path that leaves the repo could lead into another pulled one.
        if not pulled and (
            os.path.isabs(chosen) or folder == default or private in paths[0].parents
        ):
            return folder
        if folder.exists():
            reporter.warn(f"not running the hooks in {folder}, since a pull can change them")
    return Path(os.devnull)


def run(index: Git, folder: Path, name: str, *arguments: str | Path) -> None:
    """Run a hook as git commit does, on ``index``. ``git hook run`` needs git 2.36."""
    if os.access(folder / name, os.X_OK):
        git = index.using(GIT_EDITOR=":").setting('alias.ck-hook=!f() { "$@" >&2; }; f')
        try:
            git.raw("ck-hook", folder / name, *arguments)
        except CkError as error:
            said = error.message.partition(f"{git.folder}: ")[2]
            raise CkError(f"nothing was pushed, because your {name} hook refused: {said}") from None
