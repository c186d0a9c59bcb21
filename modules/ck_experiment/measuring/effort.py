"""How often to run each point, as a command's options say or its goals suggest."""

from __future__ import annotations

from dataclasses import dataclass

from ck import CkError
from ck_experiment.analysis.criteria import INSTRUCTIONS, Criteria
from ck_experiment.measuring.jobs import Settings
from ck_experiment.measuring.programs import Subject

_REPETITIONS, _OF_COUNTS, _MOST_FOR_PRECISION, _FURTHER = 10, 3, 100, 16
_ALPHA = 0.05


@dataclass(frozen=True)
class Effort:
    """How often each point is run.

    Args (Repeating):
        repetitions: Timed runs of each point: 10, at most 100 with --precision, or 3 if only
            instructions matter.
        precision: Stop once each 95% interval is within this fraction of its median.
        warmups: Runs of each point that come first and do not count: 1, or 0 for instructions.
        cooldown: Seconds to pause before each run.
    """

    repetitions: int | None = None
    precision: float | None = None
    warmups: int | None = None
    cooldown: float = 0

    def settings(
        self,
        subject: Subject,
        criteria: Criteria,
        most: int | None,
        count: int,
        compares: bool = True,
    ) -> Settings:
        """The settings for one of ``count`` programs, which share the risk of a false verdict.

        A point in doubt gets at ``most`` so many repetitions.
        """
        criteria, options = criteria.among(subject.metrics), subject.options
        is_exact = [goal.name for goal in criteria.goals] == [INSTRUCTIONS]
        if most is not None and most < 1:
            raise CkError("--max_repetitions must be 1 or more")
        repetitions = self.repetitions
        if repetitions is None and self.precision:
            repetitions = _MOST_FOR_PRECISION
        elif repetitions is None:
            repetitions = min(_OF_COUNTS if is_exact else _REPETITIONS, most or _REPETITIONS)
            most = most or (_FURTHER * repetitions if compares else None)
        return Settings(
            criteria.goals[0],
            repetitions,
            int(not is_exact) if self.warmups is None else self.warmups,
            self.precision,
            self.cooldown,
            options.timeout,
            most,
            options.cases,
            tuple(options.counters),
            options.memcheck,
            criteria,
            _ALPHA / count,
        )
