"""The points that a command which only reads is asked about."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from ck import Context, Entry
from ck_experiment.experiments import flaws, log_files, read_points, recording_id
from ck_experiment.filters import is_wanted_recording, matching
from ck_experiment.records import Point


def chosen_points(
    context: Context, entry: Entry, where: Mapping[str, str] | None
) -> Iterator[Point]:
    return matching(read_points(context, entry), where)


def flaws_behind(
    entry: Entry, used: Collection[Point], where: Mapping[str, str], *, or_later: bool = True
) -> list[str]:
    """The flaws of the recordings that ``used`` come from, and of any that may supersede them.

    What a flawed recording lacks is unknown, so only a condition on its id rules it out.
    """
    ids = {point.recording.id for point in used}
    files = {recording_id(path): path for path in log_files(entry)}
    wanted = [name for name in files if is_wanted_recording(name, where)]
    later = [name for name in wanted if name > min(ids, default=wanted[-1])] + wanted[-1:]
    ids.update(later if or_later else ())
    return [flaw for name, path in files.items() if name in ids for flaw in flaws(path)]


def why_empty(entry: Entry, where: Mapping[str, str] | None) -> str:
    if where and any(entry.path.glob("[!.]*")):
        conditions = " ".join(f"{name}={text}" for name, text in where.items())
        return f"no point of {entry} has {conditions}"
    return f"{entry} has no results"
