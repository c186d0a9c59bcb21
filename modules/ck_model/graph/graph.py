"""A model's graph, and what its operators know of the graph that they are building."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from ck_model.graph.values import Input, Value, Weight, in_order, origin

STEP_NUMBER = Value(Input("_step_number"), (), (), "int")
"""Counts the training steps from 0."""

Update = dict[Value, Value]
"""New values for some weights of one shape, which are stored together at the end of a step."""


@dataclass(frozen=True)
class Graph:
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    updates: Sequence[Update] = ()

    @property
    def results(self) -> list[Value]:
        return [*self.outputs, *(new for update in self.updates for new in update.values())]

    @property
    def weights(self) -> dict[Value, Weight]:
        """Those that it reads."""
        values = in_order(self.results)
        return {value: value.primitive for value in values if isinstance(value.primitive, Weight)}

    def rewritten(self, rule: Callable[[Value], Value]) -> "Graph":
        """Replace each value by what the rule makes of it, after replacing its inputs."""
        new: dict[Value, Value] = {}
        for value in in_order(self.results):
            with origin(*value.origin):
                inputs = tuple(new[item] for item in value.inputs)
                rebuilt = Value(value.primitive, inputs, value.shape, value.dtype)
                new[value] = rule(rebuilt if inputs else value)
        updates = [{weight: new[item] for weight, item in old.items()} for old in self.updates]
        return replace(self, outputs=[new[output] for output in self.outputs], updates=updates)


@dataclass
class Mode:
    """A graph is built twice if dropout or batch statistics make training differ from testing."""

    is_training: bool
    matters: bool = False
    updates: list[Update] = field(default_factory=list)


_mode: ContextVar[Mode] = ContextVar("mode")


@contextmanager
def building(is_training: bool) -> Iterator[Mode]:
    token = _mode.set(Mode(is_training))
    try:
        yield _mode.get()
    finally:
        _mode.reset(token)


def is_training() -> bool:
    _mode.get().matters = True
    return _mode.get().is_training


def update_after_step(update: Update) -> None:
    _mode.get().updates.append(update)
