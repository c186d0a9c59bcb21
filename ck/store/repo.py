"""Repos and modules: the two levels of folders above an entry."""

import os
from pathlib import Path
from typing import NamedTuple

from ck.documents import dump_json, read_document
from ck.errors import CkError
from ck.store import aliases

DESCRIPTOR = ".ckr.json"
PROJECT_FILE = "ck.yaml"
LOCAL_UID = "9a3280b14a4285c9"


class Module(NamedTuple):
    name: str
    uid: str


class Repo(NamedTuple):
    """A folder of entries."""

    name: str
    uid: str
    path: Path
    read_only: bool = False

    @classmethod
    def open(cls, path: Path, read_only: bool = False) -> "Repo":
        """The repo that the descriptor in ``path`` describes."""
        descriptor = read_document(path / DESCRIPTOR)
        uid = descriptor.get("data_uid")
        name = descriptor.get("data_alias") or descriptor.get("data_uoa") or uid
        if not (isinstance(uid, str) and isinstance(name, str)):
            raise CkError(f"{path / DESCRIPTOR}: data_uid and data_uoa must be text")
        return cls(name, uid, path, read_only)

    def descriptor(self, settings: dict[str, object] | None = None) -> bytes:
        """The content of ``.ckr.json`` for a new repo."""
        names = dict.fromkeys(("data_alias", "data_name", "data_uoa"), self.name)
        return dump_json({**names, "data_uid": self.uid, "dict": settings or {}})

    @property
    def takes_writes(self) -> bool:
        return not self.read_only and os.access(self.path, os.W_OK)

    def check_writable(self, entry: str = "") -> None:
        if self.read_only and self.name == PROJECT_FILE:
            raise CkError("ck does not change a project", hint=f"edit {self.path / PROJECT_FILE}")
        if self.read_only:
            import shlex

            source = shlex.quote(entry) if entry else f"{self.name}:MODULE:NAME"
            hint = f"copy an entry out to change it: ck cp {source} local::"
            raise CkError(f"repo {self.name} ships with ck and is read-only", hint=hint)

    def folder(self, module: Module) -> Path:
        """Where this repo keeps a module's entries, or would."""
        return self.path / (aliases.folder_of(self.path, module.uid) or module.name)
