"""Reading a finished run's numbers, and checking its answers. A wrong answer has no timing."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ck import CkError, Reporter, read_document
from ck_package import Placeholders, compile_regex
from ck_program.readers.output import matches


class Measurer(NamedTuple):
    """Reads the results in a run's ``folder``, by the rules in its command's ``run_time``."""

    run_time: Mapping[str, Any]
    folder: Path
    entry_folder: Path
    placeholders: Placeholders
    reporter: Reporter = Reporter()
    usage: Mapping[str, float] = {}
    """What the meter found, which yields to what the program says of itself."""

    def stream_file(self, stream: str) -> Path:
        key = {"stdout": "run_cmd_out1", "stderr": "run_cmd_out2"}[stream]
        return self.folder / (self.placeholders.fill(self.run_time.get(key)) or f"{stream}.txt")

    def measure(self, seconds: float, reported: Mapping[str, Any] | None = None) -> dict[str, Any]:
        characteristics: dict[str, Any] = {"execution_time": seconds, **(reported or {})}
        if timer_file := self.run_time.get("fine_grain_timer_file"):
            characteristics |= read_document(self._output(timer_file))
        for name, rule in self.run_time.get("metrics", {}).items():
            characteristics[name] = self._metric(
                name, {"regex": rule} if isinstance(rule, str) else rule
            )
        characteristics |= {k: v for k, v in self.usage.items() if k not in characteristics}
        time = characteristics["execution_time"]
        if type(time) not in (int, float) or not 0 < time < math.inf:
            raise CkError(f"it reported execution_time as {time!r:.80}, which is no time")
        for check in self.run_time.get("checks", ()):
            self._check(check, characteristics)
        for name in [name for name, value in characteristics.items() if not _is_finite(value)]:
            value = characteristics.pop(name)
            self.reporter.warn(f"leaving out {name}, which was reported as {value!r:.80}")
        return characteristics

    def _output(self, name: str) -> Path:
        is_stream = name in ("stdout", "stderr")
        path = self.stream_file(name) if is_stream else self.folder / self.placeholders.fill(name)
        if not path.is_file():
            raise CkError(f"it did not write {path.name}")
        return path

    def _matches(self, regex: str, rule: Mapping[str, Any]) -> Iterator[re.Match[str]]:
        pattern = compile_regex(regex, self.placeholders.owner)
        return matches(pattern, self._output(rule.get("file", "stdout")))

    def _metric(self, name: str, rule: Mapping[str, Any]) -> Any:
        from ck_program.readers.numbers import picked_value

        found, pick = self._matches(rule["regex"], rule), rule.get("pick", "last")
        if not (first := next(found, None)):
            place = rule.get("file", "stdout")
            raise CkError(f"metric {name}: nothing in {place} matches {rule['regex']}")
        try:
            return picked_value(pick, chain([first], found))
        except CkError as error:
            raise CkError(f"metric {name}: {error.message}", hint=error.hint) from error

    def _check(self, check: Mapping[str, Any], characteristics: Mapping[str, Any]) -> None:
        place = check.get("file", "stdout")
        if "metric" in check:
            _check_bounds(check, characteristics)
        if "matches" in check and not any(self._matches(check["matches"], check)):
            raise CkError(f"check failed: nothing in {place} matches {check['matches']}")
        for found in self._matches(check["lacks"], check) if "lacks" in check else ():
            raise CkError(f"check failed: {place} contains {found[0]!r}")
        if "same_as" in check:
            from ck_program.readers.difference import first_difference

            reference = self.entry_folder / self.placeholders.fill(check["same_as"])
            if not reference.is_file():
                raise CkError(f"the reference output {reference} is missing")
            with reference.open("rb") as expected, self._output(place).open("rb") as actual:
                difference = first_difference(expected, actual, check.get("tolerance"))
            if difference:
                raise CkError(f"check failed: {place} differs from {reference.name}: {difference}")


def _check_bounds(check: Mapping[str, Any], characteristics: Mapping[str, Any]) -> None:
    name, value = check["metric"], characteristics.get(check["metric"])
    if not isinstance(value, (int, float)):
        raise CkError(f"check failed: {name} is {'missing' if value is None else 'not a number'}")
    if not _is_finite(value):
        raise CkError(f"check failed: {name} is {value}")
    if value < check.get("min", value):
        raise CkError(f"check failed: {name} is {value}, below {check['min']}")
    if value > check.get("max", value):
        raise CkError(f"check failed: {name} is {value}, above {check['max']}")


def _is_finite(value: object) -> bool:
    if isinstance(value, (list, dict)):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)
