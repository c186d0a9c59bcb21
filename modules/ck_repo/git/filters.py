"""Git's content filters, which a pulled ``.gitattributes`` can name, and Git LFS among them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ck import CkError, Reporter
from ck_repo.git.client import Git

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"

_COMMANDS = r"^filter\..*\.(clean|smudge|process)$"
_LFS_HINT = "install git-lfs, then run: git lfs install"


def restricted_git(folder: Path) -> Git:
    """A ``Git`` that runs no filter but Git LFS and those in the clone's own config."""
    git = Git(folder)
    keys = ("clean", "smudge", "process", "required")
    off = [f"filter.{name}.{key}=" for name in _switched_off(git) for key in keys]
    # A pulled .lfsconfig could otherwise make a failed transfer pass.
    return git.setting(*off, "lfs.allowincompletepush=false", "lfs.skipdownloaderrors=false")


def check_incoming(index: Git, paths: Iterable[str], reporter: Reporter) -> None:
    """Refuse to check out LFS files without Git LFS, and name other filters that will not run."""
    for name, path in _unavailable(index, paths).items():
        if name != "lfs":
            reporter.warn(f"git's filter {name} was not run on {path}; {_opt_in(name)}")
        elif os.environ.get("GIT_LFS_SKIP_SMUDGE", "").lower() not in ("1", "true", "yes", "on"):
            message = f"{path} is stored in Git LFS, which is not set up, so nothing was changed"
            raise CkError(message, hint=f"{_LFS_HINT}; GIT_LFS_SKIP_SMUDGE=1 takes only pointers")


def check_outgoing(index: Git, paths: Iterable[str]) -> None:
    for name, path in _unavailable(index, paths).items():
        needed = "Git LFS, which is not set up" if name == "lfs" else f"git's filter {name}"
        hint = _LFS_HINT if name == "lfs" else _opt_in(name)
        raise CkError(f"nothing was pushed, because {path} needs {needed}", hint=hint)


def warn_of_pointers(git: Git, reporter: Reporter) -> None:
    files = [git.folder / path for path in _lfs_files(git)]
    small = (file for file in files if file.is_file() and file.stat().st_size < 1024)
    if pointers := [file for file in small if file.read_bytes().startswith(LFS_POINTER)]:
        more = f" and {len(pointers) - 1} more" * (len(pointers) > 1)
        reporter.warn(
            f"Git LFS pointers stand in place of the data of {pointers[0]}{more}; "
            "git lfs pull --include= --exclude= fetches it"
        )


def upload(git: Git, url: str, commit: str, is_new: bool) -> None:
    """Send the LFS objects of ``commit``. Git leaves that to a hook, which a clone may lack."""
    if not (any(git.own_file("lfs/objects").glob("*")) or _lfs_files(git)):
        return
    if not shutil.which("git-lfs"):
        return  # check_outgoing has found no LFS file among what is sent
    if is_new:
        if git.url():  # earlier versions of the files may be only on the old remote
            git.attempt("lfs", "fetch", "--all", "origin", commit, remote=True)
        git = git.setting(f"remote.ck-new.url={url}")
    git.transfer("send LFS files to", url, "lfs", "push", "ck-new" if is_new else "origin", commit)


def _lfs_files(git: Git) -> list[str]:
    return git.fields("ls-files", "-z", ":(attr:filter=lfs)")


def _unavailable(index: Git, paths: Iterable[str]) -> dict[str, str]:
    """The filters that ``paths`` ask for and will not get, each with one such path."""
    feed = "".join(f"{path}\0" for path in paths)
    fields = index.fields("check-attr", "-z", "--stdin", "filter", feed=feed)
    wanted = dict(zip(fields[2::3], fields[::3], strict=False))
    if wanted.keys() <= {"unspecified"}:
        return {}
    git = Git(index.folder)
    off = _switched_off(git) | ({"lfs"} - _defined(git))
    return {name: path for name, path in wanted.items() if name in off}


def _switched_off(git: Git) -> set[str]:
    names = _defined(git) - {"lfs"}
    names = names and names - _defined(git, "--local")
    return names if shutil.which("git-lfs") else names | {"lfs"}


def _defined(git: Git, *scope: str) -> set[str]:
    keys = git.ask("config", *scope, "--name-only", "--get-regexp", _COMMANDS).splitlines()
    return {key.removeprefix("filter.").rpartition(".")[0] for key in keys}


def _opt_in(name: str) -> str:
    return f"to allow it, set filter.{name}.clean or .smudge in the repo's .git/config"
