"""``ck process``: bring the sizes, hashes and URLs in scenarios' metas up to date."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ck import Cid, CkError, Context, action, as_text
from ck_scenario.fetching import web_address
from ck_scenario.inventory import Inventory
from ck_scenario.metas import rewrite
from ck_scenario.scenario import MODULE, Item, Problem, Scenario
from ck_scenario.titles import title_warnings


@dataclass
class Processed:
    updated: list[str]
    problems: list[Problem]
    _scenarios: int

    def view(self) -> Iterator[str]:
        yield from (f"Updated {name}" for name in self.updated)
        yield from map(str, self.problems)
        if self._scenarios and not (self.updated or self.problems):
            yield "Everything is up to date"


@action("process", module=MODULE)
def process(
    context: Context,
    cid: Cid,
    *,
    url_prefix: str = "",
    check: bool = False,
    check_urls: bool = False,
) -> Processed:
    """Refresh the size, hashes and URL of each file that live scenarios list.

    Args:
        url_prefix: Where ck export's tree will be on the web. By default the setting
            scenario_url_prefix, or else the prefix that the scenario last had.
        check: Write nothing, and fail if anything is stale.
        check_urls: Download the files that others host, and compare them with their hashes.

    Example:
        ck process experiment.scenario.mobile --url_prefix=https://example.org/scenarios
        ck process 'experiment.scenario.mobile:tflite*' --check
    """
    prefix = url_prefix or as_text(context.store.settings.get("scenario_url_prefix"))
    prefix = prefix and _without_password(web_address(prefix, "the URL prefix"))
    inventory, updated = Inventory.of(context, cid), []
    for warning in title_warnings(each for each in inventory.live if each.is_offered):
        context.reporter.warn(warning)
    if check_urls:
        inventory.download_external()
    for scenario in inventory.live:
        refresh = partial(_refresh, inventory, scenario, prefix)
        stale = refresh(copy.deepcopy(scenario.meta))
        try:
            if check:
                for text in stale:
                    inventory.add_problem(scenario, text)
            elif stale:
                with context.store.changing(scenario.entry.repo) as change:
                    updated += [scenario.entry.name] * rewrite(change, scenario.entry, refresh)
        except CkError as error:
            inventory.add_problem(scenario, error.message)
    problems = sorted(inventory.problems, key=lambda problem: problem.cid)
    result = Processed(updated, problems, len(inventory.live))
    if problems:
        raise CkError(f"{len(problems)} problem{'s' * (len(problems) > 1)} found", result=result)
    return result


def _without_password(prefix: str) -> str:
    if "@" in prefix.split("/")[2]:
        raise CkError("the URL prefix holds a user name, which a shared meta must not")
    return prefix


def _refresh(
    inventory: Inventory, scenario: Scenario, prefix: str, meta: dict[str, Any]
) -> list[str]:
    """Edit ``meta``, and say what was stale in it."""
    prefix, stale = prefix or as_text(meta.get("url_prefix")), []
    for raw in meta.get("files", ()):
        item = Item(raw)
        if not (found := inventory.found(scenario, item)):
            continue
        values = found._asdict()
        if not item.is_external:
            values["path"] = item.folder
            if prefix:
                values["url"] = values["ck_url"] = scenario.url_under(prefix, item)
                meta["url_prefix"] = prefix
        if keys := [key for key in values if raw.get(key) != values[key] and key != "ck_url"]:
            stale.append(f"{item} has a stale {', '.join(keys)}")
        raw.update(values)
    return stale
