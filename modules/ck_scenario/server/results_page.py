"""The web page. A recording is read once, and the page is drawn again only after a change."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ck import CkError, Entry, as_text
from ck_experiment import Goal, Recording, read_recording, recording_files
from ck_experiment.report import page
from ck_scenario.server import recordings, sections
from ck_scenario.server.archive import upload_id
from ck_scenario.server.catalogue import Catalogue
from ck_scenario.server.ranking import Run
from ck_scenario.server.site import Site

_POLICY = re.compile(rb'http-equiv="Content-Security-Policy" content="([^"]+)"')


class _File(NamedTuple):
    path: str
    modified_ns: int
    size: int


class _Upload(NamedTuple):
    recording: Recording
    runs: list[Run]


class ResultsPage:
    """The cached web page, for one thread at a time."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._uploads: dict[_File, _Upload | None] = {}
        self._drawn_from: object = None
        self._html = b""

    def current(self) -> tuple[bytes, str]:
        """The page, and its own policy with the one rule that only a header can carry."""
        entry, catalogue = self._site.experiment(), self._site.catalogue()
        files = list(_files(entry))
        sources = (files, [(str(each), each.meta) for each in catalogue.known.values()])
        if sources != self._drawn_from:
            read = self._uploads
            self._uploads = {f: read[f] if f in read else self._read(f.path) for f in files}
            self._html = page.render("Crowd results", self._sections(entry, catalogue))
            self._drawn_from = sources
        return self._html, f"{_POLICY.findall(self._html)[0].decode()}; frame-ancestors 'none'"

    def _read(self, path: str) -> _Upload | None:
        try:
            recording, points = read_recording(path, self._site.reporter.warn)
            return _Upload(recording, [Run.of(point) for point in points if not point.error])
        except (CkError, OSError) as error:
            self._site.reporter.warn(f"skipping {error}")
        except (AttributeError, OverflowError) as error:  # edited by hand
            self._site.reporter.warn(f"skipping {path}: {error}")
        return None

    def _sections(self, entry: Entry, catalogue: Catalogue) -> Iterator[page.Section]:
        # After a merge, an upload that went to two servers is here twice.
        uploads = {upload_id(f.path): upload for f, upload in self._uploads.items() if upload}
        results, corrections = defaultdict(list), []
        for upload in uploads.values():
            if upload.recording.kind == recordings.RESULT:
                results[as_text(upload.recording.details.get("scenario"))].append(upload)
            elif upload.recording.kind == recordings.MISPREDICTION:
                corrections.append(upload.recording)
        every_run = [run for upload in uploads.values() for run in upload.runs]
        yield sections.overview(every_run, catalogue.offered, len(corrections))
        rankings = []
        for uid, group in results.items():
            scenario, latest = catalogue.known.get(uid), group[-1].recording
            name = scenario.entry.name if scenario else latest.subject.partition(":")[2]
            goal = recordings.goal(scenario) if scenario else latest.goal or Goal()
            runs = [run for upload in group for run in upload.runs]
            rankings.append(sections.ranking(name, goal, runs, scenario))
        yield from sorted(rankings, key=lambda section: (section.title, section.note))
        yield sections.mispredictions(corrections, entry.path)


def _files(entry: Entry) -> Iterator[_File]:
    for path in filter(upload_id, recording_files(entry)):
        with contextlib.suppress(FileNotFoundError):  # its owner has just removed it
            status = os.stat(path)
            yield _File(path, status.st_mtime_ns, status.st_size)
