"""A command with its files, as any machine can run it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Files = Mapping[str, Path]
"""Files of this host, by their path within a folder."""


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    """A command whose paths are those that ``Machine.locate`` gave.

    ``folder`` is on this host: it holds the ``inputs``, and receives the outputs. ``folders`` lists
    the other files that the command needs, under each folder's label. ``search_paths`` go in front
    of the machine's own. A job that ``is_watched`` shows the start of its output while it runs.

    ``prepare`` is a command that comes first and is not timed. On this host both may ``start_in``
    another folder. A ``meter``, built for the machine, is what can report a job's usage, read its
    ``counters``, and keep it to its ``cpus``.
    """

    argv: Sequence[str]
    folder: Path
    variables: Mapping[str, str]
    timeout_s: float | None = None
    search_paths: Mapping[str, Sequence[str]] = field(default_factory=dict)
    inputs: Files = field(default_factory=dict)
    folders: Mapping[str, Files] = field(default_factory=dict)
    is_watched: bool = False
    prepare: Sequence[str] = ()
    start_in: Path | None = None
    meter: Path | None = None
    counters: Sequence[str] = ()
    cpus: Sequence[int] = ()
