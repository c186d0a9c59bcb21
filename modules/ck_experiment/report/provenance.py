"""Where the numbers came from: each recording's command, sources, tools and machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ck_experiment.report import page
from ck_experiment.report.page import Section
from ck_experiment.report.results import Result, Study, some_names


def provenance(study: Study) -> Section:
    recordings = defaultdict(list)
    for result in study.results:
        recordings[result.point.recording.id].append(result)
    diffs: dict[str, str] = {}
    blocks = [_recording(group, diffs, len(recordings) == 1) for group in recordings.values()]
    blocks += [page.folded(title, page.listing(diff)) for diff, title in diffs.items()]
    return Section("Provenance", blocks, order=90)


def _recording(results: list[Result], diffs: dict[str, str], is_open: bool) -> str:
    """A recording's provenance: once for what its points share, and a table of the rest."""
    recording = results[0].point.recording
    known = [dict(_flattened(result.point.provenance, diffs)) for result in results]
    shared = {k: v for k, v in known[0].items() if all(each.get(k) == v for each in known)}
    differing = list(dict.fromkeys(name for each in known for name in each if name not in shared))
    command = {"command": recording.command} if recording.command else {}
    files = {k.removeprefix("files."): shared.pop(k) for k in [*shared] if k.startswith("files.")}
    blocks = [page.facts({**command, "recording": recording.id, **shared})]
    if files:
        blocks.append(page.folded("Digests of the source files", page.facts(files)))
    if differing:
        groups = defaultdict(list)
        for result, each in zip(results, known, strict=True):
            groups[tuple(each.get(name, "") for name in differing)].append(result)
        rows = [(some_names(group), *values) for values, group in groups.items()]
        blocks.append(page.folded("What differs", page.table(["points", *differing], rows)))
    size = page.counted(len(results), "point")
    title = f"{recording.time} · {recording.kind} {recording.subject} · {size}"
    return page.folded(title, *blocks, is_open=is_open)


def _flattened(
    values: Mapping[str, Any], diffs: dict[str, str], path: tuple[str, ...] = ()
) -> Iterator[tuple[str, str]]:
    """Dotted names and their text. A repo's diff is noted in ``diffs``, and named by its title."""
    for key, value in values.items():
        where = (*path, key)
        if isinstance(value, dict):
            yield from _flattened(value, diffs, where)
        elif value and where[0] == "repos" and where[2:] == ("diff",):
            title = f"Diff {len(diffs) + 1}: uncommitted changes in {where[1]}"
            yield ".".join(where), diffs.setdefault(page.text(value), title)
        elif value not in (None, "", []):
            yield ".".join(where), page.text(value)
