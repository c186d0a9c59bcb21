"""Registers the actions on models."""

from collections.abc import Callable

from ck import hookimpl


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_model.actions import inference, training

    return [
        training.show,
        training.check,
        training.lower,
        training.export,
        inference.freeze,
        inference.inspect,
        inference.stage,
    ]
