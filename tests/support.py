"""Helpers shared by the tests: the real `ck` command in a throwaway home, and tool lookup."""

import contextlib
import json
import os
import pty
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
CK = [sys.executable, "-m", "ck"]


def require(tool):
    """The path of a tool. Without it a test skips, except in CI, where it fails."""
    if path := shutil.which(tool):
        return path
    return missing(f"{tool} is not installed")


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def wait_until(condition, what, limit_s=60):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


def snapshot(folder):
    """Every file under a folder, with its bytes."""
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def tiny_wheel(folder):
    """A distribution whose one module, `tiny`, prints its own path."""
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print(__file__)")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    argv = [require("git"), *identity, "-c", "init.defaultBranch=main", *map(str, arguments)]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def on_terminal(cli, *words, typed=""):
    """Run `ck` on a pseudo-terminal and return all that it showed."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    screen = b""
    with cli.start(*words, env={"TERM": "xterm"}, **streams), open(ours, "r+b", 0) as terminal:
        os.close(theirs)
        terminal.write(typed.encode())
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with EIO
            while chunk := terminal.read(4096):
                screen += chunk
    return screen.decode()


class Cli:
    """Runs `ck` as a user would, in a home whose path has a space and an accent."""

    def __init__(self, parent):
        self.home = Path(parent) / "my hôme"
        self.home.mkdir(parents=True)
        self.repos = self.home / "CK"
        self.tools = self.home / "CK-TOOLS"
        ignored = ("CK_", "GEMM_", "ANDROID_", "GIT_", "XDG_", "PYTEST_", "PYTHONDONTWRITEBYTECODE")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(ignored) and k != "CC"}
        self.env["HOME"] = str(self.home)

    def start(self, *words, env=None, **options):
        defaults = {"stdin": subprocess.DEVNULL, "cwd": self.home, "text": True}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [*CK, *map(str, words)]
        return subprocess.Popen(argv, env=self.env | (env or {}), **defaults | pipes | options)

    def run(self, *words, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*words, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=600)
            finally:
                process.kill()
        assert "Traceback" not in stderr or "--debug" in words, stderr
        assert "this is a bug" not in stdout + stderr, stdout + stderr
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def ok(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def fails(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode != 0, done.stdout + done.stderr
        return done

    def json(self, action, *words, **options):
        return json.loads(self.ok(action, "--out=json", *words, **options).stdout)

    def add(self, cid, meta=None, files=None):
        """Create an entry with the given meta and payload, and return its folder."""
        request = json.dumps({"dict": meta or {}})
        folder = Path(self.json("add", cid, "--common_func", "@@", input=request)["path"])
        for name, text in (files or {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder
