"""The responses that both protocols give."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response

HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}


def as_json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(value), status, {**HEADERS, **(headers or {})}, "application/json")


def download(file: Path) -> Response:
    """A file as a download, never shown by a browser, since a scenario may list a web page."""
    return FileResponse(file, headers=HEADERS, media_type="application/octet-stream")


def files_url(request: Request) -> str:
    """The URL of the files, with the name under which the client reached this server."""
    return f"{request.base_url}files"
