"""Using an env that CK 2 made, without changing it."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from ck import Cid, CkError, Context
from ck_legacy.packages.shell import effect
from ck_legacy.packages.softs import LAST_CHOICE, toolchain_of, with_libraries
from ck_package import Env
from ck_platform import host_target


def adopted(context: Context, env: Env) -> Env:
    """A CK 2 env with the variables and paths that its ``env.sh`` sets.

    That script sources those of its dependencies itself.
    """
    entry = context.store.entry(Cid("local", "env", env.uid))
    script = entry.path / (entry.meta.get("env_script") or "env.sh")
    if script.is_file():
        variables, paths = effect(entry, os.fsdecode(script.read_bytes()), {})
    elif "env_script" in entry.meta:
        raise CkError(f"{entry} has lost its {script.name}", hint=f"ck rm {entry} forgets it")
    else:
        variables, paths = env.variables, {}
    home = variables.get(env.customize.get("env_prefix", ""))
    path = env.path if env.path.is_dir() else Path(home or env.path.parent)
    env = replace(env, variables=variables, paths=paths, path=path, deps={}, build_only=[])
    if (toolchain := toolchain_of(env.tags)) and env.serves(host_target(context).key):
        return replace(env, toolchain=toolchain, priority=LAST_CHOICE)
    return with_libraries(env)
