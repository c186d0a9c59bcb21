"""Finding a checkout's benchmarks, by asking its build system where that can be asked."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ck import CkError, Context
from ck_package import checkout_files, copy_payload
from ck_platform import run_process

Found = Iterator[tuple[str, dict[str, Any]]]

_BENCHMARK = re.compile(r"bench|perf(?!ect|orm(?!ance))|speed", re.IGNORECASE)
_GOOGLE_BENCHMARK = re.compile(rb"benchmark/benchmark\.h")
_PYTEST_BENCHMARK = re.compile(rb"def test\w*\([^)]*\bbenchmark\b")
_MAKE_TARGET = re.compile(r"(?m)^(\w[\w./+-]*)\s*:(?!=)")
_ORDINARY = "ordinary"
_MOST_TEST_FILES = 4
_TIMEOUT_S = 600


def discover(context: Context, folder: Path) -> dict[str, dict[str, Any]]:
    """The metas of the programs, by name."""
    files = checkout_files(folder)
    found: list[tuple[str, dict[str, Any]]] = []
    for file_name, ask in _BUILD_SYSTEMS:
        if (folder / file_name).exists() and not found:
            with tempfile.TemporaryDirectory(prefix="ck-") as scratch:
                copy_payload(folder, copy := Path(scratch).resolve() / "src", files)
                try:
                    found += ask(copy)
                except CkError as error:
                    context.reporter.warn(f"cannot read {file_name}: {error.message}")
    found += _pytest(folder, files)
    benchmarks = [(name, meta) for name, meta in found if not meta.pop(_ORDINARY, False)]
    if found and not benchmarks:
        context.reporter.note(f"Nothing looks like a benchmark, so {found[0][0]} is timed whole")
    programs: dict[str, dict[str, Any]] = {}
    for name, meta in benchmarks or found[:1]:
        name = re.sub(r"[^\w+-]+", "-", name).strip("-")
        programs[f"{name}-{len(programs)}" if name in programs else name] = meta
    return programs


def _cmake(folder: Path) -> Found:
    tree = folder.with_name("build")
    (query := tree / ".cmake/api/v1/query").mkdir(parents=True)
    (query / "codemodel-v2").touch()
    configure = ["cmake", "-DCMAKE_BUILD_TYPE=Release", "-S", str(folder), "-B", str(tree)]
    _output(configure, folder)
    switches = re.findall(
        r"(?m)^(\w+):BOOL=(?i:OFF|FALSE|NO|0)$", (tree / "CMakeCache.txt").read_text()
    )
    # BENCHMARK_... are the options of Google Benchmark itself, where a project includes that.
    options = {n: "ON" for n in switches if "BENCH" in n.upper() and not n.startswith("BENCHMARK_")}
    if options:
        _output([*configure, *(f"-D{name}=ON" for name in options)], folder)
    for file in sorted(query.with_name("reply").glob("target-*.json")):
        target = json.loads(file.read_bytes())
        if target["type"] == "EXECUTABLE":
            build = {
                "system": "cmake",
                "targets": [target["name"]],
                **({"options": options} if options else {}),
            }
            links = json.dumps([target.get("link"), target.get("dependencies")])
            is_linked = bool(re.search(r"(lib|-l)benchmark(_main)?\b|\"benchmark(_main)?::", links))
            sources = [folder / source["path"] for source in target["sources"]]
            yield from _program(build, target["artifacts"][0]["path"], sources, is_linked)


def _meson(folder: Path) -> Found:
    tree = folder.with_name("build")
    _output(["meson", "setup", "--wrap-mode=nodownload", str(tree)], folder)
    targets, timed = (
        json.loads((tree / f"meson-info/intro-{kind}.json").read_bytes())
        for kind in ("targets", "benchmarks")
    )
    commands = {benchmark["cmd"][0] for benchmark in timed}
    for target in targets:
        if target["type"] == "executable" and not target.get("subproject"):
            path = os.path.relpath(target["filename"][0], tree)
            sources = [
                Path(name) for part in target["target_sources"] for name in part.get("sources", ())
            ]
            build = {"system": "meson", "targets": [path]}
            yield from _program(
                build, path, sources, is_benchmark=target["filename"][0] in commands
            )


def _cargo(folder: Path) -> Found:
    listing = json.loads(_output(["cargo", "metadata", "--no-deps", "--format-version=1"], folder))
    for package in listing["packages"]:
        uses_criterion = any(each["name"] == "criterion" for each in package["dependencies"])
        for target in (each for each in package["targets"] if "bin" in each["kind"]):
            yield from _program({"system": "cargo"}, target["name"], [])
        for target in (each for each in package["targets"] if "bench" in each["kind"]):
            build = {
                "system": "cargo",
                "arguments": [f"--package={package['name']}", f"--bench={target['name']}"],
            }
            meta = {"build": build, "run": [f"$#build_path#${target['name']}"]}
            yield target["name"], meta | ({"results": "criterion"} if uses_criterion else {})


def _make(folder: Path) -> Found:
    text = (folder / "Makefile").read_text(errors="replace")
    phony = " ".join(re.findall(r"(?m)^\.PHONY\s*:(.*)", text)).split()
    for target in dict.fromkeys(_MAKE_TARGET.findall(text)):
        if target not in phony and not Path(target).suffix:
            rule = re.findall(rf"(?m)^{re.escape(target)}\s*:(.*)", text)
            stems = [target, *(os.path.splitext(word)[0] for word in " ".join(rule).split())]
            sources = [
                folder / f"{stem}{suffix}" for stem in stems for suffix in (".cc", ".cpp", ".cxx")
            ]
            yield from _program({"system": "make", "targets": [target]}, target, sources)


def _autotools(folder: Path) -> Found:
    for file in sorted(folder.rglob("Makefile.am")):
        text = file.read_text(errors="replace").replace("\\\n", " ")
        place = file.parent.relative_to(folder)
        for name in " ".join(re.findall(r"(?m)^(?:bin|noinst)_PROGRAMS\s*\+?=(.*)", text)).split():
            if "$" not in name:
                yield from _program(
                    {"system": "autotools"}, str(place / name), file.parent.glob(f"{name}.c*")
                )


def _program(
    build: dict[str, Any],
    path: str,
    sources: Iterable[Path],
    is_linked: bool = False,
    is_benchmark: bool = False,
) -> Found:
    """An executable as a program, marked if nothing says that it is a benchmark."""
    meta = {"build": build, "run": [f"$#build_path#${path}"]}
    if is_linked or any(f.is_file() and _GOOGLE_BENCHMARK.search(f.read_bytes()) for f in sources):
        yield os.path.basename(path), meta | {"results": "google-benchmark"}
    else:
        is_benchmark = is_benchmark or bool(_BENCHMARK.search(os.path.basename(path)))
        yield os.path.basename(path), meta | ({} if is_benchmark else {_ORDINARY: True})


def _pytest(folder: Path, files: Iterable[Path]) -> Found:
    tests = [f for f in files if f.suffix == ".py" and _PYTEST_BENCHMARK.search(f.read_bytes())]
    if len(tests) > _MOST_TEST_FILES:
        tests = [Path(os.path.commonpath(tests))]
    if tests:
        paths = [f"$#src_path#${os.path.relpath(test, folder)}" for test in tests]
        yield (
            re.sub(r"-[\d.]+$", "", folder.name),
            {"run": ["python", "-m", "pytest", *paths], "results": "pytest-benchmark"},
        )


def _output(argv: list[str], folder: Path) -> bytes:
    output, errors = bytearray(), bytearray()
    result = run_process(argv, output.extend, errors.extend, folder=folder, timeout_s=_TIMEOUT_S)
    if result.status:
        raise result.failure(argv[0], bytes(errors or output))
    return bytes(output)


_BUILD_SYSTEMS = (
    ("CMakeLists.txt", _cmake),
    ("meson.build", _meson),
    ("Cargo.toml", _cargo),
    ("configure.ac", _autotools),
    ("Makefile", _make),
)
