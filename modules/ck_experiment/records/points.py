"""What an experiment holds: recordings, each of some points, each with its samples."""

from __future__ import annotations

import os
import re
import statistics
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ck import CkError, as_text
from ck_package import digest
from ck_repo import HIDDEN

FORMAT = 1
INHERITED = "inherited"
FILES_CHANGED = "the program's files changed while it was being measured"

_TIME = re.compile(r"(^|_)time(_|$)|(^|_)(?<!per_)(seconds|sec|s|ms|us|ns)$", re.IGNORECASE)


@dataclass(frozen=True)
class Goal:
    """The characteristic that matters, and which way is better."""

    name: str = "execution_time"
    maximize: bool = False

    @classmethod
    def chosen(cls, minimize: str, maximize: str) -> Goal | None:
        """What ``--minimize`` or ``--maximize`` says, if either does."""
        if minimize and maximize:
            raise CkError("give --minimize or --maximize, not both")
        return cls(minimize or maximize, bool(maximize)) if minimize or maximize else None

    @property
    def is_time(self) -> bool:
        """Whether it is named like a duration, as step_ms is and images_per_s is not."""
        return bool(_TIME.search(self.name))

    def flag(self) -> dict[str, str]:
        return {"maximize" if self.maximize else "minimize": self.name}

    def cost(self, value: float) -> float:
        """The value with its sign turned so that less is better."""
        return -value if self.maximize else value


@dataclass(frozen=True)
class Recording:
    """One command's worth of results.

    ``kind`` names the action that made it, and ``subject`` what it measured, as in
    ``program:NAME``. ``time`` is ISO 8601 in UTC. ``details`` are the action's own.
    """

    id: str
    time: str
    kind: str
    subject: str
    command: str = ""
    goal: Goal | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def commit(self) -> str:
        """That of its program. Its own provenance has no other repo."""
        commits = (state.get("commit", "") for state in self.provenance.get("repos", {}).values())
        return str(self.details.get("commit") or next(commits, ""))

    @property
    def batch(self) -> str:
        """The id of the first recording of its command, which may measure several programs."""
        return str(self.details.get("batch", self.id))

    @classmethod
    def new(cls, kind: str, subject: str, **fields: Any) -> Recording:
        """A recording that begins now, with an id that sorts by time."""
        now = time.time()
        utc, milliseconds = time.gmtime(now), f"{int(now % 1 * 1000):03}"
        name = f"{time.strftime('%Y%m%d-%H%M%S', utc)}{milliseconds}-{os.urandom(4).hex()}"
        return cls(name, time.strftime("%Y-%m-%dT%H:%M:%SZ", utc), kind, subject, **fields)


@dataclass
class Point:
    """One configuration, as one recording measured it.

    ``params`` holds the program's parameters by name, and the other choices under their flags'
    names: ``flags``, ``target``, ``env.X``, ``deps.gemm.kc``. Equal ``params`` give an equal
    ``id`` in every recording. ``samples`` holds the characteristics of each repetition.
    """

    recording: Recording
    id: str
    params: dict[str, Any]
    provenance: dict[str, Any] = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)
    curves: dict[str, list[list[float]]] = field(default_factory=dict)
    emulated: bool = False
    complete: bool = False
    error: str = ""
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def machine(self) -> str:
        return str(self.provenance.get("machine", {}).get("name", ""))

    @property
    def case(self) -> str:
        """Its name among the cases that one run yields, if it is such a case."""
        return str(self.details.get("case", ""))

    @property
    def commit(self) -> str:
        """The commit of the repository that holds its program, if that has one."""
        return str(self.details.get("commit") or self.recording.commit)

    @property
    def is_dirty(self) -> bool:
        """Whether what was measured had changes that its commit lacks."""
        states = self.provenance.get("repos", {})
        holders = self.recording.provenance.get("repos", ())
        return "commit" not in self.details and any(states.get(n, {}).get("diff") for n in holders)

    @property
    def hardware(self) -> str:
        """The identity of its machine: a host's parts, or a device's name."""
        facts = self.provenance.get("machine", {})
        is_host = (
            self.recording.subject.startswith("program:")
            and as_text(self.params.get("target")) in ("", "host", "emulator")
            and not as_text(facts.get("os")).startswith("Android")
        )
        if not is_host or "cores" not in facts:
            return self.machine
        return str([facts.get(name) for name in ("cpu", "cores", "abis", "gpus")])

    @property
    def has_hidden_sweep(self) -> bool:
        """Whether a choice is a secret's number in a sweep, which only its recording can match."""
        return any(re.search(rf"(?s){HIDDEN}.*#\d+$", str(v)) for v in self.params.values())

    @property
    def cause(self) -> str:
        """The error without its hint, which names files of this point's own."""
        return self.error.partition("\nhint: ")[0]

    @property
    def characteristics(self) -> list[str]:
        """The names of the results that are numbers."""
        found = (name for s in self.samples for name, v in s.items() if type(v) in (int, float))
        return list(dict.fromkeys(found))

    def check_direction(self, goal: Goal) -> None:
        """Refuse a goal that would take this case's gains for losses."""
        better = self.details.get("units", {}).get(goal.name, {}).get("better")
        if better == ("less" if goal.maximize else "more"):
            hint = f"write --{'minimize' if goal.maximize else 'maximize'}={goal.name}"
            raise CkError(f"{better} {goal.name} is better, says {self.case}", hint=hint)

    def label(self, names: Iterable[str]) -> str:
        """Some of its choices, as text."""
        return label({name: self.params.get(name) for name in names})

    def values(self, name: str) -> list[float]:
        """A characteristic over the repetitions. A point that failed has no timing."""
        found = () if self.error else (sample.get(name) for sample in self.samples)
        return [v for v in found if isinstance(v, (int, float)) and not isinstance(v, bool)]

    def median(self, name: str) -> float | None:
        """The median of a characteristic, if the point has it."""
        return statistics.median(values) if (values := self.values(name)) else None


def point_id(params: Mapping[str, Any]) -> str:
    """The id of every point with these choices."""
    return digest(params)[:8]


def flattened(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested mappings, under dotted names."""
    for name, value in nested.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def label(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={as_text(value)}" for name, value in params.items())


def varying(points: list[Point]) -> list[str]:
    """The names of the choices in which points differ."""
    names = dict.fromkeys(name for point in points for name in point.params)
    return [n for n in names if any(p.params.get(n) != points[0].params.get(n) for p in points)]


def comparable(*provenances: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The provenances, without what was inherited unless all state it: unknown is not different."""
    if all(INHERITED in provenance for provenance in provenances):
        return list(provenances)
    return [{k: v for k, v in each.items() if k != INHERITED} for each in provenances]
