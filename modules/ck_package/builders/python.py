"""The builders of Python code: distributions for a package, an environment for a program."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from ck import CkError, locked, remove_tree
from ck_package.builders.builder import Build, Builder
from ck_package.envs.env import Env
from ck_package.recipes.files import own_files
from ck_package.recipes.hashing import copy_payload, digest
from ck_package.steps import Step, StepRunner, base_variables

_DESCRIBES_NEEDS = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|.*(requirements|constraints).*)$"
)
_INSTALLABLE = re.compile(rb"(?m)^\[(project|build-system|tool\.poetry)\]")


class PipBuilder(Builder):
    """Installs Python distributions into ``PREFIX/python``, for the Python that runs ck."""

    name = "pip"

    def identity(self) -> object:
        return _python_identity()

    def steps(self, build: Build) -> list[Step]:
        if build.target != build.host:
            raise CkError(f"{build.recipe.entry}: pip cannot install for {build.target.name}")
        _, *carried = _wheel_folders(build)
        offline = [f"--find-links={folder.as_uri()}" for folder in carried if folder.is_dir()]
        options = ["--target", str(build.prefix / "python"), *(["--no-index"] if offline else [])]
        return [Step("pip", [[*pip_command(), *options, *offline, *_requirements(build)]])]

    def finished(self, build: Build) -> Env:
        """Add a start-up module that reads ``.pth`` files, as ``PYTHONPATH`` does not."""
        folder, hook = build.prefix / "python", Path(__file__).with_name("sitecustomize.py.txt")
        if any(folder.glob("*.pth")) and not (folder / "sitecustomize.py").exists():
            shutil.copyfile(hook, folder / "sitecustomize.py")
        return super().finished(build)

    def fetch(self, build: Build) -> list[Path]:
        """Download wheels, so that the other machine needs nothing to build them with."""
        wheels, entry = _wheel_folders(build)[0], build.recipe.entry
        wanted = [w for w in _requirements(build) if w not in ("--no-compile", "--compile")]
        wheel = [sys.executable, "-m", "pip", "wheel", "--no-input", f"--wheel-dir={wheels}"]
        scratch, reporter = wheels.with_suffix(".part"), build.registry.context.reporter
        with locked(wheels.with_suffix(".lock")):
            for folder in (wheels, scratch):
                remove_tree(folder)
            copy_payload(
                entry.path, scratch, own_files(entry)
            )  # pip writes into a project that it builds
            log = wheels.with_suffix(".log")
            runner = StepRunner(str(build.recipe), scratch, log, base_variables(), reporter)
            runner.run([Step("pip", [[*wheel, *wanted]])])
            remove_tree(scratch)
        return [wheels]


class VenvBuilder(Builder):
    """Makes a virtual environment with a project and all that it requires."""

    name = "venv"
    keys = ("folder", "requirements")

    def identity(self) -> object:
        return [*_python_identity(), os.path.realpath(sys.executable)]

    def output(self, build: Build) -> Path:
        return build.work / "venv"

    def can_update(self, changed: Collection[str]) -> bool:
        return not any(map(_DESCRIBES_NEEDS.search, changed))

    def variables(self, build: Build) -> Mapping[str, str]:
        # The copy has no git history to take a version from.
        is_released = (build.sources / "PKG-INFO").exists()
        return {} if is_released else {"SETUPTOOLS_SCM_PRETEND_VERSION": "0.0.0"}

    def steps(self, build: Build) -> list[Step]:
        if build.installs or build.target != build.host:
            raise CkError(f"{build.recipe.entry}: venv is only for a program that runs on the host")
        folder = build.settings.get("folder", "")
        own, project = build.recipe.entry.path / folder, build.sources / folder
        description = own / "pyproject.toml"
        is_installable = (own / "setup.py").exists() or (
            description.exists() and _INSTALLABLE.search(description.read_bytes())
        )
        venv = self.output(build)
        pip = [*pip_command(str(venv / "bin/python")), "--quiet"]
        if venv.exists():  # setuptools would take what it built before for up to date
            clean = Step(
                "clean", task=partial(remove_tree, project / "build"), description="build/"
            )
            again = Step("pip", [[*pip, "--no-deps", "--force-reinstall", str(project)]])
            return [*([] if (own / "build").exists() else [clean]), again] if is_installable else []
        wanted = [
            *([str(project)] if is_installable else []),
            *(["-r", str(project / "requirements.txt")] * (own / "requirements.txt").exists()),
            *build.placeholders.flags(build.settings.get("requirements", ())),
        ]
        link = Step(
            "link", task=partial(_make_importable, venv, project), description="the sources"
        )
        return [
            Step("venv", [[sys.executable, "-m", "venv", "--without-pip", str(venv)]]),
            *([Step("pip", [[*pip, *wanted]])] if wanted else []),
            *([] if is_installable else [link]),
        ]


def _make_importable(venv: Path, project: Path) -> None:
    for folder in venv.glob("lib/*/site-packages"):
        (folder / "project.pth").write_bytes(os.fsencode(f"{project}\n{project / 'src'}\n"))


def _python_identity() -> list[object]:
    import sysconfig

    return [sys.implementation.cache_tag, sysconfig.get_platform()]


def pip_command(python: str = "") -> list[str]:
    """The command that installs for ck's own Python, or for another."""
    if importlib.util.find_spec("pip"):
        other = ["--python", python] if python else []
        return [sys.executable, "-m", "pip", *other, "install", "--no-input", "--no-user"]
    if uv := shutil.which("uv"):  # its virtual environments have no pip
        return [uv, "pip", "install", "--python", python or sys.executable]
    raise CkError("neither pip nor uv is installed", hint=f"{sys.executable} -m ensurepip")


def _requirements(build: Build) -> list[str]:
    return build.placeholders.flags(build.settings["requirements"])


def _wheel_folders(build: Build) -> list[Path]:
    from ck_package.sources.source import download_folders

    name = f"pip-{digest(_requirements(build))}"
    return [folder / name for folder in download_folders(build.registry.context)]
