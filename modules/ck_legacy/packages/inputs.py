"""Converting targets and envs to the dictionaries that CK 2's hooks read."""

from __future__ import annotations

import copy
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck import Cid, Context
from ck_platform import PROCESSORS, Target

if TYPE_CHECKING:
    from ck_package import Env, Toolchain

_POSIX = {
    "bin_prefix": "./",
    "dir_sep": "/",
    "env_call": ".",
    "env_set": "export",
    "env_quotes_if_space": '"',
    "env_var_start": "$",
    "env_var_stop": "",
    "file_extensions": {"dll": ".so", "exe": ".out", "lib": ".a"},
    "script_ext": ".sh",
}


def os_dict(context: Context, target: Target) -> dict[str, Any]:
    """A target as CK 2's ``os`` meta. An imported entry of its name supplies further keys."""
    processor = PROCESSORS.get(target.architecture)
    facts: dict[str, Any] = _POSIX | {
        "bits": str(target.bits),
        "ck_name": "linux",
        "ck_name2": os_id(target),
        "processor": processor.ck_name if processor else target.architecture,
        "tags": list(target.tags),
    }
    if target.system == "android":
        facts |= {"abi": target.abi, "android_ndk_platform": f"android-{target.api}"}
        facts |= {"remote": "yes", "remote_dir": "/data/local/tmp"}
    for entry in reversed(list(context.store.entries(Cid(module="os", entry=target.name)))):
        facts |= entry.meta
    return copy.deepcopy(facts)


def os_id(target: Target) -> str:
    """The key under which a meta gives a value for the target. To CK 2, macOS is Linux."""
    return "linux" if target.system == "macos" else target.system


def os_inputs(context: Context, host: Target, target: Target) -> dict[str, Any]:
    from ck_package import processor_count

    inputs: dict[str, Any] = {"target_device_id": "", "interactive": "", "out": ""}
    for role, system in (("host", host), ("target", target)):
        inputs[f"{role}_os_uoa"] = system.name
        inputs[f"{role}_os_uid"] = system.uid
        inputs[f"{role}_os_dict"] = os_dict(context, system)
    name = f"{os.uname().sysname} {os.uname().release}"
    inputs["features"] = {
        "cpu": {"num_proc": str(processor_count())},
        "os": {"name": name, "name_long": name, "name_short": name, "bits": str(host.bits)},
    }
    return inputs


def hook_deps(
    named_envs: Mapping[str, Env], context: Context, toolchain: Toolchain | None
) -> dict[str, Any]:
    """Envs as a hook's ``deps``. ``toolchain`` gives the compiler its variables for the target."""
    deps = {}
    for name, env in named_envs.items():
        meta = copy.deepcopy(env.to_meta())
        if toolchain and toolchain.compiler.uid == env.uid:
            meta["env"] |= toolchain.variables()
        stems = (name for name, value in env.variables.items() if value == str(env.path))
        meta["customize"].setdefault("env_prefix", next(stems, ""))
        if env.libraries:
            folders = {"path_include": env.include_folder, "path_lib": env.library_folder}
            meta["customize"] |= {key: str(folder) for key, folder in folders.items()}
        deps[name] = {
            "name": env.name,
            "tags": ",".join(env.tags),
            "uoa": env.uid,
            "ver": env.version,
            "dict": meta,
            "cus": meta["customize"],
            "bat": f". {shlex.quote(str(env_script(context, env)))}\n",
        }
    return deps


def env_script(context: Context, env: Env) -> Path:
    return context.home.local_repo / "env" / env.uid / "env.sh"
