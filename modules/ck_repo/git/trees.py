"""Differences between snapshots of a repo, and private copies of git's index."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ck import CkError
from ck_repo.git.client import Git

FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
PRIVATE_FOLDERS = (".git", ".ck-work")


class Blob(NamedTuple):
    mode: str
    digest: str


class Edit(NamedTuple):
    """A path's old and new version, each ``None`` if the file is absent."""

    old: Blob | None
    new: Blob | None


Edits = dict[str, Edit]

_TEMPORARY = re.compile(r"(^|/)\.ck-([0-9a-f]+\.tmp$|(work|incoming|(pull|generate|train)-\w+)/)")
_UNREAD = Blob(FILE, "unread")


def tree_of(git: Git, commit: str) -> str:
    """``commit``, or the empty tree if there is no commit yet."""
    return commit or git.text("mktree")


def diff(git: Git, old: str, new: str) -> Edits:
    old, new = tree_of(git, old), tree_of(git, new)
    return dict(_parsed(git.fields("diff-tree", "-r", "-z", old, new, "--")))


def staged(git: Git, head: str) -> Edits:
    return dict(_parsed(git.fields("diff-index", "--cached", "-z", tree_of(git, head), "--")))


def versions(git: Git, commits: str) -> list[tuple[str, Blob]]:
    """Each version of a file that ``commits``, given one to a line, added."""
    words = ("--stdin", "-r", "-z", "-m", "--root", "--no-commit-id")
    fields = git.fields("diff-tree", *words, feed=f"{commits}\n")
    return [(path, edit.new) for path, edit in _parsed(fields) if edit.new]


def changed_paths(git: Git) -> list[str]:
    words = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules")
    return sorted({line[3:].rstrip("/") for line in git.fields("status", *words)})


def uncommitted(git: Git, head: str, incoming: Edits) -> Edits:
    """The working tree's edits. Only aliases, and files that ``incoming`` touches, are read."""
    ignored = [
        path for path, edit in incoming.items() if not edit.old and has_file(git.folder, path)
    ]
    paths = (*changed_paths(git), *ignored)
    committed = diff(git, "", head) if paths else {}
    edits = {}
    for path in paths:
        old = committed[path].new if path in committed else None
        if path in incoming or is_alias(path):
            new = _stored(git, path)
        else:
            new = _UNREAD if has_file(git.folder, path) else None
        if new != old:
            edits[path] = Edit(old, new)
    return edits


def copy_index(git: Git, copy: Path) -> Git:
    """Git working on a copy of the index, so that a killed command leaves no ``index.lock``."""
    if (index := git.own_file("index")).exists():
        shutil.copy2(index, copy)  # git needs the time to tell which entries may be stale
    return git.using(GIT_INDEX_FILE=str(copy))


def update_index(git: Git, blobs: Mapping[str, Blob | None]) -> None:
    digest = next((blob.digest for blob in blobs.values() if blob), "") or tree_of(git, "")
    absent = Blob("0", "0" * len(digest))
    removals_first = sorted(blobs.items(), key=lambda item: item[1] is not None)
    lines = (f"{' '.join(blob or absent)}\t{path}\0" for path, blob in removals_first)
    git.raw("update-index", "-z", "--index-info", feed="".join(lines))


def check_paths(paths: Iterable[str]) -> None:
    for path in paths:
        if any(part in ("", ".", "..", *PRIVATE_FOLDERS) for part in path.lower().split("/")):
            raise CkError(f"refusing the remote's file {path!r}: a repo may not hold that path")


def folders_above(path: str) -> list[str]:
    """The parent folders of a path, outermost first."""
    return [str(parent) for parent in reversed(PurePosixPath(path).parents)][1:]


def is_meta(path: str) -> bool:
    return path == ".ckr.json" or (path.endswith(".json") and path.split("/")[-2:-1] == [".cm"])


def is_alias(path: str) -> bool:
    file = PurePosixPath(path)
    return file.parent.name == ".cm" and file.name.startswith(("alias-a-", "alias-u-"))


def is_leftover(path: str) -> bool:
    """Whether it is a backup that ck made, or a temporary file of a command that was killed."""
    file = PurePosixPath(path)
    # An entry's own name may contain ``.orig`` too.
    is_backup = file.parent.name == ".cm" and ".orig" in file.name and not is_alias(path)
    return is_backup or bool(_TEMPORARY.search(path))


def owners(paths: Collection[str]) -> list[str]:
    """The entries that paths belong to, as MODULE:ENTRY. Other files stand for themselves."""
    names = {owner(path) for path in paths}
    return sorted(name for name in names if ".cm/alias-" not in name) or sorted(names)


def owner(path: str) -> str:
    match path.split("/"):
        case [module, ".cm", name] if name.startswith("alias-a-"):
            return f"{module}:{name.removeprefix('alias-a-')}"
        case [module, entry, _, *_] if not module.startswith(".") and not entry.startswith("."):
            return f"{module}:{entry}"
    return path


def _parsed(fields: list[str]) -> Iterator[tuple[str, Edit]]:
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = summary.removeprefix(":").split()
        sides = Blob(old_mode, old), Blob(new_mode, new)
        yield path, Edit(*(blob if int(blob.mode) else None for blob in sides))


def has_file(root: Path, path: str) -> bool:
    """Whether there is a file or link at ``path``, not counting any behind a link."""
    behind_link = any((root / folder).is_symlink() for folder in folders_above(path))
    return not behind_link and ((root / path).is_symlink() or (root / path).is_file())


def _stored(git: Git, path: str) -> Blob | None:
    file = git.folder / path
    if not has_file(git.folder, path):
        return None
    if file.is_symlink():
        return Blob(LINK, git.text("hash-object", "-w", "--stdin", feed=os.readlink(file)))
    mode = EXECUTABLE if file.stat().st_mode & 0o100 else FILE
    return Blob(mode, git.text("hash-object", "-w", "--", path))
