"""Putting new binaries and data into one scenario. New bytes always get a new folder."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ck import CkError, as_list, as_text
from ck_package import digest
from ck_scenario.hashing import Fingerprint, file_fingerprint
from ck_scenario.making.moves import Move, apply_moves, has_recorded
from ck_scenario.making.preparing import Prepared
from ck_scenario.scenario import Item

_UID_LENGTH = 16


@dataclass
class Swap:
    """Changes ``meta``, and notes what must happen to the files in ``folder``.

    ``writes`` and ``moves`` go by a file's new and old place, and ``dropped`` lists the places
    that the meta no longer has.
    """

    meta: dict[str, Any]
    folder: Path
    uid: str
    writes: dict[str, Path] = field(default_factory=dict)
    moves: dict[str, Move] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)

    @property
    def items(self) -> list[Item]:
        return [Item(raw) for raw in self.meta.setdefault("files", [])]

    def put_code(self, abi: str, program: str, files: Mapping[str, Path]) -> None:
        for name, file in files.items():
            new = file_fingerprint(file)
            folder = f"code/{new.sha256[:_UID_LENGTH]}/{abi}"
            listed = [
                (i, it) for i, it in enumerate(self.items) if it.name == name and it.serves(abi)
            ]
            if not listed:
                flags = ["executable", "copy_to_app_space", *(["library"] * (name != program))]
                self._add(
                    file,
                    folder,
                    new,
                    {"filename": name, "supported_abi": [abi], **dict.fromkeys(flags, "yes")},
                )
            for index, item in listed:
                if not item.lender:
                    self._check_one_abi(item)
                    self._replace(
                        {index: (file, new)}, item.folder if self._is_same(item, new) else folder
                    )

    def put_data(self, prepared: list[Prepared]) -> None:
        """Put in data files, which move together since ``cmd`` may name their folder."""
        new = {each.file.name: (each.file, file_fingerprint(each.file)) for each in prepared}
        gone = [item for item in self.items if item.flag("prepared") and item.name not in new]
        self.dropped += [item.place for item in gone]
        self.meta["files"] = [item.raw for item in self.items if item not in gone]
        old = {i: item for i, item in enumerate(self.items) if item.flag("prepared")}
        folder = f"data/{digest({name: pair[1].sha256 for name, pair in new.items()})}"
        if len(old) == len(new) and all(self._is_same(it, new[it.name][1]) for it in old.values()):
            folder = next((item.folder for item in old.values()), folder)
        self._replace({index: new[item.name] for index, item in old.items()}, folder)
        raws = {item.name: self.meta["files"][index] for index, item in old.items()}
        for file, flags in prepared:
            if file.name in raws:
                raws[file.name].update(flags)
            else:
                keys = {**flags, "filename": file.name, "prepared": "yes"}
                self._add(file, folder, new[file.name][1], keys)
        if cmd := as_text(self.meta.get("cmd")):
            self.meta["cmd"] = cmd.replace("$#data_path#$", f"$#local_path#$/openscience/{folder}")

    def _add(self, file: Path, folder: str, new: Fingerprint, keys: dict[str, Any]) -> None:
        raw = {**keys, "path": folder, **new._asdict()}
        self.meta["files"].append(raw)
        self.writes[Item(raw).place] = file

    def _replace(self, files: Mapping[int, tuple[Path, Fingerprint]], folder: str) -> None:
        moves = {}
        for index, (file, new) in files.items():
            item = self.items[index]
            moves[index] = self.moves[item.place] = Move(self.uid, self.uid, folder, new)
            if folder != item.folder:
                self.dropped.append(item.place)
            if folder != item.folder or not (item.is_external or self._holds(item, new)):
                self.writes[f"{folder}/{item.name}"] = file
        apply_moves(self.meta, moves)

    def _is_same(self, item: Item, new: Fingerprint) -> bool:
        """Whether these are the bytes that volunteers know by this path."""
        is_recorded = item.raw.get("md5") or item.raw.get("sha256")
        return has_recorded(item, new) if is_recorded else self._holds(item, new)

    def _holds(self, item: Item, new: Fingerprint) -> bool:
        file = self.folder / item.place
        return file.is_file() and file_fingerprint(file) == new

    def _check_one_abi(self, item: Item) -> None:
        if len(item.abis or as_list(self.meta.get("supported_abi"))) > 1:
            hint = "list it once for each ABI, with that ABI as its supported_abi"
            raise CkError(f"{item} is one binary for several ABIs", hint=hint)
