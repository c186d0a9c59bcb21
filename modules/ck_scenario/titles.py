"""Keeping the titles of live scenarios apart, since CK 2's app picks a scenario by its title."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from ck_scenario.scenario import Scenario


def unused_title(title: str, name: str, taken: Collection[str]) -> str:
    """The title, followed if it is taken by the scenario's name, and if need be a number."""
    candidate, count = title, 0
    while candidate in taken:
        count += 1
        candidate = f"{title} ({name})" if count == 1 else f"{title} ({name}, {count})"
    return candidate


def distinct_titles(offered: Collection[Scenario]) -> dict[str, str]:
    """A title for each UID. All that share one change, so none passes for another."""
    titles = {each.entry.uid: each.title for each in offered}
    taken = set(titles.values())
    for title, group in _shared(offered).items():
        for each in sorted(group, key=lambda each: each.entry.uid):
            titles[each.entry.uid] = unused_title(title, each.entry.name, taken)
            taken.add(titles[each.entry.uid])
    return titles


def title_warnings(offered: Iterable[Scenario]) -> list[str]:
    return [
        f"{' and '.join(map(str, group))} share the title {title!r}, by which CK 2's app picks "
        "a scenario; ck serve adds their names to it"
        for title, group in _shared(offered).items()
    ]


def _shared(offered: Iterable[Scenario]) -> dict[str, list[Scenario]]:
    groups = defaultdict(list)
    for each in offered:
        groups[each.title].append(each)
    return {title: group for title, group in groups.items() if len(group) > 1}
