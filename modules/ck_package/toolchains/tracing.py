"""Finding out which files a build read, by asking the compiler and the linker."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ck import CkError, write_atomically
from ck_package.envs.fingerprints import LISTED_SUFFIXES, Fingerprints, fingerprints
from ck_package.recipes.hashing import payload
from ck_package.steps import Step
from ck_package.toolchains.toolchain import Toolchain
from ck_platform import capture

_LINK_DEPFILE = "link.d"  # how the name ends, in CMake's builds too
_C_SUFFIXES = (".c", ".s", ".S")
_HEADER_FLAGS = ("-I", "-iquote", "-isystem", "-idirafter")
_HEADER_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
# No dependency file lists what these name.
_UNREPORTED = re.compile(
    r"--?(?:fprofile-(?:instr-|sample-)?use|fprofile-dir|fauto-profile|f(?:pass-)?plugin"
    r"|specs|config)(?:=(.*))?"
)
_CXX_RUNTIME = re.compile(r"undefined .*(operator (new|delete)|std::|__cxa_|__cxxabi|__gxx_)")
_OUTPUT_FLAGS = ("-o", "-MF", "-MJ", "-Map")
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_COMPILER_VARIABLES = ("CC", "CXX", "CK_CC", "CK_CXX")
# It leaves PATH, where ccache would find it again, and asks for system headers too.
_WRAPPER = """#!/bin/sh
ck_folder={folder}
{{ printf '%s\\0' "$PWD" "$@"; echo; }} >> "$ck_folder/command-$$" 2>/dev/null
case $PATH in *"$ck_folder":*) PATH=${{PATH%%"$ck_folder":*}}${{PATH#*"$ck_folder":}};; esac
for word; do shift; [ "$word" = -MMD ] && word=-MD; set -- "$@" "$word"; done
exec {real} "$@"
"""
_PROBE_TIMEOUT_S = 120


@dataclass(eq=False, repr=False)
class Inputs:
    """The files that a build depends on.

    ``own`` are the user's. ``watched`` adds the system's, and the places where a new file would be
    found ahead of one of them.
    """

    own: set[Path] = field(default_factory=set)
    watched: set[Path] = field(default_factory=set)

    def __ior__(self, other: Inputs) -> Inputs:
        self.own, self.watched = self.own | other.own, self.watched | other.watched
        return self

    def fingerprints(self) -> Fingerprints:
        return fingerprints(self.watched)

    def edited_since(self, start_ns: int) -> set[Path]:
        """The own files that were written after a time, and so perhaps after they were read."""
        return {file for file in self.own if start_ns < file.stat().st_ctime_ns <= time.time_ns()}


@dataclass(eq=False, repr=False)
class Tracer:
    """Reads the traces of commands that ran in ``folder`` and wrote into ``outputs``."""

    toolchain: Toolchain | None
    folder: Path
    variables: Mapping[str, str]
    outputs: Sequence[Path]
    included: set[str] = field(default_factory=set)
    """The base names of the headers that compilers logged during ``everything``."""
    named: set[str] = field(default_factory=set)
    """Those of the words of their commands."""
    _searched: dict[tuple[str, ...], list[Path]] = field(default_factory=dict)

    def compiled(self, flags: Sequence[str], source: Path, output: Path) -> Inputs:
        """The inputs of one source of a ``compile_step``."""
        reported = prerequisites(_text(_depfile_of(output)))
        found = self._with_headers(flags, [source, *reported], source.suffix)
        # No compiler reports the files that assembly code includes.
        if not reported or any(b".incbin" in file.read_bytes() for file in found.own):
            found |= self._with_headers(flags, payload(self.folder), source.suffix)
        return found

    def linked(self, flags: Sequence[str], objects: dict[Path, Path], output: Path) -> Inputs:
        """The inputs of a ``link_step``."""
        return self._with_libraries(flags, _read_link_depfile(_link_depfile_of(objects, output)))

    def preprocessed(self, flags: Sequence[str], sources: Sequence[Path]) -> set[Path]:
        """Sources and the headers that they reach, less the system's and any that are missing."""
        assert self.toolchain
        languages = {s: "c" if s.suffix in _C_SUFFIXES else "c++" for s in sources}
        files = [word for s, language in languages.items() for word in ("-x", language, str(s))]
        rules = self._output_of([*self.toolchain.cc(), *flags, "-MM", "-MG", *files])
        return self._existing([*sources, *prerequisites(rules)])

    def _with_headers(self, flags: Sequence[str], headers: Iterable[Path], suffix: str) -> Inputs:
        """The inputs of compiling with ``flags``, given the files that the compiler reported."""
        words, named = self._expanded(flags)
        given = self._folders(words, _HEADER_FLAGS, _HEADER_VARIABLES)
        known = set(map(os.path.realpath, given))
        reported = self._search_folders(flags if suffix else (), suffix or ".c")
        system = [folder for folder in reported if os.path.realpath(folder) not in known]
        files = self._existing(headers)
        own = {file for file in files if not _is_within(file, system)}
        prefixes = [f"{folder}/" for folder in (*given, *system)]
        names = {str(f)[len(p) :] for f in files for p in prefixes if str(f).startswith(p)}
        # A folder's fingerprint stands for all the headers in it that have a usual name.
        places = {os.path.dirname(n) if n.endswith(LISTED_SUFFIXES) else n for n in names}
        searched = {*given, *system, *(file.parent for file in own)}
        shadowing = {path for folder in searched for path in _reachable(folder, places)}
        return self._inputs(own | named, files | searched | shadowing)

    def _with_libraries(self, flags: Sequence[str], reported: Iterable[Path]) -> Inputs:
        """The inputs of linking with ``flags``, given the files that the linker reported."""
        words, named = self._expanded(flags)
        files = self._existing(reported)
        names = [
            name
            for library in _values(words, ["-l"])
            for name in (f"lib{library}.so", f"lib{library}.a", library.removeprefix(":"))
        ]
        given = self._folders(words, ["-L"], ["LIBRARY_PATH"])
        own = {folder / name for folder in given for name in set(names)}
        shadowing = {file.with_name(name) for file in files if file.name in names for name in names}
        for archive in filter(_is_thin_archive, own | named):
            named.update(map(Path, self._output_of(["ar", "t", str(archive)]).splitlines()))
        return self._inputs(own | named, files | shadowing)

    @contextlib.contextmanager
    def everything(self, flags: Sequence[str]) -> Iterator[tuple[dict[str, str], Inputs]]:
        """Trace a build whose commands ck does not write, though it knows of some ``flags``.

        Gives variables that make gcc and clang log what they read, and inputs that are filled in
        when the block ends.
        """
        inputs = Inputs()
        with tempfile.TemporaryDirectory(prefix="ck-") as scratch:
            by_gcc, by_clang = Path(scratch, "gcc.d"), Path(scratch, "clang.txt")
            variables = {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": str(by_clang)}
            if " " not in scratch:  # where gcc would take the name to end
                variables["SUNPRO_DEPENDENCIES"] = str(by_gcc)
            yield variables | self._wrap_compilers(Path(scratch)), inputs
            headers = {*prerequisites(_text(by_gcc)), *map(Path, _text(by_clang).splitlines())}
            commands = {self.folder: list(flags)}
            for log in Path(scratch).glob("command-*"):
                for place, *words in (line.split("\0") for line in _text(log).split("\0\n")[:-1]):
                    commands.setdefault(Path(place), []).extend(words)
        self.included |= {header.name for header in headers}
        self.named |= {os.path.basename(word) for words in commands.values() for word in words}
        libraries = []
        for file in self.outputs[0].rglob("*"):
            if file.name.endswith(_LINK_DEPFILE):
                libraries += _read_link_depfile(file)
            elif file.suffix == ".d":
                headers.update(prerequisites(_text(file)))
            elif file.name in ("link.txt", "flags.make"):  # CMake's commands
                commands[self.folder] += split_loosely(_text(file))
            elif file.name == ".ninja_deps":  # ninja moves the dependency files into this
                listing = self._output_of(["ninja", "-C", str(file.parent), "-t", "deps"])
                headers.update(map(Path, re.findall(r"(?m)^    (.+)", listing)))
        for folder, words in commands.items():
            there = replace(self, folder=folder)
            inputs |= there._with_headers(words, headers, "")
            inputs |= there._with_libraries(words, libraries)
            # A relative name may be of any folder in which a compiler ran.
            headers = {header for header in headers if not header.is_absolute()}

    def _wrap_compilers(self, folder: Path) -> dict[str, str]:
        """Write a logging script for each compiler, and return the variables that lead to them."""
        path = self.variables.get("PATH", os.defpath)
        chosen = {name: self.variables.get(name, "") for name in _COMPILER_VARIABLES}
        found = {word: shutil.which(word, path=path) for word in (*_COMPILERS, *chosen.values())}
        for word, real in found.items():
            if real:
                values = {"folder": folder, "real": os.path.abspath(real)}
                text = _WRAPPER.format_map({k: shlex.quote(str(v)) for k, v in values.items()})
                write_atomically(folder / Path(word).name, os.fsencode(text), executable=True)
        named = {name: Path(word).name for name, word in chosen.items() if found[word]}
        return {**named, "PATH": f"{folder}{os.pathsep}{path}"}

    def _existing(self, names: Iterable[Path]) -> set[Path]:
        files = (self.folder / name for name in set(names))
        return {f for f in files if not _is_within(f, self.outputs) and os.path.isfile(f)}

    def _inputs(self, own: set[Path], others: set[Path]) -> Inputs:
        watched = {path for path in own | others if not _is_within(path, self.outputs)}
        return Inputs({path for path in own & watched if os.path.isfile(path)}, watched)

    def _expanded(self, flags: Sequence[str]) -> tuple[list[str], set[Path]]:
        """Flags with their response files and ``-Wl`` spelled out, and the paths that they name."""
        words: list[str] = []
        named: set[Path] = set()
        waiting = list(reversed(flags))
        while waiting:
            word = waiting.pop()
            if word.startswith(("-Wl,", "-Wp,")):
                waiting += reversed(word.split(",")[1:])
            elif word.startswith("@") and (file := self.folder / word[1:]) not in named:
                named.add(file)
                waiting += reversed(split_loosely(_text(file)))
            elif match := _UNREPORTED.fullmatch(word):
                path = self.folder / (match[1] or "")
                named |= {path, *path.glob("**/*.gcda"), *path.glob("*.profdata")}
            elif word != "-Xlinker":
                is_output = bool(words) and words[-1] in _OUTPUT_FLAGS
                if not is_output and os.path.isfile(self.folder / word):
                    named.add(self.folder / word)
                words.append(word)
        return words, named

    def _folders(self, words: list[str], flags: Sequence[str], names: Sequence[str]) -> set[Path]:
        values = filter(None, map(self.variables.get, names))
        listed = [folder for value in values for folder in value.split(os.pathsep)]
        return {self.folder / name for name in (*_values(words, flags), *listed)}

    def _search_folders(self, flags: Sequence[str], suffix: str) -> list[Path]:
        """Where the compiler looks for headers, which it prints when it compiles verbosely."""
        if not self.toolchain:
            return []
        suffix = ".c" if suffix in _C_SUFFIXES else ".cpp"
        if (key := (suffix, *flags)) not in self._searched:
            with tempfile.TemporaryDirectory(prefix="ck-") as scratch:
                (source := Path(scratch, f"empty{suffix}")).touch()
                output = source.with_suffix(".o")
                verbose = _with_depfile([*flags, "-v"], source, output)
                text = self._output_of(self.toolchain.compile(source, output, verbose))
            listed = text.partition("search starts here:")[2].partition("End of search list")[0]
            absent = re.findall(r'(?m)^ignoring nonexistent directory "(.+)"', text)
            names = [*re.findall(r"(?m)^ (.+)", listed), *absent]
            self._searched[key] = [self.folder / name for name in names]
        return self._searched[key]

    def _output_of(self, argv: list[str]) -> str:
        variables = {**self.variables, "LC_ALL": "C"}
        with contextlib.suppress(CkError):  # the build has done without this tool
            return capture(
                argv, timeout_s=_PROBE_TIMEOUT_S, variables=variables, folder=self.folder
            )[1]
        return ""


def _depfile_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.d")


def _with_depfile(flags: Sequence[str], source: Path, output: Path) -> list[str]:
    """Compiler flags that also list the headers read. ``-MMD`` would leave out the system's."""
    asked = [] if source.suffix == ".s" else ["-MD", "-MF", str(_depfile_of(output))]
    return [*(flag for flag in flags if flag != "-MMD"), *asked]


def compile_step(
    toolchain: Toolchain, objects: dict[Path, Path], flags: Callable[[Path], Sequence[str]]
) -> Step:
    """Compile each source to its object, with its ``flags``, and list the headers that it reads."""
    commands = [toolchain.compile(s, o, _with_depfile(flags(s), s, o)) for s, o in objects.items()]
    return Step("compile", commands)


def link_step(
    link: Callable[[dict[Path, Path], Path, list[str]], list[str]],
    objects: dict[Path, Path],
    output: Path,
    flags: list[str],
    lists_inputs: bool = True,
) -> Step:
    """Link with a toolchain's ``link_program`` or ``link_library``, and list the inputs.

    The linker's complaint tells if it is too old to list them (GNU ld before 2.35), or if a
    library needs the C++ runtime, which the C++ driver then supplies.
    """

    def retry(complaint: str) -> Step | None:
        if lists_inputs and "--dependency-file" in complaint:
            return link_step(link, objects, output, flags, False)
        as_cxx = {
            s if s.suffix in (".cu", ".cpp") else Path(f"{s}.cpp"): o for s, o in objects.items()
        }
        if as_cxx != objects and _CXX_RUNTIME.search(complaint):
            return link_step(link, as_cxx, output, flags, lists_inputs)
        return None

    listing = ["-Xlinker", f"--dependency-file={_link_depfile_of(objects, output)}"] * lists_inputs
    return Step("link", [link(objects, output, [*flags, *listing])], retry=retry)


def _link_depfile_of(objects: dict[Path, Path], output: Path) -> Path:
    return next(iter(objects.values())).with_name(f"{output.name}-{_LINK_DEPFILE}")


def prerequisites(rules: str) -> list[Path]:
    """The files that make rules depend on, as a compiler writes them."""
    lines = rules.replace("\\\n", " ").splitlines()
    words = (w for line in lines for w in re.findall(r"(?:\\ |[^ ])+", line.partition(": ")[2]))
    return [Path(_unescaped(word)) for word in dict.fromkeys(words)]


def _read_link_depfile(file: Path) -> list[Path]:
    """A linker's inputs, from the rules that end its file. Only some linkers escape them."""
    names = re.findall(r"(?m)^(.+):$", _text(file))
    return [Path(spelling) for name in names for spelling in {name, _unescaped(name)}]


def split_loosely(text: str) -> list[str]:
    """Words as a shell splits them, of a text that may not be meant for one."""
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def _reachable(folder: Path, places: Iterable[str]) -> Iterator[Path]:
    """Each place within a folder, cut short after its first part that is not a folder there."""
    below: dict[str, set[str]] = {}
    for first, _, rest in (place.partition("/") for place in places if place):
        below.setdefault(first, set()).add(rest)
    for first, rests in below.items():
        yield folder / first
        if os.path.isdir(folder / first):
            yield from _reachable(folder / first, rests)


def _is_thin_archive(path: Path) -> bool:
    """Whether it only names its members, which linkers then fail to list."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(8) == b"!<thin>\n"
    return False


def _unescaped(name: str) -> str:
    return re.sub(r"\\([ #:])|\$(\$)", lambda match: match[1] or match[2], name)


def _text(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if os.path.isfile(file) else ""


def _is_within(path: Path, folders: Iterable[Path]) -> bool:
    name = f"{os.path.normpath(path)}/"
    return name.startswith(tuple(f"{os.path.normpath(folder)}/" for folder in folders))


def _values(words: Sequence[str], flags: Sequence[str]) -> list[str]:
    """The values of flags written either ``-Ivalue`` or ``-I value``."""
    return [
        word.removeprefix(flag) or following
        for word, following in zip(words, [*words[1:], ""], strict=False)
        for flag in flags
        if word.startswith(flag)
    ]
