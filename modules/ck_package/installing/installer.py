"""Carrying out one install. It builds in its final folder, and its env is published last."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from ck import CkError, dump_json, remove_tree, write_atomically
from ck_package.builders.builder import Build
from ck_package.envs.fingerprints import read_record
from ck_package.envs.registry import FINISHED
from ck_package.recipes.files import own_files
from ck_package.recipes.hashing import copy_payload
from ck_package.recipes.recipe import recipe_stamp
from ck_package.sources.source import read_sources
from ck_package.steps import Step, StepRunner, processor_count
from ck_package.toolchains.toolchain import install_shims
from ck_package.toolchains.tracing import Tracer, split_loosely

LOG = "ck-build.log"


def install(build: Build) -> bool:
    """Build and register a package. Return false if there was nothing left to build."""
    registry = build.registry
    with registry.building(build.uid, str(build.env)):
        registry.refresh()
        if made := registry.usable(build.uid):
            build.env.settle(made)
            return False
        earlier, record = registry.envs.get(build.uid), read_record(build.prefix / FINISHED)
        # Builds embed their prefix, so one that was moved is made again.
        built_at = record.get("prefix") or (earlier.path if earlier else build.prefix)
        missing = not record or Path(built_at) != build.prefix
        if missing:
            _build(build)
        else:
            _finish(build)
        if earlier and earlier.origin and build.env.origin:
            origin = replace(build.env.origin, requested_at=earlier.origin.requested_at)
            build.env.settle(replace(build.env, origin=origin))
        registry.register(build.env)
        return missing


def source_steps(build: Build) -> list[Step]:
    """Steps that fill ``build.sources``: the entry's own files, then each source over them."""
    context, entry = build.registry.context, build.recipe.entry
    steps = [Step("copy", task=partial(_copy_entry, build), description=f"the files of {entry}")]
    for source in read_sources(build.recipe):
        fetch = partial(source.place, context, build.sources)
        steps.append(Step("fetch", task=fetch, description=str(source)))
    return steps


def build_steps(build: Build) -> list[Step]:
    """Steps that fill ``build.prefix`` from the sources."""
    toolchain = build.deps.toolchain and build.toolchain
    deps = replace(build.deps, toolchain=toolchain, linked=build.deps.included)
    steps = [*(toolchain.preparation() if toolchain else []), *build.builder.steps(build)]
    return steps + (deps.checking_steps(build.builder.product(build)) if build.installs else [])


def _build(build: Build) -> None:
    reporter = build.registry.context.reporter
    compiler = f" with {build.deps.toolchain.compiler}" if build.deps.toolchain else ""
    reporter.note(f"Installing {build.env} for {build.target.key}{compiler}")
    build.registry.mention_limits(build.deps.toolchain.limits() if build.deps.toolchain else "")
    for folder in (build.prefix, build.work):
        build.registry.claim(folder)
    build.sources.mkdir()
    try:
        log = build.work / LOG
        runner = StepRunner(str(build.recipe), build.sources, log, step_variables(build), reporter)
        runner.run(source_steps(build))
        traced = _run_traced(build, runner, build_steps(build))
        runner.run([Step("check", task=partial(_finish, build))])
        shutil.copyfile(log, build.prefix / LOG)
        record = {"env_data_uid": build.uid, "prefix": str(build.prefix), **traced}
        write_atomically(build.prefix / FINISHED, dump_json(record))
    except BaseException:
        remove_tree(build.prefix)
        raise
    remove_tree(build.work)


def _run_traced(build: Build, runner: StepRunner, steps: list[Step]) -> dict[str, object]:
    """Run the steps, and return a record of the files that they read from outside."""
    if not any(step.commands for step in steps):
        runner.run(steps)
        return {}
    started_ns = runner.log.stat().st_ctime_ns
    toolchain = build.deps.toolchain and build.toolchain
    tracer = Tracer(toolchain, build.sources, runner.variables, [build.work, build.prefix])
    words = [word for step in steps for argv in step.commands for word in argv[1:]]
    for value in build.recipe.placeholders.variables.values():
        words += split_loosely(value)
    with tracer.everything(words) as (variables, inputs):
        runner._replace(variables={**runner.variables, **variables}).run(steps)
    # Which version of an edited file was compiled is unknown, so the next command builds again.
    edited = {str(file): ("unknown", "") for file in inputs.edited_since(started_ns)}
    return {"read": {**inputs.fingerprints(), **edited}, "own": sorted(map(str, inputs.own))}


def step_variables(build: Build) -> dict[str, str]:
    """The environment of a build's steps. It also writes the scripts that stand for the tools."""
    variables = build.deps.build_variables(build.host, build.target)
    if build.deps.toolchain:
        variables |= build.toolchain.variables() | install_shims(build.toolchain, build.work)
        variables["PATH"] = f"{build.work / 'bin'}{os.pathsep}{variables.get('PATH', os.defpath)}"
    return variables | {
        "INSTALL_DIR": str(build.prefix),
        "PACKAGE_DIR": str(build.sources),
        "PACKAGE_VERSION": build.recipe.version,
        "CK_HOST_OS_ID": build.host.system,
        "CK_TARGET_OS_ID": build.target.system,
        "CK_TARGET_CPU_BITS": str(build.target.bits),
        "CK_HOST_CPU_NUMBER_OF_PROCESSORS": str(processor_count()),
        **build.builder.variables(build),
    }


def _copy_entry(build: Build) -> None:
    entry = build.recipe.entry
    copy_payload(entry.path, build.sources, own_files(entry))
    if recipe_stamp(entry) != build.recipe.stamp:
        raise CkError("its files changed since the plan was made", hint="run the command again")


def _finish(build: Build) -> None:
    env = build.builder.finished(build)
    planned = str(build.prefix / "lib")  # the build may have chosen lib64
    moved = {name: str(env.library_folder) for name, v in env.variables.items() if v == planned}
    build.env.settle(
        env if os.path.exists(planned) else replace(env, variables=env.variables | moved)
    )
