"""The checks of git and of repos for ``ck doctor``."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ck import CkError, Context, Finding
from ck_repo.git.client import INSTALL_HINT, Git
from ck_repo.registry import registrations

_OLDEST_GIT = [2, 25]


def findings(context: Context) -> Iterator[Finding]:
    yield _git()
    for repo in context.store.repos:
        if registrations.registration(context, repo) and not repo.path.is_dir():
            remedy = f"ck rm {registrations.address(repo)} unregisters it"
            if registrations.recorded_url(context, repo):
                remedy = f"ck pull {registrations.address(repo)} restores it, or {remedy}"
            yield Finding(f"repo {repo.name}", False, f"its folder is gone: {repo.path}", remedy)


def _git() -> Finding:
    try:
        version = Git(Path("/")).text("version").removeprefix("git version ")
    except CkError as error:
        return Finding("git", False, error.message, INSTALL_HINT)
    is_recent = [int(number) for number in re.findall(r"\d+", version)[:2]] >= _OLDEST_GIT
    return Finding("git", is_recent, version, "" if is_recent else INSTALL_HINT)
