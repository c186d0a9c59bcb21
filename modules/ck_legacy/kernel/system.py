"""Kernel functions for the console, processes and the clock."""

from __future__ import annotations

import contextlib
import datetime
import os
import platform
import shlex
import signal
import struct
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from ck import CkError, TimedOut, as_flag
from ck_legacy.session import Values, answering, current


def out(text: object) -> None:
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()  # ahead of whatever a child process prints next


def eout(text: object) -> None:
    sys.stderr.write(f"{text}\n")


def err(result: Values) -> NoReturn:
    eout(f"error: {result.get('error', '')}")
    sys.exit(result["return"])


def inp(inputs: Values) -> Values:
    """Ask the user for a line of text.

    Without a terminal the answer is empty, which by CK 2's custom takes the default.
    """
    question = str(inputs.get("text", ""))
    if sys.stdin.isatty():
        sys.stderr.write(question)
        sys.stderr.flush()
        return {"return": 0, "string": sys.stdin.readline().rstrip("\r\n")}
    session, question = current(), question.strip()
    if question in session.unanswered:
        raise CkError(f"it needs an answer to {question!r}", hint="run the command in a terminal")
    session.unanswered.add(question)
    session.context.reporter.warn(f"there is no terminal, so the answer to {question!r} is empty")
    return {"return": 0, "string": ""}


@answering
def select_uoa(inputs: Values) -> Values:
    choices = inputs["choices"]
    if not as_flag(inputs.get("skip_sort")):
        choices = sorted(choices, key=lambda choice: choice["data_uoa"])
    for number, choice in enumerate(choices):
        eout(f"{number}) {choice['data_uoa']} ({choice['data_uid']})")
    default = "" if as_flag(inputs.get("skip_enter")) else "0"
    question = f"Choose a number{' (Enter for 0)' if default else ''}: "
    answer = inp({"text": question})["string"].strip() or default
    if not answer.isdecimal() or int(answer) >= len(choices):
        raise CkError(f"{answer!r} is not one of the choices")
    return {"choice": choices[int(answer)]["data_uid"]}


@answering
def run_and_get_stdout(inputs: Values) -> Values:
    command, shell = inputs["cmd"], as_flag(inputs.get("shell"))
    if shell and not isinstance(command, str):
        command = " ".join(command)
    elif not shell and isinstance(command, str):
        command = shlex.split(command)
    done = subprocess.run(command, shell=shell, capture_output=True, text=True, errors="replace")
    return {"return_code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


@answering
def system_with_timeout(inputs: Values) -> Values:
    if not (limit_s := float(inputs.get("timeout") or 0)):
        return {"return_code": subprocess.call(inputs["cmd"], shell=True)}
    with _process_group(inputs["cmd"]) as process:
        try:
            return {"return_code": process.wait(limit_s)}
        except subprocess.TimeoutExpired:
            raise TimedOut(f"the command ran for over {limit_s:g} s and was ended") from None


@contextlib.contextmanager
def _process_group(command: str) -> Iterator[subprocess.Popen[Any]]:
    with subprocess.Popen(command, shell=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@answering
def get_os_ck(inputs: Values) -> Values:
    python_bits = str(8 * struct.calcsize("P"))
    bits = inputs.get("bits") or ("64" if "64" in platform.machine() else python_bits)
    kind = "win" if os.name == "nt" else "linux"
    return {"platform": kind, "bits": bits, "python_bits": python_bits}


@answering
def get_current_date_time(inputs: Values) -> Values:
    now = datetime.datetime.now()
    units = {"date": ("year", "month", "day"), "time": ("hour", "minute", "second")}
    parts = {f"{kind}_{unit}": getattr(now, unit) for kind in units for unit in units[kind]}
    return {"array": parts, "iso_datetime": now.isoformat()}
