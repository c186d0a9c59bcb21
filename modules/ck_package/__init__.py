"""Detecting (``soft``) and installing (``package``) the tools and libraries (``env``) in use."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_package.builders.builder import Build, Builder, Dependencies, folder_name
    from ck_package.builders.shims import tool_commands
    from ck_package.envs.env import Env, Origin, activated, with_dependencies
    from ck_package.envs.exports import with_exports
    from ck_package.envs.fingerprints import (
        changed_since,
        choose_uid,
        fingerprints,
        is_current,
        read_record,
    )
    from ck_package.envs.registry import FINISHED, InUse, Registry, file_stamp, is_intact
    from ck_package.installing.plan import Plan, PlanItem
    from ck_package.recipes.constraints import holds, names_in
    from ck_package.recipes.hashing import (
        copy_payload,
        digest,
        file_digest,
        payload,
        payload_digest,
    )
    from ck_package.recipes.needs import C_COMPILER, is_selected, with_compiler
    from ck_package.recipes.parameters import checked_value, declared_options, resolve_parameters
    from ck_package.recipes.placeholders import (
        PLACEHOLDER,
        Placeholders,
        check_variable_names,
        split_flags,
    )
    from ck_package.recipes.recipe import Recipe, recipe_stamp
    from ck_package.recipes.versions import parse_version
    from ck_package.resolving.detection import PROBE_TIMEOUT_S, Detector, compile_regex
    from ck_package.resolving.resolver import Resolver, Scope, Unsuitable, check_platform
    from ck_package.sources.download import fetch_checked, first_cause
    from ck_package.sources.source import CARRIED_DOWNLOADS, read_sources
    from ck_package.steps import Step, StepRunner, processor_count
    from ck_package.toolchains.cross import build_variables, checking_steps, shared_libraries
    from ck_package.toolchains.cuda import TOOLKIT_TAG
    from ck_package.toolchains.elf import check_binaries, read_elves
    from ck_package.toolchains.toolchain import SEARCH_VARIABLES, Toolchain
    from ck_package.toolchains.tracing import (
        LINK_DEPFILE,
        Inputs,
        Tracer,
        depfile_of,
        link_step,
        prerequisites,
        read_depfile,
        read_link_depfile,
        with_depfile,
    )
    from ck_package.toolchains.variables import tool_variables
else:
    __getattr__ = lazy_exports(
        __name__,
        moved={
            "build": "builders.builder",
            "detection": "resolving.detection",
            "env": "envs.env",
            "placeholders": "recipes.placeholders",
            "recipe": "recipes.recipe",
            "toolchain": "toolchains.toolchain",
        },
    )

__all__ = [
    "CARRIED_DOWNLOADS",
    "C_COMPILER",
    "FINISHED",
    "LINK_DEPFILE",
    "PLACEHOLDER",
    "PROBE_TIMEOUT_S",
    "SEARCH_VARIABLES",
    "TOOLKIT_TAG",
    "Build",
    "Builder",
    "Dependencies",
    "Detector",
    "Env",
    "InUse",
    "Inputs",
    "Origin",
    "Placeholders",
    "Plan",
    "PlanItem",
    "Recipe",
    "Registry",
    "Resolver",
    "Scope",
    "Step",
    "StepRunner",
    "Toolchain",
    "Tracer",
    "Unsuitable",
    "activated",
    "build_variables",
    "changed_since",
    "check_binaries",
    "check_platform",
    "check_variable_names",
    "checked_value",
    "checking_steps",
    "choose_uid",
    "compile_regex",
    "copy_payload",
    "declared_options",
    "depfile_of",
    "digest",
    "fetch_checked",
    "file_digest",
    "file_stamp",
    "fingerprints",
    "first_cause",
    "folder_name",
    "holds",
    "is_current",
    "is_intact",
    "is_selected",
    "link_step",
    "names_in",
    "parse_version",
    "payload",
    "payload_digest",
    "prerequisites",
    "processor_count",
    "read_depfile",
    "read_elves",
    "read_link_depfile",
    "read_record",
    "read_sources",
    "recipe_stamp",
    "resolve_parameters",
    "shared_libraries",
    "split_flags",
    "tool_commands",
    "tool_variables",
    "with_compiler",
    "with_dependencies",
    "with_depfile",
    "with_exports",
]
