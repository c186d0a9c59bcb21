"""Bringing a clone up to date with its remote, around whatever local work it holds."""

from __future__ import annotations

import contextlib
import shlex
from functools import partial
from typing import Any

from ck import CkError, Context, Repo, locked
from ck_repo.git import filters, revisions, trees
from ck_repo.git.client import Git
from ck_repo.git.revisions import Revision
from ck_repo.git.transaction import Publisher
from ck_repo.merging.files import Merger
from ck_repo.merging.metas import Side
from ck_repo.registry import descriptor
from ck_repo.syncing import remotes

_SHOWN_CONFLICTS = 20


def fetch(git: Git, url: str) -> None:
    with locked(git.own_file("ck-transfer")):
        # A killed fetch leaves these. They guard only copies of the remote's refs.
        for folder in (revisions.TRACKING, "refs/tags"):
            for stale in git.own_file(folder).rglob("*.lock"):
                stale.unlink(missing_ok=True)
        options = ("--quiet", "--no-recurse-submodules")
        git.transfer("fetch", url, "fetch", *options, "--", url, remotes.BRANCHES)


def integrate(
    context: Context, repo: Repo, url: str, revision: Revision, prefer: Side | None, retry: str = ""
) -> bool:
    """Take in what has been fetched from ``url``, as one change. Tell whether there was anything.

    ``retry`` is the command that settles a conflict, where that is not a pull.
    """
    git = filters.guarded(repo.path)
    with context.store.changing(repo) as change:
        publisher = Publisher(git, change, context.reporter)
        publisher.check_idle()
        scratch = publisher.scratch()
        scratch.mkdir()
        merger = Merger(git, scratch, prefer, partial(_schema_faults, context))
        head = git.commit_at("HEAD")
        branch, target = _destination(repo, git, revision, merger, publisher)
        if (branch, target) == (git.branch(), head):
            return False
        if not git.branch() and revisions.count(git, head, "--not", "--glob=refs/*"):
            hint = f"keep them with: git -C {shlex.quote(str(repo.path))} branch NAME"
            raise CkError(f"repo {repo.name} has commits that are on no branch", hint=hint)
        incoming = trees.between(git, head, target)
        trees.check_paths(incoming)
        staged = merger.merge(head, trees.staged(git, head), incoming)
        files = merger.merge(head, trees.uncommitted(git, head, incoming), incoming)
        if merger.conflicts and not prefer:
            raise _conflict(repo, merger.conflicts, retry)
        if merger.conflicts and prefer == "remote":
            context.reporter.warn(f"your versions are kept as {_keep(git, head, publisher)}")
        publisher.files(files, target, url)
        trees.update_index(publisher.index(), staged)
        publisher.head(branch, target)
    return True


def _destination(
    repo: Repo, git: Git, revision: Revision, merger: Merger, publisher: Publisher
) -> tuple[str, str]:
    """The branch to end on, if any, and its commit."""
    if revision.checkout:
        return "", revisions.pinned_commit(git, revision.checkout)
    if not (branch := revisions.followed_branch(git, revision.branch)):
        return "", git.commit_at("HEAD")
    ours, theirs = git.commit_at(f"refs/heads/{branch}"), revisions.remote_tip(git, branch)
    base = theirs and git.ask("merge-base", ours or "HEAD", theirs)
    if theirs and not base and (uid := descriptor.read(repo.path).uid):
        remotes.check_same_repo(repo, uid, git, theirs)
    if not (ours and theirs):
        return branch, ours or theirs or git.commit_at("HEAD")
    if base in (ours, theirs):
        return branch, theirs if base == ours else ours
    incoming = trees.between(git, base, theirs)
    trees.check_paths(incoming)
    index = git.using(GIT_INDEX_FILE=str(publisher.scratch()))
    index.raw("read-tree", ours)
    trees.update_index(index, merger.merge(base, trees.between(git, base, ours), incoming))
    if merger.conflicts and not merger.prefer:
        return branch, index.text("write-tree")  # enough to find the conflicts that remain
    message = f"Merge the remote's {branch}"
    return branch, publisher.commit(index.text("write-tree"), [ours, theirs], message)


def _schema_faults(context: Context, path: str, meta: dict[str, Any]) -> list[str]:
    match path.split("/"):
        case [module, _, ".cm", "meta.json"]:
            with contextlib.suppress(CkError):  # the module may only now be arriving
                return list(context.store.schemas.review(context.store.module(module), meta)[0])
    return []


def _keep(git: Git, head: str, publisher: Publisher) -> str:
    """Save the working tree under a ref of its own, and return that."""
    index = trees.copy_index(git, publisher.scratch())
    index.raw("add", "--all")
    commit = publisher.commit(index.text("write-tree"), [head], "Keep local work")
    name = f"refs/ck/kept/{commit[:12]}"
    publisher.ref(name, commit)
    return name


def _conflict(repo: Repo, conflicts: dict[str, str], retry: str) -> CkError:
    retry = retry or f"ck pull {shlex.quote(f'repo:{repo.name}')}"
    lines = [f"  {trees.owner(path)}: {why} ({path})" for path, why in sorted(conflicts.items())]
    if len(lines) > _SHOWN_CONFLICTS:
        lines[_SHOWN_CONFLICTS:] = [f"  and {len(lines) - _SHOWN_CONFLICTS} more"]
    headline = f"repo {repo.name} conflicts with its remote, so nothing was changed:"
    return CkError(
        "\n".join([headline, *lines]),
        hint=f"{retry} --prefer=local (or --prefer=remote) "
        "settles these for one side and merges the rest; to keep both, ck cp your entry first",
    )
