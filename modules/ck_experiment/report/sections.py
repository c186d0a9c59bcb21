"""The bundled sections, which register through ``ck_report_sections`` as any plugin's do."""

from __future__ import annotations

from ck_experiment.records.points import Goal, Point
from ck_experiment.report.page import Section
from ck_experiment.report.progress import curves, tuning
from ck_experiment.report.provenance import provenance
from ck_experiment.report.results import Study
from ck_experiment.report.sweeps import sweeps
from ck_experiment.report.tables import failures, headline, results, warnings
from ck_experiment.report.tradeoffs import front


def sections(points: list[Point], goals: list[Goal]) -> list[Section]:
    study = Study(points, goals)
    makers = (headline, results, sweeps, curves, tuning, front, failures, warnings, provenance)
    return [make(study) for make in makers]
