"""The versions that can take turns: a program as it is, at a git revision, or another one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Entry, Project, as_text
from ck_experiment.measuring.jobs import PointJob, Settings
from ck_experiment.measuring.rounds import QuietReporter
from ck_experiment.measuring.sweeps import (
    CASE,
    VERSION,
    Choices,
    option_key,
    to_options,
    with_defaults,
)
from ck_experiment.provenance.describe import source_digest
from ck_experiment.provenance.revisions import Checkout, checked_out
from ck_experiment.records.points import Point, Recording, point_id
from ck_repo import HIDDEN, Secrets


class NotAtRevision(CkError):
    """The program did not exist yet, or no longer."""


@dataclass(frozen=True)
class Version:
    """A program as it is now, or as it was at a git revision. ``name`` is what the user wrote."""

    name: str
    context: Context
    program: Entry
    checkout: Checkout | None = None
    repo: str = ""

    @classmethod
    def current(cls, context: Context, program: Entry, name: str = "") -> Version:
        return cls(name, Context(_quiet(context), project=program.project), program)

    @classmethod
    def named(
        cls,
        context: Context,
        program: Entry,
        name: str,
        scratch: contextlib.ExitStack,
        commit: str = "",
    ) -> Version:
        """``name`` is another program's address, or a revision. ``scratch`` outlasts its runs."""
        if ":" in name and not commit:
            return cls.current(context, context.store.entry(Cid.parse(name)), name)
        checkout = scratch.enter_context(checked_out(context, program.repo, commit or name))
        if program.project and checkout.repo.path.is_dir():
            project, cid = _earlier_project(program.project, checkout.repo.path), program.cid
            earlier = Context(_quiet(context), project=project)
        else:
            cid = Cid(checkout.repo.name, "program", program.uid)
            earlier = Context(_quiet(context), overlay=checkout.repo)
        for entry in earlier.store.entries(cid):
            return cls(name, earlier, entry, checkout, program.repo.name)
        raise NotAtRevision(f"{program} does not exist at revision {name or commit[:8]}")

    @property
    def identity(self) -> str:
        return self.checkout.commit if self.checkout else source_digest(self.program)

    def job(
        self, recording: Recording, choices: Choices, settings: Settings, secrets: Secrets
    ) -> PointJob:
        params = with_defaults(self.program, choices | ({VERSION: self.name} if self.name else {}))
        recorded, case_key = secrets.hide_choices(params), option_key(self.program, CASE)
        point = Point(recording, point_id(recorded), recorded)
        if self.checkout:
            point.provenance = {"repos": {self.repo: {"commit": self.identity, "diff": ""}}}
            point.details = {"commit": self.identity}
        if case_key in params:
            point.details["case"] = recorded[case_key]
        options = to_options(
            self.program,
            from_environment(params),
            timeout=settings.timeout_s,
            cases=settings.cases,
            counters=settings.counters,
            memcheck=settings.memcheck,
        )
        return PointJob(
            point, self.context, self.program.cid, options, secrets, self.checkout, case_key
        )


def _quiet(context: Context) -> QuietReporter:
    return context.once(QuietReporter, lambda: QuietReporter(context.reporter))


def _earlier_project(live: Project, folder: Path) -> Project:
    """A project in a revision's copy. One from before its ck.yaml is described by today's."""
    identity, own = f"{live.folder} as it was", folder / Project.FILE
    if not live.file:
        return Project(folder, identity=identity, document=live.document)
    return Project(folder, identity=identity, file=own if own.exists() else live.file)


def from_environment(choices: Mapping[str, Any]) -> dict[str, Any]:
    """The choices, with each hidden one taken whole from the variable of its name."""
    restored = dict(choices)
    for key, value in choices.items():
        if HIDDEN in as_text(value):
            if isinstance(value, list):
                raise CkError(f"the values of --{key} were not recorded", hint="give them again")
            last = key.rpartition(".")[2]
            name = last if "env." in key or last in os.environ else last.upper()
            if name not in os.environ:
                message = f"{key} holds a secret, which is not recorded, and {name} is not set"
                raise CkError(message, hint=f"export {name} with the whole value of {key}")
            restored[key] = os.environ[name]
    return restored
