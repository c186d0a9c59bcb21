"""The part of an env that softs and packages declare alike."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ck import as_list
from ck_package.envs.env import Env
from ck_package.recipes.placeholders import Placeholders, check_variable_names
from ck_package.recipes.versions import parse_version, version_tags
from ck_platform import Target


def automatic_tags(version: str, host: Target, target: Target) -> list[str]:
    platform = [f"host-os-{host.name}", f"target-os-{target.name}", f"{target.bits}bits"]
    return [*platform, *version_tags(version)]


def is_declared_tag(tag: str) -> bool:
    """False for the tags that an env gains only when it is made, such as ``v1.2``."""
    is_version = tag[:1] == "v" and tag[1:2].isdigit()
    return not (
        is_version or tag.startswith(("host-os-", "target-os-")) or tag in ("32bits", "64bits")
    )


def libraries_of(build: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The libraries that a ``cc`` build makes, each with its ``sources`` and ``flags``."""
    return {build["library"]: build, **build.get("more", {})} if "library" in build else {}


def with_exports(
    env: Env, meta: Mapping[str, Any], placeholders: Placeholders, host: Target, target: Target
) -> Env:
    """``env`` completed with the variables, libraries and tags that ``meta`` gives it."""
    customize = meta.get("customize", {})
    placeholders = placeholders.plus(prefix=env.path, full_path=env.full_path, version=env.version)
    env = replace(
        env,
        tags=list(dict.fromkeys([*env.tags, *automatic_tags(env.version, host, target)])),
        priority=customize.get("sort", 0),
        toolchain=meta.get("toolchain", ""),
        libraries=as_list(meta.get("libraries", list(libraries_of(meta.get("build", {}))))),
        link_flags=placeholders.flags(meta.get("link_flags", ())),
        # Not CK 2's target_os_uoa: in a shared home, its `show env` dies of an os that it lacks.
        # Without that key it also never chooses one of our envs.
        setup={
            "target_os_uid": target.uid,
            "target_os_bits": str(target.bits),
            "version": env.version,
            "version_split": list(parse_version(env.version)),
        },
    )
    stem = customize.get("env_prefix") or "CK_ENV_" + re.sub(r"[^A-Z0-9]", "_", env.name.upper())
    folders = {stem: env.path}
    if env.libraries:
        folders |= {f"{stem}_INCLUDE": env.include_folder, f"{stem}_LIB": env.library_folder}
    variables = {name: str(folder) for name, folder in folders.items()}
    variables |= placeholders.mapping(meta.get("env"))
    check_variable_names(variables)
    return replace(env, variables=variables)
