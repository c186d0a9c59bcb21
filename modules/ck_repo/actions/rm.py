"""``ck rm repo``."""

from __future__ import annotations

from pathlib import Path

from ck import Cid, CkError, Context, Entry, Record, Repo, action
from ck_repo.git import revisions, trees
from ck_repo.git.client import Git, is_clone
from ck_repo.registry import registrations


@action("rm", "remove", "delete", module="repo")
def remove(context: Context, cid: Cid, *, force: bool = False, all: bool = False) -> Record:
    """Unregister a repo. Its files stay unless --all is given.

    Args:
        force: Do not ask.
        all: Delete its folder too.

    Example:
        ck rm repo:team --force
        ck rm repo:scratch --all --force
    """
    chosen = _choose(context, cid)
    lines = []
    for repo, entry in chosen:
        deleting = all and repo.path.exists()
        if deleting:
            _check_deletable(context, repo)
        question = f"Unregister repo {repo.name}{f' and delete {repo.path}' * deleting}?"
        if (answer := force or context.reporter.confirm(question)) is None:
            raise CkError(f"no terminal to confirm removing repo {repo.name}", hint="add --force")
        if not answer:
            raise CkError(f"repo {repo.name} was not removed")
        # The folder leaves by one rename, into a work folder that therefore has to lie outside it.
        surroundings = [repo._replace(path=repo.path.parent)] if deleting else []
        with context.store.changing(context.store.local, *surroundings) as change:
            registrations.unregister(context, change, entry)
            if deleting:
                change.remove(repo.path)
        files = f"deleted {repo.path}" if all else f"its files stay in {repo.path}"
        lines.append(f"Unregistered repo {repo.name}; {files}")
    return Record(
        {"lst": [registrations.repo_keys(repo) for repo, _ in chosen]},
        lines or ["Nothing to remove"],
    )


def _choose(context: Context, cid: Cid) -> list[tuple[Repo, Entry]]:
    if registrations.is_pattern(cid.entry):
        repos = registrations.matching(context, cid.entry)
        return [(r, entry) for r in repos if (entry := registrations.registration(context, r))]
    repo = registrations.named(context, cid)
    if not (entry := registrations.registration(context, repo)):
        raise CkError(f"repo {repo.name} is part of ck and cannot be removed")
    return [(repo, entry)]


def _check_deletable(context: Context, repo: Repo) -> None:
    others = [other.path for other in context.store.repos if other != repo]
    for kept in (Path.home(), context.home.repos, context.home.tools, *others):
        if kept.resolve().is_relative_to(repo.path.resolve()):
            hint = "without --all it is only unregistered"
            raise CkError(f"refusing to delete {repo.path}: it holds {kept}", hint=hint)
    git, unpushed = Git(repo.path), ("--all", "--not", "--remotes")
    if not is_clone(repo.path) or revisions.count(git, *unpushed) or trees.changed_paths(git):
        context.reporter.warn(f"repo {repo.name} has unpushed work, which --all deletes for good")
