"""The plan for each scenario. Everything that is missing is named before anything is made."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import CkError, Context, NotFound, as_list, as_text, did_you_mean
from ck_platform import Target, find_target
from ck_program import Program
from ck_scenario.making.binaries import code_items, program_name
from ck_scenario.making.building import Build
from ck_scenario.making.choosing import Subject
from ck_scenario.making.engines import ENGINES_MODULE, Engine, engine_of, shared_engines
from ck_scenario.making.preparing import Preparation
from ck_scenario.making.templates import TemplateInstance
from ck_scenario.scenario import Item, Problem, Scenario


@dataclass
class Job:
    subject: Subject
    meta: dict[str, Any]
    builds: list[Build] = field(default_factory=list)

    def __str__(self) -> str:
        subject = self.subject
        return subject.cid.entry if isinstance(subject, TemplateInstance) else subject.entry.name

    @property
    def abis(self) -> list[str]:
        return as_list(self.meta.get("build_abi") or self.meta.get("supported_abi"))

    @property
    def items(self) -> list[Item]:
        return [Item(raw) for raw in self.meta.get("files", ())]

    def preparation(self, context: Context) -> Preparation:
        subject = (
            self.subject.template if isinstance(self.subject, TemplateInstance) else self.subject
        )
        return Preparation(context, str(self), self.meta, subject.entry.path)


class Planner:
    def __init__(self, context: Context, engines: Sequence[str], targets: Sequence[str]) -> None:
        self._context, self._engines, self._targets = context, engines, targets
        self._shared = shared_engines(context)
        self._builds: dict[str, Build] = {}
        self._known_targets: dict[str, str] = {}
        self._faults: dict[str, list[str]] = {}

    def plan(self, subjects: list[Subject], problems: list[Problem]) -> list[Job]:
        jobs = [Job(s, s.meta() if isinstance(s, TemplateInstance) else s.meta) for s in subjects]
        wanted = [job for job in self._of_engines(jobs) if self._plan(job)]
        for name in self._targets if self._known_targets else ():
            if name not in (*self._known_targets, *self._known_targets.values()):
                known = ", ".join(f"{os} ({abi})" for os, abi in self._known_targets.items())
                raise NotFound(f"no scenario is built for {name}", hint=f"the targets are {known}")
        lines = [
            f"{fault} (for {', '.join(dict.fromkeys(by))})" for fault, by in self._faults.items()
        ]
        if problems or lines:
            raise CkError(
                "\n    ".join(["nothing was generated:", *(p.message for p in problems), *lines]),
                hint="add what is missing, or choose with --prune_engine and --prune_target_os",
            )
        return wanted

    def _of_engines(self, jobs: list[Job]) -> list[Job]:
        known = sorted({as_text(job.meta.get("engine")) for job in jobs})
        for name in self._engines:
            if name not in known:
                hint = did_you_mean(name, known) or f"the engines in use are: {', '.join(known)}"
                raise NotFound(f"no live scenario has the engine {name!r}", hint=hint)
        return [job for job in jobs if not self._engines or job.meta.get("engine") in self._engines]

    def _plan(self, job: Job) -> bool:
        """Whether there is anything to do for it."""
        if not (engine := engine_of(job.meta, self._shared)):
            self._pass_over(job)
            return False
        if not (targets := list(self._targets_of(job, engine))):
            return False
        with self._noting(job, f"the engine {engine.name}: "):
            program = Program.choose(self._context, engine.program, engine.params)
            for target in targets:
                with self._noting(job, f"{program} on {target.name}: "):
                    self._add_build(job, self._build(engine, program, target))
        preparation = job.preparation(self._context)
        for cid in preparation.addresses:
            with self._noting(job):
                self._context.store.entry(cid)
        with self._noting(job):
            preparation.check()
        return bool(job.builds or preparation.outputs)

    def _pass_over(self, job: Job) -> None:
        engine = as_text(job.meta.get("engine"))
        fault = f"no program serves the engine {engine!r}"
        where = f"add a row to prog_uoa, in the scenario or in module:{ENGINES_MODULE}"
        if self._engines or isinstance(job.subject, TemplateInstance):
            self._faults.setdefault(f"{fault}; {where}", []).append(str(job))
        else:
            self._context.reporter.warn(f"{job} stays as it is: {fault}; {where}")

    def _targets_of(self, job: Job, engine: Engine) -> Iterator[Target]:
        if not job.abis:
            self._faults.setdefault("supported_abi is empty", []).append(str(job))
        for abi in job.abis:
            try:
                name = engine.target_os(abi)
            except CkError as error:
                if not self._targets or abi in self._targets:
                    self._faults.setdefault(error.message, []).append(str(job))
                continue
            self._known_targets[name] = abi
            if not self._targets or name in self._targets or abi in self._targets:
                with self._noting(job):
                    if (target := find_target(self._context, name)).abi != abi:
                        raise CkError(f"{name} is a target for {target.abi}, not {abi}")
                    yield target

    def _build(self, engine: Engine, program: Program, target: Target) -> Build:
        key = json.dumps([program.entry.folder, engine.params, engine.is_static, target.name])
        if key not in self._builds:
            self._builds[key] = Build.planned(self._context, engine, program, target)
        return self._builds[key]

    def _add_build(self, job: Job, build: Build) -> None:
        """Plan a build, unless the scenario takes its program from another scenario."""
        name, subject = program_name(job.items, build), job.subject
        borrowed = [item for item in code_items(job.items, build.abi) if item.lender]
        program = next((item for item in borrowed if item.name == name), None)
        if program is None:
            job.builds.append(build)
        elif not isinstance(subject, TemplateInstance):
            lender = Scenario(self._context, subject.holder(program))
            if lender.is_outdated:
                self._context.store.warn(f"{job} keeps the {name} of the outdated {lender}")

    @contextlib.contextmanager
    def _noting(self, job: Job, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except CkError as error:
            self._faults.setdefault(prefix + error.message, []).append(str(job))
