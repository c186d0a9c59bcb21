"""Differences between snapshots of a repo, and private copies of git's index."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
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
    """One path before and after. ``None`` is absence."""

    old: Blob | None
    new: Blob | None


Edits = dict[str, Edit]

_TEMPORARY = re.compile(r"(^|/)\.ck-([0-9a-f]+\.tmp$|(work|incoming|(pull|generate|train)-\w+)/)")
_UNREAD = Blob(FILE, "unread")


def tree_of(git: Git, commit: str) -> str:
    """What git compares for a commit: itself, or the empty tree where there is none yet."""
    return commit or git.text("mktree")


def between(git: Git, old: str, new: str) -> Edits:
    return _parsed(git.fields("diff-tree", "-r", "-z", tree_of(git, old), tree_of(git, new), "--"))


def staged(git: Git, head: str) -> Edits:
    return _parsed(git.fields("diff-index", "--cached", "-z", tree_of(git, head), "--"))


def versions(git: Git, commits: str) -> list[tuple[str, Blob]]:
    """Each version of a file that ``commits``, one on a line, put in place."""
    words = ("--stdin", "-r", "-z", "-m", "--root", "--no-commit-id")
    fields = git.text("diff-tree", *words, feed=f"{commits}\n".encode()).split("\0")[:-1]
    edits = (_parsed(fields[at : at + 2]) for at in range(0, len(fields), 2))
    return [(path, edit.new) for each in edits for path, edit in each.items() if edit.new]


def changed_paths(git: Git) -> list[str]:
    words = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules")
    return sorted({line[3:].rstrip("/") for line in git.fields("status", *words)})


def uncommitted(git: Git, head: str, incoming: Edits) -> Edits:
    """The working tree's edits. Only aliases, and files that ``incoming`` touches, are read."""
    ignored = [path for path, edit in incoming.items() if not edit.old and _holds(git, path)]
    paths = (*changed_paths(git), *ignored)
    committed = between(git, "", head) if paths else {}
    edits = {}
    for path in paths:
        old = committed[path].new if path in committed else None
        if path in incoming or is_alias(path):
            new = _stored(git, path)
        else:
            new = _UNREAD if _holds(git, path) else None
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
    git.raw("update-index", "-z", "--index-info", feed=os.fsencode("".join(lines)))


def check_paths(paths: Iterable[str]) -> None:
    for path in paths:
        if any(part in ("", ".", "..", *PRIVATE_FOLDERS) for part in path.lower().split("/")):
            raise CkError(f"refusing the remote's file {path!r}: a repo may not hold that path")


def folders_above(path: str) -> list[str]:
    """From the top down."""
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


def _parsed(fields: list[str]) -> Edits:
    edits = {}
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = summary.removeprefix(":").split()
        edits[path] = Edit(
            Blob(old_mode, old) if int(old_mode) else None,
            Blob(new_mode, new) if int(new_mode) else None,
        )
    return edits


def _holds(git: Git, path: str) -> bool:
    """Whether the working tree has a file or link there, not counting any behind a link."""
    file = git.folder / path
    return (file.is_symlink() or file.is_file()) and not any(
        (git.folder / folder).is_symlink() for folder in folders_above(path)
    )


def _stored(git: Git, path: str) -> Blob | None:
    file = git.folder / path
    if not _holds(git, path):
        return None
    if file.is_symlink():
        target = os.fsencode(os.readlink(file))
        return Blob(LINK, git.text("hash-object", "-w", "--stdin", feed=target))
    mode = EXECUTABLE if file.stat().st_mode & 0o100 else FILE
    return Blob(mode, git.text("hash-object", "-w", "--", path))
