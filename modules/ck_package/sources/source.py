"""Where a recipe's sources come from: a URL with a checksum, or a git repository."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ck import (
    CkError,
    Context,
    Reporter,
    as_flag,
    is_archive,
    locked,
    remove_tree,
    unpack,
    without_credentials,
    write_atomically,
)
from ck_package.recipes.hashing import digest, file_digest
from ck_package.recipes.recipe import Recipe
from ck_platform import capture

CARRIED_DOWNLOADS = ".downloads"
"""A folder in which a repo may carry downloads, for machines without a network."""

_GIT_TIMEOUT_S = 3600
_ASK_S = 20
_COMMIT = re.compile(r"[0-9a-f]{40,64}")


class Mirror(NamedTuple):
    url: str
    sha256: str
    token_variable: str = ""
    """The environment variable whose value is sent as a bearer token."""

    def __str__(self) -> str:
        return without_credentials(self.url)

    def fault(self, file: Path) -> str:
        if (actual := file_digest(file)) == self.sha256:
            return ""
        return f"expected SHA-256 {self.sha256}, got {actual} ({file.stat().st_size:,} bytes)"


def download(reporter: Reporter, mirrors: list[Mirror], folders: list[Path], label: str) -> Path:
    """The file from the first of ``folders`` that has it, else from the first mirror that works."""
    for mirror in mirrors:
        for file in (folder / mirror.sha256 for folder in folders):
            if file.is_file() and not mirror.fault(file):
                return file
    from ck_package.sources.download import fetch_checked

    faults = []
    for mirror in mirrors:
        file, token = folders[0] / mirror.sha256, mirror.token_variable
        try:
            with locked(file.with_suffix(".lock")):
                if not file.is_file() or mirror.fault(file):
                    fetch_checked(
                        reporter, mirror.url, file, label, mirror.fault, token_variable=token
                    )
            return file
        except CkError as error:
            faults.append(f"{mirror}: {error.message}")
    raise CkError("\n    ".join(faults))


class UrlSource(NamedTuple):
    """A file to download. ``into`` is the subfolder of a build's sources that it goes to."""

    into: str
    mirrors: list[Mirror]
    file_name: str
    unpacks: bool

    def __str__(self) -> str:
        return ", else ".join(map(str, self.mirrors))

    def fetch(self, context: Context) -> Path:
        return download(context.reporter, self.mirrors, download_folders(context), self.file_name)

    def place(self, context: Context, sources: Path) -> None:
        file = self.fetch(context)
        if self.unpacks:
            _unpack_over(file, sources, self.into)
        else:
            (sources / self.into).mkdir(parents=True, exist_ok=True)
            remove_tree(sources / self.into / self.file_name)
            shutil.copyfile(file, sources / self.into / self.file_name)


class GitSource(NamedTuple):
    into: str
    url: str
    revision: str

    def __str__(self) -> str:
        return f"{without_credentials(self.url)} at {self.revision}"

    def fetch(self, context: Context) -> Path:
        cache, *carried = self._archives(context)
        commit = self.resolved_commit(context)
        cache = cache.parent / commit / cache.name  # a bundle keeps only the last part
        with locked(cache.with_suffix(".lock")):
            for file in (
                (*carried, cache) if commit or _COMMIT.fullmatch(self.revision) else carried
            ):
                if file.is_file():
                    return file
            with context.reporter.progress(f"Cloning {self}"):
                self._clone_as_archive(cache, commit or self.revision)
        return cache

    def place(self, context: Context, sources: Path) -> None:
        _unpack_over(self.fetch(context), sources, self.into)

    def resolved_commit(self, context: Context) -> str:
        """The commit that a branch or tag means now, or nothing if the revision names one."""
        is_fixed = _COMMIT.fullmatch(self.revision)
        return "" if is_fixed else context.once(self, lambda: self._resolve(context))

    def _resolve(self, context: Context) -> str:
        cache, *carried = self._archives(context)
        for archive in filter(Path.is_file, carried):  # a bundle's copy needs no network
            return file_digest(archive)
        last = cache.with_suffix(".commit")
        name, steps = re.findall(r"^(?:origin/)?([^~^]*)(.*)", self.revision)[0]
        try:
            listing = _git("ls-remote", "--", self.url, name, f"{name}^{{}}", timeout_s=_ASK_S)
        except CkError as error:
            commit = last.read_text() if last.exists() else ""
            used = f"; using {commit[:12]}, as last time" if commit else ""
            cause = " ".join(error.message.split("\n")[:2][-1].split())
            context.store.warn(f"cannot tell which commit {self} is now{used}: {cause}")
            return commit
        refs = {ref: commit for commit, ref in re.findall(r"(?m)^(\w+)\t(\S+)$", listing)}
        spellings = (name, f"refs/{name}", f"refs/tags/{name}", f"refs/heads/{name}")
        found = [refs.get(f"{ref}^{{}}", refs[ref]) for ref in spellings if ref in refs]
        if not (found or re.fullmatch(r"(?:.+-g)?[0-9a-fA-F]{4,}", name)):  # an abbreviated commit
            raise CkError(f"{without_credentials(self.url)} has no branch or tag {name}")
        commit = found[0] + steps if found else ""
        write_atomically(last, commit.encode())
        return commit

    def _archives(self, context: Context) -> list[Path]:
        name = f"git-{digest(without_credentials(self.url), self.revision)}.tar"
        return [folder / name for folder in download_folders(context)]

    def _clone_as_archive(self, archive: Path, revision: str) -> None:
        clone = archive.with_suffix(".part")
        remove_tree(clone)
        try:
            tree = clone / "tree"
            _git("clone", "--quiet", "--no-checkout", "--", self.url, str(tree))
            _git("-C", str(tree), "checkout", "--quiet", revision, "--")
            _git("-C", str(tree), "submodule", "update", "--quiet", "--init", "--recursive")
            remove_tree(tree / ".git")
            os.replace(shutil.make_archive(str(clone / "tree"), "tar", clone, "tree"), archive)
        finally:
            remove_tree(clone)


def resolved_commits(context: Context, recipe: Recipe) -> list[str]:
    """What each branch or tag among a recipe's sources means now."""
    sources = [source for source in read_sources(recipe) if isinstance(source, GitSource)]
    return [commit for source in sources if (commit := source.resolved_commit(context))]


def read_sources(recipe: Recipe) -> list[UrlSource | GitSource]:
    declared = recipe.meta.get("source", [])
    fill = recipe.placeholders.fill
    sources: list[UrlSource | GitSource] = []
    for item in declared if isinstance(declared, list) else [declared]:
        into = _relative(recipe, fill(item.get("into")))
        if "git" in item:
            revision = fill(item.get("revision", "HEAD"))
            if revision.startswith("-"):
                raise CkError(f"{recipe.entry}: {revision!r} is not a git revision")
            sources.append(GitSource(into, fill(item["git"]), revision))
            continue
        mirrors = []
        for place in (item, *item.get("mirrors", ())):  # a mirror never inherits the token
            sha256 = fill(place.get("sha256", item["sha256"])).lower()
            mirrors.append(Mirror(fill(place["url"]), sha256, place.get("token_variable", "")))
            if not re.fullmatch(r"[0-9a-f]{64}", sha256):
                raise CkError(
                    f"{mirrors[-1]}: sha256 must be 64 hexadecimal digits, got {sha256!r}"
                )
        url_name = PurePosixPath(unquote(urlsplit(mirrors[0].url).path)).name
        name = _relative(recipe, fill(item.get("file")) or url_name or "download")
        unpacks = as_flag(item.get("unpack", is_archive(name)))
        sources.append(UrlSource(into, mirrors, name, unpacks))
    return sources


def download_folders(context: Context) -> list[Path]:
    """The download cache, then the folders in which repos carry downloads."""
    carried = [repo.path / CARRIED_DOWNLOADS for repo in context.store.repos]
    return [context.home.tools / "downloads", *carried]


def _relative(recipe: Recipe, path: str) -> str:
    if os.path.isabs(path) or ".." in Path(path).parts:
        raise CkError(f"{recipe.entry}: the source path {path} leads outside the build's folder")
    return path


def _unpack_over(archive: Path, sources: Path, into: str) -> None:
    """Unpack without the single top folder that most archives have. Files already there stay."""
    unpacked = sources.with_name("unpacked")
    _merge(unpack(archive, unpacked), sources / into)
    remove_tree(unpacked)


def _merge(source: Path, target: Path) -> None:
    if not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
    elif all(path.is_dir() and not path.is_symlink() for path in (source, target)):
        for child in source.iterdir():
            _merge(child, target / child.name)


def _git(*arguments: str, timeout_s: float = _GIT_TIMEOUT_S) -> str:
    variables = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    result, output = capture(["git", *arguments], timeout_s=timeout_s, variables=variables)
    if result.status:
        raise result.failure("git", output.encode())
    return output
