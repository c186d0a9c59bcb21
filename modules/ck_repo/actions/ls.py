"""``ck ls repo``, ``ck find repo`` and ``ck status repo``, also for repos that have no entry."""

from __future__ import annotations

from typing import Any

from ck import Cid, Context, NotFound, Record, Repo, Table, action
from ck_repo.git import filters, revisions, trees, urls
from ck_repo.git.client import is_clone
from ck_repo.registry import registrations


@action("list", "ls", module="repo")
def list_repos(context: Context, cid: Cid, *, all: bool = False, add_meta: bool = False) -> Record:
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
    return Record({"lst": items}, [form.format_map(item) for item in items])


@action("find", module="repo")
def find(context: Context, cid: Cid) -> Record:
    """Print the folder of a repo, or of each repo that a pattern matches.

    Example:
        ck find repo:local
    """
    if not registrations.is_pattern(cid.entry):
        found = [registrations.named(context, cid)]
    elif not (found := registrations.matching(context, cid.entry)):
        raise NotFound(f"no repo matches {cid.entry!r}", hint="ck ls repo lists them")
    keys: dict[str, Any] = {"dict": _meta(context, found[0]), "lst": _listed(context, found)}
    keys |= {**registrations.repo_keys(found[0]), "number_of_entries": len(found)}
    return Record(keys, [str(repo.path) for repo in found])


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


@action("status", module="repo")
def status(context: Context, cid: Cid) -> Record:
    """Show what each repo has that is not pushed. This contacts no remote.

    Example:
        ck status repo
        ck status repo:team
    """
    repos = registrations.matching(context, cid.entry)
    items = [_status_of(repo) for repo in repos if cid.entry or not repo.read_only]
    rows = [(item["data_uoa"], item["branch"], item["state"], item["url"]) for item in items]
    changed = [f"changed: {i['data_uoa']}:{name}" for i in items for name in i["changed"]]
    keys = items[0] if cid.entry and len(items) == 1 else {}
    table = Table(("Repo", "Branch", "State", "Remote"), rows)
    return Record({**keys, "lst": items}, [table, *changed])


def _status_of(repo: Repo) -> dict[str, Any]:
    item = {
        **registrations.repo_keys(repo),
        "branch": "",
        "url": "",
        "changed": [],
        "ahead": 0,
        "behind": 0,
    }
    if not is_clone(repo.path):
        return {**item, "state": "not shared" if repo.path.is_dir() else "folder is gone"}
    git = filters.restricted_git(repo.path)
    paths = [path for path in trees.changed_paths(git) if not trees.is_leftover(path)]
    branch, changed = git.branch(), trees.owners(paths)
    tip = revisions.remote_tip(git, branch) if branch else ""
    ahead = revisions.count(git, "HEAD", "--not", tip or "--remotes")
    behind = revisions.count(git, tip, "--not", git.commit_at("HEAD") or "--tags") if tip else 0
    counts = {"changed": len(changed), "to push": ahead, "to pull": behind}
    state = ", ".join(f"{number} {what}" for what, number in counts.items() if number) or "clean"
    found = {"branch": branch, "url": urls.public(git.url()), "changed": changed}
    state = state if branch else f"pinned, {state}"
    return {**item, **found, "ahead": ahead, "behind": behind, "state": state}
