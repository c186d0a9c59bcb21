"""Measuring programs, recording the results, and analysing them."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_experiment.extras import require
    from ck_experiment.measuring.conditions import Monitor
    from ck_experiment.measuring.recording import command_line
    from ck_experiment.measuring.rounds import QuietReporter
    from ck_experiment.provenance.describe import ProvenanceCollector
    from ck_experiment.records.experiments import RESULTS, open_experiment, recording_files
    from ck_experiment.records.file_format import read_recording
    from ck_experiment.records.points import Goal, Point, Recording, point_id
    from ck_experiment.records.recorder import save_recording
    from ck_experiment.statistics.summaries import Summary, number_text
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "RESULTS",
    "Goal",
    "Monitor",
    "Point",
    "ProvenanceCollector",
    "QuietReporter",
    "Recording",
    "Summary",
    "command_line",
    "number_text",
    "open_experiment",
    "point_id",
    "read_recording",
    "recording_files",
    "require",
    "save_recording",
]
