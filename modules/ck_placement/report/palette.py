"""The colour of each device, the same in every drawing."""

from __future__ import annotations

from ck_experiment.report.charts import COLOURS


def colour(device: int) -> str:
    return COLOURS[device % len(COLOURS)]
