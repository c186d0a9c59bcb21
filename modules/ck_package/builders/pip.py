"""The ``pip`` build system."""

from __future__ import annotations

import importlib.util
import shutil
import sys
import sysconfig
from pathlib import Path

from ck import CkError, locked, remove_tree
from ck_package.builders.builder import Build, Builder
from ck_package.envs.env import Env
from ck_package.recipes.hashing import copy_payload, digest
from ck_package.sources.source import download_folders
from ck_package.steps import Step, StepRunner, base_variables


class PipBuilder(Builder):
    """Installs Python distributions into ``PREFIX/python``, for the Python that runs ck."""

    name = "pip"

    def identity(self) -> object:
        return [sys.implementation.cache_tag, sysconfig.get_platform()]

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
            copy_payload(entry.path, scratch)  # pip writes into a project that it builds
            log = wheels.with_suffix(".log")
            runner = StepRunner(str(build.recipe), scratch, log, base_variables(), reporter)
            runner.run([Step("pip", [[*wheel, *wanted]])])
            remove_tree(scratch)
        return [wheels]


def pip_command() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", "--no-input", "--no-user"]
    if uv := shutil.which("uv"):  # its virtual environments have no pip
        return [uv, "pip", "install", "--python", sys.executable]
    raise CkError("neither pip nor uv is installed", hint=f"{sys.executable} -m ensurepip")


def _requirements(build: Build) -> list[str]:
    return build.placeholders.flags(build.settings["requirements"])


def _wheel_folders(build: Build) -> list[Path]:
    name = f"pip-{digest(_requirements(build))}"
    return [folder / name for folder in download_folders(build.registry.context)]
