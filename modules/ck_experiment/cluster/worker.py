"""What runs on a Dask worker."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import tempfile
from pathlib import Path
from typing import Any

import dask.config
import psutil

import ck
from ck import CkError, Reporter, locked
from ck_experiment.cluster.payload import PackedJob, unpacked_job
from ck_experiment.measuring.jobs import Settings
from ck_experiment.measuring.rounds import RoundRunner
from ck_experiment.records.points import Point
from ck_experiment.records.recorder import Recorder

HASH_SEED = "PYTHONHASHSEED"
_DASK_HASH_SEED = 6640
_DASK_VARIABLES = "distributed.nanny.pre-spawn-environ"


def measure(
    packed_jobs: list[PackedJob], archives: dict[str, bytes], settings: Settings, version: str
) -> list[tuple[Point, dict[str, Point] | None]]:
    """Build and time jobs, under a lock that keeps other workers here from disturbing a timing."""
    if version != ck.__version__:
        raise CkError(f"the client has ck {version}, and this worker has {ck.__version__}")
    _undo_dask_variables()
    lock = Path(tempfile.gettempdir(), f"ck-timing-{os.getuid()}.lock")
    jobs = [unpacked_job(packed, archives[packed.archive]) for packed in packed_jobs]
    with RoundRunner(settings, Recorder(), Reporter()) as runner:
        with locked(lock, shared=True):
            built_jobs = runner.build(jobs)
        is_here = any(not built.launch.run.invocation.machine.is_remote for built in built_jobs)
        with locked(lock) if is_here else contextlib.nullcontext():
            runner.time(built_jobs)
    return [(job.point, job.cases) for job in jobs]


def set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _undo_dask_variables() -> None:
    """Restore the variables that Dask's nanny changed to what the user started it with."""
    if not (nanny := multiprocessing.parent_process()):
        return
    given = psutil.Process(nanny.pid).environ()
    defaults = dask.config.get(_DASK_VARIABLES, config=dask.config.merge(*dask.config.defaults))
    in_force = {name: defaults.get(name) for name in dask.config.get(_DASK_VARIABLES)}
    for name, value in {**in_force, HASH_SEED: _DASK_HASH_SEED}.items():
        if os.environ.get(name) == str(value):
            set_variable(name, given.get(name))


async def offer(resource: str, dask_worker: Any) -> None:
    if resource not in dask_worker.state.total_resources:
        await dask_worker.set_resources(**{resource: 1})


def dask_setup(dask_worker: Any) -> None:
    """Dask calls this in the workers that ck starts. Ctrl-C is for the client, which ends them."""
    # A handler rather than SIG_IGN, which the programs would inherit.
    signal.signal(signal.SIGINT, lambda *_: None)
