"""Measuring programs, keeping the results, and drawing conclusions from them."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_experiment.extras import require
    from ck_experiment.measuring.conditions import Monitor, heat_warnings, noise_warnings
    from ck_experiment.measuring.rounds import QuietReporter
    from ck_experiment.measuring.session import command_line
    from ck_experiment.provenance.describe import Describer
    from ck_experiment.records.experiments import RESULTS, address, for_writing, log_files
    from ck_experiment.records.file_format import read_log
    from ck_experiment.records.points import Goal, Point, Recording
    from ck_experiment.records.recorder import new_recording, point_id, save
    from ck_experiment.statistics.summaries import (
        Summary,
        interval_text,
        median_of,
        number_text,
        summarize,
    )
    from ck_experiment.tuning.strategy import Strategy
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "RESULTS",
    "Describer",
    "Goal",
    "Monitor",
    "Point",
    "QuietReporter",
    "Recording",
    "Strategy",
    "Summary",
    "address",
    "command_line",
    "for_writing",
    "heat_warnings",
    "interval_text",
    "log_files",
    "median_of",
    "new_recording",
    "noise_warnings",
    "number_text",
    "point_id",
    "read_log",
    "require",
    "save",
    "summarize",
]
