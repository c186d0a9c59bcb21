"""Finding what a ``soft`` entry describes, by looking in a few places and never recursing."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from ck import CkError, Context, Entry
from ck_package.envs.env import Env, Origin, with_exports
from ck_package.envs.registry import file_stamp
from ck_package.recipes.hashing import digest
from ck_package.recipes.placeholders import Placeholders, split_flags
from ck_package.toolchains.toolchain import with_compiler_variables
from ck_platform import Target, capture

_READ_BYTES = 2**20


def _parse_command(value: str) -> tuple[list[str], Path, list[str]]:
    """The launcher, tool and flags in a path, or in a command such as ``ccache clang -m64``."""
    import shutil

    words = [value] if shutil.which(value) or os.path.exists(value) else split_flags(value)
    *launcher, tool = list(takewhile(lambda word: not word.startswith("-"), words)) or [value]
    return launcher, Path(os.path.abspath(shutil.which(tool) or tool)), words[len(launcher) + 1 :]


class Detector:
    """Detects one soft. ``rejections`` says why each file that was tried did not count."""

    timeout_s = 5

    def __init__(self, context: Context, soft: Entry, host: Target) -> None:
        self.context = context
        self.soft = soft
        self.host = host
        self.rules = soft.checked_meta().get("detect", {})
        if "distribution" in self.rules:
            self.rules = {"files": [], "version_regex": r"^Version: (\S+)", **self.rules}
        self.rejections: list[str] = []
        self._probed: dict[Path, Env | None] = {}

    def settings(self) -> dict[str, str]:
        """The soft's variables, such as ``CC``, that are set in the environment."""
        return {n: os.environ[n] for n in self.rules.get("variables", ()) if os.environ.get(n)}

    def named_by_variables(self) -> Iterator[Path]:
        """The files that those variables point to, themselves or by their folder."""
        for value in self.settings().values():
            _, path, _ = _parse_command(value)
            yield from self._files_in([path, path / "bin"]) if path.is_dir() else [path]

    def chosen_by_variables(self) -> Iterator[Env]:
        """An env for each of those files, with any launcher and flags that stand around it."""
        commands = {parts[1]: parts for parts in map(_parse_command, self.settings().values())}
        for file in self.named_by_variables():
            for env in self.detect([file]):
                launcher, _, flags = commands.get(file) or ((), file, ())
                if not (launcher or flags):
                    yield env
                elif env.toolchain and self._runs_through(launcher, env):
                    customize = env.customize | {"launcher": launcher, "flags": flags}
                    env = replace(env, uid=digest(env.uid, launcher, flags), customize=customize)
                    bare = replace(env, variables={})
                    tools = with_compiler_variables(self.context, bare, self.host).variables
                    yield replace(env, variables=env.variables | tools)

    def _runs_through(self, launcher: Sequence[str], env: Env) -> bool:
        """Whether ``ccache cc`` is still that compiler, as ``zig cc`` is not."""
        if not launcher:
            return True
        arguments = [*launcher[1:], env.full_path, *self.rules.get("version_argv", ())]
        with contextlib.suppress(CkError):
            return env.version in _output_of(Path(launcher[0]), arguments)
        return False

    def everywhere(self, search_dirs: Sequence[str] = ()) -> Iterator[Path]:
        if name := self.rules.get("distribution"):
            yield from _distribution_files(name, self.rules.get("requires", ()))
        extra = [Path(d).expanduser().absolute() for d in (*search_dirs, *_split("CK_DIRS"))]
        yield from self._files_in(d / sub for d in extra for sub in ("", "bin", "lib"))
        yield from self.named_by_variables()
        yield from self._files_in(Path(folder) for folder in _split("PATH") if folder[0] == "/")
        for root in self.rules.get("roots", ()):
            yield from self._files_in(_root_folders(root))

    def detect(self, files: Iterable[Path]) -> list[Env]:
        """An env for each distinct real file that proves to be this soft."""
        found = {}
        for file in files:
            real = file.resolve()
            if real not in self._probed:
                self._probed[real] = self.probe(file)
            if env := self._probed[real]:
                found[env.uid] = env
        return list(found.values())

    def rounds(self) -> Iterator[list[Env]]:
        """Batches of detected envs. A later one is looked for only if no earlier one fits."""
        yield self.detect(self.everywhere())

    def account(self) -> str:
        """A description of where it looked and what it rejected."""
        if "distribution" in self.rules:
            wanted = " with ".join([self.rules["distribution"], *self.rules.get("requires", ())])
            return f"looked for {wanted} in {sys.prefix}"
        variables = [f"${name}" for name in ("CK_DIRS", *self.rules.get("variables", ()), "PATH")]
        places = ", ".join([*variables, *self.rules.get("roots", ())])
        files = ", ".join(self.rules["files"])
        return "; ".join([f"looked for {files} in {places}", *self.rejections])

    def _files_in(self, folders: Iterable[Path]) -> Iterator[Path]:
        for folder in folders:
            for pattern in self.rules["files"]:
                subfolder, name = os.path.split(pattern)
                with contextlib.suppress(OSError):
                    is_pattern = re.search(r"[*?[]", name)
                    names = os.listdir(folder / subfolder) if is_pattern else [name]
                    files = (folder / subfolder / n for n in sorted(fnmatch.filter(names, name)))
                    yield from filter(Path.is_file, files)

    def probe(self, file: Path) -> Env | None:
        """The env for a file, or else ``None`` and one more of the ``rejections``."""
        try:
            version = self._version(file)
            file = self._unwrapped(file)
        except (CkError, OSError) as error:
            self.rejections.append(f"{file}: {getattr(error, 'strerror', error)}")
            return None
        stamp = file_stamp(file)
        env = Env(
            uid=digest(self.soft.uid, self.soft.meta, stamp, version),
            name=self.soft.meta.get("soft_name", self.soft.name),
            version=version,
            tags=self.soft.tags,
            path=_prefix_of(file),
            origin=Origin(self.host.key, stamp),
            soft_uid=self.soft.uid,
            full_path=str(file),
        )
        blanks = Placeholders(str(self.soft), {})
        env = with_exports(env, self.soft.meta, blanks, self.host, self.host)
        return with_compiler_variables(self.context, env, self.host)

    def _unwrapped(self, file: Path) -> Path:
        """The tool itself, if it can say where it lies and ``file`` is only a link or a script."""
        if "folder_regex" in self.rules:
            answer = _output_of(file, self.rules.get("folder_argv", ()))
            match = compile_regex(self.rules["folder_regex"], self.soft).search(answer)
            if match and (real := Path(match[1]) / file.name).is_file():
                return real.resolve()
        return file

    def _version(self, file: Path) -> str:
        if not file.is_file():
            raise CkError("no such file")
        if "version_regex" not in self.rules:
            return ""
        if "version_argv" in self.rules:
            text = _output_of(file, self.rules["version_argv"])
        else:
            with file.open("rb") as opened:
                text = opened.read(_READ_BYTES).decode(errors="replace")
        if match := compile_regex(self.rules["version_regex"], self.soft).search(text):
            return ".".join(filter(None, match.groups())) or match[0]
        raise CkError(f"not {self.soft.name}: nothing matches {self.rules['version_regex']}")


def detector_for(context: Context, soft: Entry, host: Target, target: Target) -> Detector | None:
    """The detector for a soft, or ``None`` if neither the soft nor a plugin has one."""
    if "detect" in soft.meta:
        return Detector(context, soft, host)
    found = context.plugins.collect(
        "ck_detector", context=context, soft=soft, host=host, target=target
    )
    return next(iter(found), None)


def unshadowed(softs: Iterable[Entry]) -> list[Entry]:
    """Of the softs that share a name or a UID, the first in lookup order."""
    by_name: dict[str, Entry] = {}
    for soft in softs:
        by_name.setdefault(soft.name, soft)
    return list({soft.uid: soft for soft in reversed(by_name.values())}.values())[::-1]


def _output_of(tool: Path, arguments: Iterable[object]) -> str:
    argv, variables = [str(tool), *map(str, arguments)], {**os.environ, "LC_ALL": "C"}
    result, text = capture(argv, timeout_s=Detector.timeout_s, variables=variables)
    if result.timed_out:
        raise CkError(f"gave no version within {Detector.timeout_s} s")
    return text


def compile_regex(pattern: str, owner: object) -> re.Pattern[str]:
    """A regular expression from a meta, in which ``^`` and ``$`` match at each line."""
    try:
        return re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise CkError(f"{owner}: bad regular expression {pattern!r}: {error}") from error


def _root_folders(root: str) -> list[Path]:
    """The folders that a pattern with ``~`` and ``$NAME`` matches; none if a variable is unset."""
    import glob
    import sysconfig

    root = root.replace("$#site_packages#$", glob.escape(sysconfig.get_path("purelib")))
    if not all(os.environ.get(name) for name in re.findall(r"\$(\w+)", root)):
        return []
    filled = re.sub(r"\$(\w+)", lambda match: glob.escape(os.environ[match[1]]), root)
    return list(map(Path, sorted(glob.glob(os.path.abspath(os.path.expanduser(filled))))))


def _split(variable: str) -> list[str]:
    return [part for part in os.environ.get(variable, "").split(os.pathsep) if part]


def _prefix_of(file: Path) -> Path:
    """A file's install prefix: ``/usr`` for ``/usr/bin/gcc`` and ``/usr/lib/ARCH/libz.so``."""
    for folder in list(file.parents)[:2]:
        if folder.name in ("bin", "lib", "lib64", "include"):
            return folder.parent
    return file.parent


def _distribution_files(name: str, requires: Iterable[str]) -> list[Path]:
    """The METADATA of the distribution that Python would import, if all ``requires`` are there."""
    installed: dict[str, Path] = {}
    for folder in filter(None, sys.path):
        with contextlib.suppress(OSError):
            for child in fnmatch.filter(os.listdir(folder), "*.dist-info"):
                file = Path(folder, child, "METADATA")
                installed.setdefault(_canonical(child.partition("-")[0]), file)
    is_complete = all(fnmatch.filter(installed, _canonical(pattern)) for pattern in requires)
    return [installed[_canonical(name)]] if is_complete and _canonical(name) in installed else []


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
