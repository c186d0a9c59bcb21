"""Who may upload, how often, and how much."""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import ipaddress
import math
import threading
import time

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

_MINUTE_S = 60
_SILENCE_S = 30


class Gate:
    def __init__(self, token: str, uploads_per_minute: int) -> None:
        self._token = token.encode()
        self._rate = RateLimit(uploads_per_minute) if uploads_per_minute else None

    @property
    def needs_token(self) -> bool:
        return bool(self._token)

    def admit(self, request: Request, token: str = "") -> None:
        """Check the rate and the token. A refusal counts too, which slows token guessing."""
        if "origin" in request.headers:  # or any page that its owner visits could post to it
            raise HTTPException(403, "uploads from web pages are not accepted")
        client = network_of(request.client.host if request.client else "")
        if self._rate and (wait_s := self._rate.take(client, time.monotonic())):
            message = f"too many uploads from this address; try again in {wait_s} s"
            raise HTTPException(429, message, {"Retry-After": str(wait_s)})
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = bearer.strip() if scheme.lower() == "bearer" else token
        if self._token and not hmac.compare_digest(given.encode(errors="replace"), self._token):
            message = "the token is wrong" if given else "this server needs a token for uploads"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


class RateLimit:
    """A token bucket: a client may spend a minute's allowance at once, and regains it evenly."""

    def __init__(self, per_minute: int) -> None:
        self._cost_s = _MINUTE_S / per_minute
        self._paid_off_at: dict[str, float] = {}
        self._sweep_at = 0.0
        self._lock = threading.Lock()

    def take(self, client: str, now: float) -> int:
        """Count one upload and return 0, or else return the seconds to wait."""
        with self._lock:
            if now >= self._sweep_at:
                self._paid_off_at = {c: t for c, t in self._paid_off_at.items() if t > now}
                self._sweep_at = now + _MINUTE_S
            debt_s = max(self._paid_off_at.get(client, now) - now, 0) + self._cost_s
            if (excess_s := round(debt_s - _MINUTE_S, 4)) > 0:
                return math.ceil(excess_s)
            self._paid_off_at[client] = now + debt_s
            return 0


def network_of(host: str) -> str:
    """The network that counts as one client: for IPv6, a subscriber's whole /64."""
    with contextlib.suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return host


async def read_body(request: Request, limit_bytes: int) -> bytes:
    too_large = HTTPException(413, f"the upload is larger than {limit_bytes // 2**20} MiB")
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    body, chunks = bytearray(), request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(chunks), _SILENCE_S):
            body += chunk
            if len(body) > limit_bytes:
                raise too_large
    except (asyncio.TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the upload stopped before its end") from None
    return bytes(body)
