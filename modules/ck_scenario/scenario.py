"""Typed views of a scenario's meta, and of the files that it lists."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ck import Cid, CkError, Context, Entry, NotFound, as_flag, as_list, as_text
from ck_platform import PROCESSORS

MODULE = "experiment.scenario.mobile"
IMAGE = "$#image#$"
# By ABI. 21 is the first API level that has them all.
USUAL_TARGETS = {each.abi: f"android21-{each.ending}" for each in PROCESSORS.values()}


@dataclass(frozen=True)
class Problem:
    cid: str
    message: str

    def __str__(self) -> str:
        return f"{self.cid}: {self.message}"


@dataclass(frozen=True)
class Item:
    """One of ``files``. ``raw`` is its object in the meta, or in a server's catalogue."""

    raw: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def name(self) -> str:
        return as_text(self.raw.get("filename"))

    @property
    def folder(self) -> str:
        """Its folder. A device's path, as in old metas, counts from its ``code/`` or ``data/``."""
        path = as_text(self.raw.get("path"))
        if not path.startswith(("code", "data")):
            starts = (path.find(f"{root}/") for root in ("code", "data"))
            path = path[next((start for start in starts if start >= 0), 0) :]
        return path.rstrip("/")

    @property
    def place(self) -> str:
        """Where it lies within an entry or a download folder, which it cannot leave."""
        parts = str(self).split("/")
        if "/" in self.name or any(not p or p[0] == "." or re.search(r"[\\\0]", p) for p in parts):
            raise CkError(f"{str(self)!r} is not a plain path within the scenario")
        return str(self)

    @property
    def lender(self) -> str:
        """The scenario that holds the bytes, if it is another."""
        return as_text(self.raw.get("from_data_uoa"))

    @property
    def abis(self) -> list[str]:
        return as_list(self.raw.get("supported_abi"))

    @property
    def url(self) -> str:
        return as_text(self.raw.get("url"))

    @property
    def is_external(self) -> bool:
        """Whether someone else hosts it. ``ck_url`` repeats a ``url`` that ck wrote."""
        return bool(self.url) and self.url != self.raw.get("ck_url")

    def flag(self, key: str) -> bool:
        return as_flag(self.raw.get(key))

    def serves(self, abi: str) -> bool:
        return not self.abis or abi in self.abis


@dataclass(frozen=True)
class Scenario:
    context: Context
    entry: Entry

    def __str__(self) -> str:
        return str(self.entry)

    @property
    def meta(self) -> dict[str, Any]:
        return self.entry.meta

    @property
    def title(self) -> str:
        return as_text(self.meta.get("title")) or self.entry.name

    @property
    def is_outdated(self) -> bool:
        return as_flag(self.meta.get("outdated"))

    @property
    def is_template(self) -> bool:
        """Whether it is a template, which has no files: ``ck generate`` fills a copy of it."""
        return as_flag(self.meta.get("template"))

    @property
    def is_offered(self) -> bool:
        """Whether volunteers see it."""
        return not (self.is_outdated or self.is_template or as_flag(self.meta.get("skip")))

    @property
    def abis(self) -> list[str]:
        return as_list(self.meta.get("supported_abi"))

    @property
    def ignores_images(self) -> bool:
        return "cmd" in self.meta and IMAGE not in as_text(self.meta["cmd"])

    @property
    def items(self) -> list[Item]:
        return [Item(raw) for raw in self.meta.get("files", ())]

    def holder(self, item: Item) -> Entry:
        """The entry that has an item's bytes, in this scenario's own repo if it is there."""
        if not item.lender:
            return self.entry
        for repo in (self.entry.repo.name, ""):
            for entry in self.context.store.entries(Cid(repo, MODULE, item.lender)):
                if item.lender in (entry.uid, entry.name):
                    return entry
        raise NotFound(f"it comes from the scenario {item.lender}, which is in no repo")

    def file(self, item: Item) -> Path:
        """Where an item's bytes should be. A link may not lead out of the repo."""
        holder = self.holder(item)
        file = holder.path / item.place
        if not file.resolve().is_relative_to(holder.repo.path.resolve()):
            raise CkError(f"{file} is a link to a place outside the repo {holder.repo.name}")
        return file

    def published_path(self, item: Item) -> str:
        """Its place under a URL prefix, on ``ck serve`` and in an exported tree alike."""
        return f"{self.holder(item).uid}/{item.place}"

    def url_under(self, prefix: str, item: Item) -> str:
        return f"{prefix.rstrip('/')}/{quote(self.published_path(item))}"


def first_number(value: object) -> int | None:
    """The first number in a text: 8 for ``Android 8.1.0``."""
    match = re.search(r"[0-9]{1,18}", as_text(value))
    return int(match[0]) if match else None


def oldest_android(meta: Mapping[str, Any]) -> int:
    """The major release in ``min_os_ver``, or 0."""
    return first_number(".".join(as_list(meta.get("min_os_ver")))) or 0


def scenarios(
    context: Context, cid: Cid, problems: list[Problem] | None = None, *, live: bool = False
) -> Iterator[Scenario]:
    """The scenarios at an address. A broken one goes to ``problems``, or is warned of.

    ``live`` leaves out templates and outdated versions.
    """
    for entry in context.store.entries(cid._replace(module=MODULE)):
        scenario = Scenario(context, entry)
        try:
            if live and (scenario.is_outdated or scenario.is_template):
                continue
            entry.checked_meta()
        except CkError as error:
            if problems is None:
                context.store.warn(error.message)
            else:
                problems.append(Problem(str(entry), error.message))
            continue
        yield scenario
