"""Which files belong to an entry. For those of a ck.yaml, git says."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ck import Context, Entry
from ck_package.recipes.hashing import payload

if TYPE_CHECKING:
    from ck_repo import Git

# A folder that holds one of these was made by a tool, whether or not git ignores it.
_MADE_BY_TOOLS = ("pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG", "meson-private")
_LEFT_BY_TOOLS = ("__pycache__", ".git", "config.status")


def own_files(entry: Entry, *, untracked: bool = True) -> list[Path]:
    """An entry's files. A project's package that has a ``source`` has only its script."""
    if not entry.project:
        return list(payload(entry.path))
    if not entry.project.file:  # a bare command, in whatever folder it was typed
        return []
    if "source" in entry.meta:
        script = entry.path / entry.meta.get("build", {}).get("script", "")
        return [script] if script.is_file() else []
    return checkout_files(entry.path, untracked=untracked)


def checkout_files(folder: Path, *, untracked: bool = True) -> list[Path]:
    """The files that git tracks, in submodules too, and ``untracked`` ones not ignored."""
    from ck_repo import Git, is_clone

    home, folder = Context().home, folder.absolute()
    states = (home.tools.resolve(), home.repos.resolve())
    is_copy = folder.resolve().is_relative_to(states[0])
    top = next((parent for parent in (folder, *folder.parents) if is_clone(parent)), None)
    listed = list(_listed(Git(top), folder, untracked, states)) if top and not is_copy else []
    # git lists nothing in a folder that it ignores, as it may an unpacked release.
    paths = listed or _unlisted(folder, states)
    files = (file for path in paths for file in (_linked(path) if path.is_dir() else [path]))
    return sorted({file for file in files if file.is_file()})


def _linked(link: Path) -> Iterable[Path]:
    is_loop = link.parent.resolve().is_relative_to(link.resolve())
    return () if is_loop or _is_made(link, ()) else payload(link)


def _listed(git: Git, folder: Path, untracked: bool, states: Iterable[Path]) -> Iterator[Path]:
    from ck_repo import Git, is_clone

    git = git.using(GIT_LITERAL_PATHSPECS="1")
    for name in git.fields("ls-files", "-z", "--cached", "--", folder):
        if is_clone(path := git.folder / name) and not path.is_symlink():
            yield from _listed(Git(path), path, untracked, states)
        else:
            yield path
    others = ["ls-files", "-z", "--others", "--exclude-standard", "--", str(folder)]
    is_made = {folder: False}

    def is_within_made(parent: Path) -> bool:
        if parent not in is_made:
            is_made[parent] = is_within_made(parent.parent) or _is_made(parent, states)
        return is_made[parent]

    for path in (git.folder / name for name in (git.fields(*others) if untracked else ())):
        if path == folder or is_within_made(path.parent) or path.name in _LEFT_BY_TOOLS:
            continue
        yield from _listed(Git(path), path, untracked, states) if is_clone(path) else [path]


def _unlisted(folder: Path, states: Iterable[Path]) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            yield from () if _is_made(path, states) else _unlisted(path, states)
        elif path.name not in _LEFT_BY_TOOLS:
            yield path


def _is_made(folder: Path, states: Iterable[Path]) -> bool:
    has_mark = any(os.path.exists(folder / name) for name in _MADE_BY_TOOLS)
    return has_mark or folder.name in _LEFT_BY_TOOLS or folder.resolve() in states
