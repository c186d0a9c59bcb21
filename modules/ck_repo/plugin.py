"""Registers the repo actions."""

from __future__ import annotations

from collections.abc import Callable

from ck import Context, Finding, hookimpl


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_repo.actions import add, ls, pull, push, rm, zip

    listing = [ls.status, ls.list_repos, ls.find]
    return [pull.pull, push.push, add.add, zip.zip_repo, rm.remove, *listing]


@hookimpl
def ck_diagnose(context: Context) -> list[Finding]:
    from ck_repo.actions.doctor import findings

    return list(findings(context))
