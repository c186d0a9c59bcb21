"""What sets a cross-build apart: it must not see the host's libraries, and it is checked."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from ck_package.envs.env import Env, activated
from ck_package.steps import Step, base_variables
from ck_package.toolchains.toolchain import SEARCH_VARIABLES, Toolchain
from ck_platform import Target

_LIBRARY_PATHS = ("PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH")
_HOST_ONLY = (
    *SEARCH_VARIABLES,
    *_LIBRARY_PATHS,
    *("CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH", "CMAKE_TOOLCHAIN_FILE", "LD_RUN_PATH"),
)


def build_variables(envs: Sequence[Env], host: Target, target: Target) -> dict[str, str]:
    """The environment of a build: tools are found on the host, and libraries for the target."""
    if target.name == host.name:
        return activated(envs, base_variables())
    libraries = [env for env in envs if env.target == target.key]
    variables = activated((env for env in envs if env not in libraries), base_variables())
    variables = {name: value for name, value in variables.items() if name not in _HOST_ONLY}
    for env in libraries:
        variables |= env.variables
    found = activated(libraries, {})
    variables |= {name: found[name] for name in _LIBRARY_PATHS if name in found}
    # This replaces pkg-config's built-in folders, which are the host's.
    return variables | {"PKG_CONFIG_LIBDIR": found.get("PKG_CONFIG_PATH", os.devnull)}


def cmake_isolation(libraries: Iterable[Env]) -> dict[str, str]:
    """``CMAKE_`` settings that keep ``find_library`` and its kin among the dependencies."""
    return {
        "FIND_ROOT_PATH": ";".join(str(env.path) for env in libraries) or os.devnull,
        **{f"FIND_ROOT_PATH_MODE_{kind}": "ONLY" for kind in ("LIBRARY", "INCLUDE", "PACKAGE")},
        "FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
        "SKIP_RPATH": "ON",
    }


def shared_libraries(envs: Iterable[Env]) -> list[Path]:
    """The shared libraries that packages installed, under each of their names."""
    folders = [folder for env in envs if env.package_uid for folder in env.library_folders]
    patterns = ("*.so", "*.so.*")
    return sorted(path for folder in folders for p in patterns for path in folder.glob(p))


def checking_steps(toolchain: Toolchain | None, made: Path, libraries: list[Env]) -> list[Step]:
    """After a cross-build, the step that inspects a binary, or all those in a folder."""
    if not (toolchain and toolchain.is_cross):
        return []
    task = partial(_check, toolchain, made, libraries)
    return [Step("inspect", task=task, description=f"the ELF code in {made}")]


def _check(toolchain: Toolchain, made: Path, libraries: list[Env]) -> None:
    from ck_package.toolchains.elf import check_binaries

    files = [path for path in (made, *sorted(made.rglob("*"))) if path.is_file()]
    shipped = [*shared_libraries(libraries), *files]
    real = [path for path in files if not path.is_symlink()]
    check_binaries(real, toolchain.target, shipped, toolchain.system_libraries())
