"""``ck status repo``."""

from __future__ import annotations

from typing import Any

from ck import Cid, Context, Repo, Table, action
from ck_repo.actions.results import Result, located
from ck_repo.git import filters, revisions, trees, urls
from ck_repo.git.client import is_clone
from ck_repo.registry import registrations


@action("status", module="repo")
def status(context: Context, cid: Cid) -> Result:
    """Show what each repo has that is not pushed. This contacts no remote.

    Example:
        ck status repo
        ck status repo:team
    """
    repos = registrations.matching(context, cid.entry)
    items = [_examine(repo) for repo in repos if cid.entry or not repo.read_only]
    rows = [(item["data_uoa"], item["branch"], item["state"], item["url"]) for item in items]
    changed = [f"changed: {i['data_uoa']}:{name}" for i in items for name in i["changed"]]
    keys = items[0] if cid.entry and len(items) == 1 else {}
    table = Table(("Repo", "Branch", "State", "Remote"), rows)
    return Result({**keys, "lst": items}, [table, *changed])


def _examine(repo: Repo) -> dict[str, Any]:
    item = {**located(repo), "branch": "", "url": "", "changed": [], "ahead": 0, "behind": 0}
    if not is_clone(repo.path):
        return {**item, "state": "not shared" if repo.path.is_dir() else "folder is gone"}
    git = filters.guarded(repo.path)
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
