"""The web page. A recording is read once, and the rankings are drawn again only after a change."""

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
from ck_scenario.server import recordings, search, sections
from ck_scenario.server.archive import upload_id
from ck_scenario.server.catalogue import Catalogue
from ck_scenario.server.photos import Photo
from ck_scenario.server.ranking import Run
from ck_scenario.server.site import Site

_SHOWN_MISPREDICTIONS = 24
_POLICY = re.compile(rb'http-equiv="Content-Security-Policy" content="([^"]+)"')


class _File(NamedTuple):
    path: str
    modified_ns: int
    size: int


class _Upload(NamedTuple):
    recording: Recording
    runs: list[Run]


class ResultsPage:
    """The web page, for one thread at a time."""

    def __init__(self, site: Site, needs_token: bool) -> None:
        self._site = site
        self._needs_token = needs_token
        self._uploads: dict[_File, _Upload | None] = {}
        self._drawn_from: object = None
        self._figures = ""
        self._rankings: list[page.Section] = []
        self._corrections: list[Recording] = []

    def current(self, address: str) -> tuple[bytes, str]:
        """The page as reached at an address, and its policy.

        Approvals are read for each request. Only a header can carry ``frame-ancestors``.
        """
        entry, catalogue = self._site.experiment(), self._site.catalogue()
        files = list(_files(entry))
        sources = (files, [(str(each), each.meta) for each in catalogue.known.values()])
        if sources != self._drawn_from:
            read = self._uploads
            self._uploads = {f: read[f] if f in read else self._read(f.path) for f in files}
            self._draw(catalogue)
            self._drawn_from = sources
        top = [
            self._figures,
            *sections.invitation(catalogue, address, self._needs_token, is_open=not self._rankings),
        ]
        top += [search.box()] if self._rankings else []
        latest = [
            (each, _photo(entry, each)) for each in self._corrections[::-1][:_SHOWN_MISPREDICTIONS]
        ]
        corrections = sections.mispredictions(latest, len(self._corrections))
        overview = page.Section("", top, order=0)
        html = search.permitted(
            page.render("Crowd results", [overview, *self._rankings, corrections])
        )
        return html, f"{_POLICY.findall(html)[0].decode()}; frame-ancestors 'none'"

    def _read(self, path: str) -> _Upload | None:
        try:
            recording, points = read_recording(path, self._site.reporter.warn)
            runs = [Run.of(point, self._site.secret) for point in points if not point.error]
            return _Upload(recording, runs)
        except (CkError, OSError) as error:
            self._site.reporter.warn(f"skipping {error}")
        except (AttributeError, OverflowError) as error:  # edited by hand
            self._site.reporter.warn(f"skipping {path}: {error}")
        return None

    def _draw(self, catalogue: Catalogue) -> None:
        # After a merge, an upload that went to two servers is here twice.
        uploads = {upload_id(f.path): upload for f, upload in self._uploads.items() if upload}
        results, corrections = defaultdict(list), []
        for upload in uploads.values():
            if upload.recording.kind == recordings.RESULT:
                results[as_text(upload.recording.details.get("scenario"))].append(upload)
            elif upload.recording.kind == recordings.MISPREDICTION:
                corrections.append(upload.recording)
        every_run = [run for upload in uploads.values() for run in upload.runs]
        self._figures = sections.figures(every_run, len(catalogue.offered), len(corrections))
        rankings = []
        for uid, group in results.items():
            scenario, latest = catalogue.known.get(uid), group[-1].recording
            name = scenario.entry.name if scenario else latest.subject.partition(":")[2]
            goal = recordings.goal(scenario) if scenario else latest.goal or Goal()
            runs = [run for upload in group for run in upload.runs]
            title = catalogue.title(scenario) if scenario else name
            rankings.append(sections.ranking(title, name, goal, runs, scenario))
        self._rankings = sorted(rankings, key=lambda section: (section.title, section.note))
        self._corrections = corrections


def _photo(entry: Entry, correction: Recording) -> Photo:
    return Photo(entry.path, os.path.basename(as_text(correction.details.get("image"))))


def _files(entry: Entry) -> Iterator[_File]:
    for path in filter(upload_id, recording_files(entry)):
        with contextlib.suppress(FileNotFoundError):  # its owner has just removed it
            status = os.stat(path)
            yield _File(path, status.st_mtime_ns, status.st_size)
