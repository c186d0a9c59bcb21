"""Unpacking archives from other people: nothing lands outside the folder, and size is bounded.

The extraction filters of tarfile are missing from the early releases of each supported Python
and do not cover zip, so members are written here, by one rule for both formats.
"""

from __future__ import annotations

import contextlib
import lzma
import os
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import IO, Literal, NamedTuple

from ck.errors import CkError
from ck.files import staged_file

MAX_MEMBERS = 1_000_000
MAX_RATIO = 200
ALWAYS_ALLOWED_BYTES = 256 * 2**20

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
_MAX_LINK_BYTES = 4096

Kind = Literal["folder", "file", "symlink", "hardlink", "device"]


class _Member(NamedTuple):
    name: str
    kind: Kind
    size: int
    mode: int
    modified: float
    link: str
    open: Callable[[], IO[bytes] | None]


def is_archive(name: str) -> bool:
    """Whether a file is named like a zip or tar archive."""
    return name.lower().endswith(_SUFFIXES)


def unpack(archive: Path, folder: Path) -> Path:
    """Unpack a zip or tar file into the new folder ``folder``. On failure the caller removes it.

    Returns the root of the content: the single top folder that most archives have, or ``folder``.
    """
    folder.mkdir(parents=True)
    budget = max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * archive.stat().st_size)
    links: list[_Member] = []
    try:
        for count, member in enumerate(_members(archive, budget), 1):
            budget -= member.size
            if budget < 0 or count > MAX_MEMBERS:
                raise _too_large()
            if member.kind == "symlink":
                links.append(member)  # made last, so that no file is written through one
            else:
                _write(member, folder)
        return _make_links(links, folder)
    except CkError as error:
        raise CkError(f"refusing {archive.name}: {error.message}") from error
    except _DAMAGE as error:
        raise CkError(f"{archive.name} is not a readable zip or tar file: {error}") from error


def pack(archive: Path, members: Mapping[str, Path | bytes]) -> None:
    """Write a zip file, all or nothing. ``members`` maps each name in it to a file or to bytes."""
    with (
        staged_file(archive) as staged,
        zipfile.ZipFile(staged, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped,
    ):
        for name, content in members.items():
            if isinstance(content, bytes):
                zipped.writestr(name, content)
            else:
                zipped.write(content, name)


def _members(archive: Path, budget: int) -> Iterator[_Member]:
    if tarfile.is_tarfile(archive) and not _starts_as_zip(archive):
        with tarfile.open(archive) as tar:
            yield from (_tar_member(tar, info) for info in tar)
        return
    with zipfile.ZipFile(archive) as zipped:
        if sum(info.file_size for info in zipped.infolist()) > budget:
            raise _too_large()
        yield from (_zip_member(zipped, info) for info in zipped.infolist())


def _starts_as_zip(archive: Path) -> bool:
    with archive.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def _tar_member(tar: tarfile.TarFile, info: tarfile.TarInfo) -> _Member:
    kinds: dict[bytes, Kind] = {
        tarfile.DIRTYPE: "folder",
        tarfile.SYMTYPE: "symlink",
        tarfile.LNKTYPE: "hardlink",
    }
    kind: Kind = "file" if info.isfile() else kinds.get(info.type, "device")
    content = partial(tar.extractfile, info)
    return _Member(info.name, kind, info.size, info.mode, info.mtime, info.linkname, content)


def _zip_member(zipped: zipfile.ZipFile, info: zipfile.ZipInfo) -> _Member:
    name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
    kind: Kind = "folder" if name.endswith("/") else "symlink" if stat.S_ISLNK(mode) else "file"
    link = ""
    if kind == "symlink":
        with zipped.open(info) as file:
            link = os.fsdecode(file.read(_MAX_LINK_BYTES))
    modified = time.mktime((*info.date_time, 0, 0, -1))
    return _Member(name, kind, info.file_size, mode, modified, link, partial(zipped.open, info))


def _write(member: _Member, folder: Path) -> None:
    target = _inside(folder, member.name)
    if member.kind == "folder":
        target.mkdir(parents=True, exist_ok=True)
        return
    if member.kind == "device":
        raise CkError(f"{member.name} is a device or a pipe")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    if member.kind == "hardlink":
        os.link(_inside(folder, member.link), target)
        return
    with member.open() or contextlib.nullcontext() as source, target.open("wb") as file:
        if source:
            copyfileobj(source, file)
    target.chmod(0o755 if member.mode & 0o100 else 0o644)
    with contextlib.suppress(OverflowError):  # make decides by these times what to regenerate
        os.utime(target, (member.modified, member.modified))


def _make_links(links: list[_Member], folder: Path) -> Path:
    def check(member: _Member, path: Path, root: Path) -> None:
        if not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
            raise CkError(f"the link {member.name} leads outside the folder")

    for member in links:
        path = _inside(folder, member.name)
        check(member, path.parent, folder)
        if os.path.lexists(path):
            raise CkError(f"{member.name} is both a link and something else")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(member.link)
    tops = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    root = tops[0] if len(tops) == 1 and tops[0].is_dir() and not tops[0].is_symlink() else folder
    for member in links:  # only now, since a later link can change where an earlier one leads
        check(member, folder / member.name, root)
    return root


def _inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise CkError(f"{name} would land outside the folder")
    return folder / path


def _too_large() -> CkError:
    return CkError(
        f"it expands past the limit of {MAX_MEMBERS:,} files, or of {MAX_RATIO} times its size "
        f"(at least {ALWAYS_ALLOWED_BYTES // 2**20} MiB)"
    )
