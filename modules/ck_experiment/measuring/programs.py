"""The programs that one command measures, each with the choices that apply to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ck import Cid, CkError, Context, Entry
from ck_experiment.analysis.criteria import INSTRUCTIONS, Criteria
from ck_experiment.measuring.sweeps import Choices, Sweep, listed_values, to_options
from ck_experiment.records.points import Goal, flattened
from ck_program import COMPILER_OPTIONS, LaunchOptions, Place, Program, command_context


@dataclass(frozen=True)
class Subject:
    """A program, with the ``context`` in which it is found and the ``combinations`` to measure."""

    context: Context
    program: Entry
    options: LaunchOptions
    sweep: Sweep
    combinations: list[Choices]

    @property
    def criteria(self) -> Criteria:
        """What its meta says to judge."""
        meta, reporter = self.program.checked_meta(), self.context.reporter
        goals = meta.get("minimize"), meta.get("maximize")
        own = Criteria.asked(*goals, meta.get("min_effect"), meta.get("thresholds"), reporter)
        if [goal.name for goal in own.goals] != [INSTRUCTIONS]:  # it was written for times
            own = replace(own, of_counts=None)
        return own.over(Criteria([Goal()]))

    @property
    def metrics(self) -> list[str]:
        """The names of the results that its meta declares."""
        meta = self.program.meta
        places = [meta, *(command["run_time"] for command in meta.get("run_cmds", {}).values())]
        return [name for place in places for name in place.get("metrics", ())]


def subjects(
    context: Context, cid: Cid, options: LaunchOptions, place: Place, sweep: Mapping[str, Any]
) -> list[Subject]:
    """The programs at an address, those of the project, or the command after ``--``."""
    axes = dict(flattened(sweep))
    if options.unparsed and not cid.entry:
        values = {key.removeprefix("params."): listed_values(key, v) for key, v in axes.items()}
        context, program = command_context(context, options.unparsed, options.prepare, values)
        programs = [program]
    elif cid.entry or context.store.project:
        programs = context.store.meant(cid)
    else:
        hint = "write program:NAME, or a command after --, or let ck init write a ck.yaml"
        raise CkError("name the entry to measure: there is no ck.yaml here", hint=hint)
    if options.cases:
        programs = [each for each in programs if "results" in each.checked_meta()] or programs
    return [_subject(context, each, programs, options, place, axes) for each in programs]


def _subject(
    context: Context,
    program: Entry,
    programs: list[Entry],
    options: LaunchOptions,
    place: Place,
    axes: Mapping[str, Any],
) -> Subject:
    def applies(key: str) -> bool:
        """A choice that only some of the programs can take is left out for the others."""
        return _takes(program, key) or not any(_takes(other, key) for other in programs)

    unset: dict[str, Any] = {
        n: type(vars(options)[n])() for n in COMPILER_OPTIONS if not applies(n)
    }
    options = replace(
        options,
        params={name: value for name, value in options.params.items() if applies(f"params.{name}")},
        deps={name: value for name, value in options.deps.items() if applies(f"deps.{name}")},
        **unset,
    )
    sweep = Sweep.read(program, options, place, {k: v for k, v in axes.items() if applies(k)})
    allowed = sweep.combinations()
    if excluded := sweep.size - len(allowed):
        context.reporter.note(f"Leaving out {excluded} points that break the program's constraints")
    asked = [name for name in COMPILER_OPTIONS if name in sweep.axes or name in sweep.fixed]
    if asked and not any(_compiles(context, program, choices) for choices in allowed):
        raise CkError(f"{program} compiles nothing here, so --{asked[0]} would change nothing")
    if program.project:  # so that a mistake in the file is refused, and not recorded
        for problem in context.plugins.collect("ck_problems", context=context, entry=program):
            raise CkError(problem)
    return Subject(context, program, options, sweep, allowed)


def _takes(program: Entry, key: str) -> bool:
    meta, (head, _, rest) = program.checked_meta(), key.partition(".")
    needs = {*meta.get("compile_deps", ()), *meta.get("run_deps", ())}
    if "source_files" in meta or meta.get("build", {}).get("system", "venv") != "venv":
        needs.add("compiler")
    if head == "deps":
        return rest.partition(".")[0] in needs
    if key in COMPILER_OPTIONS:
        return "compiler" in needs
    return key.removeprefix("params.").replace("-", "_") in meta.get("params", ())


def _compiles(context: Context, entry: Entry, choices: Choices) -> bool:
    options = to_options(entry, choices)
    try:
        program = Program.choose(context, entry.cid, options.params)
        return program.compiles_for(program.command(Context(), options.cmd_key))
    except CkError:
        return True  # so that the point fails, with the reason
