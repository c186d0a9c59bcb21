"""Which machine a run takes place on, and so what it is built for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, NotFound, TagQuery, did_you_mean
from ck_platform.machine import Emulator, Host, Machine
from ck_platform.target import Target, find_target, host_target

if TYPE_CHECKING:
    from ck_platform.remote import Remote

BUILT_IN = (Host.name, Emulator.name)


@contextlib.contextmanager
def machine_for(context: Context, name: str, target_os: str) -> Iterator[tuple[Machine, Target]]:
    """The machine and the target that ``--target`` and ``--target_os`` mean together."""
    target = find_target(context, target_os)
    if name in ("", *BUILT_IN):
        machine = _default_machine(context, name, target)
        with contextlib.closing(machine):
            yield machine, target
        return
    with contextlib.closing(named_remote(context, name)) as remote:
        if not target_os:
            target = remote.facts.target(context)
        elif not remote.facts.can_run(context, target):
            kind = f"{remote.facts.platform} on {', '.join(remote.facts.abis)}"
            hint = "leave out --target_os, and ck picks one that fits"
            raise CkError(f"{name} is {kind}, and cannot run {target.name}", hint=hint)
        yield remote, target


def named_remote(context: Context, name: str) -> Remote:
    """A ``machine`` entry, or an attached device by its serial."""
    cid = Cid(module="machine", entry=name)
    if not any(context.store.entries(cid)):
        from ck_platform.adb import Adb, may_be_attached

        for remote in attached_devices(context, skipped="" if may_be_attached(name) else Adb.name):
            if remote.transport.address == name:
                return remote
        known = [
            *BUILT_IN,
            *(entry.name for entry in context.store.entries(cid._replace(entry=""))),
        ]
        hint = did_you_mean(name, known) or "ck detect machine and ck add machine register one"
        raise NotFound(f"machine:{name} not found", hint=hint)
    entry = context.store.entry(cid)
    return remote_from(context, entry.name, entry.checked_meta())


def remote_from(context: Context, name: str, settings: Mapping[str, Any]) -> Remote:
    from ck_platform.remote import Remote

    kind = context.plugins.find("ck_transports", settings["transport"], "transport")
    return Remote(name, kind(settings), context.reporter)


def attached_devices(context: Context, skipped: str = "") -> list[Remote]:
    """The attached devices of every transport but ``skipped``.

    Each has its entry's name and settings if it has one, and else is named by its serial.
    """
    entries = list(context.store.search(Cid(module="machine"), TagQuery()))
    found = []
    for transport in context.plugins.names("ck_transports"):
        kind = context.plugins.find("ck_transports", transport, "transport")
        for address in kind.attached(context.reporter) if kind.name != skipped else ():
            settings = {"transport": kind.name, "address": address}
            known = [entry for entry in entries if settings.items() <= entry.meta.items()]
            name, meta = (known[0].name, known[0].checked_meta()) if known else (address, settings)
            found.append(remote_from(context, name, meta))
    return found


def distinct_devices(context: Context) -> list[Remote]:
    """The attached devices, each once: adb lists a phone on USB and Wi-Fi twice."""
    remotes = attached_devices(context)
    by_boot: dict[str, Remote] = {}
    for remote in sorted(remotes, key=lambda remote: remote.name == remote.transport.address):
        try:
            by_boot.setdefault(remote.facts.first("boot") or remote.name, remote)
        except CkError as error:
            context.reporter.warn(f"leaving out {remote.name}: {error.message}")
    return list(by_boot.values())


def _default_machine(context: Context, name: str, target: Target) -> Machine:
    host = host_target(context)
    is_native = (target.system, target.architecture) == (host.system, host.architecture)
    if name == Host.name and not is_native:
        raise CkError(f"this machine cannot run {target.name}", hint="try --target=emulator")
    if name != Emulator.name and is_native:
        return Host()
    if not name and target.system == "android" and (device := _only_fitting(context, target)):
        context.reporter.note(f"Running on {device.name} ({device.facts.model or 'attached'})")
        return device
    if not name:
        context.reporter.note(f"No attached device fits {target.name}, so it runs emulated")
    return Emulator(target, context.home.cache)


def _only_fitting(context: Context, target: Target) -> Remote | None:
    attached = distinct_devices(context)
    fitting = [remote for remote in attached if remote.facts.can_run(context, target)]
    if len(fitting) > 1:
        choices = "".join(
            f"\n  --target={r.name}  {r.facts.model}, {r.facts.platform}" for r in fitting
        )
        raise CkError(f"several attached devices can run {target.name}; choose one:{choices}")
    return fitting[0] if fitting else None
