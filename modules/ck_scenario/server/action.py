"""``ck serve``."""

from __future__ import annotations

import os

from ck import Cid, CkError, Context, action
from ck_experiment import require
from ck_scenario.scenario import MODULE


@action("serve")
def serve(
    context: Context,
    cid: Cid,
    *,
    host: str = "127.0.0.1",
    port: int = 3344,
    record_uoa: str = "crowd",
    token: str = "",
    uploads_per_minute: int = 120,
) -> None:
    """Offer crowd scenarios to volunteers, record their results, and show the rankings.

    An address limits which scenarios are offered. It runs until it is interrupted.

    Args:
        host: The address to listen on; 0.0.0.0 lets other computers in.
        port: The port to listen on; 0 takes a free one.
        record_uoa: The experiment that keeps the results, as NAME or REPO::NAME.
        token: A secret that uploads must carry. CK_CROWD_TOKEN keeps it out of the process list.
        uploads_per_minute: The most from one client address; 0 for no limit.

    Example:
        ck serve team:experiment.scenario.mobile: --port=8080 --record_uoa=team::crowd
    """
    if cid.module and context.store.module(cid.module).name != MODULE:
        raise CkError(f"ck serve offers only {MODULE} entries, not {cid.module}")
    if not 0 <= port < 2**16:
        raise CkError(f"--port must be from 0 to 65535, got {port}")
    if uploads_per_minute < 0:
        raise CkError(f"--uploads_per_minute cannot be negative, got {uploads_per_minute}")
    token = (token or os.environ.get("CK_CROWD_TOKEN", "")).strip()
    if not (token.isascii() and token.isprintable()):
        raise CkError("the token must be printable ASCII, since it travels in a header")
    require(
        "ck serve",
        starlette="starlette>=0.40",
        uvicorn="uvicorn>=0.30",
        matplotlib="matplotlib>=3.7",
        jinja2="jinja2>=3.1",
        PIL="pillow>=10",
    )
    from ck_scenario.server import app, guards, listening, site

    with listening.listener(host, port) as listener:
        if not (token or listening.is_private(listener)):
            context.reporter.warn("whoever reaches this port can upload; CK_CROWD_TOKEN limits it")
        served = site.Site(context, cid, record_uoa)
        offered, experiment = len(served.catalogue().offered), served.experiment()
        application = app.application(served, guards.Gate(token, uploads_per_minute))
        context.reporter.note(f"scenarios on offer: {offered}; results go to {experiment}")
        context.reporter.note(f"serving at {listening.url(listener)}")
        listening.run(application, listener)
