"""The routes. Whatever touches the disk runs in a thread, which Starlette does for a plain def."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ck import CkError, as_list
from ck_scenario.scenario import first_number
from ck_scenario.server import android, replies, uploads
from ck_scenario.server.guards import Gate, read_body
from ck_scenario.server.results_page import ResultsPage
from ck_scenario.server.site import Site

_ANDROID_PATH = "/web"


def application(site: Site, gate: Gate) -> Starlette:
    handlers = _Handlers(site, gate)
    compressed = [Middleware(GZipMiddleware, compresslevel=3)]
    routes = [
        Route("/", handlers.page, middleware=compressed),
        Route("/api/scenarios", handlers.scenarios, middleware=compressed),
        Route("/api/results", handlers.results, methods=["POST"]),
        Route("/api/mispredictions", handlers.mispredictions, methods=["POST"]),
        Route("/files/{holder}/{place:path}", handlers.file),
        Route(_ANDROID_PATH, handlers.android, methods=["GET", "POST"]),
    ]
    failures = dict.fromkeys((HTTPException, CkError, OSError), handlers.failure)
    return Starlette(routes=routes, exception_handlers=failures)


class _Handlers:
    def __init__(self, site: Site, gate: Gate) -> None:
        self._site = site
        self._gate = gate
        self._results_page = ResultsPage(site, gate.needs_token)
        self._drawing = asyncio.Lock()  # viewers wait here, and leave the threads to uploads

    async def page(self, request: Request) -> Response:
        address = str(request.base_url).rstrip("/")
        async with self._drawing:
            html, policy = await run_in_threadpool(self._results_page.current, address)
        return HTMLResponse(html, headers={**replies.HEADERS, "Content-Security-Policy": policy})

    def scenarios(self, request: Request) -> Response:
        abis = as_list(",".join(request.query_params.getlist("abi")))
        version = request.query_params.get("os_version")
        if version and first_number(version) is None:
            raise HTTPException(400, "os_version must be a release's number, such as 9 or 8.1")
        files_url = replies.files_url(request)
        offers = self._site.catalogue().offers(files_url, abis, first_number(version))
        listed = [{"uid": s.entry.uid, "name": s.entry.name, **offer} for s, offer in offers]
        return replies.as_json({"scenarios": listed})

    def file(self, request: Request) -> Response:
        return replies.download(self._site.catalogue().file(**request.path_params))

    async def results(self, request: Request) -> Response:
        return await self._upload(request, self._site.add_result, uploads.MAX_RESULT_BYTES)

    async def mispredictions(self, request: Request) -> Response:
        limit_bytes = uploads.MAX_MISPREDICTION_BYTES
        return await self._upload(request, self._site.add_misprediction, limit_bytes)

    async def android(self, request: Request) -> Response:
        body = await read_body(request, uploads.MAX_MISPREDICTION_BYTES)
        return await run_in_threadpool(android.answer, self._site, self._gate, request, body)

    async def failure(self, request: Request, error: Exception) -> Response:
        """A fault of the server's own is told to its owner, since it names paths."""
        if not isinstance(error, HTTPException):
            self._site.reporter.warn(str(error))
            error = HTTPException(503, "the server cannot use its files; try again later")
        if request.scope["path"] == _ANDROID_PATH:
            return android.refusal(request, error)
        return replies.as_json({"error": error.detail}, error.status_code, error.headers)

    async def _upload(
        self, request: Request, add: Callable[[dict[str, Any]], bool], limit_bytes: int
    ) -> Response:
        self._gate.admit(request)
        document = uploads.parse(await read_body(request, limit_bytes))
        is_new = await run_in_threadpool(add, document)
        return replies.as_json({"id": document["id"]}, 201 if is_new else 200)
