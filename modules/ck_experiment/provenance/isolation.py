"""Refusing to measure an earlier revision that still reads the files of the live checkout."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from ck import CkError
from ck_experiment.provenance.describe import build_inputs, entries_of
from ck_experiment.provenance.revisions import Checkout
from ck_package import SEARCH_VARIABLES, file_digest, payload_digest
from ck_program import Launch

_LOADER_VARIABLES = ("PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")


def check_isolated(launch: Launch, checkout: Checkout) -> None:
    """Refuse a built launch of an earlier revision that reads the live checkout."""
    for path in (*_changed_inputs(launch, checkout), *_named_paths(launch, checkout.outermost)):
        raise CkError(
            f"revision {checkout.commit[:8]} would read {path} from the live checkout,"
            " and so be compared with the new code itself",
            hint="reach it from the program's entry, by a relative path or $#src_path#$;"
            " data for both sides can be a parameter of format path, and a ck.yaml gives"
            " each side a Python environment of its own",
        )


def _changed_inputs(launch: Launch, checkout: Checkout) -> Iterator[Path]:
    """The live files and entries that it is built from, unless they are as they were."""

    def earlier(path: Path) -> Path:
        return checkout.copy / os.path.relpath(path, checkout.live)

    tools = launch.run.context.home.tools.resolve()
    for file in build_inputs(launch):
        is_live = file.is_relative_to(checkout.outermost) and not file.is_relative_to(tools)
        old = earlier(file)
        is_kept = old.is_file() and old.resolve().is_relative_to(tools)
        if is_live and not (is_kept and file_digest(old) == file_digest(file)):
            yield file
    for entry in entries_of(launch):
        folder, repo = entry.path.resolve(), entry.repo.path.resolve()
        is_live = repo.is_relative_to(checkout.live) and (earlier(repo) / ".ckr.json").exists()
        is_code, old = entry.module.name in ("program", "package"), earlier(folder)
        if is_live and is_code:
            files = (entry.meta_path.read_bytes(), payload_digest(folder))
            meta = old / entry.meta_path.relative_to(entry.path)
            if not meta.exists() or (meta.read_bytes(), payload_digest(old)) != files:
                yield folder


def _named_paths(launch: Launch, live: Path) -> Iterator[str]:
    """The live paths that the command, its packages and the search paths name."""
    call = launch.run.invocation
    program, packages = call.program, [e for e in entries_of(launch) if e.module.name == "package"]
    inherited = [
        *(() if call.machine.is_remote else _LOADER_VARIABLES),
        *(SEARCH_VARIABLES if packages or call.compilation else ()),
    ]
    texts = [*shlex.split(call.line()), *(os.environ.get(name, "") for name in inherited)]
    if program.is_bare_command and not call.machine.is_remote:
        texts += [shutil.which(word) or "" for word in call.arguments[:1] if "/" not in word]
    texts += [call.placeholders.fill(call.prepare), *_editable_installs(launch)]
    texts += [json.dumps(package.meta, ensure_ascii=False) for package in packages]
    texts += [option for env in call.envs if env.origin for option in env.origin.options]
    shared: list[Path | str] = [launch.run.context.home.tools, sys.prefix]
    shared += [call.dataset.folder] if call.dataset else []
    schemas = program.meta.get("params", {})
    shared += [v for k, v in program.params.items() if v and schemas[k].get("format") == "path"]
    spellings = {text for path in shared for text in (str(path), os.path.realpath(path))}
    allowed = "|".join(re.escape(path) for path in spellings if live in Path(path).parents)
    pieces = [piece for text in texts for piece in re.split('[=:"]', text)]
    for piece in (*pieces, *map(os.path.realpath, filter(os.path.isabs, pieces))):
        yield from re.findall(rf"{re.escape(str(live))}(?![\w.-])\S*", re.sub(allowed, "", piece))


def _editable_installs(launch: Launch) -> Iterator[str]:
    """The folders that ``pip install -e`` has put on the path of a Python that the command runs."""
    call = launch.run.invocation
    if call.machine.is_remote or (call.compilation and call.compilation.is_python):
        return
    path = call.placeholders.variables.get("PATH")
    words = [*shlex.split(call.line()), *call.recipe.shell_text.split()]
    for tool in filter(None, (shutil.which(word, path=path) for word in words)):
        prefix = Path(tool).absolute().parent.parent
        if (prefix / "pyvenv.cfg").exists() or re.match(r"python|pytest", Path(tool).name):
            for top in (prefix, Path.home() / ".local"):
                for name in ("*.pth", "__editable__*.py"):
                    for file in top.glob(f"lib/python*/*-packages/{name}"):
                        yield from file.read_text(errors="replace").splitlines()
