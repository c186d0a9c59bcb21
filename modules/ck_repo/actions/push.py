"""``ck push repo``."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ck import Cid, CkError, Context, Record, Repo, action
from ck_repo.git import filters, hooks, revisions, trees, urls
from ck_repo.git.client import Git, is_clone
from ck_repo.git.revisions import Revision
from ck_repo.git.transaction import Transaction, commit_tree
from ck_repo.merging.files import Side
from ck_repo.registry import descriptor, registrations
from ck_repo.syncing import remotes
from ck_repo.syncing.commit import checked_tree, stage
from ck_repo.syncing.pull import fetch, merge_fetched

_ATTEMPTS = 10
_NAMED_ENTRIES = 3


class _Options(NamedTuple):
    message: str
    prefer: Side | None
    allowed: Sequence[str]


@action("push", module="repo")
def push(
    context: Context,
    cid: Cid,
    *,
    message: str = "",
    url: str = "",
    prefer: Literal["local", "remote"] | None = None,
    allow_secrets: Sequence[str] = (),
) -> Record:
    """Commit a repo's changes and send them, merging first what others have sent.

    Args:
        message: The commit message. By default it names the changed entries.
        url: Send it here, and if that succeeds make this the repo's remote.
        prefer: Settle conflicts for this side, and merge the rest.
        allow_secrets: Send these files, named from the repo's top, though they look like secrets.

    Example:
        ck push repo:team --message="Add the GEMM results"
        ck push repo:mine --url=git@example.org:me/mine.git
    """
    repo = registrations.named(context, cid)
    if not registrations.registration(context, repo):
        hint = "ck add repo:NAME --url=URL makes one that can be, and ck cp fills it"
        raise CkError(f"repo {repo.name} cannot be shared", hint=hint)
    if not repo.path.is_dir():
        raise CkError(f"the folder of repo {repo.name} is gone: {repo.path}")
    git = Git(repo.path)
    source = urls.checked(url) if url else git.url() if is_clone(repo.path) else ""
    if not source:
        hint = f"give it one: ck push {registrations.address(repo)} --url=URL"
        raise CkError(f"repo {repo.name} has no remote", hint=hint)
    if is_clone(repo.path) and not git.branch():
        hint = f"ck pull {registrations.address(repo)} --branch=NAME returns to a branch"
        raise CkError(f"repo {repo.name} is pinned at a commit", hint=hint)
    if url and not remotes.is_clone_of(repo.path, source):
        remotes.check_candidate(repo, source)
    options = _Options(message, prefer, allow_secrets)
    with remotes.switching(context, repo, source) if url else contextlib.nullcontext():
        sent = _synchronize(context, repo, source, bool(url), options)
    shown = urls.public(source)
    line = f"Pushed {repo.name} to {shown}" if sent else f"{repo.name}: nothing to push"
    keys = {"url": shown, "commit": git.commit_at("HEAD"), "pushed": sent}
    return Record({**registrations.repo_keys(repo), **keys}, [line])


def _synchronize(context: Context, repo: Repo, url: str, is_new: bool, options: _Options) -> bool:
    git = filters.restricted_git(repo.path)
    retry = f"ck push {registrations.address(repo)} --url={shlex.quote(urls.public(url))}"
    fetch(git, url)
    for _ in range(_ATTEMPTS):
        if merge_fetched(context, repo, url, Revision(), options.prefer, retry if is_new else ""):
            context.reporter.note("Merged the remote's changes")
        branch = git.branch()
        tip = revisions.remote_tip(git, branch)
        if not (repo.path / descriptor.FILE_NAME).exists():
            with context.store.changing(repo) as change:
                change.write(repo.path / descriptor.FILE_NAME, repo.descriptor())
        hook_folder = hooks.trusted_folder(git, context.reporter)
        commit = _commit(context, repo, git, tip, hook_folder, options)
        if commit is None:
            continue
        if commit == tip:
            return False
        upstream = revisions.upstream(git, branch)
        filters.upload(git, url, commit, is_new)
        words = ("--quiet", "--", url if is_new else "origin", f"{commit}:refs/heads/{upstream}")
        try:
            git.with_hooks(hook_folder).transfer("push to", url, "push", *words)
        except CkError:
            fetch(git, url)
            if revisions.remote_tip(git, branch) == tip:
                raise
        else:
            if is_new:  # git records the tip only for a remote that it knows by name
                git.raw("update-ref", revisions.TRACKING + upstream, commit)
            return True
    raise CkError(f"others keep pushing to {urls.public(url)} first", hint="try again")


def _commit(
    context: Context, repo: Repo, git: Git, tip: str, hook_folder: Path, options: _Options
) -> str | None:
    """Commit the working tree and return the branch's commit, or ``None`` if that moved meanwhile.

    Hooks run while the repo is unlocked, since they may call ck.
    """
    with tempfile.TemporaryDirectory() as scratch:
        copy, note = Path(scratch, "index"), Path(scratch, "COMMIT_EDITMSG")
        with context.store.changing(repo):
            head, index = git.commit_at("HEAD"), trees.copy_index(git, copy)
            stage(index)
        if trees.staged(index, head):
            hooks.run(index, hook_folder, "pre-commit")
        tree = checked_tree(repo, index, head, tip, options.allowed)
        if not (edits := trees.diff(git, head, tree)):
            return head
        note.write_bytes(os.fsencode(f"{options.message or _summary(edits)}\n"))
        hooks.run(index, hook_folder, "prepare-commit-msg", note, "message")
        hooks.run(index, hook_folder, "commit-msg", note)
        message = os.fsdecode(note.read_bytes()).rstrip("\n")
        commit = commit_tree(git, tree, [head], message, context.reporter)
        with context.store.changing(repo) as change:
            if git.commit_at("HEAD") != head:
                return None
            shutil.copy2(copy, staged := change.scratch(repo.path))
            change.move(staged, git.own_file("index"))
            Transaction(git, change, context.reporter).set_head(git.branch(), commit)
    return commit


def _summary(edits: trees.Edits) -> str:
    names = trees.owners(edits)
    others = len(names) - _NAMED_ENTRIES
    return f"Update {', '.join(names[:_NAMED_ENTRIES])}" + f" and {others} more" * (others > 0)
