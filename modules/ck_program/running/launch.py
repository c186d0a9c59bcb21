"""Planning a run and all that it needs, once, to be run any number of times."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ck import CkError, Context, Entry, did_you_mean
from ck_package import Plan, PlanItem, Resolver, Scope
from ck_platform import Machine, Target
from ck_program.building.planning import plan_compilation
from ck_program.recipes.datasets import choose_dataset
from ck_program.recipes.options import RunOptions
from ck_program.recipes.program import Program
from ck_program.running.invocation import Invocation
from ck_program.running.metering import counter_names
from ck_program.running.run import Run, new_run_folder

if TYPE_CHECKING:
    from ck_program.readers.cases import Reader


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
        if machine.emulated and (
            unused := [n for n in ("counters", "memcheck", "cpus") if vars(options)[n]]
        ):
            raise CkError(f"--{unused[0]} would apply to the emulator, and not to the program")
        reader, selection = reader_of(context, program.entry), None
        if reader:
            from ck_program.readers.cases import Selection

            selection = Selection(options.cases)
        elif options.cases:
            raise CkError(
                f"{program} has no cases to choose from", hint="its results key reads them"
            )
        counter_names(options.counters)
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
        invocation = replace(
            invocation, target=target, reader=reader, selection=selection, prepare=options.prepare
        )
        if machine.is_remote and invocation.compilation and invocation.compilation.is_python:
            hint = "--scheduler runs it on other machines; with no_compile it uses their own Python"
            raise CkError(
                f"the environment of {program} cannot be sent to {machine.name}", hint=hint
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
        with self.plan.registry.using([call.folder.name]), self.plan.carried_out() as installed:
            call.refresh()
            built = [f"package:{env.name}" for env in installed]
            with contextlib.ExitStack() as stack:
                yield built + (
                    stack.enter_context(call.compilation.held()) if call.compilation else []
                )


def reader_of(context: Context, entry: Entry) -> Reader | None:
    """The reader that a program's ``results`` names. An old entry may mean something else by it."""
    if not (name := entry.checked_meta().get("results")):
        return None
    try:
        reader: Reader = context.plugins.find("ck_readers", name, "reader")()
    except CkError as error:
        is_meant = entry.project or entry.meta.keys() & {"run", "build"}
        if is_meant or did_you_mean(name, context.plugins.names("ck_readers")):
            raise entry.error(["results"], error.message, error.hint) from error
        context.store.warn(f"{entry}: results is ignored: {error.message}")
        return None
    return reader
