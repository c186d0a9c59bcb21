"""Branches and commits of a clone."""

from __future__ import annotations

import re
from typing import NamedTuple

from ck import CkError, NotFound, did_you_mean
from ck_repo.git.client import Git

TRACKING = "refs/remotes/origin/"

_UNSAFE = re.compile(r"^[-/.+]|[\x00-\x20\x7f:?*\[\\]|\.\.|/\.|//|@\{|[/.]$|\.lock$")


class Revision(NamedTuple):
    """What ``--branch`` and ``--checkout`` ask for."""

    branch: str = ""
    checkout: str = ""

    def checked(self) -> Revision:
        for name in self:
            if _UNSAFE.search(name):
                raise CkError(f"{name!r} is not the name of a branch, tag or commit")
        return self


def remote_branches(git: Git) -> list[str]:
    refs = git.text("for-each-ref", "--format=%(refname)", TRACKING).splitlines()
    return [name for ref in refs if (name := ref.removeprefix(TRACKING)) != "HEAD"]


def followed_branch(git: Git, wanted: str = "") -> str:
    """The branch to check out. A clone without commits takes one that the remote has."""
    current, offered = git.branch(), remote_branches(git)
    if wanted:
        if offered and wanted not in offered and not git.commit_at(f"refs/heads/{wanted}"):
            hint = did_you_mean(wanted, offered) or f"it has: {', '.join(offered)}"
            raise NotFound(f"the remote has no branch {wanted!r}", hint=hint)
        return wanted
    if not offered or git.commit_at("HEAD"):
        return current
    return next(name for name in (current, "main", "master", *offered) if name in offered)


def upstream(git: Git, branch: str) -> str:
    """The name that a local branch has on the remote."""
    if git.ask("config", f"branch.{branch}.remote") != "origin":
        return branch
    return git.ask("config", f"branch.{branch}.merge").removeprefix("refs/heads/") or branch


def remote_tip(git: Git, branch: str) -> str:
    return git.commit_at(TRACKING + upstream(git, branch))


def pinned_commit(git: Git, checkout: str) -> str:
    if commit := git.commit_at(TRACKING + checkout) or git.commit_at(checkout):
        return commit
    raise NotFound(f"the remote has no tag or commit {checkout!r}")


def count(git: Git, *selection: str) -> int:
    return int(git.ask("rev-list", "--count", *selection, "--") or 0)
