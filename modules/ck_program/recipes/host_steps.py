"""A program's ``inspect``, ``prepare`` and ``finish``: lists of ck actions, called by name."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from ck_package import Placeholders

Request = dict[str, str]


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
