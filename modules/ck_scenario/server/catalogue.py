"""What is on offer, as the repos are at this moment."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from ck import Cid, CkError, Context
from ck_scenario.scenario import Item, Scenario, first_number, oldest_android, scenarios
from ck_scenario.server.photos import is_photo
from ck_scenario.titles import distinct_titles, title_warnings


class Catalogue:
    """The scenarios as one request sees them."""

    def __init__(self, context: Context, cid: Cid) -> None:
        self._context = context
        self._cid = cid

    @cached_property
    def known(self) -> dict[str, Scenario]:
        """All scenarios by UID, outdated ones too, since results made offline arrive late."""
        found: dict[str, Scenario] = {}
        for scenario in scenarios(self._context, self._cid):
            if not scenario.is_template:
                found.setdefault(scenario.entry.uid, scenario)
        return found

    @property
    def offered(self) -> list[Scenario]:
        return sorted((each for each in self.known.values() if each.is_offered), key=self.title)

    def title(self, scenario: Scenario) -> str:
        """Its title, which no other scenario on offer has."""
        return self._titles.get(scenario.entry.uid, scenario.title)

    @cached_property
    def _titles(self) -> dict[str, str]:
        offered = [each for each in self.known.values() if each.is_offered]
        for warning in title_warnings(offered):
            self._context.store.warn(warning)
        return distinct_titles(offered)

    def scenario(self, uid: str) -> Scenario:
        """The scenario with a UID, reading only its meta where the address allows."""
        for found in scenarios(self._context, self._cid._replace(entry=self._cid.entry or uid)):
            if found.entry.uid.lower() == uid.lower() and not found.is_template:
                return found
        raise HTTPException(404, f"this server has no scenario {uid}")

    def offers(
        self, files_url: str, abis: Collection[str], os_version: int | None
    ) -> Iterator[tuple[Scenario, dict[str, Any]]]:
        """Each scenario that suits a device, with its ``meta`` and ``total_file_size`` there."""
        for scenario in self.offered:
            usable = [abi for abi in abis if not scenario.abis or abi in scenario.abis]
            if (abis and not usable) or not _runs_on(scenario, os_version):
                continue
            items = [item for item in scenario.items if not abis or any(map(item.serves, usable))]
            try:
                files = [_with_url(scenario, item, files_url) for item in items]
            except CkError as error:
                self._context.store.warn(f"not offering {scenario}: {error.message}")
                continue
            size = sum(first_number(file.get("file_size")) or 0 for file in files)
            meta = scenario.meta | {"title": self.title(scenario), "files": files}
            yield scenario, {"meta": meta, "total_file_size": size}

    def file(self, holder: str, place: str) -> Path:
        """A listed file. The request is only compared with the lists, never made into a path."""
        for scenario in self.offered:
            for item in (item for item in scenario.items if str(item) == place):
                with contextlib.suppress(CkError):
                    entry, file = scenario.holder(item), scenario.file(item)
                    if holder in (entry.uid, entry.name) and not is_photo(file):
                        if file.is_file():
                            return file
                        self._context.store.warn(f"{scenario} lists {file}, which is missing")
        raise HTTPException(404, "no scenario on offer has that file")


def _runs_on(scenario: Scenario, os_version: int | None) -> bool:
    return os_version is None or oldest_android(scenario.meta) <= os_version


def _with_url(scenario: Scenario, item: Item, files_url: str) -> dict[str, Any]:
    url = item.url if item.is_external else scenario.url_under(files_url, item)
    return {key: value for key, value in item.raw.items() if key != "ck_url"} | {"url": url}
