"""Detecting (``soft``) and installing (``package``) the tools and libraries (``env``) in use."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_package.builders.builder import Build, Builder, Dependencies, folder_name
    from ck_package.envs.env import Env, Origin, activated, with_exports
    from ck_package.envs.fingerprints import choose_uid, fingerprints, is_current, read_record
    from ck_package.envs.registry import InUse, Registry, file_stamp
    from ck_package.installing.plan import Plan, PlanItem
    from ck_package.installing.workspace import Workspace
    from ck_package.recipes.constraints import holds, names_in
    from ck_package.recipes.files import checkout_files, own_files
    from ck_package.recipes.hashing import (
        copy_payload,
        digest,
        file_digest,
        payload,
        payload_digest,
    )
    from ck_package.recipes.needs import with_compiler
    from ck_package.recipes.parameters import (
        checked_value,
        declared_options,
        default_values,
        parameter_option,
        parameter_type,
        resolve_parameters,
    )
    from ck_package.recipes.placeholders import (
        PLACEHOLDER,
        Placeholders,
        check_variable_names,
        split_flags,
    )
    from ck_package.recipes.recipe import Recipe, builder_of
    from ck_package.recipes.versions import parse_version
    from ck_package.resolving.detection import Detector, compile_regex
    from ck_package.resolving.resolver import Resolver, Scope, Unsuitable, check_platform
    from ck_package.sources.download import fetch_checked, first_cause
    from ck_package.steps import Step, StepRunner, processor_count
    from ck_package.toolchains.elf import check_binaries, read_elves
    from ck_package.toolchains.toolchain import (
        SEARCH_VARIABLES,
        Language,
        Toolchain,
        tool_commands,
        tool_variables,
    )
    from ck_package.toolchains.tracing import Inputs, Tracer, compile_step, link_step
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
    "PLACEHOLDER",
    "SEARCH_VARIABLES",
    "Build",
    "Builder",
    "Dependencies",
    "Detector",
    "Env",
    "InUse",
    "Inputs",
    "Language",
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
    "Workspace",
    "activated",
    "builder_of",
    "check_binaries",
    "check_platform",
    "check_variable_names",
    "checked_value",
    "checkout_files",
    "choose_uid",
    "compile_regex",
    "compile_step",
    "copy_payload",
    "declared_options",
    "default_values",
    "digest",
    "fetch_checked",
    "file_digest",
    "file_stamp",
    "fingerprints",
    "first_cause",
    "folder_name",
    "holds",
    "is_current",
    "link_step",
    "names_in",
    "own_files",
    "parameter_option",
    "parameter_type",
    "parse_version",
    "payload",
    "payload_digest",
    "processor_count",
    "read_elves",
    "read_record",
    "resolve_parameters",
    "split_flags",
    "tool_commands",
    "tool_variables",
    "with_compiler",
    "with_exports",
]
