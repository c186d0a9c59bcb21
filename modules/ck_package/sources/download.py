"""Downloading over HTTP, with retries, resuming and a check of the result."""

from __future__ import annotations

import math
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from ck import CkError, Reporter

_TIMEOUT_S = 30
_RETRIES = 5
_LONGEST_WAIT_S = 120
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_REFUSALS = (401, 403, 404)  # GitHub answers 404 for what is private
_CHUNK_BYTES = 2**16
_PARTIAL_CONTENT, _RANGE_NOT_SATISFIABLE = 206, 416


class _CutShort(CkError):
    """The connection ended before the file did."""


def fetch_checked(
    reporter: Reporter,
    url: str,
    file: Path,
    label: str,
    fault: Callable[[Path], str],
    max_bytes: float = math.inf,
    token_variable: str = "",
) -> None:
    """Download ``url`` to ``file``. ``fault`` returns what is wrong with it, if anything."""
    part = file.with_name(f"{file.name}.part")
    reporter.note(f"Downloading {label}")
    while True:
        resumed = _size(part) > 0
        _Transfer(reporter, url, part, label, max_bytes, token_variable).run()
        if not (text := fault(part)):
            os.replace(part, file)
            return
        part.unlink()
        if not resumed:  # else the old half may have been the bad one
            raise CkError(text)


class _Transfer(NamedTuple):
    """Appends to ``part`` what it still lacks of the file at ``url``."""

    reporter: Reporter
    url: str
    part: Path
    label: str
    max_bytes: float
    token_variable: str

    def run(self) -> None:
        address = urlsplit(self.url)
        if address.scheme == "file":
            if not os.path.isfile(unquote(address.path)):
                raise CkError("no such file")
            shutil.copyfile(unquote(address.path), self.part)
            return None
        token = os.environ.get(self.token_variable, "").strip()
        if not (token.isascii() and token.isprintable()):  # http.client's error would quote it
            raise CkError(f"${self.token_variable} is not a token: it must be one line of ASCII")
        if token:
            self.reporter.note(f"Sending ${self.token_variable} to {address.hostname}")
        with _Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=_retry_policy(self.reporter)))
            while True:
                before = _size(self.part)
                try:
                    with self._request(session, before, token) as response:
                        return self._save(response)
                except _CutShort:
                    if _size(self.part) <= before:
                        raise

    def _request(self, session: requests.Session, start: int, token: str) -> requests.Response:
        """Ask for the file from byte ``start`` on. A refusal is raised."""

        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {token}"
            return request

        session.auth = authorize if token else None  # as a plain header it would yield to ~/.netrc
        headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={start}-"} if start else {})}
        try:
            response = session.get(self.url, headers=headers, stream=True, timeout=_TIMEOUT_S)
        except requests.RequestException as error:
            raise CkError(str(first_cause(error))) from error
        if response.ok or (start and response.status_code == _RANGE_NOT_SATISFIABLE):
            return response
        response.close()
        message = f"HTTP {response.status_code} {response.reason}"
        if (name := self.token_variable) and response.status_code in _REFUSALS:
            message += f", with the token in ${name}" if token else f"; ${name} is not set"
        raise CkError(message)

    def _save(self, response: requests.Response) -> None:
        if response.status_code == _RANGE_NOT_SATISFIABLE:
            return
        done = _size(self.part) if response.status_code == _PARTIAL_CONTENT else 0
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdecimal() else None
        showing = self.reporter.progress(f"Downloading {self.label}")
        with showing as progress, self.part.open("ab" if done else "wb") as file:
            try:
                # The raw stream, since a server may label a .tar.gz as gzip-encoded.
                for chunk in response.raw.stream(_CHUNK_BYTES, decode_content=False):
                    done += file.write(chunk)
                    progress.update(done, total, f"{done / 1e6:.1f} MB")
                    if done > self.max_bytes:
                        return
            except urllib3.exceptions.HTTPError as error:
                raise _CutShort(f"cut short after {done:,} bytes; a retry resumes there") from error


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        # requests would replace a token with ~/.netrc's login even on the same host.
        is_elsewhere = self.should_strip_auth(response.url, prepared_request.url)  # type: ignore[no-untyped-call]
        if is_elsewhere or "Authorization" not in prepared_request.headers:
            super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]


def _retry_policy(reporter: Reporter) -> urllib3.Retry:
    class Retry(urllib3.Retry):
        def get_retry_after(self, response: Any) -> float | None:
            status = f"HTTP {response.status} {response.reason}"
            try:
                wait_s = super().get_retry_after(response)
            except urllib3.exceptions.InvalidHeader:
                wait_s = None
            if wait_s and wait_s > _LONGEST_WAIT_S:
                asked = response.headers["Retry-After"]
                raise CkError(f"{status}; try again later (Retry-After: {asked:.40})")
            reporter.note(f"{status}; trying again in {wait_s or self.get_backoff_time():.0f} s")
            return wait_s

    return Retry(
        total=_RETRIES,
        connect=1,  # so that being offline, or a bad certificate, soon leads to the next mirror
        other=1,
        backoff_factor=0.5,
        status_forcelist=_TRANSIENT_STATUSES,
        raise_on_status=False,
    )


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def first_cause(error: BaseException) -> BaseException:
    """The exception at the start of a chain, which says most about a failed request."""
    return first_cause(error.__context__) if error.__context__ else error
