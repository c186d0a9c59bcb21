"""The first pull of a repo."""

from __future__ import annotations

from pathlib import Path

from ck import CkError, Context, Repo, Reporter
from ck_repo.git import filters, revisions, trees, urls
from ck_repo.git.client import Git, is_clone
from ck_repo.git.revisions import Revision
from ck_repo.registry import descriptor, registrations, staging
from ck_repo.syncing import remotes
from ck_repo.syncing.update import fetch, integrate


def clone(context: Context, name: str, url: str, revision: Revision, place: Path | None) -> Repo:
    """Without ``name``, the repo takes that of its descriptor, or else of its URL."""
    with staging.staging(context, place) as staged:
        context.reporter.note(f"Cloning {urls.public(url)}")
        options = ("--quiet", "--no-checkout", "--no-local", "--origin=origin")
        Git(staged.parent).transfer("clone", url, "clone", *options, "--", url, staged)
        _check_out(filters.guarded(staged), url, revision, context.reporter)
        remotes.hide_work_folder(Git(staged))
        try:
            found = descriptor.read(staged)
        except CkError as error:
            cause = error.message.replace(f"{staged}/", "")
            raise CkError(f"cannot take {urls.public(url)}: {cause}") from error
        name = descriptor.checked_name(name or found.name or urls.last_name(url))
        uid = found.uid or descriptor.agreed_uid(name)
        repo = Repo(name, uid, place or context.home.repos / name)
        # A folder that was lost keeps its registration; a parallel pull may have made one.
        for old in registrations.known(context):
            if old.name == name and urls.same(registrations.recorded_url(context, old), url):
                if is_clone(old.path):
                    return old
                repo = old
        left_behind = is_clone(repo.path) and urls.same(Git(repo.path).url(), url)
        staging.settle(context, repo, url, url, None if left_behind else staged)
    if left_behind:
        fetch(Git(repo.path), url)
        integrate(context, repo, url, revision, None)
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
