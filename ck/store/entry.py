"""One entry: a folder with ``.cm/meta.json`` and any payload."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck.documents import read_document
from ck.errors import CkError
from ck.names import Cid
from ck.store.repo import Module, Repo
from ck.values import as_list, merged

if TYPE_CHECKING:
    from ck.store.project import Project
    from ck.store.store import Store

_MAX_BASES = 10


class Entry:
    """An entry of a repo. ``name`` is its folder's: the alias, or the UID if it has none."""

    __slots__ = ("_meta", "_store", "folder", "module", "name", "repo", "uid")

    project: Project | None = None
    """The project that declares it, if it is not a folder of a repo."""

    def __init__(self, store: Store, repo: Repo, module: Module, folder: str, uid: str) -> None:
        self._store = store
        self._meta: dict[str, Any] | None = None
        self.repo = repo
        self.module = module
        self.folder = folder
        self.name = os.path.basename(folder)
        self.uid = uid

    def __str__(self) -> str:
        return f"{self.repo.name}:{self.module.name}:{self.name}"

    @property
    def cid(self) -> Cid:
        return Cid(self.repo.name, self.module.name, self.name)

    @property
    def path(self) -> Path:
        return Path(self.folder)

    @property
    def meta_path(self) -> Path:
        return Path(self._meta_file())

    @property
    def meta(self) -> dict[str, Any]:
        """The meta as written, laid over that of its ``_base_entry`` if it names one."""
        if self._meta is None:
            self._meta = self.with_bases(self._own_meta())
        return self._meta

    @property
    def tags(self) -> list[str]:
        return as_list(self.meta.get("tags"))

    def checked_meta(self) -> dict[str, Any]:
        """The meta, once it is known to follow its module's schema."""
        for key in self._store.schemas.check(self.module, self.meta, self.meta_path):
            del self.meta[key]
        return self.meta

    def error(self, keys: Sequence[object], cause: str, hint: str = "") -> CkError:
        """An error about the value at ``keys`` of the meta, which says where that is written."""
        return CkError(f"{self}: {cause}", hint=hint)

    def companion(self, name: str) -> dict[str, Any]:
        """``info``, ``desc`` or ``updates``: the optional files beside the meta."""
        path = self.path / ".cm" / f"{name}.json"
        return read_document(path) if path.exists() else {}

    def with_bases(self, meta: dict[str, Any]) -> dict[str, Any]:
        """``meta`` laid over the chain of entries that its ``_base_entry`` starts."""
        for _, inherited in self._chain(meta):
            meta = merged(inherited, meta)
        return meta

    def bases(self) -> list[Entry]:
        """The entries that this one inherits from, nearest first."""
        return [base for base, _ in self._chain(self.meta)]

    def _own_meta(self) -> dict[str, Any]:
        return read_document(self._meta_file())

    def _meta_file(self) -> str:
        """The meta's path as text, since making a ``Path`` costs more than reading the file."""
        usual, old = f"{self.folder}/.cm/meta.json", f"{self.folder}/.cm/data.json"
        return old if not os.path.exists(usual) and os.path.exists(old) else usual

    def _chain(self, meta: dict[str, Any]) -> Iterator[tuple[Entry, dict[str, Any]]]:
        base = self
        for _ in range(_MAX_BASES + 1):
            if not (reference := str(meta.get("_base_entry") or "")):
                return
            address = reference if ":" in reference else f"{base.module.name}:{reference}"
            try:
                base = self._store.entry(Cid.parse(address))
            except CkError as error:
                raise CkError(f"{self.meta_path}: _base_entry: {error.message}") from error
            meta = base._own_meta()
            yield base, meta
        raise CkError(f"{self.meta_path}: _base_entry loops, or goes over {_MAX_BASES} levels")
