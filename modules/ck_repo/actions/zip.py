"""``ck zip repo``."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ck import Cid, CkError, Context, NotFound, Record, Repo, action, pack
from ck_repo.git.trees import PRIVATE_FOLDERS, is_leftover
from ck_repo.registry import descriptor, registrations
from ck_repo.secrets import scanning
from ck_repo.secrets.rules import is_secret_file


@action("zip", module="repo")
def zip_repo(
    context: Context, cid: Cid, *, file: Path | None = None, allow_secrets: Sequence[str] = ()
) -> Record:
    """Pack a repo, without its git history, for ck add repo --zip.

    Args:
        file: The file to write. By default ckr-NAME.zip.
        allow_secrets: Pack these files, named from the repo's top, though they look like secrets.

    Example:
        ck zip repo:team --file=team.zip
    """
    repo = registrations.named(context, cid)
    if not repo.path.is_dir():
        raise NotFound(f"the folder of repo {repo.name} is gone: {repo.path}")
    archive = registrations.absolute(file or Path(f"ckr-{repo.name}.zip"))
    if archive.exists() and not (archive.is_file() and zipfile.is_zipfile(archive)):
        raise CkError(f"{archive} exists and is not a zip file", hint="choose another --file")
    members: dict[str, Path | bytes] = {descriptor.FILE_NAME: repo.descriptor()}
    files = {path.relative_to(repo.path).as_posix(): path for path in _files(context, repo)}
    scanning.check_allowed(allow_secrets, files)
    found = {}
    for name, path in files.items():
        if path == archive or is_leftover(name):
            continue
        if name not in allow_secrets:
            if is_secret_file(path) or is_secret_file(path.resolve()):
                context.reporter.warn(f"leaving out {name}, a likely secret; see --allow_secrets")
                continue
            if scanning.is_read(name, path.stat().st_size):
                found[name] = scanning.found_in(name, path.read_bytes())
        members[name] = path
    scanning.refuse("packed", found)
    pack(archive, members)
    keys = {**registrations.repo_keys(repo), "path": str(archive), "file": str(archive)}
    return Record(keys, [f"Packed {len(members)} files of repo {repo.name} into {archive}"])


def _files(context: Context, repo: Repo) -> Iterator[Path]:
    """The repo's files, less links that lead out of it and so perhaps to private ones."""
    root = repo.path.resolve()
    for parent, folders, files in os.walk(repo.path):
        folders[:] = sorted(name for name in folders if name not in PRIVATE_FOLDERS)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in sorted(files + links)):
            real = Path(os.path.realpath(path))
            inside = real.is_relative_to(root) and ".git" not in real.relative_to(root).parts
            if inside and real.is_file():
                yield path
            elif path.name not in PRIVATE_FOLDERS:
                context.reporter.warn(f"leaving out {path}: it is not a file of the repo")
