"""A scenario's files on this host, each checked against its hashes every time that it is used."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ck import CkError, Reporter, unpack
from ck_scenario.fetching import fetch_item
from ck_scenario.hashing import file_fingerprint, mismatch
from ck_scenario.scenario import Item
from ck_scenario.scratch import scratch_folder


def verified_files(reporter: Reporter, items: Sequence[Item], root: Path) -> dict[str, Path]:
    """Download and check files. Returns them by place under ``root``, unzipped ones too."""
    files = {item.place: root / item.place for item in items}
    for item in items:
        if not (item.raw.get("sha256") or item.raw.get("md5")):
            hint = "the scenario's maintainer must run ck process"
            raise CkError(f"{item} has no hash, so it cannot be checked", hint=hint)
    for item in items:
        file = files[item.place]
        if not file.is_file() or mismatch(item.raw, file_fingerprint(file)):
            file.unlink(missing_ok=True)
            fetch_item(reporter, item, file)
    for item in items:
        if item.flag("unzip"):
            _unzip(item, root, files)
    return files


def _unzip(item: Item, root: Path, files: dict[str, Path]) -> None:
    """Unzip afresh, since only the archive has a hash. It replaces no listed file."""
    with scratch_folder(root, "unzip") as scratch:
        unpack(files[item.place], content := scratch / "content")
        for member in sorted(content.rglob("*")):
            place = f"{item.folder}/{member.relative_to(content).as_posix()}"
            if member.is_file() and not member.is_symlink() and place not in files:
                (root / place).parent.mkdir(parents=True, exist_ok=True)
                files[place] = member.replace(root / place)
