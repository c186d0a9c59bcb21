"""Writes commands.md from the actions' signatures and docstrings. `make docs` runs it."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from ck import Context
from ck.actions.declare import ActionSpec
from ck.actions.help import flag

HEAD = """\
# Command reference

<!-- Written by `make docs`. Edit the actions' docstrings, not this file. -->

Add `--help` to a command for the meaning of each option, and an example.
[Commands and entries](store.md) has the grammar, and the options that every command takes.
"""


def page(actions: list[ActionSpec]) -> str:
    lines = [HEAD]
    ordered = sorted(actions, key=lambda spec: (spec.module, spec.names[0]))
    for module, specs in groupby(ordered, key=lambda spec: spec.module):
        lines += [f"## {module or 'General'}", "", "| Command | Does | Options |", "|---|---|---|"]
        lines += [*(f"| {' | '.join(cells(spec))} |" for spec in specs), ""]
    return "\n".join(lines)


def cells(spec: ActionSpec) -> Iterator[str]:
    aliases = "".join(f", or `{alias}`" for alias in spec.names[1:])
    options = "<br>".join(
        " ".join(f"`{flag(option)}`" for option in section) for section in spec.sections.values()
    )
    for text in (f"`{spec.title}`{aliases}", spec.summary, options):
        yield text.replace("|", "\\|")


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(Context().plugins.actions), encoding="utf-8")
