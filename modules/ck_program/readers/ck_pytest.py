"""The plugin that ck gives to a project's pytest: it selects cases, and says which have failed.

It runs in the project's Python, without ck.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from typing import Any

_names: dict[str, str] = {}
_failures: dict[str, str] = {}


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """Name each case as pytest-benchmark does, but in full if two files have one of that name."""
    cases = [item for item in items if "benchmark" in getattr(item, "fixturenames", ())]
    uses = Counter(item.name for item in cases)
    _names.update(
        {item.nodeid: item.nodeid if uses[item.name] > 1 else item.name for item in cases}
    )
    items[:] = [i for i in cases if re.match(os.environ["CK_CASES_REGEX"], _names[i.nodeid], re.S)]


def pytest_configure() -> None:
    if count := int(os.environ["CK_ITERATIONS"]):
        from pytest_benchmark.fixture import BenchmarkFixture

        def fixed(self: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
            # Never one, which alone is not followed by a further call.
            return self.pedantic(function, arguments, keywords, rounds=1, iterations=count + 1)

        BenchmarkFixture.__call__ = fixed


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed and report.nodeid in _names:
        crash = getattr(report.longrepr, "reprcrash", None)
        _failures[_names[report.nodeid]] = crash.message if crash else report.longreprtext[-500:]


def pytest_benchmark_generate_machine_info() -> dict[str, Any]:
    return {}  # finding out takes a second, and ck records the machine itself


def pytest_benchmark_generate_commit_info() -> dict[str, Any]:
    return {}


def pytest_benchmark_update_json(output_json: dict[str, Any]) -> None:
    output_json["ck_failures"] = _failures
    for row in output_json["benchmarks"]:
        row["ck_name"] = _names.get(row["fullname"])
        row["stats"].pop("data", None)


def pytest_unconfigure() -> None:
    """Report the failures if nothing else is left, since pytest-benchmark then writes nothing."""
    path = os.environ["CK_RESULTS"]
    if _failures and not (os.path.exists(path) and os.path.getsize(path)):
        with open(path, "w") as file:
            json.dump({"benchmarks": [], "ck_failures": _failures}, file)
