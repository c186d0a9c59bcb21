"""Making each tool of a toolchain a single word.

Makefiles, configure scripts and CMake disagree on how to split ``$CC``. So a tool that takes
leading arguments, or whose path has spaces, gets a one-line script on ``PATH`` instead.
"""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from ck import write_atomically
from ck_package.toolchains.toolchain import Toolchain, tool_variables


def tool_commands(toolchain: Toolchain, work: Path) -> dict[str, str]:
    """The full path of one executable for each of ``CC``, ``CXX``, ``AR`` and ``RANLIB``."""
    return {
        name: argv[0] if shlex.join(argv) == argv[0] else str(work / "bin" / f"ck-{name.lower()}")
        for name, argv in toolchain.tools().items()
    }


def install_shims(toolchain: Toolchain, work: Path, variables: dict[str, str]) -> None:
    """Write the scripts that are needed, and name every tool in ``variables``."""
    tools = toolchain.tools()
    for name, command in tool_commands(toolchain, work).items():
        if [command] != tools[name]:
            text = f'#!/bin/sh\nexec {shlex.join(tools[name])} "$@"\n'
            write_atomically(Path(command), os.fsencode(text), executable=True)
            command = Path(command).name
        variables[name] = command
    variables |= tool_variables({name: variables[name] for name in tools})
    variables["PATH"] = os.pathsep.join([str(work / "bin"), variables.get("PATH", os.defpath)])
