"""``ck ls repo`` and ``ck find repo``, which cover the repos that have no entry too."""

from __future__ import annotations

from typing import Any

from ck import Cid, Context, NotFound, Repo, action
from ck_repo.actions.results import Result, located
from ck_repo.git import urls
from ck_repo.registry import registrations


@action("list", "ls", module="repo")
def list_repos(context: Context, cid: Cid, *, all: bool = False, add_meta: bool = False) -> Result:
    """List the repos, in the order in which entries are looked up.

    Args:
        all: Print REPO:repo:NAME instead of the bare name.
        add_meta: Include each repo's folder and URL in the result as its meta.

    Example:
        ck ls repo
    """
    found = context.store.repos
    if registrations.is_pattern(cid.entry):
        found = registrations.matching(context, cid.entry)
    elif cid.entry:
        found = [repo for repo in found if cid.entry in (repo.name, repo.uid)]
    items = _listed(context, found)
    if add_meta:
        items = [{**item, "meta": _meta(context, r)} for item, r in zip(items, found, strict=True)]
    form = "{repo_uoa}:repo:{data_uoa}" if all else "{data_uoa}"
    return Result({"lst": items}, [form.format_map(item) for item in items])


@action("find", module="repo")
def find(context: Context, cid: Cid) -> Result:
    """Print the folder of a repo, or of each repo that a pattern matches.

    Example:
        ck find repo:local
    """
    if not registrations.is_pattern(cid.entry):
        found = [registrations.named(context, cid)]
    elif not (found := registrations.matching(context, cid.entry)):
        raise NotFound(f"no repo matches {cid.entry!r}", hint="ck ls repo lists them")
    keys: dict[str, Any] = {"dict": _meta(context, found[0]), "lst": _listed(context, found)}
    keys |= {**located(found[0]), "number_of_entries": len(found)}
    return Result(keys, [str(repo.path) for repo in found])


def _listed(context: Context, repos: list[Repo]) -> list[dict[str, Any]]:
    local, module = context.store.local, context.store.module("repo")
    holder = {"repo_uoa": local.name, "repo_uid": local.uid}
    kind = {"module_uoa": module.name, "module_uid": module.uid}
    return [
        {**holder, **kind, "data_uoa": repo.name, "data_uid": repo.uid, "path": str(repo.path)}
        for repo in repos
    ]


def _meta(context: Context, repo: Repo) -> dict[str, Any]:
    url = urls.public(registrations.recorded_url(context, repo))
    return {"path": str(repo.path), **({"shared": "git", "url": url} if url else {})}
