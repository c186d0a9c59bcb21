"""The hooks by which other plugins add build systems, toolchains and kinds of entries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ck import Context, Entry, hookspec

if TYPE_CHECKING:
    from ck_package.builders.builder import Builder
    from ck_package.envs.env import Env
    from ck_package.recipes.recipe import Recipe
    from ck_package.resolving.detection import Detector
    from ck_package.toolchains.toolchain import Language, Toolchain
    from ck_platform import Target


@hookspec
def ck_builders() -> Iterable[type[Builder]]:
    """Build systems, which a recipe chooses by name in ``build.system``."""
    return ()


@hookspec
def ck_toolchains() -> Iterable[type[Toolchain | Language]]:
    """Drivers for C compilers, named in ``toolchain``, and compilers of other languages."""
    return ()


@hookspec
def ck_recipe(context: Context, recipe: Recipe) -> Iterable[Recipe]:
    """A recipe for a package that has no ``build``, if it is of a kind that you know."""
    return ()


@hookspec
def ck_detector(context: Context, soft: Entry, host: Target, target: Target) -> Iterable[Detector]:
    """A detector for a soft that has no ``detect``, if it is of a kind that you know."""
    return ()


@hookspec
def ck_request(
    request: Mapping[str, Any], variables: Mapping[str, str], target: Target
) -> Iterable[Mapping[str, Any]]:
    """Changes to an item of ``deps`` that has keys which ck does not read itself.

    Besides the documented keys they may set ``skip``, ``skip_detection``, and ``any_tags``: a
    list of tag queries of which one must hold.
    """
    return ()


@hookspec
def ck_adopt(context: Context, env: Env) -> Iterable[Env]:
    """An env that another tool made, with its variables, paths and libraries filled in."""
    return ()
