"""Pairing old points with new ones, and listing what else differs between them."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ck import as_text
from ck_experiment.records.points import INHERITED, Point, comparable, flattened, varying

_COMPARED_PROVENANCE = ("source", "toolchain", "target_os", "deps", "dataset", "variables")
_COMPARED_MACHINE_FACTS = ("name", "cpu", "cores")


class Pair(NamedTuple):
    """An old point and its new one, if both exist. ``params`` tells it from other pairs."""

    params: dict[str, Any]
    old: Point | None
    new: Point | None


def pair_up(old: Sequence[Point], new: Sequence[Point], ignore: str | None = None) -> list[Pair]:
    """Pair points by whatever varies within either side: choices, the machine, the subject."""
    sides = (list(old), list(new))
    choices = [name for side in sides for name in varying(side) if name != ignore]
    facts = [name for name in ("machine", "subject") if any(_differ_in(name, s) for s in sides)]
    distinct: dict[str, dict[str, Any]] = {}
    chosen: tuple[dict[str, Point], ...] = ({}, {})
    for latest, side in zip(chosen, sides, strict=True):
        for point in side:
            params = {name: point.params[name] for name in choices if name in point.params}
            identity = [_facts(point)[name] for name in facts]
            identity += [point.recording.id] * point.has_hidden_sweep
            if point.case:  # two cases are never one, even if each is its side's only
                params = {k: v for k, v in point.params.items() if k in params or v == point.case}
            key = json.dumps([params, identity, point.emulated], sort_keys=True)
            names = {"machine": point.machine, "subject": point.recording.subject}
            distinct[key] = params | {_free(name, choices): names[name] for name in facts}
            latest[key] = max(point, latest.get(key, point), key=_precedence)
    return [Pair(params, *(side.get(key) for side in chosen)) for key, params in distinct.items()]


def differences(pairs: Sequence[tuple[Point, Point]]) -> dict[str, dict[str, list[str]]]:
    """For each thing that differs within some pair, its values on the old side and the new."""
    found: dict[str, dict[str, list[str]]] = {}
    # The cases of one run share all that.
    for old, new in {
        (id(a.provenance), id(b.provenance), a.details.get("of", a.id)): (a, b) for a, b in pairs
    }.values():
        known = comparable(old.provenance, new.provenance)
        before, after = map(dict, map(_circumstances, (old, new), known))
        for name in before | after:
            if before.get(name) != after.get(name):
                seen = found.setdefault(name, {"old": [], "new": []})
                for side, value in (("old", before.get(name)), ("new", after.get(name))):
                    if as_text(value) not in seen[side]:
                        seen[side].append(as_text(value))
    return found


def _facts(point: Point) -> dict[str, str]:
    return {"machine": point.hardware, "subject": point.recording.subject}


def _differ_in(fact: str, points: Sequence[Point]) -> bool:
    """Whether points differ in a fact. One that failed before it had a machine does not count."""
    return len({_facts(point)[fact] for point in points} - {""}) > 1


def _free(name: str, taken: Collection[str]) -> str:
    return f"recording.{name}" if name in taken else name


def _precedence(point: Point) -> tuple[bool, str]:
    """Sort key that puts the latest point last, and an interrupted one before all that ended."""
    return point.complete or bool(point.error), point.recording.id


def _circumstances(point: Point, provenance: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "subject", point.recording.subject
    yield from flattened({key: provenance.get(key) for key in (*_COMPARED_PROVENANCE, INHERITED)})
    for name in _COMPARED_MACHINE_FACTS:
        yield f"machine.{name}", point.provenance.get("machine", {}).get(name)
    yield from point.params.items()
