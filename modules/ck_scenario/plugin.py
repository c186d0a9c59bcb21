"""Registers the scenario actions."""

from __future__ import annotations

from collections.abc import Callable

from ck import hookimpl


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_scenario.client.action import crowdsource
    from ck_scenario.making.actions import bump, generate, generate_all
    from ck_scenario.process import process
    from ck_scenario.server.action import serve
    from ck_scenario.server.moderation import moderate
    from ck_scenario.static_tree import export

    return [bump, generate_all, generate, process, export, serve, moderate, crowdsource]
