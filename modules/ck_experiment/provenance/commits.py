"""Lines of commits: a branch's first parents, and where a forge shows each."""

from __future__ import annotations

import os
import re
import time
from urllib.parse import quote, urlsplit

from ck import CkError
from ck_experiment.provenance.revisions import resolved
from ck_repo import Git


def first_parents(git: Git, tip: str, since: str = "") -> list[str]:
    """The commits that lead to ``tip`` and not to ``since``, oldest first."""
    excluded = [f"^{resolved(git, since)}"] if since else []
    return git.text(
        "rev-list", "--first-parent", "--reverse", resolved(git, tip), *excluded
    ).split()


def descent(git: Git, old: str, new: str) -> list[str]:
    """The commits from ``old`` to a descendant, each a parent of the next: if it can, the first."""
    rows = git.text("rev-list", "--ancestry-path", "--parents", f"{old}..{new}").splitlines()
    parents = {commit: rest for commit, *rest in map(str.split, rows)}
    path = [new]
    while path[-1] in parents:
        path.append(next(each for each in parents[path[-1]] if each in parents or each == old))
    return path[::-1]


def in_range(git: Git, text: str) -> list[str]:
    """The first parents in ``A..B``. As in git, that leaves A out, and B is HEAD unless given."""
    since, dots, tip = text.partition("..")
    if not dots or tip.startswith("."):
        raise CkError(f"--commits={text} is no range", hint="write A..B, or ..B for all up to B")
    if not (commits := first_parents(git, tip or "HEAD", since)):
        raise CkError(f"there is no commit in {text}", hint="the older one comes first")
    return commits


def recording_id_at(git: Git, commit: str) -> str:
    """A new id for a recording of a past commit, which sorts by that commit's time."""
    now = time.time()
    made = min(int(git.text("log", "-1", "--no-show-signature", "--format=%ct", commit)), now)
    depth = int(git.text("rev-list", "--count", "--first-parent", commit)) % 1000  # within a second
    start = time.strftime("%Y%m%d-%H%M%S", time.gmtime(made))
    return f"{start}{depth:03}-{int(now):08x}{os.urandom(2).hex()}"


def title(git: Git, commit: str) -> str:
    """The first line of a commit's message."""
    return git.text("log", "-1", "--no-show-signature", "--format=%s", commit)


def link_prefix(git: Git) -> str:
    """The address of a commit's page at the forge of ``origin``, less the hash. It may be empty."""
    url = git.url()
    try:
        parts = urlsplit(url if "://" in url else "ssh://" + re.sub(":/?", "/", url, count=1))
        is_web = parts.scheme in ("http", "https")
        port = f":{parts.port}" if is_web and parts.port else ""
    except ValueError:
        return ""
    if ":" not in url or not parts.hostname or parts.scheme == "file":
        return ""
    path = quote(parts.path.rstrip("/").removesuffix(".git"), "/~%")
    pages = "commits" if "bitbucket" in parts.hostname else "commit"
    return f"{parts.scheme if is_web else 'https'}://{parts.hostname}{port}{path}/{pages}/"
