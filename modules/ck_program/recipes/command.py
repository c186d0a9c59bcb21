"""One of a program's ``run_cmds``, and the ck actions around it: ``prepare`` and its kin."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ck import as_flag
from ck_package import Placeholders

Request = dict[str, str]


class Command(NamedTuple):
    """What to start on one machine. Its texts may hold placeholders.

    The meta has no keys for the fields that have defaults, which are there for dialects.
    """

    argv: Sequence[object] | None
    shell_text: str
    """The command, if ``argv`` is ``None``."""
    variables: Mapping[str, object]
    input_files: Sequence[str]
    progress: str
    ignores_status: bool
    shell: str = "sh"
    forced_variables: Mapping[str, object] = {}
    """They win over the user's ``--env``."""
    folders: Mapping[str, Path] = {}
    """Placeholders for more folders, which go to a remote machine as the entry's own does."""
    unsent: Collection[str] = ()
    """The subfolders of those that stay behind."""
    quiet_streams: Collection[str] = ()
    """Which of ``stdout`` and ``stderr`` are saved, but shown only with ``--console``."""

    @classmethod
    def read(cls, meta: Mapping[str, Any], command: Mapping[str, Any], is_remote: bool) -> Command:
        run_time = command["run_time"]
        remote_text = run_time.get("run_cmd_main_remote") if is_remote else None
        return cls(
            argv=None if remote_text else run_time.get("argv"),
            shell_text=remote_text or run_time.get("run_cmd_main", ""),
            variables={**meta.get("run_vars", {}), **command.get("run_vars", {})},
            input_files=run_time.get("run_input_files", ()),
            progress=run_time.get("progress", ""),
            ignores_status=as_flag(command.get("ignore_return_code")),
        )


def requests(steps: Iterable[Mapping[str, Any]], fill: Placeholders) -> list[Request]:
    """The steps as requests, without any step or option that mentions an unset parameter."""
    return [
        {"action": action, "cid": fill.fill(step.get("cid")), **fill.mapping(step.get("options"))}
        for step in steps
        for action in fill.words([step["action"]])
    ]


def as_command(request: Request) -> str:
    """A request as the ``ck`` command that a user would type."""
    options = [f"--{key}={value}" for key, value in request.items() if key not in ("action", "cid")]
    return shlex.join(filter(None, ["ck", request["action"], request["cid"], *options]))
