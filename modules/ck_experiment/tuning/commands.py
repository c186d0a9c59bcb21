"""Commands to offer once a search is over."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ck import Context
from ck_experiment.measuring.session import command_line
from ck_experiment.measuring.sweeps import Choices, as_flags
from ck_experiment.records.points import Point
from ck_package import Env, Registry
from ck_platform import host_target

_MAX_CROSSED = 3


def install_commands(context: Context, winner: Point) -> Iterator[str]:
    """One for each package that the winner was given options for."""
    envs = Registry(context).envs
    target_os = winner.provenance.get("target_os")
    target_os = None if target_os == host_target(context).name else target_os
    for dependency in winner.provenance.get("deps", {}).values():
        env = envs.get(dependency["uid"])
        if not env and dependency["options"]:
            options = ", ".join(dependency["options"])
            removed = ", now removed" if dependency["uid"] else ""  # else its options are secret
            context.reporter.note(f"The winner used {dependency['name']} ({options}){removed}")
        elif env and env.package_uid and (flags := _options(env)):
            chosen = {f"deps.{name}": winner.params.get(f"deps.{name}") for name in env.deps}
            flags |= {"target_os": None if env.toolchain else target_os, **chosen}
            yield command_line("install", f"package:{env.name}", flags)


def _options(env: Env) -> dict[str, Any]:
    if not env.origin or not (env.origin.params or env.origin.variables):
        return {}
    return {
        "tags": ",".join(env.origin.variations) or None,
        **{f"params.{name}": value for name, value in env.origin.params.items()},
        **{f"env.{name}": value for name, value in env.origin.variables.items()},
    }


def confirm_command(
    winner: Choices, default: Point | None, cid: str, flags: Mapping[str, Any]
) -> str:
    """The defaults take turns with the winner, unless that would cross too many values."""
    usual = default.params if default else {}
    changed = {k: [usual[k], v] for k, v in winner.items() if usual.get(k, v) != v}
    crossed = changed if len(changed) <= _MAX_CROSSED else {}
    kept = {key: value for key, value in winner.items() if key not in crossed}
    sweeps = {f"sweep.{key}": values for key, values in crossed.items()}
    return command_line("benchmark", cid, {**as_flags(kept), **sweeps, **flags})
