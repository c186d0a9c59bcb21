"""``ck compile`` and ``ck run``."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Curve, Table, action
from ck_package import PlanItem, Resolver, Scope, declared_options
from ck_platform import find_target, machine_for
from ck_program.building.compilation import Compilation
from ck_program.building.planning import plan_compilation
from ck_program.readers.output import Curves
from ck_program.recipes.meta import command_context
from ck_program.recipes.options import MEASURING_OPTIONS, CompileOptions, Place, RunOptions
from ck_program.recipes.program import Program
from ck_program.running.launch import Launch
from ck_program.running.sampling import Sampler

# Options of CK 2's, kept free so that adding one never takes over a program's parameter.
_RESERVED = ("tmp_dir", "record", "record_uoa")
_RUN_ONLY = ("cmd_key", "dataset_uoa", "dataset_file", "timeout", "target", "repeat", "console")
_UNITS = {
    "execution_time": "s",
    "total_execution_time": "s",
    "compilation_time": "s",
    "cpu_time": "s",
    "peak_memory_mb": "MB",
    "energy_j": "J",
    "binary_size": "bytes",
}


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The result of a build or a run, whose folder is ``path``.

    ``built`` names the packages and source files that had to be built, and ``deps`` gives the
    UID of each env that was used.
    """

    path: Path | None
    characteristics: dict[str, Any] = field(default_factory=dict)
    emulated: bool = False
    machine: str = ""
    target_os: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    binary: Path | None = None
    built: list[str] = field(default_factory=list)
    deps: dict[str, str] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    plan: list[PlanItem] = field(default_factory=list)
    cases: list[dict[str, Any]] = field(default_factory=list)
    _shown: dict[str, Any] = field(default_factory=dict)
    _summary: str = ""

    def view(self) -> Iterator[str | Curve | Table]:
        yield from (line for item in self.plan for line in item.lines())
        yield from (Curve(name, points) for name, points in self.curves.items())
        if self.cases:
            columns = list(dict.fromkeys(name for case in self.cases for name in case))
            headers = [f"{name} ({_UNITS[name]})" if name in _UNITS else name for name in columns]
            yield Table(headers, [[case.get(name, "") for name in columns] for case in self.cases])
        if rows := [(name, _cell(v), _UNITS.get(name, "")) for name, v in self._shown.items()]:
            yield Table(("Result", "Value", "Unit"), rows)
        if self._summary:
            yield self._summary


@action(
    "compile",
    module="program",
    parameters=declared_options,
    reserved=_RESERVED + _RUN_ONLY,
    each=True,
)
def compile_program(
    context: Context,
    cid: Cid,
    *,
    options: CompileOptions,
    target_os: str = "",
    clean: bool = False,
    dry_run: bool = False,
) -> Result:
    """Build a program and whatever it needs. Only what has changed is built again.

    Args:
        env: A variable that the program's flags name as $<<NAME>>$.
        target_os: What to build for, instead of this machine.
        clean: Delete the program's builds first.
        dry_run: Print the plan with each command, and do nothing.

    Example:
        ck compile program:train-bench --flags=-O2
    """
    program = Program.choose(context, cid, options.params)
    resolver, scope = Resolver(context, options.deps), Scope(find_target(context, target_os))
    compilation = plan_compilation(resolver, program, scope, options)
    if compilation is None:
        return Result(None, params=program.params, _summary=f"{program} has nothing to compile")
    plan = resolver.plan(compilation.deps.every)
    if dry_run:
        return Result(compilation.folder, plan=[*plan.describe(), compilation.describe()])
    if clean:
        compilation.discard()
    cached = compilation.is_built
    with plan.carried_out() as installed, compilation.held() as compiled:
        built = [*(f"package:{env.name}" for env in installed), *compiled]
        compilation.note_request()
        characteristics = _build_characteristics(compilation)
        return Result(
            compilation.folder,
            characteristics,
            params=program.params,
            target_os=compilation.target.name,
            binary=compilation.binary,
            built=built,
            deps=compilation.deps.uids,
            _shown=characteristics,
            _summary=f"{'Up to date:' if cached else 'Built'} {compilation.binary}",
        )


@action(
    "run",
    module="program",
    parameters=declared_options,
    reserved=_RESERVED,
    yielding=MEASURING_OPTIONS,
    each=True,
    featured=1,
)
def run(
    context: Context,
    cid: Cid,
    *,
    place: Place,
    options: RunOptions,
    clean: bool = False,
    dry_run: bool = False,
) -> Result:
    """Build what is stale, run a program, check it, and show its results.

    Args:
        clean: Delete the program's builds first.
        dry_run: Print the plan with each command, and do nothing.

    Example:
        ck run program:train-bench --model=lenet --steps=20
    """
    if options.unparsed and not cid.entry:
        context, entry = command_context(context, options.unparsed, options.prepare, {})
        cid = entry.cid
    program = Program.choose(context, cid, options.params, options)
    given, options = options.compiler_options, program.options_for_run(context, options)
    with machine_for(context, *place) as (machine, target):
        launch = Launch.planned(context, program, options, machine, target)
        if given and not launch.run.invocation.compilation:
            raise CkError(f"this command compiles nothing, so --{given[0]} would change nothing")
        if clean and not dry_run and (compilation := launch.run.invocation.compilation):
            compilation.discard()
        return _carry_out(launch, dry_run)


def _carry_out(launch: Launch, dry_run: bool) -> Result:
    call = launch.run.invocation
    result = Result(
        call.work,
        emulated=call.machine.emulated,
        machine=call.machine.name,
        target_os=launch.target.name,
        params=call.program.params,
        binary=call.compilation.binary if call.compilation else None,
        deps={name: env.uid for name, env in call.named_deps.items()},
    )
    if dry_run:
        return replace(result, plan=launch.describe())
    with launch.ready() as built:
        for env in call.envs:
            if env.origin and env.origin.options:
                launch.run.context.reporter.note(f"Using {env}")
        characteristics, curves, cases = Sampler(launch).sample()
    caveat = "This run was emulated, so its timings say nothing of a device.\n" * result.emulated
    result = replace(result, characteristics=characteristics, built=built, curves=curves)
    shown = launch.run.shown(characteristics)
    rows = [{"name": c.name, **c.values, **({"error": c.error} if c.error else {})} for c in cases]
    result = replace(result, cases=rows, _shown=shown, _summary=f"{caveat}Files: {call.work}")
    if failed := [f"{case.name}: {case.error}" for case in cases if case.error]:
        lines = [f"{len(failed)} of {len(cases)} cases failed:", *failed[:5]]
        raise CkError("\n".join(lines), result=result)
    return result


def _build_characteristics(compilation: Compilation) -> dict[str, Any]:
    size = (
        {"binary_size": compilation.binary.stat().st_size} if compilation.binary.is_file() else {}
    )
    return {"compilation_time": compilation.record["compilation_time"], **size}


def _cell(value: object) -> object:
    if not isinstance(value, (list, dict)):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."
