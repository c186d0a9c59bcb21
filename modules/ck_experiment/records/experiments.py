"""Experiment entries: making one, and reading the points of its recordings."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ck import Cid, CkError, Context, Draft, Entry, dump_json
from ck_experiment.records.file_format import load_file, read_recording
from ck_experiment.records.points import Point
from ck_package import digest

MODULE = "experiment"
RESULTS = "results"
ACCEPTED = "accepted"

_ENDING = re.compile(r"(\.copy-[0-9a-f]+)?\.jsonl$")


def address(text: str) -> Cid:
    """Parse ``NAME``, ``REPO::NAME``, ``experiment:NAME`` or ``REPO:experiment:NAME``."""
    cid = Cid.parse(text) if ":" in text else Cid(entry=text)
    if cid.module not in ("", MODULE) or not cid.entry:
        raise CkError(f"{text} does not name an experiment", hint="write NAME or REPO::NAME")
    return cid._replace(module=MODULE)


def create(context: Context, cid: Cid, draft: Draft | None = None) -> Entry:
    """Create an experiment. One name always gives the same bytes, so that git merges them."""
    draft = draft or Draft({})
    if cid.entry:
        info = dump_json({"data_name": draft.title or cid.entry})
        uid = draft.uid or ("" if _reads_as_uid(cid.entry) else digest(MODULE, cid.entry))
        draft = draft._replace(uid=uid, files={".cm/info.json": info})
    return context.store.add(cid, draft)


def open_experiment(context: Context, name: str) -> Entry:
    """The one experiment at an address, created if there is none."""
    cid = address(name)
    if not any(context.store.entries(cid)):
        try:
            return create(context, cid)
        except CkError:
            if not any(context.store.entries(cid)):  # else another command has just made it
                raise
    first, *others = context.store.every_entry(cid)
    if others:
        names = ", ".join(map(str, (first, *others)))
        raise CkError(f"{cid.entry} could be any of {names}", hint="write REPO::NAME")
    first.repo.check_writable(str(first))
    return first


def recording_files(entry: Entry) -> list[str]:
    """The recordings' paths, oldest first. Of two copies of one, the longer counts."""
    copies: dict[str, list[str]] = {}
    for path in _every_file(entry):
        copies.setdefault(recording_id(path), []).append(path)
    return [max(each, key=os.path.getsize) if each[1:] else each[0] for each in copies.values()]


def recording_id(path: str | Path) -> str:
    return _ENDING.sub("", os.path.basename(path))


def copy_path(path: Path) -> Path:
    """A new name for a recording's file."""
    return path.with_name(f"{recording_id(path)}.copy-{os.urandom(3).hex()}.jsonl")


def problems(entry: Entry) -> Iterator[str]:
    """The damage in an experiment's files. A recording that is only unfinished has none."""
    for path in _every_file(entry):
        yield from flaws(path, must_be_finished=False)


def flaws(path: str, *, must_be_finished: bool = True) -> list[str]:
    """Why a recording cannot be relied on, if it cannot."""
    try:
        content = load_file(path)
    except CkError as error:
        return [error.message]
    except OSError as error:
        return [f"{path}: {error.strerror}"]
    if content.damage:
        more = f" (and {len(content.damage) - 1} more)" if content.damage[1:] else ""
        return [f"{path} is damaged at {content.damage[0]}{more}"]
    if content.is_finished or not must_be_finished:
        return []
    return [f"{path} is incomplete: its command was interrupted, or is still running"]


def _every_file(entry: Entry) -> list[str]:
    folder = f"{entry.folder}/{RESULTS}"
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [f"{folder}/{n}" for n in sorted(names) if n.endswith(".jsonl") and n[0] != "."]


def recording_path(entry: Entry, name: str) -> Path:
    return entry.path / RESULTS / f"{name}.jsonl"


def read_points(context: Context, entry: Entry, left_out: Collection[str] = ()) -> Iterator[Point]:
    """All points, oldest first and one file at a time. A bad file is named and skipped.

    ``left_out`` holds the ids of recordings not to read.
    """
    if set(os.listdir(entry.folder)) - {".cm", RESULTS, ACCEPTED}:
        yield from context.plugins.collect("ck_points", context=context, entry=entry)
    for path in recording_files(entry):
        try:
            if recording_id(path) not in left_out:
                yield from read_recording(path, context.store.warn)[1]
        except CkError as error:
            context.store.warn(f"skipping {error.message}")


def _reads_as_uid(name: str) -> bool:
    return len(name) == 16 and not name.strip("0123456789abcdefABCDEF.")
