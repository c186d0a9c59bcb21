"""The readers of other tools' results, and of ck's own plain format."""

from __future__ import annotations

import json
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ck import CkError, Context, as_list
from ck_program.readers.cases import Case, Reader, Selection, Unit, in_seconds, load_json

_TIME = Unit("s", "less")
_UNITS = {
    "execution_time": _TIME,
    "cpu_time": _TIME,
    "bytes_per_second": Unit("B/s", "more"),
    "items_per_second": Unit("1/s", "more"),
}
_NOT_COUNTERS = (
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads"),
    *("iterations", "real_time", "cpu_time"),
)


class PlainCases(Reader):
    name = "cases"
    file_name = "cases.json"
    can_count = True

    def variables(self, path: str, selection: Selection) -> dict[str, str]:
        names = "\n".join(selection.names) if selection.regex else ""
        wanted = {"CK_CASES": names, "CK_ITERATIONS": str(selection.iterations or "")}
        return {name: value for name, value in wanted.items() if value}

    @staticmethod
    def recognizes(document: Any) -> bool:
        return "cases" in document

    def cases(self, document: Any) -> Iterator[Case]:
        if unknown := document.keys() - {"cases", "units", "minimize", "maximize"}:
            raise CkError(
                f"unknown key {min(unknown)}", hint="known: cases, units, minimize, maximize"
            )
        stated = document.get("units", {})
        better = dict.fromkeys(as_list(document.get("minimize")), "less")
        better |= dict.fromkeys(as_list(document.get("maximize")), "more")
        units = {
            name: Unit(str(stated.get(name, "")), better.get(name, "")) for name in stated | better
        }
        units |= dict.fromkeys(("execution_time", "cpu_time"), _TIME)
        names = set()
        for row in document["cases"]:
            if (name := row["name"]) in names:
                raise CkError(f"case {name} appears twice")
            names.add(name)
            values = {key: row[key] for key in row if key not in ("name", "error", "iterations")}
            for key in ("execution_time", "cpu_time"):
                if type(values.get(key)) in (int, float):
                    unit = row.get("unit") or row.get("time_unit") or stated.get(key, "s")
                    values[key] = in_seconds(values[key], unit, name)
            yield Case(
                name, values, str(row.get("error") or ""), int(row.get("iterations", 0)), units
            )


class GoogleBenchmark(Reader):
    name = "google-benchmark"
    marks = (
        "benchmark::State::StartKeepRunning",
        "benchmark::State::FinishKeepRunning",
        "benchmark::State::PauseTiming",
        "benchmark::State::ResumeTiming",
    )
    can_count = True
    _takes_count = False

    def arguments(self, path: str, selection: Selection) -> list[str]:
        # Before 1.8 there is no count to give, but no least time means one iteration.
        count = f"{selection.iterations}x" if self._takes_count else "0"
        return [
            *(f"--benchmark_out={path}", "--benchmark_out_format=json"),
            *([f"--benchmark_filter={selection.regex}"] if selection.regex else []),
            *(
                [f"--benchmark_min_time={count}", "--benchmark_repetitions=1"]
                * bool(selection.iterations)
            ),
        ]

    @staticmethod
    def recognizes(document: Any) -> bool:
        return "context" in document and "benchmarks" in document

    def cases(self, document: Any) -> Iterator[Case]:
        self._takes_count = "library_version" in document.get("context", ())
        groups: dict[object, list[dict[str, Any]]] = {}
        for row in document["benchmarks"]:
            name = row.get("run_name", row["name"])
            if row.get("aggregate_name", "median") == "median" and not row.get("skipped"):
                place = row.get("family_index"), row.get("per_family_instance_index")
                groups.setdefault((name, place), []).append(row | {"name": name})
        for rows in groups.values():
            # The median's row serves only if the repetitions were left out.
            yield self._case([row for row in rows if "aggregate_name" not in row] or rows)

    def _case(self, rows: list[dict[str, Any]]) -> Case:
        name, last = rows[0]["name"], rows[-1]
        for row in rows:
            if row.get("error_occurred"):
                return Case(name, error=row.get("error_message") or "it reported an error")
        values = {
            ours: statistics.median(in_seconds(row[theirs], row["time_unit"], name) for row in rows)
            for ours, theirs in (("execution_time", "real_time"), ("cpu_time", "cpu_time"))
        }
        for key in last:
            found = [row[key] for row in rows if type(row.get(key)) in (int, float)]
            if found and key not in _NOT_COUNTERS and all(value == value for value in found):
                values[key] = statistics.median(found)
        is_counted = last.get("threads", 1) == 1 and "aggregate_name" not in last
        return Case(name, values, "", last.get("iterations", 0) * is_counted, _UNITS)


class PytestBenchmark(Reader):
    name = "pytest-benchmark"
    requirements = ("pytest", "pytest-benchmark")
    helpers = (Path(__file__).with_name("ck_pytest.py"),)
    failure_statuses = (1,)
    status_of_none = 5
    counted_s = 0.1
    can_count = True

    def arguments(self, path: str, selection: Selection) -> list[str]:
        words = ["-p", "ck_pytest", "-o", f"cache_dir={path}.cache", f"--benchmark-json={path}"]
        return [*words, "--benchmark-only", "--benchmark-enable"]

    def variables(self, path: str, selection: Selection) -> dict[str, str]:
        wanted = {"CK_CASES_REGEX": selection.regex, "CK_ITERATIONS": str(selection.iterations)}
        return {**wanted, "CK_RESULTS": path}

    @staticmethod
    def recognizes(document: Any) -> bool:
        return "machine_info" in document and "benchmarks" in document

    def cases(self, document: Any) -> Iterator[Case]:
        rows, failures = document["benchmarks"], document.get("ck_failures", {})
        uses = Counter(row["name"] for row in rows)
        yield from (Case(name, error=cause) for name, cause in failures.items())
        for row in rows:
            name = row.get("ck_name") or row["fullname" if uses[row["name"]] > 1 else "name"]
            stats = row["stats"]
            if name not in failures:
                count = stats.get("rounds", 0) * stats.get("iterations", 1)
                yield Case(name, {"execution_time": stats["median"]}, "", count, _UNITS)


class Hyperfine(Reader):
    name = "hyperfine"

    def arguments(self, path: str, selection: Selection) -> list[str]:
        return ["--export-json", path]

    @staticmethod
    def recognizes(document: Any) -> bool:
        return "results" in document

    def cases(self, document: Any) -> Iterator[Case]:
        for row in document["results"]:
            values = {"execution_time": row["median"], "cpu_time": row["user"] + row["system"]}
            yield Case(row["command"], values, self._error(row), units=_UNITS)

    def processes(self, document: Any) -> Iterator[list[Case]]:
        """Each of its times is a process of its own. Of the CPU time it keeps only the mean."""
        rows = document["results"]
        for index in range(max((len(row["times"]) for row in rows), default=0)):
            yield [
                Case(row["command"], {"execution_time": time}, self._error(row), units=_UNITS)
                for row in rows
                for time in row["times"][index : index + 1]
            ]

    def _error(self, row: dict[str, Any]) -> str:
        statuses = (status for status in row.get("exit_codes", ()) if status != 0)
        return next((f"it ended with status {status}" for status in statuses), "")


class Criterion(Reader):
    """Reads Criterion's folder, or the messages of cargo-criterion."""

    name = "criterion"
    file_name = "criterion"

    def arguments(self, path: str, selection: Selection) -> list[str]:
        return ["--bench", "--noplot", *filter(None, [selection.regex])]

    def variables(self, path: str, selection: Selection) -> dict[str, str]:
        return {"CRITERION_HOME": path}

    def load(self, path: Path) -> Any:
        if path.name in ("estimates.json", "sample.json", "benchmark.json"):
            return [self._message(path.parent)]
        if path.is_dir():
            return [
                self._message(file.parent) for file in sorted(path.glob("**/new/benchmark.json"))
            ]
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]

    def _message(self, folder: Path) -> dict[str, Any]:
        sample = load_json(folder / "sample.json")
        return {
            "reason": "benchmark-complete",
            "id": load_json(folder / "benchmark.json")["full_id"],
            "iteration_count": sample["iters"],
            "measured_values": sample["times"],
            "unit": "ns",
        }

    def cases(self, document: Any) -> Iterator[Case]:
        for message in document:
            if message["reason"] == "benchmark-complete":
                pairs = zip(message["measured_values"], message["iteration_count"], strict=True)
                each = statistics.median(time / count for time, count in pairs)
                seconds = in_seconds(each, message["unit"], message["id"])
                yield Case(message["id"], {"execution_time": seconds}, units=_UNITS)


def read_results(context: Context, path: Path, format_name: str = "") -> Iterable[list[Case]]:
    """The cases of each process in a result file, whose format is recognised unless it is named."""
    plugins, document = context.plugins, None
    if not format_name and _is_of_criterion(path):
        format_name = Criterion.name
    if not format_name:
        document, names = load_json(path), plugins.names("ck_readers")
        fitting = (n for n in names if plugins.find("ck_readers", n, "").recognizes(document))
        if not (isinstance(document, dict) and (format_name := next(fitting, ""))):
            raise CkError(f"{path} is in no known format", hint=f"ck reads {', '.join(names)}")
    reader: Reader = plugins.find("ck_readers", format_name, "format")()
    return reader.read(path, document, apart=True)


def _is_of_criterion(path: Path) -> bool:
    if not path.is_file() or (path.parent / "sample.json").exists():
        return path.is_dir() or path.name in ("estimates.json", "sample.json", "benchmark.json")
    with path.open("rb") as file:
        return file.read(64).replace(b" ", b"").startswith(b'{"reason"')
