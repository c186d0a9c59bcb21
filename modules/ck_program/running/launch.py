"""Planning a run and all that it needs, once, to be run any number of times."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ck import CkError, Context
from ck_package import Plan, PlanItem, Resolver, Scope
from ck_platform import Machine, Target
from ck_program.building.compilation import plan_compilation
from ck_program.recipes.datasets import choose_dataset
from ck_program.recipes.options import RunOptions
from ck_program.recipes.program import Program
from ck_program.running.invocation import Invocation
from ck_program.running.run import Run, new_run_folder


class Launch(NamedTuple):
    """A run, and the plan that installs what it needs."""

    run: Run
    plan: Plan
    target: Target

    @classmethod
    def planned(
        cls,
        context: Context,
        program: Program,
        options: RunOptions,
        machine: Machine,
        target: Target,
    ) -> Launch:
        resolver, owner = Resolver(context, options.deps), str(program.entry)
        command = program.command(context, options.cmd_key)
        if machine.emulated and not program.compiles_for(command):
            raise CkError(f"{program} has no binary, so there is nothing to emulate")
        if not program.compiles and (unused := options.compiler_options):
            raise CkError(f"{program} compiles nothing, so --{unused[0]} would change nothing")
        # qemu has no Android system to load a dynamic binary with.
        building, scope = replace(options, static=options.static or machine.emulated), Scope(target)
        dialect = program.dialect
        invocation = (dialect.invocation if dialect else Invocation)(
            program,
            command,
            machine,
            new_run_folder(context, program.entry),
            plan_compilation(resolver, program, scope, building, command),
            resolver.dependencies(program.run_deps(command), program.placeholders, scope, (owner,)),
            choose_dataset(resolver, owner, command, options.dataset_uoa, options.dataset_file),
            options.env,
            options.unparsed,
        )
        run = (dialect.run if dialect else Run)(context, invocation, options)
        run.describe()
        return cls(run, resolver.plan(invocation.envs), target)

    def describe(self) -> list[PlanItem]:
        compilation = self.run.invocation.compilation
        own = [*([compilation.describe()] if compilation else []), self.run.describe()]
        return [*self.plan.describe(), *own]

    @contextlib.contextmanager
    def ready(self) -> Iterator[list[str]]:
        """Build what is missing and keep ``gc`` away from it. Gives the names of what it built."""
        call = self.run.invocation
        held = [call.folder.name, *([call.compilation.uid] if call.compilation else [])]
        with self.plan.registry.using(held), self.plan.carried_out() as installed:
            call.refresh()
            built = [f"package:{env.name}" for env in installed]
            yield built + (call.compilation.build() if call.compilation else [])
