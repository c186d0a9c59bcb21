"""Merging two sets of edits in git's object store, without touching the working tree."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from ck import CkError, dump_json, read_document
from ck_repo.git.client import Git
from ck_repo.git.trees import EXECUTABLE, FILE, Blob, Edits, folders_above, is_meta
from ck_repo.merging import entries
from ck_repo.merging.metas import Side, identical, merge_values

SchemaCheck = Callable[[str, dict[str, Any]], list[str]]


class Merger:
    """Collects ``conflicts``, each path with its reason, and settles them for ``prefer``."""

    def __init__(self, git: Git, scratch: Path, prefer: Side | None, faults: SchemaCheck) -> None:
        self.conflicts: dict[str, str] = {}
        self._git = git
        self._scratch = scratch
        self._faults = faults
        self._read = cache(
            lambda blob: os.fsdecode(git.attempt("cat-file", "blob", blob.digest) or b"")
        )
        self.prefer = prefer

    def merge(self, base: str, local: Edits, remote: Edits) -> dict[str, Blob | None]:
        """What to change on the local side so that it has the remote's edits of ``base`` too."""

        def existed(path: str) -> bool:
            return bool(base and self._git.ask("rev-parse", "--verify", f"{base}:{path}"))

        result = self._settle(list(entries.over_entries(local, remote, self._read)), local, remote)
        ours, theirs = _without(local, result), _without(remote, result)
        result |= self._settle(list(entries.over_case(ours, theirs, existed)), ours, theirs)
        result |= self._merge_files(_without(local, result), _without(remote, result))
        now = {path: edit.old for path, edit in remote.items()}
        now |= {path: edit.new for path, edit in local.items()}
        return {path: blob for path, blob in result.items() if blob != now[path]}

    def _settle(
        self, found: list[entries.Dispute], local: Edits, remote: Edits
    ) -> dict[str, Blob | None]:
        """Each disputed path as the preferred side has it."""
        winner, loser = (remote, local) if self.prefer == "remote" else (local, remote)
        for dispute in found:
            self.conflicts |= dict.fromkeys(dispute.subjects, dispute.reason)
        paths = {path for dispute in found for path in dispute.paths}
        return {path: winner[path].new if path in winner else loser[path].old for path in paths}

    def _merge_files(self, local: Edits, remote: Edits) -> dict[str, Blob | None]:
        for path in _displaced(local, remote) | _displaced(remote, local):
            self.conflicts[path] = "one side has a file where the other has this file's folder"
        result = {}
        for path, (base, theirs) in remote.items():
            ours = local[path].new if path in local else base
            wanted = theirs if ours in (base, theirs) else self._file(path, base, ours, theirs)
            if wanted != ours:
                result[path] = wanted
        if self.prefer:
            self._settle_files_against_folders(local, remote, result)
        return result

    def _settle_files_against_folders(
        self, local: Edits, remote: Edits, result: dict[str, Blob | None]
    ) -> None:
        """One name cannot be a file and a folder, so the other side's version of it goes."""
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
        files = [self._scratch / f"{side}.json" for side in ("local", "base", "remote")]
        for file, blob in zip(files, (ours, base, theirs), strict=True):
            file.write_bytes(self._git.raw("cat-file", "blob", blob.digest) if blob else b"")
        text = self._git.attempt("merge-file", "--stdout", *files)
        local, old, remote = (_object_in(file) if is_meta(path) else None for file in files)
        if local is not None and remote is not None:
            value, keys = merge_values(old or {}, local, remote, self.prefer)
            if keys:
                self.conflicts[path] = f"both sides changed {', '.join(keys)}"
            faults = self._faults(path, value)
            if faults and not (self._faults(path, local) or self._faults(path, remote)):
                self.conflicts[path] = f"the two edits together are not valid: {faults[0]}"
                return None
            # The textual merge keeps comments and layout, so it wins where it means the same.
            return text if identical(self._object(text), value) else dump_json(value)
        if text is None:
            self.conflicts[path] = "both sides changed the same part"
        elif path.endswith(".json") and self._breaks_json(path, text, files[0], files[2]):
            self.conflicts[path] = "the two edits together are not valid JSON"
            return None
        return text

    def _breaks_json(self, path: str, text: bytes, *sides: Path) -> bool:
        if is_meta(path):
            return self._object(text) is None
        return not _is_json(text) and any(_is_json(side.read_bytes()) for side in sides)

    def _object(self, text: bytes | None) -> dict[str, Any] | None:
        file = self._scratch / "merged.json"
        file.write_bytes(text or b"")
        return _object_in(file)


def _object_in(file: Path) -> dict[str, Any] | None:
    try:
        return read_document(file)
    except CkError:
        return None


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _without(edits: Edits, settled: dict[str, Blob | None]) -> Edits:
    return {path: edit for path, edit in edits.items() if path not in settled}


def _displaced(adding: Edits, other: Edits) -> set[str]:
    """Files of one side whose folder the other has made a file."""
    gone = {path for path, edit in other.items() if edit.new}
    present = (path for path, edit in adding.items() if edit.new and path not in other)
    return {path for path in present if not gone.isdisjoint(folders_above(path))}
