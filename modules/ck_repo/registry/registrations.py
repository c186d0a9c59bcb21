"""Registering repos: the entries ``local:repo:NAME``, and CK 2's cache of them.

A new repo is staged beside its place, then moved there and registered in one change.
"""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ck import (
    Change,
    Cid,
    CkError,
    Context,
    Draft,
    Entry,
    Repo,
    as_text,
    dump_json,
    locked,
    read_document,
    remove_tree,
)
from ck_repo.git import urls

_TAKEN = 16
_UID_CACHE, _INFO_CACHE = ".ck.cache_repo_uoa.json", ".ck.cache_repo_info.json"
_STAGING = ".ck-incoming"


def address(repo: Repo) -> str:
    return shlex.quote(f"repo:{repo.name}")


def registration(context: Context, repo: Repo) -> Entry | None:
    """A repo's entry, or ``None`` for ``local`` and the bundled repos."""
    if repo.read_only or repo == context.store.local:
        return None
    return next(context.store.entries(Cid("local", "repo", repo.name)), None)


def recorded_url(context: Context, repo: Repo) -> str:
    entry = registration(context, repo)
    return as_text(entry.meta.get("url")) if entry else ""


def known(context: Context) -> list[Repo]:
    """Every repo, read afresh, since another process may have just registered one."""
    store = context.store
    repos = [store.local, *(repo for repo in store.repos if repo.read_only)]
    for entry in store.entries(Cid("local", "repo")):
        try:
            path = Path(as_text(entry.meta.get("path")) or context.home.repos / entry.name)
        except CkError:
            continue  # the store has warned of it
        if entry.uid != store.local.uid:
            repos.append(Repo(entry.name, entry.uid, path))
    return repos


def matching(context: Context, pattern: str) -> list[Repo]:
    """The repos that a name, UID or pattern stands for. An empty one stands for all."""
    if pattern and not is_pattern(pattern):
        return [context.store.repo(pattern)]
    pattern = pattern.replace("[", "[[]") or "*"
    return [repo for repo in context.store.repos if fnmatchcase(repo.name, pattern)]


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def named(context: Context, cid: Cid) -> Repo:
    if not cid.entry:
        raise CkError("name a repo, as in repo:NAME", hint="ck ls repo lists them")
    return context.store.repo(cid.entry)


def check_unused(context: Context, new: Repo, source: str, *, in_place: bool = False) -> None:
    """Refuse a name, UID or folder that is taken. ``in_place``: the files are there already."""
    for old in known(context):
        if old.name.casefold() == new.name.casefold():
            shared = f"the name {old.name}"
        elif old.uid == new.uid:
            shared = f"the UID {old.uid}"
        elif old.path.resolve() == new.path.resolve():
            shared = f"the folder {old.path}"
        else:
            continue
        raise duplicate(context, old, source, shared, None if in_place else new.path)


def duplicate(context: Context, old: Repo, source: str, shared: str, place: Path | None) -> CkError:
    """The error for a clash with ``old``. ``place`` is the folder that the new repo needs."""
    origin = urls.public(recorded_url(context, old)) or old.path
    hint = f"to replace it, first run: ck rm {address(old)}"
    if place and place.exists() and place.resolve() == old.path.resolve():
        hint = f"to replace it, first delete it and its files: ck rm {address(old)} --all"
    message = f"cannot take {urls.public(source)}: {shared} already belongs to repo {old.name}"
    return CkError(
        f"{message}, from {origin}", hint=hint if registration(context, old) else "", code=_TAKEN
    )


def register(context: Context, change: Change, repo: Repo, url: str) -> None:
    """Add the steps that register a repo, or that give a registered one its URL."""
    old = registration(context, repo)
    meta = {**(old.meta if old else {}), "path": str(repo.path)}
    if url:
        meta |= {"shared": "git", "url": urls.public(url)}
    if old:
        change.write(old.meta_path, dump_json(meta))
    entry = old or context.store.add(
        Cid("local", "repo", repo.name), Draft(meta, uid=repo.uid), within=change
    )
    names = dict.fromkeys(("data_alias", "data_name", "data_uoa"), repo.name)
    record = {**names, "data_uid": repo.uid, "dict": meta, "path_to_repo_desc": entry.folder}
    _update_cache(context, change, _UID_CACHE, repo.name, repo.uid)
    _update_cache(context, change, _INFO_CACHE, repo.uid, record)


def unregister(context: Context, change: Change, entry: Entry) -> None:
    context.store.remove(entry, within=change)
    _update_cache(context, change, _UID_CACHE, entry.name, None)
    _update_cache(context, change, _INFO_CACHE, entry.uid, None)


def _update_cache(context: Context, change: Change, name: str, key: str, value: Any) -> None:
    """Set or drop a key in a cache that CK 2 trusts. It builds a missing one itself."""
    path = context.store.local.path / name
    if not path.exists():
        return
    try:
        cache = read_document(path)
    except CkError as error:
        context.reporter.warn(f"CK 2 will not see this change: {error.message}")
        return
    cache.pop(key, None)
    change.write(path, dump_json(cache if value is None else {**cache, key: value}))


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


def add(context: Context, repo: Repo, source: str, url: str, staged: Path | None) -> None:
    """Register a repo, whose files are ``staged`` or else in place already."""
    with context.store.changing(context.store.local) as change:
        if repo not in known(context) or repo.path.exists():
            check_unused(context, repo, source, in_place=not staged)
        if staged:
            path = repo.path
            if path.is_symlink() or (path.exists() and (path.is_file() or any(path.iterdir()))):
                command = f"ck add repo --import --path={shlex.quote(str(path))}"
                hint = f"choose another --path, or run: {command}"
                raise CkError(f"{path} already exists and is not empty", hint=hint)
            change.move(staged, repo.path)
        register(context, change, repo, url)


def _clear(context: Context, area: Path) -> None:
    if leftovers := [path for path in area.iterdir() if path.name != "lock"]:
        # Entering a change finishes an interrupted one, which may still need what is here.
        with context.store.changing(context.store.local):
            pass
        for path in leftovers:
            remove_tree(path)
    (area / "lock").unlink()
    with contextlib.suppress(OSError):  # another ck has begun to use it
        area.rmdir()


def repo_keys(repo: Repo) -> dict[str, Any]:
    """A repo's names and path, under the keys that CK 2 gives them in a result."""
    names = dict.fromkeys(("data_uoa", "data_alias", "repo_uoa", "repo_alias"), repo.name)
    return {**names, "data_uid": repo.uid, "repo_uid": repo.uid, "path": str(repo.path)}
