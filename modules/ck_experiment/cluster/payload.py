"""A job packed for a computer that shares no files with this one."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from ck import Cid, CkError, Context, Repo, pack, unpack
from ck_experiment.measuring.jobs import PointJob
from ck_experiment.provenance.describe import ProvenanceCollector
from ck_experiment.provenance.revisions import Checkout
from ck_experiment.records.points import Point
from ck_package import Resolver, Scope, digest, file_digest
from ck_platform import find_target
from ck_program import Place, Program, RunOptions, needs, repo_members
from ck_repo import Secrets

_NAME = "sent"
_FILES = ".files"


@dataclass(frozen=True)
class PackedJob:
    """A job for a worker. ``archive`` names a zipped repo, and ``files`` its file parameters."""

    point: Point
    program_uid: str
    options: RunOptions
    archive: str
    files: dict[str, str]
    checkout: Checkout | None
    case_key: str


class JobPacker:
    """Packs jobs. ``archives`` holds each distinct zip file once, by a digest of its content."""

    def __init__(self) -> None:
        self.archives: dict[str, bytes] = {}
        self._digest = functools.cache(_member_digest)
        self._provenance = ProvenanceCollector()

    def pack(self, job: PointJob) -> PackedJob:
        context, options, place = job.context, job.options, Place.of(job.point.params)
        program = Program.choose(context, job.program, options.params)
        if program.is_bare_command:
            raise CkError(
                "a cluster cannot be sent the current folder", hint="ck init writes a ck.yaml"
            )
        entries, _ = needs(
            Resolver(context, options.deps),
            program,
            [program.command(context, options.cmd_key)],
            Scope(find_target(context, place.target_os)),
            options.dataset_uoa,
        )
        for module, name in (("machine", place.target), ("os", place.target_os)):
            entries += (
                list(context.store.entries(Cid(module=module, entry=name)))[:1] if name else []
            )
        repos = {
            **self._provenance.repos(entries, job.secrets),
            **job.point.provenance.get("repos", {}),
        }
        job.point.provenance = {**job.point.provenance, "repos": repos}
        members, files = repo_members(_NAME, entries), {}
        for name, value in program.params.items():
            is_path = program.meta["params"][name].get("format") == "path"
            if is_path and value and os.path.isfile(value):
                files[name] = f"{_FILES}/{name}/{os.path.basename(value)}"
                members[files[name]] = Path(value)
        archive = digest({name: self._digest(content) for name, content in members.items()})
        if archive not in self.archives:
            with tempfile.TemporaryDirectory() as scratch:
                pack(file := Path(scratch, "repo.zip"), members)
                self.archives[archive] = file.read_bytes()
        return PackedJob(
            job.point, program.entry.uid, options, archive, files, job.checkout, job.case_key
        )


def _member_digest(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return content.hex()
    return file_digest(content) + "x" * os.access(content, os.X_OK)


def unpacked_job(packed: PackedJob, content: bytes) -> PointJob:
    """The job, on the worker. Its folder is kept, so that the next job reuses the build."""
    folder = Context().home.cache / "payloads" / packed.archive
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (archive := Path(scratch, "repo.zip")).write_bytes(content)
            unpacked = unpack(archive, Path(scratch, "repo"))
            with contextlib.suppress(OSError):  # another worker with this home has just made it
                unpacked.rename(folder)
    files = {name: str(folder / place) for name, place in packed.files.items()}
    options = replace(packed.options, params={**packed.options.params, **files})
    context = Context(overlay=Repo(_NAME, packed.archive, folder, read_only=True))
    program = Cid(_NAME, "program", packed.program_uid)
    secrets = Secrets(
        context.store.entry(program), {**options.env, **options.deps, **options.params}
    )
    return PointJob(
        packed.point, context, program, options, secrets, packed.checkout, packed.case_key
    )
