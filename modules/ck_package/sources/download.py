"""Downloads that are checked by SHA-256, kept under that name, and resumed when cut short."""

from __future__ import annotations

import math
import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from ck import CkError, Reporter, locked, without_credentials
from ck_package.recipes.hashing import file_digest

if TYPE_CHECKING:
    import requests
    import urllib3

_TIMEOUT_S = 30
_RETRIES = 5
_LONGEST_WAIT_S = 120
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_REFUSALS = (401, 403, 404)  # GitHub answers 404 for what is private
_CHUNK_BYTES = 2**16
_PARTIAL_CONTENT, _RANGE_NOT_SATISFIABLE = 206, 416


@dataclass(frozen=True)
class Mirror:
    url: str
    sha256: str
    token_variable: str = ""
    """The environment variable whose value is sent as a bearer token."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9a-f]{64}", self.sha256):
            raise CkError(f"{self}: sha256 must be 64 hexadecimal digits, got {self.sha256!r}")

    def __str__(self) -> str:
        return without_credentials(self.url)

    def fault(self, file: Path) -> str:
        if (actual := file_digest(file)) == self.sha256:
            return ""
        return f"expected SHA-256 {self.sha256}, got {actual} ({_size(file):,} bytes)"


class _CutShort(CkError):
    """The connection ended before the file did."""


def download(
    reporter: Reporter, mirrors: Sequence[Mirror], folders: list[Path], label: str
) -> Path:
    """The file from the first of ``folders`` that has it, else from the first mirror that works."""
    for mirror in mirrors:
        for file in (folder / mirror.sha256 for folder in folders):
            if _has_digest(file, mirror.sha256):
                return file
    faults = []
    for mirror in mirrors:
        file = folders[0] / mirror.sha256
        try:
            with locked(file.with_suffix(".lock")):
                if not _has_digest(file, mirror.sha256):
                    fetch_checked(
                        reporter,
                        mirror.url,
                        file,
                        label,
                        mirror.fault,
                        token_variable=mirror.token_variable,
                    )
            return file
        except CkError as error:
            faults.append(f"{mirror}: {error.message}")
    raise CkError("\n    ".join(faults))


def _has_digest(file: Path, sha256: str) -> bool:
    return file.is_file() and file_digest(file) == sha256


def fetch_checked(
    reporter: Reporter,
    url: str,
    file: Path,
    label: str,
    fault: Callable[[Path], str],
    max_bytes: float = math.inf,
    token_variable: str = "",
) -> None:
    """Make ``file`` only if ``fault`` finds nothing to say of what arrived."""
    part = file.with_name(f"{file.name}.part")
    reporter.note(f"Downloading {label}")
    while True:
        resumed = _size(part) > 0
        _fetch(reporter, url, part, label, max_bytes, token_variable)
        if not (text := fault(part)):
            os.replace(part, file)
            return
        part.unlink()
        if not resumed:  # else the old half may have been the bad one
            raise CkError(text)


def _fetch(
    reporter: Reporter, url: str, part: Path, label: str, max_bytes: float, token_variable: str
) -> None:
    address = urlsplit(url)
    if address.scheme == "file":
        if not os.path.isfile(unquote(address.path)):
            raise CkError("no such file")
        shutil.copyfile(unquote(address.path), part)
        return None
    if _token(token_variable):
        reporter.note(f"Sending ${token_variable} to {address.hostname}")
    with _session(reporter) as session:
        while True:
            before = _size(part)
            try:
                with _request(session, url, before, token_variable) as response:
                    return _save(reporter, response, part, label, max_bytes)
            except _CutShort:
                if _size(part) <= before:
                    raise


def _token(variable: str) -> str:
    token = os.environ.get(variable, "").strip()
    if not (token.isascii() and token.isprintable()):  # http.client's complaint would quote it
        raise CkError(f"${variable} is not a token: it must be one line of ASCII")
    return token


def _session(reporter: Reporter) -> requests.Session:
    import requests
    from requests.adapters import HTTPAdapter

    class Session(requests.Session):
        def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
            # requests would replace a token with ~/.netrc's login even on the same host.
            is_elsewhere = self.should_strip_auth(response.url, prepared_request.url)  # type: ignore[no-untyped-call]
            if is_elsewhere or "Authorization" not in prepared_request.headers:
                super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]

    session = Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=_retry_policy(reporter)))
    return session


def _retry_policy(reporter: Reporter) -> urllib3.Retry:
    import urllib3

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


def _request(
    session: requests.Session, url: str, start: int, token_variable: str
) -> requests.Response:
    """The server's answer with the file from byte ``start`` on. A refusal is raised."""
    import requests

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    token = _token(token_variable)
    auth = authorize if token else None  # as a plain header it would yield to ~/.netrc
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={start}-"} if start else {})}
    try:
        response = session.get(url, headers=headers, auth=auth, stream=True, timeout=_TIMEOUT_S)
    except requests.RequestException as error:
        raise CkError(str(first_cause(error))) from error
    if response.ok or (start and response.status_code == _RANGE_NOT_SATISFIABLE):
        return response
    response.close()
    message = f"HTTP {response.status_code} {response.reason}"
    if token_variable and response.status_code in _REFUSALS:
        message += (
            f", with the token in ${token_variable}" if token else f"; ${token_variable} is not set"
        )
    raise CkError(message)


def _save(
    reporter: Reporter, response: requests.Response, part: Path, label: str, max_bytes: float
) -> None:
    import urllib3

    if response.status_code == _RANGE_NOT_SATISFIABLE:
        return
    with reporter.progress(f"Downloading {label}") as progress:
        done = _size(part) if response.status_code == _PARTIAL_CONTENT else 0
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdecimal() else None
        with part.open("ab" if done else "wb") as file:
            try:
                # The raw stream, since a server may label a .tar.gz as gzip-encoded.
                for chunk in response.raw.stream(_CHUNK_BYTES, decode_content=False):
                    done += file.write(chunk)
                    progress.update(done, total, f"{done / 1e6:.1f} MB")
                    if done > max_bytes:
                        return
            except urllib3.exceptions.HTTPError as error:
                raise _CutShort(f"cut short after {done:,} bytes; a retry resumes there") from error


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.__context__) if error.__context__ else error
