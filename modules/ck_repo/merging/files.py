"""A three-way merge in git's object store: of metas key by key, of other files line by line."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal

from ck import CkError, as_list, dump_json, read_document
from ck_repo.git.client import Git
from ck_repo.git.trees import EXECUTABLE, FILE, Blob, Edits, folders_above, is_meta
from ck_repo.merging.entries import Conflict, case_conflicts, entry_conflicts

Blobs = dict[str, Blob | None]
SchemaCheck = Callable[[str, dict[str, Any]], list[str]]
Side = Literal["local", "remote"]

# Elsewhere a list may be a command line, in which two people's additions need not make sense.
_UNORDERED_LISTS = ("tags", "control", "repo_deps")
_ABSENT: Any = object()


class Merger:
    """Merges edits. ``conflicts`` gives each one's reason by path; ``prefer`` wins them."""

    def __init__(self, git: Git, scratch: Path, prefer: Side | None, faults: SchemaCheck) -> None:
        self.conflicts: dict[str, str] = {}
        self._git = git
        self._scratch = scratch
        self._faults = faults
        self.prefer = prefer

    def merge(self, base: str, local: Edits, remote: Edits) -> Blobs:
        """The changes that give the local side the remote's edits of ``base`` too."""

        def existed(path: str) -> bool:
            return bool(base and self._git.ask("rev-parse", "--verify", f"{base}:{path}"))

        read = cache(lambda blob: self._git.ask("cat-file", "blob", blob.digest))
        result = self._resolve(entry_conflicts(local, remote, read), local, remote)
        ours, theirs = _without(local, result), _without(remote, result)
        result |= self._resolve(case_conflicts(ours, theirs, existed), ours, theirs)
        result |= self._merge_files(_without(local, result), _without(remote, result))
        now = {path: edit.old for path, edit in remote.items()}
        now |= {path: edit.new for path, edit in local.items()}
        return {path: blob for path, blob in result.items() if blob != now[path]}

    def _resolve(self, found: Iterable[Conflict], local: Edits, remote: Edits) -> Blobs:
        """Note the conflicts, and return their paths as the preferred side has them."""
        winner, loser = (remote, local) if self.prefer == "remote" else (local, remote)
        paths = set()
        for conflict in found:
            self.conflicts |= dict.fromkeys(conflict.subjects, conflict.reason)
            paths |= conflict.paths
        return {path: winner[path].new if path in winner else loser[path].old for path in paths}

    def _merge_files(self, local: Edits, remote: Edits) -> Blobs:
        for path in _displaced(local, remote) | _displaced(remote, local):
            self.conflicts[path] = "one side has a file where the other has this file's folder"
        result = {}
        for path, (base, theirs) in remote.items():
            ours = local[path].new if path in local else base
            wanted = theirs if ours in (base, theirs) else self._file(path, base, ours, theirs)
            if wanted != ours:
                result[path] = wanted
        if self.prefer:
            self._resolve_file_or_folder(local, remote, result)
        return result

    def _resolve_file_or_folder(self, local: Edits, remote: Edits, result: Blobs) -> None:
        """Drop the losing side's paths where a name is both a file and a folder."""
        winner, loser = (local, remote) if self.prefer == "local" else (remote, local)
        files = {path for path, edit in winner.items() if edit.new}
        folders = {folder for path in files for folder in folders_above(path)}
        for path in (path for path, edit in loser.items() if edit.new):
            if path in folders or not files.isdisjoint(folders_above(path)):
                if self.prefer == "local":
                    result.pop(path, None)
                else:
                    result[path] = None

    def _file(
        self, path: str, base: Blob | None, ours: Blob | None, theirs: Blob | None
    ) -> Blob | None:
        if not (ours and theirs):
            self.conflicts[path] = "changed on one side and removed on the other"
        elif not {ours.mode, theirs.mode} <= {FILE, EXECUTABLE}:
            self.conflicts[path] = "a link or submodule that both sides changed"
        elif (content := self._content(path, base, ours, theirs)) is not None:
            mode = theirs.mode if base and ours.mode == base.mode else ours.mode
            return Blob(mode, self._git.text("hash-object", "-w", "--stdin", feed=content))
        return theirs if self.prefer == "remote" else ours

    def _content(self, path: str, base: Blob | None, ours: Blob, theirs: Blob) -> bytes | None:
        blobs = (ours, base, theirs)
        sides = [self._git.raw("cat-file", "blob", blob.digest) if blob else b"" for blob in blobs]
        files = [self._scratch / name for name in ("local", "base", "remote")]
        for file, side in zip(files, sides, strict=True):
            file.write_bytes(side)
        text = self._git.attempt("merge-file", "--stdout", *files)
        local, old, remote = (_object(side) if is_meta(path) else None for side in sides)
        if local is not None and remote is not None:
            value, keys = merge_values(old or {}, local, remote, self.prefer)
            if keys:
                self.conflicts[path] = f"both sides changed {', '.join(keys)}"
            faults = self._faults(path, value)
            if faults and not (self._faults(path, local) or self._faults(path, remote)):
                self.conflicts[path] = f"the two edits together are not valid: {faults[0]}"
                return None
            # The textual merge keeps comments and layout, so it wins where it means the same.
            return text if identical(_object(text), value) else dump_json(value)
        if text is None:
            self.conflicts[path] = "both sides changed the same part"
        elif path.endswith(".json") and self._breaks_json(path, text, sides[0], sides[2]):
            self.conflicts[path] = "the two edits together are not valid JSON"
            return None
        return text

    def _breaks_json(self, path: str, text: bytes, *sides: bytes) -> bool:
        if is_meta(path):
            return _object(text) is None
        return not _is_json(text) and any(map(_is_json, sides))


def _object(text: bytes | None) -> dict[str, Any] | None:
    try:
        return read_document("meta.json", text or b"")
    except CkError:
        return None


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _without(edits: Edits, resolved: Blobs) -> Edits:
    return {path: edit for path, edit in edits.items() if path not in resolved}


def _displaced(adding: Edits, other: Edits) -> set[str]:
    """Files of one side whose folder the other has made a file."""
    gone = {path for path, edit in other.items() if edit.new}
    present = (path for path, edit in adding.items() if edit.new and path not in other)
    return {path for path in present if not gone.isdisjoint(folders_above(path))}


def merge_values(
    base: Any, local: Any, remote: Any, prefer: Side | None, place: tuple[str, ...] = ()
) -> tuple[Any, list[str]]:
    """The merged value, and the keys that both sides changed, which go to ``prefer``."""
    if identical(local, remote) or identical(base, remote):
        return local, []
    if identical(base, local):
        return remote, []
    if isinstance(local, dict) and isinstance(remote, dict):
        old = base if isinstance(base, dict) else {}
        result, clashes = {}, []
        for key in local | remote:
            was, ours, theirs = (side.get(key, _ABSENT) for side in (old, local, remote))
            value, found = merge_values(was, ours, theirs, prefer, (*place, key))
            clashes += found
            if value is not _ABSENT:
                result[key] = value
        return result, clashes
    if place[-1] == "tags" and all(map(_are_tags, (base, local, remote))):
        base, local, remote = ([] if v is _ABSENT else as_list(v) for v in (base, local, remote))
    if isinstance(local, list) and isinstance(remote, list) and place[-1] in _UNORDERED_LISTS:
        before = base if isinstance(base, list) else []
        kept = [item for item in local if item in remote or item not in before]
        return kept + [item for item in remote if item not in local and item not in before], []
    return (remote if prefer == "remote" else local), [".".join(place)]


def _are_tags(value: Any) -> bool:
    """Whether ``as_list`` reads it without loss. A nested key called tags may hold anything."""
    items = value if isinstance(value, list) else [value]
    return value is _ABSENT or value is None or all(isinstance(i, (str, int, float)) for i in items)


def identical(first: Any, second: Any) -> bool:
    """Equality in which ``1`` is not ``true``."""
    if first is _ABSENT or second is _ABSENT:
        return first is second
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)
