"""Registers the package actions, and the bundled builders and toolchains."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ck import Context, Finding, hookimpl
from ck_package import hooks

if TYPE_CHECKING:
    from ck_package.builders.builder import Builder
    from ck_package.toolchains.toolchain import Language, Toolchain


@hookimpl
def ck_hookspecs() -> list[object]:
    return [hooks]


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_package.actions import envs, install

    return [
        envs.detect,
        envs.show,
        envs.virtual,
        install.install,
        install.uninstall,
        install.uninstall_env,
    ]


@hookimpl
def ck_builders() -> list[type[Builder]]:
    from ck_package.builders import external, python, systems

    return [
        *(systems.CcBuilder, systems.CopyBuilder, systems.ScriptBuilder),
        *(external.CmakeBuilder, external.MesonBuilder, external.CargoBuilder),
        *(external.MakeBuilder, external.AutotoolsBuilder),
        *(python.PipBuilder, python.VenvBuilder),
    ]


@hookimpl
def ck_toolchains() -> list[type[Toolchain | Language]]:
    from ck_package.toolchains.cuda import Cuda
    from ck_package.toolchains.ndk import Ndk
    from ck_package.toolchains.toolchain import Clang, Gcc
    from ck_package.toolchains.zig import Zig

    return [Gcc, Clang, Ndk, Zig, Cuda]


@hookimpl
def ck_diagnose(context: Context) -> list[Finding]:
    from ck_package.actions.doctor import findings

    return list(findings(context))
