"""A trial packed for a computer that shares no files with this one."""

from __future__ import annotations

import contextlib
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from ck import Cid, Context, Repo, pack, unpack
from ck_experiment.measuring.rounds import Trial
from ck_experiment.provenance.describe import Describer
from ck_experiment.provenance.revisions import Checkout
from ck_experiment.records.points import Point
from ck_package import Resolver, Scope, digest, file_digest
from ck_platform import find_target
from ck_program import Place, Program, RunOptions, needs, repo_members
from ck_repo.secrets import Secrets

_NAME = "sent"
_FILES = ".files"


@dataclass(frozen=True)
class Order:
    """``parcel`` names a zipped repo. ``files`` gives the place in it of each file parameter."""

    point: Point
    program_uid: str
    options: RunOptions
    parcel: str
    files: dict[str, str]
    checkout: Checkout | None


class Packer:
    """``parcels`` holds each distinct zip file once, by a digest of what is in it."""

    def __init__(self) -> None:
        self.parcels: dict[str, bytes] = {}
        self._digests: dict[Path, str] = {}
        self._describer = Describer()

    def order(self, trial: Trial) -> Order:
        context, options, place = trial.context, trial.options, Place.of(trial.point.params)
        program = Program.choose(context, trial.program, options.params)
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
            **self._describer.repos(entries, trial.secrets),
            **trial.point.provenance.get("repos", {}),
        }
        trial.point.provenance = {**trial.point.provenance, "repos": repos}
        members, files = repo_members(_NAME, entries), {}
        for name, value in program.params.items():
            is_path = program.meta["params"][name].get("format") == "path"
            if is_path and value and os.path.isfile(value):
                files[name] = f"{_FILES}/{name}/{os.path.basename(value)}"
                members[files[name]] = Path(value)
        parcel = digest({name: self._digest(content) for name, content in members.items()})
        if parcel not in self.parcels:
            with tempfile.TemporaryDirectory() as scratch:
                pack(archive := Path(scratch, "parcel.zip"), members)
                self.parcels[parcel] = archive.read_bytes()
        return Order(trial.point, program.entry.uid, options, parcel, files, trial.checkout)

    def _digest(self, content: Path | bytes) -> str:
        if isinstance(content, bytes):
            return content.hex()
        if content not in self._digests:
            self._digests[content] = file_digest(content) + "x" * os.access(content, os.X_OK)
        return self._digests[content]


def opened(order: Order, content: bytes) -> Trial:
    """A parcel keeps its folder, so that its next trial finds what this one builds."""
    folder = Context().home.cache / "parcels" / order.parcel
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (archive := Path(scratch, "parcel.zip")).write_bytes(content)
            unpacked = unpack(archive, Path(scratch, "repo"))
            with contextlib.suppress(OSError):  # another worker with this home has just made it
                unpacked.rename(folder)
    files = {name: str(folder / place) for name, place in order.files.items()}
    options = replace(order.options, params={**order.options.params, **files})
    context = Context(overlay=Repo(_NAME, order.parcel, folder, read_only=True))
    program = Cid(_NAME, "program", order.program_uid)
    secrets = Secrets(
        context.store.entry(program), {**options.env, **options.deps, **options.params}
    )
    return Trial(order.point, context, program, options, secrets, order.checkout)
