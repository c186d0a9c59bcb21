"""Sending points to a Dask cluster, which schedules them and reruns those of a lost worker."""

from __future__ import annotations

import contextlib
import logging
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.config
import distributed

import ck
from ck import CkError, Context, Reporter, read_document
from ck_experiment.cluster import worker
from ck_experiment.cluster.payload import JobPacker, PackedJob
from ck_experiment.measuring.jobs import PointJob, Settings
from ck_experiment.measuring.rounds import QuietReporter
from ck_experiment.records.points import Point
from ck_experiment.records.recorder import Recorder
from ck_platform import BUILT_IN
from ck_program import Place

_CONNECT_TIMEOUT_S = 10
_POLL_S = 0.5
_MAX_WORKERS = 256
_HOST = "device:host"


class _Client(distributed.Client):  # type: ignore[misc]
    def start(self, **options: Any) -> None:
        """Start, and close again on failure.

        One that is left half started holds up Python's exit, and then prints a traceback.
        """
        try:
            super().start(**options)
        except BaseException:
            self.close()
            raise


class Cluster:
    def __init__(self, client: Any, reporter: Reporter) -> None:
        self._client = client
        self._reporter = reporter
        self._once = QuietReporter(reporter)
        self._is_open = {_HOST: True}

    def measure(
        self, groups: Sequence[Sequence[PointJob]], settings: Settings, recorder: Recorder
    ) -> None:
        """Measure each group of jobs in turns on one worker, and record each point once."""
        packer, tasks = JobPacker(), []
        jobs = {job.point.id: job for group in groups for job in group}
        settings = replace(settings, alpha=settings.alpha / max(len(groups), 1))
        for group in groups:
            try:
                tasks.append([packer.pack(job) for job in group])
            except CkError as error:
                _fail([t.point for t in group], group[0].secrets.hide(str(error)), recorder)
        with warnings.catch_warnings():
            # Scattered data would be lost with its worker, so the scheduler holds the archives.
            warnings.filterwarnings("ignore", "Sending large graph")
            archives = {k: self._client.submit(bytes, v) for k, v in packer.archives.items()}
        devices = {_device(packed_jobs[0]) for packed_jobs in tasks}

        def submit(packed_jobs: list[PackedJob]) -> Any:
            sent = {packed.archive: archives[packed.archive] for packed in packed_jobs}
            arguments = packed_jobs, sent, settings, ck.__version__
            resources = {_device(packed_jobs[0]): 1}
            return self._client.submit(worker.measure, *arguments, resources=resources, pure=False)

        self._offer_devices(devices)
        pending = {submit(packed_jobs): packed_jobs for packed_jobs in tasks}
        with self._reporter.progress("Measuring") as bar:
            while pending:
                with contextlib.suppress(distributed.TimeoutError, CancelledError):
                    distributed.wait(list(pending), _POLL_S, "FIRST_COMPLETED")
                for future in [future for future in pending if future.done()]:
                    _collect(future, [jobs[p.point.id] for p in pending.pop(future)], recorder)
                    bar.update(len(tasks) - len(pending), len(tasks))
                # Dask looks at a task that no worker could take only when a worker joins.
                for future in self._unassigned(pending) if self._offer_devices(devices) else ():
                    future.cancel()
                    packed_jobs = pending.pop(future)
                    pending[submit(packed_jobs)] = packed_jobs

    def _unassigned(self, futures: Iterable[Any]) -> list[Any]:
        assigned = {key for keys in self._client.processing().values() for key in keys}
        return [future for future in futures if future.key not in assigned and not future.done()]

    def _offer_devices(self, devices: set[str]) -> bool:
        """Give all workers each device that none was started with. Returns whether any got one."""
        workers, offered = self._workers(), False
        for device in devices:
            lacking = [address for address, held in workers.items() if device not in held]
            if workers:
                self._is_open.setdefault(device, len(lacking) == len(workers))
            if lacking and self._is_open[device]:
                self._offer(device, lacking)
                offered = True
            elif len(lacking) == len(workers):
                self._once.note(f"Waiting for a worker with {device}")
        return offered

    def _offer(self, resource: str, addresses: list[str]) -> None:
        for address, fault in self._client.run(
            worker.offer, resource, workers=addresses, on_error="return"
        ).items():
            if fault:
                self._once.warn(f"leaving out the worker {address}, which may lack ck: {fault}")

    def _workers(self) -> dict[str, dict[str, float]]:
        """The resources of each worker."""
        try:
            found = self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]
        except (OSError, AttributeError, RuntimeError) as error:
            raise _lost(error) from error
        return {address: facts["resources"] for address, facts in found.items()}


@contextlib.contextmanager
def connected(context: Context, scheduler: str, workers: int | None) -> Iterator[Cluster]:
    if scheduler and workers is not None:
        raise CkError("give --scheduler or --workers, not both")
    with contextlib.ExitStack() as stack:
        if workers is None:
            address = _address(scheduler)
        else:
            # Else Dask would hand the programs OMP_NUM_THREADS=1 and other settings of its own.
            stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": {}}))
            # Whenever it starts a worker, it also sets a hash seed in this process.
            seed = worker.HASH_SEED, os.environ.get(worker.HASH_SEED)
            stack.callback(worker.set_variable, *seed)
            address = stack.enter_context(_local_cluster(workers)).scheduler_address
            worker.set_variable(*seed)
        try:
            client = _Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except Exception as error:  # Dask has a different class for each way of being wrong
            raise CkError(f"cannot reach the Dask scheduler {address}: {error}") from error
        stack.callback(client.close)
        stack.enter_context(client.as_current())
        yield Cluster(client, context.reporter)


def _address(scheduler: str) -> str:
    if Path(scheduler).is_file():
        if isinstance(address := read_document(Path(scheduler)).get("address"), str):
            return address
        raise CkError(f"{scheduler} is not a Dask scheduler file: it has no address")
    if ":" not in scheduler:
        hint = "an address looks like tcp://HOST:8786"
        raise CkError(f"--scheduler={scheduler} is neither a file nor an address", hint=hint)
    return scheduler


def _local_cluster(workers: int) -> Any:
    if not 1 <= workers <= _MAX_WORKERS:
        raise CkError(f"--workers must be from 1 to {_MAX_WORKERS}")
    loopback = "127.0.0.1"
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=loopback,
        dashboard_address=f"{loopback}:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        preload=[worker.__name__],
        silence_logs=logging.CRITICAL,
    )


def _device(packed: PackedJob) -> str:
    target = Place.of(packed.point.params).target
    return _HOST if target in ("", *BUILT_IN) else f"device:{target}"


def _collect(future: Any, jobs: list[PointJob], recorder: Recorder) -> None:
    try:
        measured = future.result()
    except CancelledError as error:
        raise _lost(error) from error
    except Exception as error:  # whatever went wrong on the worker fails only these points
        cause = str(error) if isinstance(error, CkError) else f"{type(error).__name__}: {error}"
        _fail([job.point for job in jobs], f"on the cluster: {cause}", recorder)
        return
    for job, (point, cases) in zip(jobs, measured, strict=True):
        vars(job.point).update(vars(point))
        job.cases = cases
        for each in job.points:
            recorder.start(each)


def _fail(points: list[Point], error: str, recorder: Recorder) -> None:
    for point in points:
        vars(point).update(error=error, complete=True)
        recorder.start(point)


def _lost(error: BaseException) -> CkError:
    return CkError(f"the Dask scheduler was lost: {error}", hint="--resume does the rest")
