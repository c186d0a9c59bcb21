"""Copying and moving entries."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ck.documents import dump_json, read_document
from ck.errors import CkError
from ck.names import is_uid
from ck.store.change import Change
from ck.store.entry import Entry
from ck.store.store import Store
from ck.store.writing import alias_files, check_vacant, creation_record, identity, stage_names


def stage_copy(store: Store, change: Change, source: Entry, target: Entry) -> None:
    check_vacant(target)
    staged = _copied(change, source, target)
    for name, content in _rewritten(store, source, target, {"control": creation_record()}).items():
        change.write(staged / name, content)
    stage_names(change, target)
    change.move(staged, target.path)


def stage_move(store: Store, change: Change, source: Entry, target: Entry) -> None:
    """Stage a move or a rename. The folder is copied only to reach another file system."""
    if (source.folder, source.uid) == (target.folder, target.uid):
        raise CkError(f"{source} is already there")
    check_vacant(target, vacating=source)
    rewritten = _rewritten(store, source, target, {})
    stage_names(change, target)
    if not _can_rename(change, source, target):
        change.move(_copied(change, source, target), target.path)
        change.remove(source.path)
    elif source.folder != target.folder:
        change.move(source.path, target.path)
    for name, content in rewritten.items():
        change.write(target.path / name, content)
    for file in alias_files(source):
        if not change.writes(file):
            change.remove(file)


def _rewritten(
    store: Store, source: Entry, target: Entry, new_info: dict[str, object]
) -> dict[str, bytes]:
    """The files of ``source`` that say which entry it is, and so must change."""
    if source.module != target.module:
        store.schemas.check(target.module, source.meta, target)
    info = source.companion("info")
    title = str(info.get("data_name", ""))
    keeps_title = title != source.name and not is_uid(title)
    wanted = info | identity(target, title if keeps_title else "") | new_info
    files = {} if wanted == info else {".cm/info.json": dump_json(wanted)}
    if source.uid != target.uid:
        meta = read_document(source.meta_path)
        if "backup_data_uid" in meta:
            name = f".cm/{source.meta_path.name}"
            files[name] = dump_json(meta | {"backup_data_uid": target.uid})
    return files


def _can_rename(change: Change, source: Entry, target: Entry) -> bool:
    """Whether a rename works, found by trying: two mounts of one device look alike but refuse."""
    probe = change.scratch(source.path)
    probe.touch()
    try:
        probe.rename(change.scratch(target.path))
    except OSError:
        return False
    return True


def _copied(change: Change, source: Entry, target: Entry) -> Path:
    staged = change.scratch(target.path)
    _copy_tree(source.path, staged)
    return staged


def _copy_tree(source: Path, target: Path) -> None:
    """Copy a folder. Unlike ``shutil.copytree``, stop at an error and leave the copy writable."""
    target.mkdir()
    for child in source.iterdir():
        copy = target / child.name
        if child.is_symlink():
            copy.symlink_to(os.readlink(child))
        elif child.is_dir():
            _copy_tree(child, copy)
        else:
            shutil.copy2(child, copy)
            copy.chmod(copy.stat().st_mode | 0o200)
            with copy.open("rb") as file:
                os.fsync(file.fileno())
