"""Where a measurement came from, and how that differs between two of them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import ck
from ck import Cid, Entry, as_text
from ck_experiment.provenance.revisions import is_users, repo_states
from ck_experiment.records.points import INHERITED, comparable
from ck_package import Env, digest, file_digest, own_files
from ck_program import Launch
from ck_repo import HIDDEN, Secrets, is_secret_file

_SPEED_VARIABLES = re.compile(
    r"(G?OMP|KMP|MKL|OPENBLAS|GOTO|BLIS|DNNL|ONEDNN|TBB|MALLOC|TCMALLOC|MIMALLOC|POCL|XLA|JAX)_.*"
    r"|.*_(NUM|MAX|MAXIMUM)_THREADS|.*_VISIBLE_DEVICES|TF_(NUM_.*|XLA_FLAGS|ENABLE_.*)"
    r"|LD_(PRELOAD|LIBRARY_PATH|BIND_NOW|AUDIT)|GLIBC_TUNABLES|[ATM]SAN_OPTIONS"
    r"|CUDA_(LAUNCH_BLOCKING|DEVICE_.*|MODULE_LOADING|CACHE_DISABLE)|CUBLAS_WORKSPACE_CONFIG"
    r"|NVIDIA_TF32_OVERRIDE|PYTORCH_.*ALLOC_CONF|PYTHON(HASHSEED|MALLOC|OPTIMIZE|DEVMODE|_GIL|_JIT)"
    r"|GOMAXPROCS|GOGC|JAVA_TOOL_OPTIONS"
)
_MAX_LISTED_FILES = 200
_SHOWN_CHARACTERS = 60


class ProvenanceCollector:
    """Describes where measurements came from, reading only once what points share."""

    def __init__(self) -> None:
        self._repos: dict[tuple[Path, ...], dict[str, Any]] = {}
        self._payloads: dict[str, dict[str, str]] = {}

    def describe(self, launch: Launch) -> dict[str, Any]:
        """The provenance of a launch, which must be built so that its inputs are known."""
        call, secrets = launch.run.invocation, secrets_of(launch)
        compilation, program = call.compilation, call.program.entry
        files, inputs = dict(self._files(program)), build_inputs(launch)
        for file in inputs:
            name = os.path.relpath(file, program.path.resolve())
            if name not in files and not is_secret_file(file):
                files[name] = file_digest(file)[:16]
        names = {env.uid: name for name, env in call.named_deps.items()}
        deps = {names.get(env.uid, env.name): _dependency(env, secrets) for env in call.envs}
        flags = [compilation.flags, compilation.lflags] if compilation else []
        flags = secrets.hide_choice("flags", flags)
        if hashes_secret := HIDDEN in str([deps, flags]):
            deps = {name: {**dependency, "uid": ""} for name, dependency in deps.items()}
        variables = {k: v for k, v in call.declared_variables.items() if k != "CK_DATASET_PATH"}
        if program.project:  # where a checkout lies says nothing of it
            variables = {
                k: v.replace(f"{program.path}/", "$#src_path#$") for k, v in variables.items()
            }
        described = {
            "ck": ck.__version__,
            "source": digest(files),
            "files": files if len(files) <= _MAX_LISTED_FILES else {},
            "build": compilation.content_digest if compilation and not hashes_secret else "",
            "toolchain": secrets.hide(compilation.tool) if compilation else "",
            "target_os": launch.target.name,
            "deps": deps,
            "dataset": call.dataset.entry.name if call.dataset else "",
            "variables": secrets.hide_choices(variables),
            INHERITED: {} if call.machine.is_remote else inherited(secrets, variables),
            "repos": self.repos(list(entries_of(launch)), secrets, inputs),
        }
        return {key: value for key, value in described.items() if value}

    def repos(
        self, entries: list[Entry], secrets: Secrets, inputs: Collection[Path] = ()
    ) -> dict[str, Any]:
        key = (*sorted({entry.path for entry in entries if is_users(entry.repo)}), *inputs)
        if key not in self._repos:
            self._repos[key] = secrets.hide(repo_states(entries, inputs))
        return self._repos[key]

    def has_changed(self, program: Entry) -> bool:
        """Whether the program's files are no longer those that were described."""
        try:
            return self._files(program) != _digests(program)
        except FileNotFoundError:
            return True

    def _files(self, entry: Entry) -> dict[str, str]:
        if (key := f"{entry.folder}:{entry.name}") not in self._payloads:
            self._payloads[key] = _digests(entry)
        return self._payloads[key]


def build_inputs(launch: Launch) -> list[Path]:
    """The files that the builds of a program and of its packages read, less the system's."""
    call, registry = launch.run.invocation, launch.plan.registry
    of_packages = (file for env in call.envs for file in registry.inputs_of(env))
    return sorted({*(call.compilation.inputs if call.compilation else ()), *of_packages})


def source_digest(program: Entry) -> str:
    """A digest of the entry's own files."""
    return digest(_digests(program))


def secrets_of(launch: Launch) -> Secrets:
    call = launch.run.invocation
    settings = {f"env.{name}": value for name, value in call.declared_variables.items()}
    for env in call.envs:
        options = {**env.origin.variables, **env.origin.params} if env.origin else {}
        settings |= {f"deps.{env.uid}.{name}": value for name, value in options.items()}
    return Secrets(
        call.program.entry,
        {**settings, **call.program.params, "arguments": " ".join([*call.arguments, call.prepare])},
    )


def inherited(secrets: Secrets, declared: Collection[str]) -> dict[str, str]:
    """The CPU affinity, and those of ck's variables that are known to change a program's speed."""
    names = sorted(filter(_SPEED_VARIABLES.fullmatch, os.environ))
    variables = {name: os.environ[name] for name in names if name not in declared}
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return {**secrets.hide_choices(variables), "cpu_affinity": ",".join(map(str, cpus))}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """A line for each thing that differs."""
    before, after = (dict(_facts(each)) for each in comparable(old, new))
    lines = []
    for name in {**before, **after}:
        was, now = before.get(name), after.get(name)
        if was == now:
            continue
        if name.startswith("file ") or name.endswith(" diff"):
            lines.append(f"{name}: {'changed' if was and now else 'gone' if was else 'new'}")
        else:
            lines.append(f"{name}: {_shown(was)} -> {_shown(now)}")
    return lines


def _facts(provenance: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The named facts of a provenance, less the build's identity, which follows from the rest."""
    for key in ("ck", "toolchain", "target_os", "dataset"):
        yield key, provenance.get(key)
    if not provenance.get("files"):
        yield "source", provenance.get("source")
    groups = {"files": "file", "variables": "variable", "machine": "machine", INHERITED: INHERITED}
    for key, word in groups.items():
        yield from ((f"{word} {name}", v) for name, v in provenance.get(key, {}).items())
    for name, dep in provenance.get("deps", {}).items():
        words = [dep.get("name"), dep.get("version"), *dep.get("options", ())]
        yield f"dependency {name}", f"{' '.join(filter(None, words))} [{dep.get('uid', '')[:8]}]"
    for name, state in provenance.get("repos", {}).items():
        yield f"repo {name}", state.get("commit", "")[:12]
        yield f"repo {name} uncommitted diff", state.get("diff") or None


def _shown(value: object) -> str:
    text = as_text(value) or "none"
    return text if len(text) <= _SHOWN_CHARACTERS else f"...{text[3 - _SHOWN_CHARACTERS :]}"


def _digests(entry: Entry) -> dict[str, str]:
    """By name, those of the meta and the files. A checkout's untracked ones may be mere logs."""
    files = [file for file in own_files(entry, untracked=False) if not is_secret_file(file)]
    files = files if entry.project else [entry.meta_path, *files]
    digests = {file.relative_to(entry.path).as_posix(): file_digest(file)[:16] for file in files}
    return digests | ({entry.project.FILE: digest(entry.meta)} if entry.project else {})


def _dependency(env: Env, secrets: Secrets) -> dict[str, Any]:
    options = []
    for option in env.origin.options if env.origin else ():
        name, equals, value = option.partition("=")
        options.append(name + equals + secrets.hide_choice(f"deps.{env.uid}.{name}", value))
    return {"uid": env.uid, "name": env.name, "version": env.version, "options": options}


def entries_of(launch: Launch) -> Iterator[Entry]:
    context, call = launch.run.context, launch.run.invocation
    yield from (call.program.entry, *call.program.entry.bases())
    yield from call.program.prepared_from(context, call.command)
    yield from [call.dataset.entry] if call.dataset else []
    for env in call.envs:
        if env.package_uid:
            yield from context.store.entries(Cid(module="package", entry=env.package_uid))
