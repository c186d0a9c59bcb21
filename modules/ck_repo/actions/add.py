"""``ck add repo``: a new repo, a folder that is one already, or a zip file of one."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from ck import Cid, CkError, Context, NotFound, Record, Repo, action, remove_tree, unpack
from ck_repo.git import urls
from ck_repo.git.client import Git, is_clone
from ck_repo.git.trees import PRIVATE_FOLDERS
from ck_repo.registry import descriptor, registrations
from ck_repo.syncing.remotes import initialize


@action("add", module="repo")
def add(
    context: Context,
    cid: Cid,
    *,
    path: Path | None = None,
    url: str = "",
    import_: bool = False,
    zip: Path | None = None,
) -> Record:
    """Create a repo, or register one from a folder or a zip file. No code from it is run.

    Args:
        path: The repo's folder. By default NAME among the others, or with --import this one.
        url: The git remote to which ck push will send a new repo.
        import_: Register a folder that already is a repo, where it lies.
        zip: Unpack the repo from this file.

    Example:
        ck add repo:team --url=git@example.org:team/benchmarks.git
        ck add repo --import --path=benchmarks
        ck add repo --zip=team.zip
    """
    if sum(map(bool, (url, import_, zip))) > 1:
        hint = "ck push repo:NAME --url=URL shares a repo once it is added"
        raise CkError("give only one of --url, --import and --zip", hint=hint)
    place = registrations.absolute(path) if path else None
    if import_:
        repo = _import(context, cid.entry, place or Path.cwd())
    elif zip:
        repo = _unzip(context, cid.entry, registrations.absolute(zip), place)
    else:
        repo = _create(context, cid.entry, url and urls.checked(url), place)
    return Record(
        registrations.repo_keys(repo), [f"Added repo {repo.name} ({repo.uid}) at {repo.path}"]
    )


def _create(context: Context, name: str, url: str, place: Path | None) -> Repo:
    folder = place or context.home.repos / name
    repo = Repo(descriptor.checked_name(name), os.urandom(8).hex(), folder)
    content = repo.descriptor({"shared": "git", "url": urls.public(url)} if url else {})
    registrations.check_unused(context, repo, str(folder))
    if folder.is_dir():
        _create_within(context, repo, url, content)
        return repo
    with registrations.staging(context, place) as staged:
        staged.mkdir()
        (staged / descriptor.FILE_NAME).write_bytes(content)
        if url:
            initialize(staged, url)
        registrations.add(context, repo, str(folder), url, staged)
    return repo


def _create_within(context: Context, repo: Repo, url: str, content: bytes) -> None:
    """Make a repo of a folder that exists, keeping its files."""
    with context.store.changing(context.store.local, repo) as change:
        registrations.check_unused(context, repo, str(repo.path))
        if (repo.path / descriptor.FILE_NAME).exists() or (url and is_clone(repo.path)):
            hint = f"register it: ck add repo --import --path={shlex.quote(str(repo.path))}"
            raise CkError(f"{repo.path} already holds a repo", hint=hint)
        change.write(repo.path / descriptor.FILE_NAME, content)
        if url:
            staged = initialize(change.scratch(repo.path), url)
            change.move(staged.folder / ".git", repo.path / ".git")
        registrations.register(context, change, repo, url)


def _import(context: Context, name: str, folder: Path) -> Repo:
    if not _is_repo(folder) and not is_clone(folder):
        hint = f"make it one: ck add repo:NAME --path={shlex.quote(str(folder))}"
        raise NotFound(f"{folder} is not a repo: it has no {descriptor.FILE_NAME}", hint=hint)
    repo = Repo(*descriptor.identify(folder, name, folder.name), folder)
    url = Git(folder).url() if is_clone(folder) else ""
    registrations.add(context, repo, str(folder), url, None)
    return repo


def _unzip(context: Context, name: str, archive: Path, place: Path | None) -> Repo:
    with registrations.staging(context, place) as staged:
        top = unpack(archive, staged)
        # The settings in a .git folder can name commands, which git would then run.
        private = [path for path in staged.rglob("*") if path.name.lower() in PRIVATE_FOLDERS]
        for path in sorted(private, reverse=True):
            remove_tree(path)
        if not _is_repo(top):
            raise CkError(f"{archive} holds no repo: it has no {descriptor.FILE_NAME}")
        _check_links(top)
        name, uid = descriptor.identify(top, name, archive.stem)
        repo = Repo(name, uid, place or context.home.repos / name)
        registrations.add(context, repo, str(archive), "", top)
    return repo


def _is_repo(folder: Path) -> bool:
    return (folder / descriptor.FILE_NAME).exists() or (folder / ".cm").is_dir()


def _check_links(top: Path) -> None:
    """Refuse links that leave ``top``, even to return by its name, which will change."""
    for link in filter(Path.is_symlink, top.rglob("*")):
        target = os.path.join(link.parent.relative_to(top), os.readlink(link))
        if os.path.normpath(target).split(os.sep)[0] in ("..", ""):
            raise CkError(f"refusing the link {link.relative_to(top)}: it leaves the repo")
