"""New repos are put together beside their place, then moved there and registered in one change."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from ck import CkError, Context, Repo, locked, remove_tree
from ck_repo.registry import registrations

_STAGING = ".ck-incoming"


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path.expanduser()))


@contextlib.contextmanager
def staging(context: Context, place: Path | None) -> Iterator[Path]:
    """An unused path on the file system of ``place``, which by default is among the repos."""
    parent = next(filter(Path.is_dir, place.parents), place) if place else context.home.repos
    area = parent / _STAGING
    with locked(area / "lock"):
        try:
            yield area / os.urandom(8).hex()
        finally:
            _clear(context, area)


def check_vacant(path: Path) -> None:
    if path.is_symlink() or (path.exists() and (path.is_file() or any(path.iterdir()))):
        hint = (
            f"choose another --path, or run: ck add repo --import --path={shlex.quote(str(path))}"
        )
        raise CkError(f"{path} already exists and is not empty", hint=hint)


def settle(context: Context, repo: Repo, source: str, url: str, staged: Path | None) -> None:
    """Register a repo, whose files are ``staged`` or else in place already."""
    with context.store.changing(context.store.local) as change:
        if repo not in registrations.known(context) or repo.path.exists():
            registrations.check_unused(context, repo, source, in_place=not staged)
        if staged:
            check_vacant(repo.path)
            change.move(staged, repo.path)
        registrations.register(context, change, repo, url)


def _clear(context: Context, area: Path) -> None:
    if leftovers := [path for path in area.iterdir() if path.name != "lock"]:
        # Entering a change finishes an interrupted one, which may still need what is here.
        with context.store.changing(context.store.local):
            pass
        for path in leftovers:
            remove_tree(path)
    (area / "lock").unlink()
    with contextlib.suppress(OSError):  # the next arrival is already in
        area.rmdir()
