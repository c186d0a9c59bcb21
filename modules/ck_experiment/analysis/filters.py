"""Choosing points by ``--where.NAME=CONDITION``."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ck import CkError, Context, Entry, as_list, as_text, did_you_mean
from ck_experiment.records.experiments import flaws, read_points, recording_files, recording_id
from ck_experiment.records.points import Goal, Point

STATUSES = ("ok", "failed", "incomplete", "noisy", "emulated")
COMMIT = "commit"
"""A column and a filter, unless a parameter or result has that name: then it is ``ck.commit``."""
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

Condition = Callable[[Any], bool]


class _Hash(str):
    """A commit's name, which any start of it matches."""


def outcome(point: Point) -> str:
    return "failed" if point.error else "ok" if point.complete else "incomplete"


def statuses(point: Point) -> list[str]:
    """How the point ended, then any reasons to doubt its timings."""
    doubts = {"noisy": point.warnings, "emulated": point.emulated}
    return [outcome(point), *(word for word, applies in doubts.items() if applies)]


_FACTS: dict[str, Callable[[Point], list[str]]] = {
    "point": lambda point: [point.id],
    "machine": lambda point: [point.machine],
    "recording": lambda point: [point.recording.id],
    "subject": lambda point: [point.recording.subject],
    "status": statuses,
    "ck.commit": lambda point: [_Hash(point.commit)],
}


def matching(points: Iterable[Point], where: Mapping[str, Any] | None) -> Iterator[Point]:
    """The points that meet every condition. A name that no point has is an error, at the end."""
    texts = {name: as_text(text) for name, text in (where or {}).items()}
    if texts.get("recording") == "latest":
        del texts["recording"]
        return iter(_of_latest_recording(matching(points, texts)))
    return _matching(points, texts) if texts else iter(points)


def characteristic_names(points: Collection[Point], words: Sequence[str]) -> list[str]:
    """The names in an option's list, which was also split at the commas within a name."""
    names = rejoined(words, {name for point in points for name in point.characteristics})
    for name in names:
        require_characteristic(points, name)
    return names


def rejoined(words: Sequence[str], known: Iterable[str]) -> list[str]:
    """The words, with those joined again that make up a known name."""
    parts = {tuple(as_list(name)): name for name in known if "," in name}
    names, rest = [], tuple(words)
    while rest:
        count = next((n for n in range(len(rest), 1, -1) if rest[:n] in parts), 1)
        names.append(parts[rest[:count]] if count > 1 else rest[0])
        rest = rest[count:]
    return names


def goals_named(
    points: Collection[Point], minimize: Sequence[str], maximize: Sequence[str]
) -> list[Goal]:
    """The goals that ``--minimize`` and ``--maximize`` list, which must have been measured."""
    minimize, maximize = (characteristic_names(points, words) for words in (minimize, maximize))
    if both := [name for name in minimize if name in maximize]:
        raise CkError(f"cannot both minimize and maximize {both[0]}")
    return [Goal(name, name in maximize) for name in dict.fromkeys([*minimize, *maximize])]


def require_characteristic(points: Iterable[Point], name: str) -> None:
    """Refuse a name that no point measured, unless they measured nothing at all."""
    known: dict[str, None] = {}
    for point in points:
        known |= dict.fromkeys(point.characteristics)
        if name in known:
            return
    if known:
        hint = did_you_mean(name, known) or f"choose from: {', '.join(known)}"
        raise CkError(f"no point has a characteristic {name}", hint=hint)


def _matching(points: Iterable[Point], texts: Mapping[str, str]) -> Iterator[Point]:
    tests = {name: _test(name, text) for name, text in texts.items()}
    known: set[str] = set()
    unseen = set(texts) - set(_FACTS)
    for point in points:
        if unseen:
            known.update(_FACTS, point.params, point.characteristics)
            unseen = {name for name in unseen if name not in known and not _values(point, name)}
        if all(test(_values(point, name)) for name, test in tests.items()):
            yield point
    if unseen and known:
        hint = did_you_mean(min(unseen), known) or f"choose from: {', '.join(sorted(known))}"
        raise CkError(f"no point has a choice or characteristic {min(unseen)}", hint=hint)


def _of_latest_recording(points: Iterable[Point]) -> list[Point]:
    latest: list[Point] = []
    for point in points:
        if not latest or point.recording.batch > latest[0].recording.batch:
            latest = [point]
        elif point.recording.batch == latest[0].recording.batch:
            latest.append(point)
    return latest


def _values(point: Point, name: str) -> list[Any]:
    """A point's values under a name: a fact, else a choice, else a characteristic's median."""
    if name in _FACTS:
        return _FACTS[name](point)
    if (choice := name.removeprefix("params.")) in point.params:
        return [point.params[choice]]
    if (median := point.median(name.removeprefix("characteristics."))) is not None:
        return [median]
    return [_Hash(point.commit)] if name == COMMIT else []


def _test(name: str, text: str) -> Callable[[list[Any]], bool]:
    """Parse a condition. ``!`` negates it, and a point without the name has the empty value."""
    negated = text.startswith("!")
    text = re.sub("^!=?", "", text)
    if name == "status" and (unknown := [word for word in as_list(text) if word not in STATUSES]):
        raise CkError(f"no status is called {unknown[0]}", hint=f"there are: {', '.join(STATUSES)}")
    condition = _within(name, text) if text.startswith(("<", ">")) else _one_of(name, text)
    return lambda values: any(map(condition, values or [None])) != negated


def _within(name: str, text: str) -> Condition:
    bounds = []
    for part in as_list(text):
        sign = part[:2] if part[:2] in _ORDERINGS else part[:1]
        limit = _number(part[len(sign) :])
        if sign not in _ORDERINGS or limit is None:
            hint = "write a bound as '<0.5', or two as '>=8,<64'"
            raise CkError(f"cannot read the condition {text!r} on {name}", hint=hint)
        bounds.append((_ORDERINGS[sign], limit))

    def condition(value: Any) -> bool:
        number = _number(value)
        return number is not None and all(holds(number, limit) for holds, limit in bounds)

    return condition


def _one_of(name: str, text: str) -> Condition:
    words = {text, *as_list(text)}  # the whole too, for flags such as -Wl,-O1
    if name == "recording":
        return lambda value: value.startswith(tuple(words))
    numbers = set(map(_number, words))

    def condition(value: Any) -> bool:
        if isinstance(value, _Hash):
            return value.startswith(tuple(filter(None, words))) or value in words
        if isinstance(value, bool):
            return as_text(value) in words or str(value).lower() in words
        return as_text(value) in words or (isinstance(value, (int, float)) and value in numbers)

    return condition


def _number(value: Any) -> float | None:
    try:
        return float(as_text(value))
    except ValueError:
        return None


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
    files = {recording_id(path): path for path in recording_files(entry)}
    text = as_text(where.get("recording", "latest"))
    wanted = [name for name in files if text == "latest" or _test("recording", text)([name])]
    later = [name for name in wanted if name > min(ids, default=wanted[-1])] + wanted[-1:]
    ids.update(later if or_later else ())
    return [flaw for name, path in files.items() if name in ids for flaw in flaws(path)]


def why_empty(entry: Entry, where: Mapping[str, str] | None) -> str:
    if where and any(entry.path.glob("[!.]*")):
        conditions = " ".join(f"{name}={text}" for name, text in where.items())
        return f"no point of {entry} has {conditions}"
    return f"{entry} has no results"
