"""How well steps are found in simulated series, beside asv's detector. Needs `pip install asv`.

A series has 200 commits with 3% noise. A step of 10% lies anywhere but in the first or last ten.
It counts as placed if a step for the worse is reported within one commit of it.
"""

import argparse
import math
from itertools import pairwise

import numpy
from asv import step_detect

from ck_experiment.analysis.criteria import MIN_EFFECT
from ck_experiment.statistics.steps import find_steps

COMMITS = 200
PLACES = numpy.arange(COMMITS)
DRIFTS = {
    "a walk of 0.2% a commit": lambda rng: numpy.cumsum(rng.normal(0, 0.002, COMMITS)),
    "a slope of 5% in all": lambda rng: rng.choice([-0.05, 0.05]) * PLACES / COMMITS,
    "a wave of 2%": lambda rng: 0.02 * numpy.sin(PLACES / 16 + rng.uniform(0, 7)),
}


def simulated(rng, drift, outliers, step):
    logs = rng.normal(0, 0.03, COMMITS) + drift(rng)
    logs += (rng.random(COMMITS) < outliers) * numpy.log(rng.uniform(1.1, 1.6, COMMITS))
    return numpy.exp(logs + (step <= PLACES) * math.log(1.1))


def ours(values):
    steps = find_steps(numpy.log(values), MIN_EFFECT / 10)
    return [(step.place, step.size) for step in steps if abs(math.expm1(step.size)) >= MIN_EFFECT]


def asv(values):
    levels = step_detect.detect_steps(list(values))
    sizes = ((b[0], math.log(b[2] / a[2])) for a, b in pairwise(levels))
    return [(index, size) for index, size in sizes if abs(math.expm1(size)) >= MIN_EFFECT]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument(
        "--outliers", type=float, default=0.03, help="the share that is 10 to 60%% slow"
    )
    arguments = parser.parse_args()
    for title, drift in DRIFTS.items():
        for detect in (ours, asv):
            rng, placed, alarms = numpy.random.default_rng(arguments.seed), 0, 0
            for _ in range(arguments.series):
                at = rng.integers(10, COMMITS - 10)
                found = detect(simulated(rng, drift, arguments.outliers, at))
                placed += any(abs(index - at) <= 1 and size > 0 for index, size in found)
                alarms += bool(detect(simulated(rng, drift, arguments.outliers, COMMITS)))
            rates = (f"{count / arguments.series:.1%}" for count in (placed, alarms))
            print(
                f"{title}, {detect.__name__}: {{}} placed, {{}} of flat series with a step".format(
                    *rates
                )
            )


if __name__ == "__main__":
    main()
