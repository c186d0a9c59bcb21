"""Cloning a repo, and updating a clone while keeping its local work."""

from __future__ import annotations

import contextlib
import shlex
from functools import partial
from pathlib import Path
from typing import Any

from ck import CkError, Context, Repo, Reporter, locked
from ck_repo.git import filters, revisions, trees, urls
from ck_repo.git.client import Git, is_clone
from ck_repo.git.revisions import Revision
from ck_repo.git.transaction import Transaction, commit_tree
from ck_repo.merging.files import Merger, Side
from ck_repo.registry import descriptor, registrations
from ck_repo.syncing import remotes

_SHOWN_CONFLICTS = 20


def clone(context: Context, name: str, url: str, revision: Revision, place: Path | None) -> Repo:
    """Clone and register a repo. ``name`` defaults to its descriptor's, then to its URL's."""
    with registrations.staging(context, place) as staged:
        context.reporter.note(f"Cloning {urls.public(url)}")
        options = ("--quiet", "--no-checkout", "--no-local", "--origin=origin")
        Git(staged.parent).transfer("clone", url, "clone", *options, "--", url, staged)
        _check_out(filters.restricted_git(staged), url, revision, context.reporter)
        remotes.hide_work_folder(Git(staged))
        try:
            name, uid = descriptor.identify(staged, name, urls.last_name(url))
        except CkError as error:
            cause = error.message.replace(f"{staged}/", "")
            raise CkError(f"cannot take {urls.public(url)}: {cause}", hint=error.hint) from error
        repo = Repo(name, uid, place or context.home.repos / name)
        # A folder that was lost keeps its registration; a parallel pull may have made one.
        for old in registrations.known(context):
            if old.name == name and urls.same(registrations.recorded_url(context, old), url):
                if is_clone(old.path):
                    return old
                repo = old
        left_behind = remotes.is_clone_of(repo.path, url)
        registrations.add(context, repo, url, url, None if left_behind else staged)
    if left_behind:
        fetch(Git(repo.path), url)
        merge_fetched(context, repo, url, revision, None)
    return repo


def _check_out(git: Git, url: str, revision: Revision, reporter: Reporter) -> None:
    branch = revisions.followed_branch(git, revision.branch)
    if revision.checkout or not branch:
        commit = revisions.pinned_commit(git, revision.checkout or "HEAD")
        words = ["--detach", commit]
    elif commit := git.commit_at(revisions.TRACKING + branch):
        words = ["--track", "-B", branch, revisions.TRACKING + branch]
    else:
        git.raw("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        return
    paths = git.fields("ls-tree", "-r", "-z", "--name-only", commit)
    trees.check_paths(paths)
    git.raw("read-tree", commit)
    filters.check_incoming(git, paths, reporter)
    git.transfer("check out files of", url, "checkout", "--quiet", "--force", *words, "--")


def fetch(git: Git, url: str) -> None:
    with locked(git.own_file("ck-transfer")):
        # A killed fetch leaves these. They guard only copies of the remote's refs.
        for folder in (revisions.TRACKING, "refs/tags"):
            for stale in git.own_file(folder).rglob("*.lock"):
                stale.unlink(missing_ok=True)
        options = ("--quiet", "--no-recurse-submodules")
        git.transfer("fetch", url, "fetch", *options, "--", url, remotes.BRANCHES)


def merge_fetched(
    context: Context, repo: Repo, url: str, revision: Revision, prefer: Side | None, retry: str = ""
) -> bool:
    """Merge what was fetched from ``url``, as one change. Return whether anything changed.

    ``retry`` is the command that resolves a conflict, where that is not a pull.
    """
    git = filters.restricted_git(repo.path)
    with context.store.changing(repo) as change:
        transaction = Transaction(git, change, context.reporter)
        transaction.check_idle()
        (scratch := transaction.scratch()).mkdir()
        merger = Merger(git, scratch, prefer, partial(_schema_faults, context))
        head = git.commit_at("HEAD")
        branch, target = _destination(repo, git, revision, merger, transaction)
        if (branch, target) == (git.branch(), head):
            return False
        if not git.branch() and revisions.count(git, head, "--not", "--glob=refs/*"):
            hint = f"keep them with: git -C {shlex.quote(str(repo.path))} branch NAME"
            raise CkError(f"repo {repo.name} has commits that are on no branch", hint=hint)
        incoming = trees.diff(git, head, target)
        trees.check_paths(incoming)
        staged = merger.merge(head, trees.staged(git, head), incoming)
        files = merger.merge(head, trees.uncommitted(git, head, incoming), incoming)
        if merger.conflicts and not prefer:
            raise _conflict(repo, merger.conflicts, retry)
        if merger.conflicts and prefer == "remote":
            context.reporter.warn(f"your versions are kept as {_back_up(git, head, transaction)}")
        transaction.check_out(files, target, url)
        transaction.update_index(staged)
        transaction.set_head(branch, target)
    return True


def _destination(
    repo: Repo, git: Git, revision: Revision, merger: Merger, transaction: Transaction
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
    incoming = trees.diff(git, base, theirs)
    trees.check_paths(incoming)
    index = git.using(GIT_INDEX_FILE=str(transaction.scratch()))
    index.raw("read-tree", ours)
    trees.update_index(index, merger.merge(base, trees.diff(git, base, ours), incoming))
    tree, message = index.text("write-tree"), f"Merge the remote's {branch}"
    if merger.conflicts and not merger.prefer:
        return branch, tree  # enough to find the conflicts that remain
    return branch, commit_tree(git, tree, [ours, theirs], message, transaction.reporter)


def _schema_faults(context: Context, path: str, meta: dict[str, Any]) -> list[str]:
    match path.split("/"):
        case [module, _, ".cm", "meta.json"]:
            with contextlib.suppress(CkError):  # the module may only now be arriving
                return list(context.store.schemas.review(context.store.module(module), meta)[0])
    return []


def _back_up(git: Git, head: str, transaction: Transaction) -> str:
    """Commit the working tree under a ref of its own, and return the ref's name."""
    index = trees.copy_index(git, transaction.scratch())
    index.raw("add", "--all")
    tree = index.text("write-tree")
    commit = commit_tree(git, tree, [head], "Keep local work", transaction.reporter)
    name = f"refs/ck/kept/{commit[:12]}"
    transaction.set_ref(name, commit)
    return name


def _conflict(repo: Repo, conflicts: dict[str, str], retry: str) -> CkError:
    retry = retry or f"ck pull {registrations.address(repo)}"
    lines = [f"  {trees.owner(path)}: {why} ({path})" for path, why in sorted(conflicts.items())]
    if len(lines) > _SHOWN_CONFLICTS:
        lines[_SHOWN_CONFLICTS:] = [f"  and {len(lines) - _SHOWN_CONFLICTS} more"]
    headline = f"repo {repo.name} conflicts with its remote, so nothing was changed:"
    return CkError(
        "\n".join([headline, *lines]),
        hint=f"{retry} --prefer=local (or --prefer=remote) "
        "settles these for one side and merges the rest; to keep both, ck cp your entry first",
    )
