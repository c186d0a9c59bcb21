"""A crowd server as its client sees it, and what the client keeps while it is out of reach."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import requests

from ck import CkError, Context, dump_json, locked, without_credentials, write_atomically
from ck_package import digest, first_cause

_TIMEOUT_S = 30
_MAX_REPLY_BYTES = 2**24
_PATIENCE_S = 10
# The server has read such an upload and will never take it. Any other failure may pass.
_FINAL_REFUSALS = (400, 409, 413, 422)
_UNAUTHORISED = (401, 403)


class Unreachable(CkError):
    """The server did not answer, but may another time."""


class _Refused(CkError):
    """The server will never take this upload."""


@dataclass
class Delivery:
    sent: list[str] = field(default_factory=list)
    waiting: int = 0
    refusals: list[str] = field(default_factory=list)


class Server:
    def __init__(self, context: Context, url: str, token: str) -> None:
        if not (token.isascii() and token.isprintable()):
            raise CkError("a token is one line of ASCII")
        self._context, self._url = context, url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.name = without_credentials(url)
        self.folder = context.home.cache / "crowd" / digest(self.name)
        self.outbox = context.home.repos / ".ck-outbox" / digest(self.name)

    def catalogue(self) -> list[dict[str, Any]]:
        """The server's scenarios, or those that it last listed if it does not answer."""
        saved = self.folder / "catalogue.json"
        try:
            status, reply = self._request("GET", "scenarios")
        except Unreachable as error:
            if not saved.is_file():
                raise
            self._context.reporter.warn(f"{error.message}; using the scenarios that it last listed")
            status, reply = 200, _object(saved.read_bytes())
        records = reply.get("scenarios")
        if status != 200 or not isinstance(records, list):
            raise CkError(f"{self.name} offers no catalogue of scenarios (HTTP {status})")
        write_atomically(saved, dump_json(reply))
        return [r for r in records if isinstance(r, dict) and isinstance(r.get("meta"), dict)]

    def keep(self, route: str, upload: Mapping[str, Any]) -> None:
        """Put an upload in the outbox, so that nothing measured is ever only in memory."""
        write_atomically(self.outbox / f"{time.time_ns()}.{route}.json", dump_json(upload))

    def deliver(self) -> Delivery:
        """Send the outbox, oldest first. An upload's id makes sending it twice harmless."""
        delivery = Delivery()
        with locked(self.outbox / ".lock"):
            files = sorted(self.outbox.glob("*.*.json"))
            for index, file in enumerate(files):
                try:
                    delivery.sent.append(self._send(file))
                except _Refused as error:
                    kept = file.rename(file.with_suffix(".refused"))
                    delivery.refusals.append(f"{error.message}; it is kept as {kept}")
                except Unreachable as error:
                    delivery.waiting = len(files) - index
                    self._context.reporter.warn(error.message)
                    break
        return delivery

    def _send(self, file: Path) -> str:
        body = file.read_bytes()
        status, reply = self._request("POST", file.suffixes[0][1:], body)
        cause = f"HTTP {status} {reply.get('error', '')!s:.300}".strip()
        if status in _FINAL_REFUSALS or (status == 404 and "error" in reply):
            raise _Refused(f"{self.name} refused an upload: {cause}")
        if status in _UNAUTHORISED:
            hint = "set CK_CROWD_TOKEN and run ck crowdsource again; the result is kept until then"
            raise CkError(f"{self.name} wants a token: {cause}", hint=hint)
        if status not in (200, 201) or not reply:  # a hotel's login page also says 200
            raise Unreachable(f"{self.name} did not take an upload: {cause}")
        file.unlink()
        return str(_object(body).get("id"))

    def _request(self, method: str, route: str, body: bytes = b"") -> tuple[int, dict[str, Any]]:
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            status, pause, content = self._exchange(method, route, body)
            if status != 429 and status < 500:
                return status, _object(content)
            if not pause.isdecimal() or time.monotonic() + int(pause) >= deadline:
                raise Unreachable(f"{self.name} is busy or failing (HTTP {status})")
            time.sleep(max(int(pause), 1))

    def _exchange(self, method: str, route: str, body: bytes) -> tuple[int, str, bytes]:
        content = b""
        try:
            with requests.request(
                method,
                f"{self._url}/api/{route}",
                data=body,
                headers={**self._headers, "Content-Type": "application/json"} if body else {},
                allow_redirects=not body,  # a redirected POST would arrive as a GET
                stream=True,
                timeout=_TIMEOUT_S,
            ) as response:
                for chunk in response.iter_content(2**20):
                    if len(content := content + chunk) > _MAX_REPLY_BYTES:
                        raise CkError(f"{self.name} sent more than {_MAX_REPLY_BYTES >> 20} MiB")
                return response.status_code, response.headers.get("Retry-After", ""), content
        except requests.RequestException as error:
            raise Unreachable(f"cannot reach {self.name}: {first_cause(error)}") from error


def _object(content: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(content), dict):
            return value
    return {}
