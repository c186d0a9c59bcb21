"""A recording's file: JSON Lines that are only ever appended to.

The first line describes the recording. Every other line names a point and either starts it
afresh (it has ``params``), adds a ``sample``, or sets some of its other fields. The last line of a
command that ran to its end says ``finished``, if the first line's details promise that.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ck import CkError, to_plain
from ck_experiment.records.points import FORMAT, Goal, Point, Recording

MARKS_END = "marks_end"

_POINT_FIELDS: dict[str, type] = {
    "provenance": dict,
    "curves": dict,
    "emulated": bool,
    "complete": bool,
    "error": str,
    "warnings": list,
    "details": dict,
}
_LINE_FIELDS: dict[str, type] = {"point": str, "params": dict, "sample": dict, **_POINT_FIELDS}
_GOAL_FIELDS: dict[str, type] = {"name": str, "maximize": bool}
_RECORDING_FIELDS: dict[str, type] = {
    **dict.fromkeys(("id", "time", "kind", "subject", "command"), str),
    **dict.fromkeys(("provenance", "details"), dict),
}


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


def encode(line: Mapping[str, Any]) -> bytes:
    return json.dumps(line, allow_nan=False, separators=(",", ":"), default=str).encode() + b"\n"


def header_line(recording: Recording) -> bytes:
    return encode({"format": FORMAT, **to_plain(recording)})


def point_lines(point: Point, like: str = "") -> Iterator[bytes]:
    """The lines that state a point, less the provenance of its recording or a point ``like`` it."""
    shared = point.recording.provenance
    fields = {name: getattr(point, name) for name in _POINT_FIELDS}
    own = {} if like else point.provenance
    fields |= {"provenance": {k: v for k, v in own.items() if shared.get(k) != v}, "like": like}
    stated = {name: value for name, value in fields.items() if value}
    yield encode({"point": point.id, "params": point.params, **stated})
    yield from (encode({"point": point.id, "sample": sample}) for sample in point.samples)


class RecordingFile(NamedTuple):
    """A file's content. ``damage`` names each unreadable line, but not one cut short by a kill."""

    recording: Recording
    points: list[Point]
    damage: list[str]
    is_finished: bool


def load_file(path: str | Path) -> RecordingFile:
    with open(path, "rb", buffering=0) as file:
        text = file.read().decode(errors="replace").removeprefix("\ufeff")
    if not text.strip():
        raise CkError(f"{path} is empty")
    first, *lines = text.split("\n")
    recording, damage = _recording(path, first), []
    points: dict[str, Point] = {}
    is_finished = unmarked = not recording.details.get(MARKS_END)
    for number, (line, fields) in enumerate(zip(lines, _decoded_together(lines), strict=True), 2):
        try:
            if fields or line.strip():
                _apply(fields := fields or _decode(line), recording, points)
                is_finished = unmarked or "finished" in fields
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            if number <= len(lines) or not line.startswith("{"):
                damage.append(f"line {number}: {_cause(error, line)}")
            else:
                is_finished = False
    ended = bool(points) and all(point.complete or point.error for point in points.values())
    return RecordingFile(recording, list(points.values()), damage, is_finished and ended)


def _decoded_together(lines: list[str]) -> list[Any]:
    """Each line's fields, or ``None`` where it must be read alone. One call is far quicker."""
    with contextlib.suppress(ValueError, RecursionError):
        if len(found := _decode(f"[{','.join(lines[:-1])}]")) == len(lines) - 1:
            return [*found, None]
    return [None] * len(lines)


def read_header(path: str | Path) -> Recording:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return _recording(path, file.readline())


def read_recording(path: str | Path, warn: Callable[[str], None]) -> tuple[Recording, list[Point]]:
    """A recording and its points. A damaged line is reported and skipped."""
    content = load_file(path)
    for line in content.damage:
        warn(f"{path}: skipping {line}")
    return content.recording, content.points


def _recording(path: str | Path, text: str) -> Recording:
    try:
        line = _decode(text)
        if line["format"] > FORMAT:
            raise CkError(f"{path} has format {line['format']}, which needs a newer ck")
        goal = Goal(**_typed(line["goal"], _GOAL_FIELDS)) if line.get("goal") else None
        return Recording(goal=goal, **_typed(line, _RECORDING_FIELDS))
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        cause = _cause(error, text)
        raise CkError(f"{path}: line 1 does not describe a recording: {cause}") from error


def _apply(line: Any, recording: Recording, points: dict[str, Point]) -> None:
    name = line["point"]
    if type(sample := line.get("sample")) is dict:
        points[name].samples.append(sample)
        return
    if line.get("withdrawn"):
        del points[name]
        return
    fields = _typed(line, _LINE_FIELDS)
    if "params" in fields:
        points[name] = Point(recording, name, fields.pop("params"), recording.provenance)
    if "provenance" in fields:
        fields["provenance"] = {**recording.provenance, **fields["provenance"]}
    if "like" in line:
        fields["provenance"] = points[line["like"]].provenance
    del fields["point"]
    vars(points[name]).update(fields)


def _typed(line: Mapping[str, Any], kinds: Mapping[str, type]) -> dict[str, Any]:
    """The known fields of a line. Others are left for the later ck that wrote them."""
    fields = {name: line[name] for name in line if name in kinds}
    for name, value in fields.items():
        if type(value) is not kinds[name]:
            raise TypeError(f"{name} is {value!r:.40}, not a {kinds[name].__name__}")
    return fields


def _cause(error: Exception, line: str) -> str:
    if line.startswith(("<<<<<<<", "|||||||", "=======", ">>>>>>>")):
        return "a conflict marker of git's"
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)
