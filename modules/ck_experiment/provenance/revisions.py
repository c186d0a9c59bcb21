"""What git knows of the files that a measurement uses: their state now, and at a revision."""

from __future__ import annotations

import contextlib
import itertools
import re
import shlex
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from ck import CkError, Context, Entry, Project, Repo, locked, remove_tree
from ck_package import InUse, digest
from ck_repo import Git, is_clone, is_secret_file

MAX_DIFF_BYTES = 2**18
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Checkout(NamedTuple):
    """``copy`` holds the project ``live`` as it was at ``commit``, with ``repo`` in it.

    ``outermost`` is the project that has ``live`` as a submodule, or else ``live`` itself.
    """

    repo: Repo
    commit: str
    copy: Path
    live: Path
    outermost: Path


def repo_states(
    entries: Collection[Entry], inputs: Collection[Path] = ()
) -> dict[str, dict[str, str]]:
    """Each repo's commit, with the changes since then to these entries and a build's inputs."""
    folders = [entry.path.resolve() for entry in entries]
    projects = {entry.path.resolve() for entry in entries if entry.project}
    repos = dict.fromkeys(entry.repo for entry in entries)
    states = {}
    with contextlib.suppress(CkError):  # git is optional, and the files' digests remain
        gits = {r.name: git for r in repos if is_users(r) and (git := tracking(r))}
        for file in inputs:
            known = [*(repo.path.resolve() for repo in repos), *(g.folder for g in gits.values())]
            if not any(map(file.is_relative_to, known)) and (top := top_of(file)):
                gits[top.name + "/" * (top.name in gits)] = Git(top)
        for name, git in gits.items():
            if commit := git.commit_at("HEAD"):
                diff = _diff(git, folders, inputs, without_new=projects)
                states[name] = {"commit": commit, "diff": _cut(diff)}
    return states


def is_users(repo: Repo) -> bool:
    """Whether a repo is one that its user edits, and not ck's own or an overlay."""
    return not repo.read_only or repo.name == Project.FILE


def repository_of(repo: Repo) -> Git:
    """The git repository that holds a repo or a project."""
    if not (git := tracking(repo)):
        title = str(repo.path) if repo.name == Project.FILE else f"repo {repo.name}"
        hint = "to compare with another program, write --against=program:NAME"
        raise CkError(f"{title} has no commits, so it has no revisions", hint=hint)
    return git


def resolved(git: Git, revision: str) -> str:
    """The commit that a revision means."""
    if revision.startswith("-") or not (commit := git.commit_at(revision)):
        hint = how_to_fetch(git, revision)
        raise CkError(f"{git.folder} has no revision {revision}", hint=hint)
    return commit


@contextlib.contextmanager
def checked_out(context: Context, repo: Repo, revision: str) -> Iterator[Checkout]:
    """A copy of the whole project that holds a repo, as it was.

    Copies take turns in the same few folders, so that each finds the builds of the last.
    """
    git = repository_of(repo)
    commit = resolved(git, revision)
    trees = list(_trees(git, commit, git.folder))
    with _free_folder(context.home.cache / "checkouts", git.folder) as copy:
        for source, tree, live in trees:
            _write_tree(source, tree, copy / live.relative_to(git.folder))
        folder = copy / repo.path.resolve().relative_to(git.folder)
        outermost = Path(git.ask("rev-parse", "--show-superproject-working-tree") or git.folder)
        earlier = Repo(f"{repo.name}@{commit[:8]}", copy.name, folder, read_only=True)
        yield Checkout(earlier, commit, copy, git.folder, outermost)


@contextlib.contextmanager
def _free_folder(parent: Path, live: Path) -> Iterator[Path]:
    def refuse() -> None:
        raise InUse("")

    with contextlib.ExitStack() as stack:
        for number in itertools.count():
            folder = parent / digest(str(live), number)
            with contextlib.suppress(InUse):
                stack.enter_context(locked(folder.with_suffix(".lock"), on_wait=refuse))
                break
        remove_tree(folder)
        stack.callback(remove_tree, folder)
        yield folder


def how_to_fetch(git: Git, revision: str) -> str:
    """The command that brings a revision which a partial clone, as CI makes them, may lack."""
    is_shallow = git.ask("rev-parse", "--is-shallow-repository") == "true"
    remote, _, branch = revision.partition("/")
    if re.search(r"[~^@]|^HEAD$|^[0-9a-f]{4,39}$", revision):  # which no server can be asked for
        wanted = []
    elif branch and remote in git.ask("remote").split():
        wanted = [remote, f"+{branch}:refs/remotes/{revision}"]
    else:
        is_hash = re.fullmatch("[0-9a-f]{40,}", revision)
        wanted = ["origin", revision if is_hash else f"{revision}:{revision}"] * is_shallow
    if not is_shallow:
        return shlex.join(["git", "fetch", *wanted]) if wanted else ""
    command = shlex.join(["git", "fetch", *(["--depth=1", *wanted] if wanted else ["--unshallow"])])
    return f"this clone is shallow; run {command}, or check out with fetch-depth: 0"


def _trees(git: Git, commit: str, live: Path) -> Iterator[tuple[Git, str, Path]]:
    """A commit's tree and those of its submodules, each with the folder that it belongs in."""
    yield git, git.text("rev-parse", f"{commit}^{{tree}}"), live
    declared = git.ask("config", "-z", f"--blob={commit}:.gitmodules", "--get-regexp", r"\.path$")
    pairs = (item.partition("\n") for item in declared.split("\0"))
    names = {path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in pairs}
    for line in git.fields("ls-tree", "-r", "-z", "--full-tree", commit):
        summary, _, path = line.partition("\t")
        _, kind, pinned = summary.split()
        if kind != "commit":
            continue
        # git keeps the history of a submodule that has since been moved or removed.
        kept = git.text("rev-parse", "--git-path", f"modules/{names.get(path, path)}")
        places = (live / path / ".git", git.folder / kept)
        sources = (git.using(GIT_DIR=str(place)) for place in places if place.exists())
        if source := next((each for each in sources if each.commit_at(pinned)), None):
            yield from _trees(source, pinned, live / path)
        elif not (live / path).is_dir() or any((live / path).iterdir()):  # else neither has it
            raise CkError(
                f"the submodule {live / path} lacks its commit {pinned[:12]}",
                hint="run git fetch in it, or git submodule update --init at that revision",
            )


def _write_tree(git: Git, tree: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"GIT_LFS_SKIP_SMUDGE": "0", "GIT_LITERAL_PATHSPECS": "0"}
    own = git.text("rev-parse", "--absolute-git-dir")
    there = Git(folder).using(GIT_DIR=own, GIT_WORK_TREE=str(folder), **settings)
    with _own_index(there, tree) as writer:
        writer.raw("checkout-index", "--all")
        for name in writer.fields("ls-files", "-z", "--", ":(attr:filter=lfs)"):
            with contextlib.suppress(OSError), (folder / name).open("rb") as file:
                if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    hint = "run git lfs install, and git lfs fetch for that revision"
                    raise CkError(f"git gave only the LFS pointer of {name}", hint=hint)


def top_of(path: Path) -> Path | None:
    return next((parent for parent in (path, *path.parents) if is_clone(parent)), None)


def tracking(repo: Repo) -> Git | None:
    """The git repository that holds a repo, which may be a folder of a larger project."""
    folder = repo.path.resolve()
    git = Git(top).using(GIT_LITERAL_PATHSPECS="1") if (top := top_of(folder)) else None
    mark = f"{folder}/" if repo.name == Project.FILE else folder / ".ckr.json"
    return git if git and git.ask("ls-tree", "HEAD", "--", mark) else None


def _diff(
    git: Git,
    folders: Collection[Path],
    inputs: Collection[Path],
    prefix: str = "",
    without_new: Collection[Path] = (),
) -> bytes:
    """The uncommitted changes, with new files and ignored inputs, and without files of secrets.

    A whole checkout goes ``without_new`` files, most of which are nobody else's business.
    """
    git = git.using(GIT_LITERAL_PATHSPECS="0")
    tops = {path: top_of(path) for path in (*folders, *inputs) if path.is_relative_to(git.folder)}
    nested = sorted({top for top in tops.values() if top and top != git.folder})
    own = [f":(literal){path}" for path in folders if tops.get(path) == git.folder]
    read = [f":(literal){path}" for path in inputs if tops.get(path) == git.folder]
    if not (paths := [*own, *read, *(f":(literal){top}" for top in nested)]):
        return b""
    with _own_index(git, "HEAD") as scratch:
        added = set(own) - {f":(literal){path}" for path in without_new}
        scratch.attempt("add", "--intent-to-add", "--", *added)
        scratch.attempt("add", "--intent-to-add", "--force", "--", *read)
        words = ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames"]
        words += ["--ignore-submodules=dirty", "--submodule=short"]
        words += [f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}"]
        changed = scratch.fields(*words, "--name-only", "-z", "HEAD", "--", *paths)
        paths += [f":(exclude,literal){name}" for name in changed if is_secret_file(PurePath(name))]
        diff = scratch.raw(*words, "HEAD", "--", *paths) if changed else b""
    for top in nested:
        inner, held = Git(top), [file for file in inputs if tops.get(file) == top]
        if held and inner.commit_at("HEAD"):
            diff += _diff(inner, (), held, f"{prefix}{top.relative_to(git.folder)}/")
    return diff


def _cut(diff: bytes) -> str:
    """Shorten a diff at the end of a line, since half of a secret would not be recognised."""
    if len(diff) > MAX_DIFF_BYTES:
        note = f"\n[cut: {len(diff):,} bytes in all]\n"
        diff = diff[:MAX_DIFF_BYTES].rpartition(b"\n")[0] + note.encode()
    return diff.decode(errors="replace")


@contextlib.contextmanager
def _own_index(git: Git, tree: str) -> Iterator[Git]:
    """A git with a temporary index of a tree, so that what the user has staged stays as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        private = git.using(GIT_INDEX_FILE=f"{scratch}/index")
        private.raw("read-tree", tree)
        yield private
