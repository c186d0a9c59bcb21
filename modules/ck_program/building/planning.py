"""Choosing how a program is built, and with which tools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ck import CkError
from ck_package import check_platform, check_variable_names, with_compiler
from ck_program.building.compilation import Compilation
from ck_program.recipes.options import CompileOptions
from ck_program.recipes.program import Program

if TYPE_CHECKING:
    from ck_package import Resolver, Scope


def plan_compilation(
    resolver: Resolver,
    program: Program,
    scope: Scope,
    options: CompileOptions,
    command: Mapping[str, Any] | None = None,
) -> Compilation | None:
    """Choose the tools of a build, if there is one. Settles the libc of ``scope.target``."""
    check_variable_names(options.env)
    check_platform(program.entry, program.meta, resolver.host, scope.target)
    if not program.compiles_for(command or {}):
        return None
    scope.is_program, scope.static = True, options.static
    kind: type[Compilation] = program.dialect.compilation if program.dialect else Compilation
    requests, needs_compiler = program.compile_deps(command or {}), True
    if program.has_build_system:
        from ck_package import builder_of
        from ck_program.building.project import ProjectCompilation

        kind = ProjectCompilation
        builder = builder_of(resolver.context, program.entry, program.meta["build"])
        needs_compiler = builder.needs_compiler or builder.name == "script"
    requests = with_compiler(requests) if needs_compiler else requests
    deps = resolver.dependencies(requests, program.placeholders, scope, (str(program.entry),))
    if not deps.toolchain and (unused := options.compiler_options):
        hint = "for a C extension, add compile_deps: {compiler: {tags: [compiler, lang-c]}}"
        raise CkError(
            f"{program} has no compiler, so --{unused[0]} would change nothing", hint=hint
        )
    toolchain: Any = deps.require_toolchain(program.entry) if needs_compiler else deps.toolchain
    return kind(
        resolver.registry,
        program,
        scope.target,
        toolchain,
        deps,
        dict(options.env),
        options.flags,
        options.lflags,
        options.static,
        options.speed,
        names_compiler="compiler" in options.deps,
    )
