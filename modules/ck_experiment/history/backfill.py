"""Which commits of a range are still to be measured, and in what order."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from ck import CkError, Entry
from ck_experiment.provenance.commits import in_range
from ck_experiment.provenance.revisions import repository_of
from ck_experiment.records.experiments import recording_files
from ck_experiment.records.file_format import RecordingFile, load_file, read_header

BACKFILL = "backfill"
"""The detail that the recordings of one plan, on one kind of machine, have in common."""
_PASSES = (0, 2, 1, 3)


@dataclass(frozen=True)
class PastOptions:
    """Which earlier commits to measure.

    Args (History):
        commits: Measure the first parents in A..B, other than those that already have been.
        every: Of those, only every Nth, counting back from the last.
    """

    commits: str = ""
    every: int | None = None

    def __post_init__(self) -> None:
        if self.every is not None and (self.every < 1 or not self.commits):
            raise CkError("--every must be 1 or more, and needs --commits")

    def of(self, program: Entry) -> list[str]:
        """The commits, oldest first."""
        return in_range(repository_of(program.repo), self.commits)[:: -(self.every or 1)][::-1]


def in_passes(commits: Sequence[str]) -> list[str]:
    """The commits in an order in which a slow spell of the machine is noise, and not a step.

    Neighbours are measured far apart in time, yet each build is near the one before.
    """
    return [commit for start in _PASSES for commit in commits[start :: len(_PASSES)]]


def recorded(experiment: Entry, plan: str) -> dict[str, RecordingFile]:
    """By commit, the latest recording of a plan."""
    found = {}
    for path in recording_files(experiment):
        with contextlib.suppress(CkError, OSError):
            if (header := read_header(path)).details.get(BACKFILL) == plan:
                found[header.commit] = load_file(path)
    return found
