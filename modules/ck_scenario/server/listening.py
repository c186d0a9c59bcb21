"""The socket, and uvicorn on it."""

from __future__ import annotations

import ipaddress
import socket

import uvicorn
from starlette.types import ASGIApp

from ck import CkError

_BACKLOG = 1024
_GRACE_S = 5


def listener(host: str, port: int) -> socket.socket:
    """Bind the socket. uvicorn would exit on an error, and hide the port that it took."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        bound = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        hint = "choose another --host or --port; --port=0 takes a free one"
        raise CkError(f"cannot listen on {host} port {port}: {cause}", hint=hint) from error
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms
    return bound


def is_private(bound: socket.socket) -> bool:
    return ipaddress.ip_address(bound.getsockname()[0]).is_loopback


def url(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(application: ASGIApp, bound: socket.socket) -> None:
    """Serve, with no access log: it would hold volunteers' addresses, and the app's token."""
    config = uvicorn.Config(
        application,
        backlog=_BACKLOG,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_S,
    )
    uvicorn.Server(config).run([bound])
