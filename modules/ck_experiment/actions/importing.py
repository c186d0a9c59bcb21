"""``ck import``: another tool's result files, as a recording."""

from __future__ import annotations

import shlex
from pathlib import Path

import ck
from ck import Cid, CkError, Context, action
from ck_experiment.actions.measured import Benchmarked, Recorded
from ck_experiment.measuring.jobs import case_details
from ck_experiment.measuring.sweeps import CASE
from ck_experiment.provenance.revisions import resolved, top_of
from ck_experiment.records.experiments import MODULE, open_experiment
from ck_experiment.records.points import Goal, Point, Recording, point_id
from ck_experiment.records.recorder import save_recording
from ck_package import digest
from ck_program import Case, Selection, read_results
from ck_repo import Git, Secrets


@action("import", module=MODULE)
def import_results(
    context: Context,
    cid: Cid,
    *more: str,
    file: Path | None = None,
    format: str = "",
    cases: str = "",
    commit: str = "",
) -> Benchmarked:
    """Record the results that Google Benchmark, pytest-benchmark, hyperfine or Criterion wrote.

    A file is one process, and so one repetition of each case; name more files for more. Only
    hyperfine's times are each a repetition.

    Args:
        file: A result file, or Criterion's folder.
        format: The reader to use, if the file's format is not recognised.
        cases: Only the cases that these names or patterns match.
        commit: The revision, of the repository that you are in, at which they were measured.

    Example:
        ck import experiment:nightly --file=results.json
    """
    paths = [*filter(None, [file]), *(Path(name).absolute() for name in more)]
    if not (paths and cid.entry):
        raise CkError(
            "import needs an experiment and a file", hint="write experiment:NAME --file=FILE"
        )
    processes: list[list[Case]] = []
    origins: dict[str, Path] = {}
    for path in paths:
        found = [Selection(cases).among(each) for each in read_results(context, path, format)]
        if not any(found):
            raise CkError(f"{path} has no case" + (f" that matches {cases}" if cases else "s"))
        if (stamp := digest(found)) in origins:
            raise CkError(f"{path} repeats {origins[stamp]}, and is no further evidence")
        origins[stamp] = path
        processes += found
    top = top_of(Path.cwd())
    if commit and not top:
        raise CkError("--commit needs a git repository, and this folder is in none")
    details = {"commit": resolved(Git(top), commit)} if commit and top else {}
    experiment = open_experiment(context, str(cid))
    command = shlex.join(["ck", "import", str(cid), *(path.name for path in paths)])
    provenance = {"ck": ck.__version__}
    recording = Recording.new(
        "import", "import", command=command, goal=Goal(), provenance=provenance, details=details
    )
    points = _points(recording, processes, Secrets(experiment, {}))
    save_recording(experiment, recording, points)
    recorded = Recorded(str(experiment), recording.id, [Goal()], points)
    if failed := [point for point in points if point.error]:
        context.reporter.warn(recorded.failure(failed))
    return Benchmarked.of([recorded])


def _points(recording: Recording, processes: list[list[Case]], secrets: Secrets) -> list[Point]:
    points: dict[str, Point] = {}
    for case in (case for cases in processes for case in cases):
        if not (point := points.get(case.name)):
            params = {CASE: secrets.hide(case.name)}
            point = Point(recording, point_id(params), params, recording.provenance, complete=True)
            point.details = {**case_details(case), **params}
            points[case.name] = point
        point.error = point.error or secrets.hide(case.error)
        point.samples += [] if case.error else [dict(case.values)]
    return list(points.values())
