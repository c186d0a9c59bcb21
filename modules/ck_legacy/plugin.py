"""Registers the hooks that support CK 2's keys, scripts and records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ck import Context, Entry, hookimpl

if TYPE_CHECKING:
    from ck import Draft, ModuleAction
    from ck_experiment import Point
    from ck_package import Detector, Env, Recipe
    from ck_platform import Target
    from ck_program import Dialect


@hookimpl
def ck_kernel_namespaces() -> list[object]:
    from ck_legacy import kernel

    return [kernel]


@hookimpl
def ck_module_actions(context: Context, module: Entry) -> Iterable[ModuleAction]:
    from ck_legacy.modules.running import actions_of

    return actions_of(context, module)


@hookimpl
def ck_module_drafts(actions: Sequence[str]) -> list[Draft]:
    from ck_legacy.modules.template import draft

    return [draft(actions)]


@hookimpl(specname="ck_problems")
def ck_problems_of_python_files(context: Context, entry: Entry) -> Iterable[str]:
    from ck_legacy.modules.checking import problems

    return problems(context, entry)


@hookimpl(specname="ck_problems")
def ck_problems_of_settings(entry: Entry) -> Iterable[str]:
    if entry.module.name != "kernel":
        return ()
    from ck_legacy.kernel.settings import problems

    return problems(entry)


@hookimpl
def ck_points(context: Context, entry: Entry) -> Iterable[Point]:
    from ck_legacy.experiments.points import points_of

    return points_of(context, entry)


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_legacy.programs.numerical import check_numerical

    return [check_numerical]


@hookimpl
def ck_program_dialects(entry: Entry) -> list[Dialect]:
    from ck_legacy.programs.keys import is_ck2

    if not is_ck2(entry.meta):
        return []
    from ck_legacy.programs.dialect import CK2

    return [CK2]


@hookimpl(specname="ck_problems")
def ck_problems_of_programs(entry: Entry) -> Iterable[str]:
    if entry.module.name != "program":
        return ()
    from ck_legacy.programs.keys import problems

    return problems(entry)


@hookimpl
def ck_recipe(context: Context, recipe: Recipe) -> list[Recipe]:
    if recipe.entry.meta.keys().isdisjoint(("process_script", "soft_uoa")):
        return []
    from ck_legacy.packages.recipe import ScriptRecipe

    given = (recipe.variations, recipe.given_variables, recipe.given_params)
    return [ScriptRecipe(recipe.entry, *given, context)]


@hookimpl
def ck_detector(context: Context, soft: Entry, host: Target, target: Target) -> list[Detector]:
    from ck_legacy.packages.detection import SoftFileDetector

    return [SoftFileDetector(context, soft, host, target)]


@hookimpl
def ck_request(
    request: Mapping[str, Any], variables: Mapping[str, str], target: Target
) -> list[Mapping[str, Any]]:
    from ck_legacy.packages.requests import changes

    return [changes(request, variables, target)]


@hookimpl
def ck_adopt(context: Context, env: Env) -> list[Env]:
    from ck_legacy.packages.adoption import adopted

    return [adopted(context, env)]


@hookimpl(specname="ck_problems")
def ck_problems_of_packages(context: Context, entry: Entry) -> Iterable[str]:
    if entry.module.name not in ("package", "soft") or entry.meta.keys() & {"build", "detect"}:
        return ()
    from ck_legacy.packages.problems import problems

    return problems(context, entry)
