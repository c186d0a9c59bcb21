"""What to build for (``os`` entries) and where to run it (machines)."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_platform.facts import Facts
    from ck_platform.job import Files, Job
    from ck_platform.machine import RUN_FOLDER, Host, Machine
    from ck_platform.meter import COUNTERS, METER_SOURCE, NoCounters
    from ck_platform.process import ProcessResult, Sink, capture, run_process
    from ck_platform.selection import BUILT_IN, machine_for
    from ck_platform.target import PROCESSORS, Target, find_target, host_target
    from ck_platform.transport import ConnectionLost, Transport
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "BUILT_IN",
    "COUNTERS",
    "METER_SOURCE",
    "PROCESSORS",
    "RUN_FOLDER",
    "ConnectionLost",
    "Facts",
    "Files",
    "Host",
    "Job",
    "Machine",
    "NoCounters",
    "ProcessResult",
    "Sink",
    "Target",
    "Transport",
    "capture",
    "find_target",
    "host_target",
    "machine_for",
    "run_process",
]
