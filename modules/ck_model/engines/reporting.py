"""Times an engine's work, and ends its program as the native one ends."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ck import CkError

REPORT_FILE = "tmp-ck-timer.json"


@contextmanager
def timed(durations_ms: list[float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    durations_ms.append((time.perf_counter() - start) * 1e3)


def run_and_report(program: str, measure: Callable[[], Mapping[str, object]]) -> None:
    """Write the characteristics to the working folder, or exit with one line."""
    try:
        Path(REPORT_FILE).write_text(json.dumps(measure(), indent=2) + "\n")
    except CkError as error:
        sys.exit("; ".join(filter(None, (f"{program}: {error.message}", error.hint))))
