"""Recordings made up from given numbers, for the tests of what reads them."""

from ck import Context
from ck_experiment.records.experiments import open_experiment
from ck_experiment.records.points import Point, Recording, point_id
from ck_experiment.records.recorder import save_recording


def recording(number=1, subject="program:p", **fields):
    name = f"20260101-{number:09}-00000000"
    return Recording(name, "2026-01-01T00:00:00Z", "benchmark", subject, **fields)


def point(params, times=(), *, at=1, machine="host", measured=None, **fields):
    """``times`` are its execution times, and ``measured`` what else each repetition gave."""
    samples = [{"execution_time": time, **(measured or {})} for time in times]
    defaults = {"provenance": {"machine": {"name": machine}}, "complete": True}
    return Point(recording(at), point_id(params), params, samples=samples, **defaults | fields)


def around(middle, count=10):
    """Evenly spread over 1% on either side."""
    return [middle * (0.99 + 0.02 * step / (count - 1)) for step in range(count)]


def record(name, *points):
    """Save points in an experiment of the test's home, and return its entry."""
    entry = open_experiment(Context(), name)
    for each in {p.recording.id: p.recording for p in points}.values():
        save_recording(entry, each, [p for p in points if p.recording.id == each.id])
    return entry


def over_commits(name, commits, times, provenance=lambda number: {}, at=1):
    """Record each case's ``times``, one at each commit, newest first. Returns the experiment."""
    points = []
    for number, commit in enumerate(commits):
        repos = {"repos": {"ck.yaml": {"commit": commit, "diff": ""}}}
        made = recording(at + len(commits) - number, provenance=repos)
        shared = {"machine": {"name": "host"}, **repos, **provenance(number)}
        for case, values in times.items():
            value = values[number] * (1 + 0.002 * (number * 7 % 5 - 2))
            params, samples = {"case": case}, [{"execution_time": value}]
            points.append(
                Point(
                    made, point_id(params), params, shared, samples, complete=True, details=params
                )
            )
    return record(name, *points)
