"""``ck detect``, ``ck show env`` and ``ck virtual env``."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Entry, NotFound, Table, TagQuery, action, as_flag
from ck_package.actions.install import remember_request
from ck_package.envs.env import Env, activated, is_declared_tag
from ck_package.envs.registry import Registry, is_intact
from ck_package.resolving.candidates import preference
from ck_package.resolving.detection import detector_for, unshadowed
from ck_platform import find_target, host_target


@dataclass(frozen=True)
class Envs:
    lst: list[dict[str, Any]]

    def view(self) -> Iterator[Table | str]:
        headers = ("UID", "Target", "Name", "Version", "Tags", "File or options")
        rows = [_row(item) for item in self.lst]
        yield Table(headers, rows) if rows else "No envs"


@dataclass(frozen=True)
class Detected(Envs):
    """The envs that were found. The single fields are those of the preferred one."""

    env_data_uid: str
    version: str
    full_path: str


@dataclass(frozen=True)
class ShellEnded:
    return_code: int

    def view(self) -> Iterable[str]:
        return ()


@action("detect", module="soft")
def detect(
    context: Context,
    cid: Cid,
    *,
    tags: Sequence[str] = (),
    full_path: Path | None = None,
    search_dirs: Sequence[str] = (),
) -> Detected:
    """Find tools or libraries on this machine, and register each as an env.

    It looks in --search_dirs and $CK_DIRS, at the soft's own variables such as $CC, on $PATH,
    and in a few usual folders. Without an entry it tries every soft that may be detected unasked.

    Args:
        tags: Only softs with these tags.
        full_path: Take this file and look nowhere else.
        search_dirs: Folders to look in first.

    Example:
        ck detect soft --tags=compiler
    """
    registry, host = Registry(context), host_target(context)
    if cid.entry:
        softs = [e for e in context.store.every_entry(cid) if TagQuery.parse(tags).accepts(e.tags)]
    else:
        softs = list(context.store.search(cid, TagQuery.parse(tags), _is_automatic))
    found, accounts = [], []
    for soft in unshadowed(softs):
        if not (detector := detector_for(context, soft, host, host)):
            accounts.append(f"\n  - soft:{soft.name}: it has no detect key")
            continue
        found += detector.detect([full_path] if full_path else detector.everywhere(search_dirs))
        account = "; ".join(detector.rejections) if full_path else detector.account()
        accounts.append(f"\n  - soft:{soft.name}: {account}")
    if not found:
        raise NotFound(f"nothing detected:{''.join(accounts) or ' no soft has these tags'}")
    for env in found:
        if full_path:
            remember_request(registry, env)
        elif not (known := registry.usable(env.uid)) or (known.origin and known.origin.variables):
            registry.register(env)
    best = max(found, key=preference)
    return Detected(_listed(context, found), best.uid, best.version, best.full_path)


def _is_automatic(soft: Entry) -> bool:
    return "detect" in soft.meta or as_flag(soft.meta.get("auto_detect"))


@action("show", module="env")
def show(context: Context, cid: Cid, *, tags: Sequence[str] = (), target_os: str = "") -> Envs:
    """List what has been detected and installed.

    Args:
        tags: Only envs with all of these tags; -TAG means without it.
        target_os: Only envs for this target.

    Example:
        ck show env --tags=compiler
    """
    target = find_target(context, target_os).uid if target_os else ""
    return Envs(_listed(context, _select(Registry(context), cid, TagQuery.parse(tags), target)))


@action("virtual", module="env")
def virtual(
    context: Context,
    cid: Cid,
    *,
    tags: Sequence[str] = (),
    target_os: str = "",
    shell_cmd: str = "",
) -> ShellEnded:
    """Open a shell, or run a command, with the variables of an env and of its dependencies.

    The exit status is the shell's. Of several envs, it takes the one that a build would.

    Args:
        tags: Take an env with all of these tags.
        target_os: Take an env for this target, instead of this machine.
        shell_cmd: A shell command to run instead of an interactive shell.

    Example:
        ck virtual env --tags=lib,gemm --shell_cmd='ls "$CK_ENV_LIB_GEMM_LIB"'
    """
    registry, query = Registry(context), TagQuery.parse(tags)
    if not (query or cid.entry):
        raise CkError("say which env, by --tags or as env:UID", hint="ck show env lists them")
    target = find_target(context, target_os).uid if target_os or not cid.entry else ""
    found = [env for env in _select(registry, cid, query, target) if is_intact(env)]
    if not found:
        hint = "ck show env lists them; ck install and ck detect add more"
        raise NotFound(f"no usable env matches {query or cid}", hint=hint)
    chosen = max(found, key=preference)
    envs = registry.sourced(chosen)
    context.reporter.note(f"Using {chosen} (env {chosen.uid})")
    argv = ["/bin/sh", "-c", shell_cmd] if shell_cmd else [os.environ.get("SHELL") or "/bin/sh"]
    with registry.using(env.uid for env in envs):
        status = _run_attached(argv, activated(envs, os.environ))
    result = ShellEnded(status)
    if status:
        raise CkError(f"the shell ended with status {status}", code=status, result=result)
    return result


def _run_attached(argv: list[str], variables: dict[str, str]) -> int:
    """Run on the user's terminal, where Ctrl-C is the child's business."""
    stdout = 2 if sys.stdout is sys.stderr else None  # as it is under --out=json
    with subprocess.Popen(argv, env=variables, stdout=stdout) as shell:
        while True:
            try:
                status = shell.wait()
            except KeyboardInterrupt:
                continue
            except BaseException:
                shell.send_signal(signal.SIGHUP)
                raise
            return status if status >= 0 else 128 - status


def _select(registry: Registry, cid: Cid, query: TagQuery, target_uid: str) -> list[Env]:
    store = registry.context.store
    named = {entry.uid for entry in store.every_entry(cid)} if cid.entry else registry.envs.keys()
    return [
        env
        for env in registry.envs.values()
        if env.uid in named and query.accepts(env.tags)
        if not target_uid or env.target_uid in ("", target_uid)
    ]


def _listed(context: Context, envs: Iterable[Env]) -> list[dict[str, Any]]:
    return [
        {
            "data_uid": env.uid,
            "data_uoa": env.uid,
            "path": str(context.home.local_repo / "env" / env.uid),
            "meta": env.to_meta(),
            "name": env.name,
            "version": env.version,
            "target_os": env.target,
            "options": env.origin.options if env.origin else ["made by CK 2"],
            "location": env.full_path if env.soft_uid else str(env.path),
            "tags": env.tags,
        }
        for env in sorted(envs, key=lambda env: (env.name, preference(env)))
    ]


def _row(item: dict[str, Any]) -> list[str]:
    tags = ",".join(filter(is_declared_tag, item["tags"]))
    detail = item["location"] if item["meta"]["soft_uoa"] else " ".join(item["options"])
    return [item["data_uid"], item["target_os"], item["name"], item["version"], tags, detail]
