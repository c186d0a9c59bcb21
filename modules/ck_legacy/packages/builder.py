"""Installing by ``process_script``, between the hooks of ``custom.py``."""

from __future__ import annotations

import copy
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ck import CkError, Context, Entry, NotFound, as_flag, as_text
from ck_legacy.packages.inputs import env_script, hook_deps, os_id, os_inputs
from ck_legacy.packages.problems import unsupported_keys
from ck_legacy.packages.shell import bash, exports, literal_exports
from ck_legacy.packages.softs import Hooks, Soft, file_name, library_names, referenced
from ck_package import (
    Build,
    Builder,
    Env,
    Placeholders,
    Step,
    copy_payload,
    payload,
    payload_digest,
    tool_commands,
    tool_variables,
    with_exports,
)

_BEFORE_THE_SCRIPT = ("pre_path", "post_deps", "setup")
_QUOTED = re.compile(r'"[^"\n]*"|\'[^\'\n]*\'|(?:^|\s)#.*|\w+=\S*|^\s*echo .*', re.MULTILINE)
_FOLDER_VARIABLE = re.compile(r"\$\{?\w*(INSTALL|PACKAGE)_DIR\b")


class ProcessScript(Builder):
    """The builder that runs a package's ``process_script``.

    The script and the hooks see copies of the entries, which stay in the install folder.
    """

    name = "process_script"

    def __init__(self, context: Context, package: Entry, variables: dict[str, str]) -> None:
        self._context = context
        self._package = package
        self._variables = variables
        self._customize: dict[str, Any] = {}
        self._soft = referenced(context, package, "soft_uoa")
        self._scripts = referenced(context, package, "use_scripts_from_another_entry")
        self._custom = referenced(context, package, "use_preprocess_scripts_from_another_entry")
        self._hooks = Hooks(context, self._custom.path / "custom.py")
        self._lender = referenced(context, self._soft, "use_customize_script_from_another_entry")
        name = package.meta.get("process_script")
        self._script = f"{name}.sh" if name else ""
        if self._script and not (self._scripts.path / self._script).is_file():
            holder = "it" if self._scripts is package else self._scripts
            raise NotFound(f"{package} cannot be installed here: {holder} has no {self._script}")

    def identity(self) -> object:
        borrowed = [payload_digest(entry.path) for entry in self._entries()[1:]]
        hooks = Hooks(self._context, self._lender.path / "customize.py")
        return [borrowed, self._soft.meta, hooks.identity]

    def variables(self, build: Build) -> Mapping[str, str]:
        """The build's variables, except the install's own, which the shell sets and expands."""
        variables = {
            "PACKAGE_DIR": str(_copy_of(self._scripts, build)),
            "ORIGINAL_PACKAGE_DIR": str(_copy_of(self._package, build)),
            "CK_HOST_OS_ID": os_id(build.host),
            "CK_TARGET_OS_ID": os_id(build.target),
            "CK_MD5SUM_CMD": "md5 -r" if build.host.system == "macos" else "md5sum",
            # After a failed clone, a script's `git pull` would find a repo above $CK_TOOLS.
            "GIT_CEILING_DIRECTORIES": str(build.prefix.parent),
        }
        for name, env in build.deps.direct.items():
            if key := _request(build, name).get("env_key"):
                variables[f"CK_ENV_SCRIPT_{key}"] = str(env_script(self._context, env))
        if build.deps.toolchain:
            for tool, path in tool_commands(build.toolchain, build.work).items():
                variables[f"CK_{tool}_PATH_FOR_CMAKE"] = variables[f"CK_{tool}_FULL_PATH"] = path
            variables["CK_CMAKE_EXTRA"] = " ".join(build.toolchain.cmake_options())
            if build.toolchain.name == "ndk":
                root = Path(build.toolchain.compiler.full_path).parent
                variables["CK_ANDROID_NDK_ROOT_DIR"] = str(root)
        return variables

    def planned(self, build: Build, env: Env) -> Env:
        """The env that the install is expected to give.

        Until ``customize.py`` has seen the files, a library is guessed from the main one.
        """
        main_file = self._main_file(build)
        customize = {**self._soft.meta.get("customize", {}), **build.recipe.meta["customize"]}
        libraries = library_names(main_file)
        env = replace(
            env,
            tags=[*env.tags, *self._soft.tags, *_dependency_tags(build)],
            full_path=main_file,
            customize={"path_lib": os.path.dirname(main_file)} if libraries else {},
            build_only=[name for name in env.deps if _is_build_only(build, name)],
        )
        toolchain = build.recipe.meta.get("toolchain", "")
        meta = {"customize": customize, "libraries": libraries, "toolchain": toolchain}
        return with_exports(env, meta, build.placeholders, build.host, build.target)

    def steps(self, build: Build) -> list[Step]:
        for entry in (self._package, self._soft):
            for problem in unsupported_keys(entry):
                self._context.store.warn(f"{entry}: {problem}")
        self._refuse_split_paths(build)
        hooks = f", and the hooks in {self._hooks.path}" if self._hooks.path.is_file() else ""
        what = f"{', '.join(map(str, self._entries()))}{hooks}"
        settings = shlex.join(f"{k}={v}" for k, v in self._install_variables(build).items())
        steps = [
            Step("prepare", task=partial(self._prepare, build), description=what),
            Step(
                "set", task=partial(self._write_variables, build), description=settings or "nothing"
            ),
        ]
        if self._script:
            script = _copy_of(self._scripts, build) / self._script
            words = (("cd", build.prefix), (".", build.work / "variables.sh"), (".", script))
            command = " && ".join(f"{verb} {shlex.quote(str(path))}" for verb, path in words)
            steps.append(Step("script", [[bash(), "-c", command]]))
        return steps

    def finished(self, build: Build) -> Env:
        self._call("post_setup", build)
        soft = Soft(self._context, self._soft, build.host, build.target)
        customize = self._customized(build) | {"install_env": self._install_variables(build)}
        main_file = self._main_file(build)
        unchecked = any(as_flag(c.get("skip_file_check")) for c in (customize, soft.customize))
        if main_file and not (unchecked or os.path.exists(main_file)):
            raise CkError(f"the build did not make {main_file}")
        customize["path_install"] = str(build.prefix / as_text(customize.get("extra_dir")))
        env = replace(build.env, full_path=main_file)
        variables = self._package.meta.get("env", {})
        return soft.set_up(env, customize, variables, self._deps(build), build.deps.variables)

    def product(self, build: Build) -> Path:
        """The folder of the built libraries.

        The rest of the install folder has sources and build trees, with code for any machine.
        """
        return build.env.library_folder

    def _entries(self) -> list[Entry]:
        return list({e.uid: e for e in (self._package, self._scripts, self._custom)}.values())

    def _prepare(self, build: Build) -> None:
        for entry in self._entries():
            copy_payload(entry.path, _copy_of(entry, build))
        for name in _BEFORE_THE_SCRIPT:
            self._call(name, build)

    def _write_variables(self, build: Build) -> None:
        given = build.recipe.given_variables
        declared = {name: value for name, value in self._variables.items() if name not in given}
        text = literal_exports(given) + exports(declared)
        (build.work / "variables.sh").write_bytes(os.fsencode(text))

    def _call(self, name: str, build: Build) -> None:
        if not self._hooks.has(name):
            return
        variables = self._install_variables(build)
        customize = self._customized(build) | {"install_env": variables}
        inputs = os_inputs(self._context, build.host, build.target) | {
            "cfg": copy.deepcopy(build.recipe.meta),
            "customize": customize,
            "deps": self._deps_while_building(build),
            "env": variables,
            "new_env": variables,
            "install_env": variables,
            "install_path": str(build.prefix),
            "path": str(_copy_of(self._package, build)),
            "path_original_package": str(_copy_of(self._package, build)),
            "script_path": str(_copy_of(self._scripts, build)),
            "tags": list(build.env.tags),
            "version": build.recipe.version,
        }
        result = self._hooks.call(name, inputs, build.prefix, build.deps.variables)
        self._variables = {**variables, **(result.get("install_env") or {})}
        self._customize = customize

    def _customized(self, build: Build) -> dict[str, Any]:
        return copy.deepcopy(self._customize or build.recipe.meta["customize"])

    def _install_variables(self, build: Build) -> dict[str, str]:
        return {**self._variables, **build.recipe.given_variables}

    def _deps(self, build: Build) -> dict[str, Any]:
        resolved = hook_deps(build.deps.direct, self._context, build.deps.toolchain)
        return {name: {**_request(build, name), **dep} for name, dep in resolved.items()}

    def _deps_while_building(self, build: Build) -> dict[str, Any]:
        """The hooks' ``deps``, with ``CK_CC`` and the like each as the path of one executable.

        Hooks take those variables for files.
        """
        deps = self._deps(build)
        for dep in deps.values():
            if build.deps.toolchain and dep["uoa"] == build.toolchain.compiler.uid:
                dep["dict"]["env"] |= tool_variables(tool_commands(build.toolchain, build.work))
        return deps

    def _main_file(self, build: Build) -> str:
        """The first ``end_full_path`` that exists, or else the first of them."""
        meta = build.recipe.meta
        named = meta.get("end_full_path", {}).get(os_id(build.target))
        named = named or meta.get("end_full_path_universal") or []
        variables = {name: as_text(v) for name, v in self._install_variables(build).items()}
        fill = Placeholders(str(self._package), {}, {**build.deps.variables, **variables}).fill
        files = [
            str(
                build.prefix / fill(file_name(self._context, self._package, template, build.target))
            )
            for template in (named if isinstance(named, list) else [named])
        ]
        return next(filter(os.path.exists, files), files[0] if files else "")

    def _refuse_split_paths(self, build: Build) -> None:
        """Refuse an install folder with a space in it if a script uses it without quotes.

        ``rm -rf $INSTALL_DIR/obj`` would then delete something else.
        """
        if not re.search(r"\s", str(build.prefix)):
            return
        for file in (file for entry in self._entries() for file in payload(entry.path)):
            text = file.read_text(errors="replace") if file.suffix == ".sh" else ""
            if _FOLDER_VARIABLE.search(_QUOTED.sub("", text)):
                raise CkError(
                    f"{file} uses the install folder without quotes, "
                    f"and {self._context.home.tools} has a space in it",
                    hint="set CK_TOOLS to a folder without one",
                )


def _copy_of(entry: Entry, build: Build) -> Path:
    return build.prefix / ".ck-entries" / entry.uid


def _request(build: Build, name: str) -> Mapping[str, Any]:
    return dict(build.recipe.meta["deps"].get(name, {}))


def _is_build_only(build: Build, name: str) -> bool:
    return as_flag(
        build.recipe.meta.get("remove_deps") or _request(build, name).get("skip_from_bat")
    )


def _dependency_tags(build: Build) -> list[str]:
    tags = []
    if toolchain := build.deps.toolchain:
        tags.append(f"compiled-by-{toolchain.name}-{toolchain.compiler.version}")
    for name, env in build.deps.direct.items():
        if as_flag(_request(build, name).get("add_to_path")):
            label = env.customize.get("build_dir_name") or name
            tags += [f"needs-{label}", f"needs-{label}-{env.version}".rstrip("-")]
    return tags
