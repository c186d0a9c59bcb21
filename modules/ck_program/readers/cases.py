"""The named cases that one run may yield, and the interface of the readers of their files."""

from __future__ import annotations

import json
import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from ck import CkError, as_list

MAX_RESULT_BYTES = 2**29
_LONGEST_SELECTION = 2000  # C++'s std::regex runs out of stack on much more
_SECONDS = {
    "s": 1.0,
    "ms": 1e-3,
    "us": 1e-6,
    "\u00b5s": 1e-6,
    "\u03bcs": 1e-6,
    "ns": 1e-9,
    "ps": 1e-12,
}


class Unit(NamedTuple):
    """A value's unit, and whether ``less`` or ``more`` of it is better. Either may be unknown."""

    unit: str = ""
    better: str = ""


class Case(NamedTuple):
    """What one process found for one case. ``execution_time`` is the seconds of an iteration."""

    name: str
    values: Mapping[str, Any] = {}
    error: str = ""
    iterations: int = 0
    """How often its code ran to be timed, if that is known."""
    units: Mapping[str, Unit] = {}


class Selection(NamedTuple):
    """The cases to run: these ``names``, or else those that a ``pattern`` matches, or else all."""

    pattern: str = ""
    names: Sequence[str] = ()
    iterations: int = 0
    """If not 0, the count to run each with, in place of one that depends on its speed."""

    @property
    def regex(self) -> str:
        """The same in the syntax that POSIX, Rust and Python share. If empty, run them all."""
        text = self._whole_regex
        return text if len(text) <= _LONGEST_SELECTION else ""

    def among(self, cases: Iterable[Case]) -> list[Case]:
        if names := set(self.names):
            return [case for case in cases if case.name in names]
        matches = re.compile(self._whole_regex, re.DOTALL).match
        return [case for case in cases if matches(case.name)]

    @property
    def _whole_regex(self) -> str:
        # A second case of one name is numbered by ck, and not by its tool.
        choices = [_escaped(re.sub(r" #\d+$", "", name)) for name in self.names]
        if self.pattern and not choices:
            patterns = dict.fromkeys(
                [self.pattern, *as_list(self.pattern)]
            )  # a name may have commas
            choices = [_escaped(p).replace(r"\*", ".*").replace(r"\?", ".") for p in patterns]
        return f"^({'|'.join(choices)})$" if choices else ""


def _escaped(text: str) -> str:
    return re.sub(r"[.\[\\()*+?{|^$]", r"\\\g<0>", text)


class Reader(ABC):
    """Makes a benchmarking tool write its results, and reads them. Each program has its own."""

    name: ClassVar[str]
    file_name: ClassVar[str] = "results.json"
    """What the tool writes in the run's folder."""
    requirements: ClassVar[Sequence[str]] = ()
    """What a Python project's environment needs for it."""
    helpers: ClassVar[Sequence[Path]] = ()
    """Files to put in the run's folder, where Python then looks for modules."""
    failure_statuses: ClassVar[Sequence[int]] = ()
    """The exit statuses which only say that some case has failed."""
    status_of_none: ClassVar[int | None] = None
    """The one which says that no case was selected."""
    can_count: ClassVar[bool] = False
    """Whether it can make the work of a case the same in every run, so that it can be counted."""
    counted_s: ClassVar[float] = 0.01
    """How long a case runs to be counted: enough to dwarf what varies in the tool's own work."""
    marks: ClassVar[tuple[str, str, str, str] | None] = None
    """The native functions that start and end a case's timed loop, and pause and resume it."""

    def arguments(self, path: str, selection: Selection) -> list[str]:
        """The words that make the tool write to ``path``, and run only what is selected."""
        return []

    def variables(self, path: str, selection: Selection) -> dict[str, str]:
        """Variables to the same end."""
        return {}

    @staticmethod
    def recognizes(document: Any) -> bool:
        """Whether parsed JSON is in its format, for ``ck import``."""
        return False

    @abstractmethod
    def cases(self, document: Any) -> Iterable[Case]:
        """The cases in parsed JSON. A missing key or a wrong type may simply raise."""

    def processes(self, document: Any) -> Iterable[Iterable[Case]]:
        """The cases of each process, if the file has independent results of several."""
        return [self.cases(document)]

    def load(self, path: Path) -> Any:
        """The parsed content of what the tool wrote."""
        return load_json(path)

    def read(self, path: Path, document: Any = None, *, apart: bool = False) -> list[list[Case]]:
        """The checked cases of a file: as one list, or ``apart`` as one for each process."""
        try:
            document = self.load(path) if document is None else document
            found = self.processes(document) if apart else [self.cases(document)]
            return [list(_checked(cases)) for cases in found]
        except CkError as error:
            where = "" if str(path) in error.message else f"{path}: "
            raise CkError(where + error.message, hint=error.hint) from error
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise CkError(f"{path}: not a result of {self.name}: {cause}") from error


def load_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_RESULT_BYTES:
            raise CkError(f"{path}: larger than the limit of {MAX_RESULT_BYTES // 2**20} MiB")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise CkError(f"cannot read {path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise CkError(f"{path} is empty") from error
        raise CkError(
            f"{path} is cut short, or not JSON: line {error.lineno}: {error.msg}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise CkError(f"{path} is not JSON: {error}") from error


def in_seconds(value: float, unit: str, case: str) -> float:
    if unit not in _SECONDS:
        raise CkError(
            f"case {case} has the unknown unit {unit!r}", hint="known are s, ms, us, ns, ps"
        )
    return value * _SECONDS[unit]


def _checked(cases: Iterable[Case]) -> Iterator[Case]:
    """The cases under distinct names, without NaNs, and failed if their time is no time."""
    seen: Counter[str] = Counter()
    for case in cases:
        if not (isinstance(case.name, str) and case.name):
            raise CkError(f"a case is named {case.name!r:.80}")
        seen[case.name] += 1
        name = case.name + (f" #{seen[case.name]}" if seen[case.name] > 1 else "")
        time, error = case.values.get("execution_time", 1), case.error
        if not error and (type(time) not in (int, float) or not 0 < time < math.inf):
            error = f"it reported execution_time as {time!r:.80}, which is no time"
        values = {
            key: value
            for key, value in case.values.items()
            if type(value) in (int, float) and math.isfinite(value) and not error
        }
        yield case._replace(name=name, values=values, error=error)
