"""Staging the working tree for a push, and refusing what must not be sent."""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ck import CkError, Repo, read_document
from ck_repo.git import filters, trees
from ck_repo.git.client import Git
from ck_repo.git.trees import Blob
from ck_repo.secrets import scanning

_BATCH_BYTES = 2**25
_LFS_OID = re.compile(rb"oid sha256:([0-9a-f]{64})")


def stage(index: Git) -> None:
    """Add the working tree to ``index``, less what ck itself left there."""
    untracked = index.fields("ls-files", "-z", "--others", "--exclude-standard")
    wanted = [path for path in untracked if not trees.is_leftover(path)]
    # Git lists a checkout as a folder, and would fail to add one that has no commit.
    _refuse_checkouts([path.rstrip("/") for path in wanted if path.endswith("/")])
    index.raw("add", "--update")
    feed = "".join(f"{path}\0" for path in wanted)
    index.raw("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=feed)
    edits = trees.staged(index, index.commit_at("HEAD"))
    leftovers = [path for path, edit in edits.items() if not edit.old and trees.is_leftover(path)]
    trees.update_index(index, dict.fromkeys(leftovers))


def checked_tree(repo: Repo, index: Git, head: str, tip: str, allowed: Sequence[str]) -> str:
    """Check ``index`` and ``head`` against the remote's ``tip``; return the index's tree."""
    tree = index.text("write-tree")
    edits = trees.diff(index, tip, tree)
    _refuse_checkouts([path for path, edit in edits.items() if _becomes_gitlink(edit)])
    _refuse_broken(repo, edits)
    current = {(path, edit.new) for path, edit in edits.items() if edit.new}
    earlier = _unsent(index, head) - current
    paths = {path for path, _ in current | earlier}
    filters.check_outgoing(index, paths)
    scanning.check_allowed(allowed, [*paths, *index.fields("ls-files", "-z")])
    found = {path: each for path, each in _leaks(index, current).items() if path not in allowed}
    past = {path: each for path, each in _leaks(index, earlier).items() if path not in allowed}
    suspects = {*found, *past}
    sent = trees.diff(index, "", tip) if suspects else {}
    known = _leaks(index, {(p, edit.new) for p, edit in sent.items() if edit.new and p in suspects})
    fresh = {path: each - known[path] for path, each in found.items()}
    fresh |= {f"{path}, in an unpushed commit": each - known[path] for path, each in past.items()}
    undo = f"git reset {tip[:12]}" if tip else "git update-ref -d HEAD && git reset"
    advice = f", or list the files in .gitignore ({undo} undoes unpushed commits, keeping files)"
    scanning.refuse("pushed", fresh, advice)
    return tree


def _unsent(git: Git, head: str) -> set[tuple[str, Blob]]:
    """The versions of files that only unpushed commits hold."""
    selection = (head, "--not", "--remotes=origin", "--")
    if not (commits := head and git.text("rev-list", *selection)):
        return set()
    new = set(git.text("rev-list", "--objects", "--no-object-names", *selection).split())
    return {(path, blob) for path, blob in trees.versions(git, commits) if blob.digest in new}


def _leaks(git: Git, files: set[tuple[str, Blob]]) -> defaultdict[str, set[scanning.Leak]]:
    found: defaultdict[str, set[scanning.Leak]] = defaultdict(set)
    for path, content in _contents(git, [f for f in files if f[1].mode != trees.SUBMODULE]):
        if content.startswith(filters.LFS_POINTER) and (oid := _LFS_OID.search(content)):
            name = oid[1].decode()
            stored = git.own_file(f"lfs/objects/{name[:2]}/{name[2:4]}/{name}")
            if stored.exists() and scanning.is_read(path, stored.stat().st_size):
                content = stored.read_bytes()
        if in_file := scanning.found_in(path, content):
            found[path] |= in_file
    return found


def _contents(git: Git, files: list[tuple[str, Blob]]) -> Iterator[tuple[str, bytes]]:
    """Read blobs a batch at a time. One that is too large to search is given as empty."""
    feed = "".join(f"{blob.digest}\n" for _, blob in files)
    sizes = map(int, git.text("cat-file", "--batch-check=%(objectsize)", feed=feed).split())
    batches, total = defaultdict(list), 0
    for (path, blob), size in zip(files, sizes, strict=True):
        if scanning.is_read(path, size):
            total += size
            batches[total // _BATCH_BYTES].append((path, blob.digest))
        else:
            yield path, b""
    for batch in batches.values():
        feed = "".join(f"{digest}\n" for _, digest in batch)
        stream = io.BytesIO(git.raw("cat-file", "--batch=%(objectsize)", feed=feed))
        for path, _ in batch:
            yield path, stream.read(int(stream.readline()) + 1)[:-1]


def _becomes_gitlink(edit: trees.Edit) -> bool:
    was_one, is_one = (blob is not None and blob.mode == trees.SUBMODULE for blob in edit)
    return is_one and not was_one


def _refuse_checkouts(paths: list[str]) -> None:
    if paths:
        cause = "teammates would get no files of these git checkouts"
        raise CkError(
            "\n".join([f"nothing was pushed, because {cause}:", *(f"  {path}" for path in paths)]),
            hint="delete the .git in each to share its files, or list it in .gitignore; "
            "if git has added it already, also run git rm --cached on it",
        )


def _refuse_broken(repo: Repo, edits: trees.Edits) -> None:
    faults = []
    for path in (path for path, edit in edits.items() if edit.new and trees.is_meta(path)):
        try:
            read_document(repo.path / path)
        except CkError as error:
            faults.append(f"  {error.message}")
    if faults:
        raise CkError("\n".join(["nothing was pushed, because of broken JSON:", *faults]))
