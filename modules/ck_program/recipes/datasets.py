"""Choosing a program's input."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ck import Cid, CkError, Context, Entry, NotFound, TagQuery, as_list, did_you_mean
from ck_package import Env, Placeholders, Resolver, Scope


class Dataset(NamedTuple):
    """A run's dataset. ``folder`` is the entry's, or that of the env in its ``deps.files``."""

    entry: Entry
    folder: Path
    file_name: str
    envs: list[Env]
    is_chosen: bool
    """Whether the user named it."""

    @property
    def file_names(self) -> list[str]:
        return list(self.entry.meta.get("dataset_files", ()))

    def check_files(self) -> None:
        if self.file_name and not (self.folder / self.file_name).exists():
            if self.file_name in self.file_names:
                hint = "dataset_files lists it: put the file there, or correct that list"
            else:
                hint = did_you_mean(self.file_name, self.file_names)
            raise NotFound(f"{self.entry}: {self.folder / self.file_name} is missing", hint=hint)


def choose_dataset(
    resolver: Resolver, owner: str, command: Mapping[str, Any], uoa: str, file_name: str
) -> Dataset | None:
    """The dataset that the user or the command names, else the first with the command's tags."""
    entry = _entry(resolver.context, owner, command, uoa)
    if entry is None:
        if file_name:
            raise CkError(f"{owner} takes no dataset, so --dataset_file means nothing")
        return None
    meta = entry.checked_meta()
    blanks, chain = Placeholders(str(entry), {}), (owner, str(entry))
    deps = resolver.dependencies(meta.get("deps", {}), blanks, Scope(resolver.host), chain)
    folder = deps.direct["files"].path if "files" in deps.direct else entry.path
    first = next(iter(meta.get("dataset_files", ())), "")
    return Dataset(entry, folder, file_name or first, deps.every, bool(uoa))


def _entry(context: Context, owner: str, command: Mapping[str, Any], uoa: str) -> Entry | None:
    if uoa := uoa or command.get("dataset_uoa", ""):
        return context.store.entry(Cid.parse(uoa if ":" in uoa else f"dataset:{uoa}"))
    query = TagQuery.parse(as_list(command.get("dataset_tags")))
    if not query:
        return None
    found = list(context.store.search(Cid(module="dataset"), query))
    if not found:
        hint = f"ck add dataset:NAME --tags={query}"
        raise NotFound(f"{owner} needs a dataset with the tags {query}", hint=hint)
    first = min(found, key=lambda entry: "deps" in entry.meta)  # prefer one with no download
    if len(found) > 1:
        context.reporter.note(f"Using {first}, the first of {len(found)}; --dataset_uoa chooses")
    return first
