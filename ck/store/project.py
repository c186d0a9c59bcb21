"""A project: programs and packages that one ``ck.yaml`` declares, and whose files lie around it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck.documents import decode, read_document, read_limited
from ck.errors import CkError, did_you_mean
from ck.names import check_name, derived_uid, is_pattern, matches
from ck.store.entry import Entry
from ck.store.repo import PROJECT_FILE, Module, Repo

if TYPE_CHECKING:
    from ck.store.store import Store

SECTIONS = {"program": "programs", "package": "packages"}
_EXPERIMENT = "record_uoa"


class Project:
    """The entries of a ``ck.yaml``. They are read-only, and each has ``folder`` as its own.

    ``file`` or a ``document`` stands in for the folder's ``ck.yaml``. UIDs derive from
    ``identity``, so folders that are given the same one take over each other's builds.
    """

    FILE = PROJECT_FILE

    def __init__(
        self,
        folder: Path,
        *,
        identity: str = "",
        file: Path | None = None,
        document: dict[str, Any] | None = None,
    ) -> None:
        self.folder = folder
        self.file = None if document else file or folder / PROJECT_FILE
        self.repo = Repo(PROJECT_FILE, derived_uid(ascii(identity or str(folder))), folder, True)
        self._given = document

    @classmethod
    def around(cls, folder: Path) -> Project | None:
        """The nearest project that holds a folder, unless its file is a stranger's."""
        for parent in (folder, *folder.parents):
            with contextlib.suppress(OSError):
                owner = os.stat(parent / PROJECT_FILE).st_uid
                if owner in (os.getuid(), folder.stat().st_uid):
                    return cls(parent)
        return None

    @cached_property
    def document(self) -> dict[str, Any]:
        document = read_document(self.file) if self.file else self._given or {}
        known = (*SECTIONS.values(), _EXPERIMENT)
        for key, value in document.items():
            if key not in known:
                hint = did_you_mean(key, known) or f"the keys are: {', '.join(known)}"
                raise self.error([key], f"unknown key {key}", hint)
            if not isinstance(value, str if key == _EXPERIMENT else dict):
                wanted = "be text" if key == _EXPERIMENT else "map names to their keys"
                raise self.error([key], f"{key} must {wanted}")
            for name, meta in value.items() if isinstance(value, dict) else ():
                try:
                    check_name(name)
                except CkError as error:
                    raise self.error([key, name], error.message) from error
                if not isinstance(meta, dict):
                    raise self.error([key, name], f"{name} must be a mapping of keys to values")
        return document

    def entries(self, store: Store, module: Module, uoa: str) -> Iterator[Entry]:
        """Those of a module that a name, a UID or a pattern matches. An empty one matches all."""
        for name in self.document.get(SECTIONS[module.name], ()):
            uid = derived_uid(f"{self.repo.uid}:{module.name}:{name}")
            if uoa in ("", name, uid) or (is_pattern(uoa) and matches(name, uoa)):
                yield ProjectEntry(store, self, module, name, uid)

    def mentions(self, name: str) -> bool:
        """Whether the file, however broken, may be meant to declare a name."""
        with contextlib.suppress(CkError):
            return name.strip("*?").encode() in read_limited(self.file or os.devnull)
        return False

    def error(self, keys: Sequence[object], cause: str, hint: str = "") -> CkError:
        """An error that names the line of the value at ``keys``, or of the nearest above it."""
        if not self.file:
            return CkError(cause, hint=hint)
        from ck.yaml_documents import line_of

        line = line_of(decode(read_limited(self.file), self.file), keys)
        return CkError(f"{self.file}: line {line}: {cause}", hint=hint)


class ProjectEntry(Entry):
    __slots__ = ("project",)
    project: Project

    def __init__(self, store: Store, project: Project, module: Module, name: str, uid: str) -> None:
        super().__init__(store, project.repo, module, str(project.folder), uid)
        self.project, self.name = project, name

    def __str__(self) -> str:
        return f"{self.module.name}:{self.name}"

    def checked_meta(self) -> dict[str, Any]:
        if self.project.file:
            self._store.schemas.check_strictly(self.module, self.meta, self.error)
        return self.meta

    def companion(self, name: str) -> dict[str, Any]:
        return {}

    def error(self, keys: Sequence[object], cause: str, hint: str = "") -> CkError:
        place = [SECTIONS[self.module.name], self.name, *keys]
        return self.project.error(place, f"{self}: {cause}", hint)

    def _own_meta(self) -> dict[str, Any]:
        """The meta. A package's name is its tag, and a program records where the file says."""
        document = self.project.document
        meta: dict[str, Any] = document[SECTIONS[self.module.name]][self.name]
        if self.module.name == "package":
            return {"tags": [self.name], **meta}
        return {**{key: document[key] for key in document.keys() & {_EXPERIMENT}}, **meta}

    def _meta_file(self) -> str:
        return str(self.project.file or self.path / PROJECT_FILE)
