"""The checks of compilers and build tools for ``ck doctor``."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from ck import Cid, CkError, Context, Finding, TagQuery
from ck_package.builders.python import pip_command
from ck_package.recipes.needs import with_compiler
from ck_package.recipes.placeholders import Placeholders
from ck_package.resolving.resolver import Resolver, Scope
from ck_platform import Target, find_target


def findings(context: Context) -> Iterator[Finding]:
    for entry in context.store.search(Cid("default", "os"), TagQuery()):
        yield _compiler(context, find_target(context, entry.uid))
    cmake = shutil.which("cmake")
    yield Finding("CMake recipes", bool(cmake), cmake or "no cmake on PATH", "pip install cmake")
    try:
        yield Finding("pip recipes", True, " ".join(pip_command()))
    except CkError as error:
        yield Finding("pip recipes", False, error.message, error.hint)


def _compiler(context: Context, target: Target) -> Finding:
    """Report the compiler that the resolver would choose for a target."""
    subject, resolver = f"Build for {target.name}", Resolver(context)
    try:
        deps = resolver.dependencies(with_compiler({}), Placeholders("", {}), Scope(target), ())
    except CkError:
        return Finding(subject, False, "no compiler for it", "none can be installed here")
    toolchain = deps.require_toolchain(subject)
    compiler = toolchain.compiler
    if compiler.soft_uid or resolver.registry.usable(compiler.uid):
        caveat = ", no NDK (ck install package:android-ndk)" if toolchain.limits() else ""
        where = "" if compiler.package_uid else f" at {compiler.full_path}"
        return Finding(subject, True, f"{compiler}{where}{caveat}")
    remedy = f"ck install package:{compiler.name}, which the first build does for you"
    return Finding(subject, False, f"needs {compiler}", remedy)
