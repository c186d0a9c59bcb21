"""Keeping folders on another machine equal to ours, by pushing only what has changed.

Beside each folder lies a manifest of what it holds. That is deleted before the folder is touched
and written after, so an interrupted push starts afresh.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from shlex import quote

from ck import Reporter
from ck_platform.connection import Connection
from ck_platform.job import Files


def sync_folders(connection: Connection, folders: Mapping[str, Files], reporter: Reporter) -> str:
    """Bring remote ``folders`` up to date. Returns the script that completes this, to run next."""
    wanted = {
        f: {_record(name, file): name for name, file in fs.items()} for f, fs in folders.items()
    }
    answers = connection.ask(
        "\n".join(_listing_script(folder, files) for folder, files in folders.items())
    )
    present = [set(line.split()[1:]) for line in answers.splitlines() if line.startswith("held")]
    clearing, pushes = ["set -e"], {}
    finishing: list[str] = []
    for (folder, records), held in zip(wanted.items(), present, strict=True):
        usable = {
            record for record in held & records.keys() if f"-{_hex(records[record])}" not in held
        }
        if held == records.keys():
            continue
        changed = {name: folders[folder][name] for r, name in records.items() if r not in usable}
        stale = [_name(record) for record in held - usable if record[0] != "-"]
        clearing += _clear(folder, stale if usable else None, changed)
        finishing += _finish(folder, changed, list(records))
        pushes[folder] = changed
    if pushes:
        connection.ask("\n".join(clearing))
        sizes = [file.stat().st_size for files in pushes.values() for file in files.values()]
        reporter.note(
            f"Pushing {len(sizes)} files ({sum(sizes) / 1e6:.1f} MB) to {connection.name}"
        )
    for folder, files in pushes.items():
        if files:
            connection.transport.push(files, folder)
    return "\n".join(finishing)


def _record(name: str, file: Path) -> str:
    """A file's hash and name for a manifest, in hexadecimal so that any echo keeps it."""
    sha = hashlib.sha256(b"x" if os.access(file, os.X_OK) else b"-")
    with file.open("rb") as opened:
        while chunk := opened.read(2**18):
            sha.update(chunk)
    return f"{sha.hexdigest()[:24]}:{_hex(name)}"


def _hex(name: str) -> str:
    return os.fsencode(name).hex()


def _name(record: str) -> str:
    return os.fsdecode(bytes.fromhex(record.partition(":")[2]))


def _listing_script(folder: str, files: Files) -> str:
    """A script that prints the manifest and ``-NAME`` for each missing file, on a line."""
    tests = [f"[ -f {quote(f'{folder}/{name}')} ] || echo -{_hex(name)}" for name in files]
    return "\n".join([f"echo held $(cat {quote(folder)}.manifest 2>/dev/null", *tests, ")"])


def _clear(folder: str, stale: list[str] | None, changed: Files) -> Iterator[str]:
    """Script lines that delete outdated files, or the whole folder if ``stale`` is ``None``."""
    yield f"rm -f {quote(folder)}.manifest"
    unwanted = [folder] if stale is None else [f"{folder}/{name}" for name in {*stale, *changed}]
    yield from (f"rm -rf {quote(path)}" for path in unwanted)
    parents = {folder, *(posixpath.dirname(f"{folder}/{name}") for name in changed)}
    yield from (f"mkdir -p {quote(path)}" for path in sorted(parents))


def _finish(folder: str, changed: Files, records: list[str]) -> Iterator[str]:
    for name, file in changed.items():  # read-only, since the manifest vouches for the content
        yield f"chmod {555 if os.access(file, os.X_OK) else 444} {quote(f'{folder}/{name}')}"
    yield f"echo {' '.join(records)} > {quote(folder)}.manifest"
