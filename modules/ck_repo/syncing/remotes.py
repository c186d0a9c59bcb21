"""Making sure that a remote holds this repo, and moving a repo to another remote."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ck import CkError, Context, Repo, read_document
from ck_repo.git import revisions, urls
from ck_repo.git.client import Git, is_clone
from ck_repo.git.transaction import Transaction
from ck_repo.registry import descriptor, registrations

BRANCHES = f"+refs/heads/*:{revisions.TRACKING}*"


def check_same_repo(repo: Repo, uid: str, git: Git, commit: str) -> None:
    """Refuse a commit of another repo, whose merge would replace the name and UID."""
    content = git.attempt("cat-file", "blob", f"{commit}:{descriptor.FILE_NAME}") or b"{}"
    try:
        found = descriptor.of(read_document(descriptor.FILE_NAME, content))
    except CkError as error:
        raise CkError(f"the remote's {error.message}") from error
    if found.uid and found.uid.lower() != uid.lower():
        raise CkError(
            f"the remote holds another repo, {found.name} ({found.uid}), "
            f"and not {repo.name} ({uid}), so nothing was changed",
            hint="push to an empty remote with --url, or pull that repo and ck cp entries into it",
        )


def check_candidate(repo: Repo, url: str) -> None:
    """Check a new remote from a throwaway clone, so that a refusal leaves no trace."""
    uid = descriptor.read(repo.path).uid or repo.uid
    with tempfile.TemporaryDirectory() as folder:
        git = initialize(Path(folder))
        if not git.transfer("reach", url, "ls-remote", "--heads", "--", url):
            return  # a shallow fetch of an empty remote fails
        git.transfer("reach", url, "fetch", "--quiet", "--depth=1", "--", url, BRANCHES)
        for branch in revisions.remote_branches(git):
            check_same_repo(repo, uid, git, revisions.TRACKING + branch)


@contextlib.contextmanager
def switching(context: Context, repo: Repo, url: str) -> Iterator[None]:
    """Make ``url`` the repo's remote if the block succeeds, and otherwise keep the old one."""
    if not is_clone(repo.path):
        with context.store.changing(repo) as change:
            staged = initialize(change.scratch(repo.path))
            change.move(staged.folder / ".git", repo.path / ".git")
    git = Git(repo.path)
    known = _tracked(git)
    try:
        _track(git, {})  # the tips of an earlier remote say nothing of a new one
        yield
    except BaseException:
        _track(git, known)
        raise
    with context.store.changing(context.store.local, repo) as change:
        settings = {"remote.origin.url": url, "remote.origin.fetch": BRANCHES}
        Transaction(git, change, context.reporter).configure(settings)
        registrations.register(context, change, repo, url)


def is_clone_of(folder: Path, url: str) -> bool:
    return is_clone(folder) and urls.same(Git(folder).url(), url)


def initialize(folder: Path, url: str = "") -> Git:
    """Make ``folder`` a clone that has fetched nothing yet, with ``url`` as its remote if given."""
    (folder / ".git").mkdir(parents=True)
    git = Git(folder)
    git.raw("init", "--quiet")
    hide_work_folder(git)
    if url:
        git.raw("config", "remote.origin.url", url)
        git.raw("config", "remote.origin.fetch", BRANCHES)
    return git


def hide_work_folder(git: Git) -> None:
    """Make git ignore the store's work folder, even if ck is killed while making it."""
    rules = git.own_file("info/exclude")
    rules.parent.mkdir(exist_ok=True)
    with rules.open("a") as file:
        file.write("\n/.ck-work/\n")


def _tracked(git: Git) -> dict[str, str]:
    refs = (revisions.TRACKING + branch for branch in revisions.remote_branches(git))
    return {ref: git.commit_at(ref) for ref in refs}


def _track(git: Git, tips: dict[str, str]) -> None:
    removals = [f"delete {ref}\n" for ref in _tracked(git)]
    for orders in (removals, [f"update {ref} {commit}\n" for ref, commit in tips.items()]):
        git.raw("update-ref", "--stdin", feed="".join(orders))
