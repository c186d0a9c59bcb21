"""Recurrent layers, unrolled over time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ck import CkError
from ck_model.graph.movement import concat, move_axis, narrow, reshape, transpose
from ck_model.graph.products import flip, matmul
from ck_model.graph.values import Value, constant
from ck_model.operators.activations import sigmoid
from ck_model.operators.registry import Ints, operator

Cell = Callable[[Value, Sequence[Value]], Sequence[Value]]
"""From the input's share of the gates and the states, to the next states, the hidden one first."""


def _part(values: Value, index: int, count: int) -> Value:
    size = values.shape[-1] // count
    return narrow(values, -1, index * size, size)


def _times(state: Value, weights: Value) -> Value:
    return constant(0.0) if state.is_all(0) else matmul(state, weights)


def lstm_cell(recurrent: Value, order: str) -> Cell:
    """`order` has the initials of the input, forget, cell and output gates as they are stored."""

    def cell(inputs: Value, states: Sequence[Value]) -> Sequence[Value]:
        gates = inputs + _times(states[0], recurrent)
        gate = {letter: _part(gates, index, 4) for index, letter in enumerate(order)}
        memory = sigmoid(gate["i"]) * gate["c"].apply("tanh")
        memory = memory if states[1].is_all(0) else memory + sigmoid(gate["f"]) * states[1]
        return sigmoid(gate["o"]) * memory.apply("tanh"), memory

    return cell


def unroll(
    cell: Cell, inputs: Value, states: Sequence[Value], *, axis: int = 0, backwards: bool = False
) -> list[Value]:
    """Every hidden state along the axis of time, and then the last states."""
    hidden, times = {}, range(inputs.shape[axis])
    for time in reversed(times) if backwards else times:
        states = cell(reshape(narrow(inputs, axis, time), (-1, inputs.shape[2])), states)
        hidden[time] = reshape(states[0], (*states[0].shape[:axis], 1, *states[0].shape[axis:]))
    return [concat([hidden[time] for time in times], axis), *states]


@dataclass(frozen=True)
class _Recurrence:
    """ONNX's inputs, in which each weight and state has an axis for the direction."""

    x: Value
    w: Value
    r: Value
    b: Value | None
    states: Sequence[Value | None]

    def run(
        self,
        make_cell: Callable[[Value, Value, Value], tuple[Cell, Value]],
        direction: str,
        layout: int,
        lengths: Ints,
    ) -> list[Value]:
        """`make_cell` takes the recurrent weights and both biases, and gives the inputs' too."""
        x, results = move_axis(self.x, layout, 0), []
        if set(lengths) - {x.shape[0]}:
            raise CkError("its sequences must all have the full length")
        zeros = constant(np.zeros((x.shape[1], self.r.shape[2])))
        for side in range(2 if direction == "bidirectional" else 1):
            w, r = (flip(_side(item, side)) for item in (self.w, self.r))
            b = constant(np.zeros(2 * w.shape[1])) if self.b is None else _side(self.b, side)
            cell, bias = make_cell(r, _part(b, 0, 2), _part(b, 1, 2))
            states = [
                zeros if s is None else _side(move_axis(s, layout, 0), side) for s in self.states
            ]
            backwards = bool(side) or direction == "reverse"
            results.append(unroll(cell, matmul(x, w) + bias, states, backwards=backwards))
        y, *last = (_stacked(sides) for sides in zip(*results, strict=True))
        y = transpose(y, (2, 1, 0, 3) if layout else (1, 0, 2, 3))
        return [y, *(move_axis(state, 0, layout) for state in last)]


def _side(values: Value, side: int) -> Value:
    return reshape(narrow(values, 0, side), values.shape[1:])


def _stacked(sides: Sequence[Value]) -> Value:
    return concat([reshape(side, (1, *side.shape)) for side in sides], 0)


def _check_activations(given: Sequence[str], usual: list[str]) -> None:
    if given and list(given) not in (usual, usual * 2):
        raise CkError(f"its activations must be {', '.join(usual)}")


@operator("LSTM")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Ints = (),
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
    input_forget: bool = False,
) -> list[Value]:
    _check_activations(activations, ["Sigmoid", "Tanh", "Tanh"])
    if input_forget or peepholes is not None:
        raise CkError("it can have neither peepholes nor coupled input and forget gates")
    return _Recurrence(x, w, r, b, (initial_h, initial_c)).run(
        lambda r, first, second: (lstm_cell(r, "iofc"), first + second),
        direction,
        layout,
        sequence_lens,
    )


@operator("RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Ints = (),
    initial_h: Value | None = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
) -> list[Value]:
    _check_activations(activations, ["Tanh"])

    def make_cell(r: Value, first: Value, second: Value) -> tuple[Cell, Value]:
        return lambda inputs, old: [(inputs + _times(old[0], r)).apply("tanh")], first + second

    return _Recurrence(x, w, r, b, [initial_h]).run(make_cell, direction, layout, sequence_lens)


@operator("GRU")
def gru(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Ints = (),
    initial_h: Value | None = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
    linear_before_reset: bool = False,
) -> list[Value]:
    _check_activations(activations, ["Sigmoid", "Tanh"])

    def make_cell(r: Value, input_bias: Value, bias: Value) -> tuple[Cell, Value]:
        def cell(inputs: Value, states: Sequence[Value]) -> Sequence[Value]:
            (state,) = states
            gates = _times(state, r) + bias
            keep, reset = (sigmoid(_part(inputs, n, 3) + _part(gates, n, 3)) for n in (0, 1))
            if linear_before_reset:
                recalled = reset * _part(gates, 2, 3)
            else:
                recalled = matmul(reset * state, _part(r, 2, 3)) + _part(bias, 2, 3)
            new = (_part(inputs, 2, 3) + recalled).apply("tanh")
            return [new + keep * (state - new)]

        return cell, input_bias

    return _Recurrence(x, w, r, b, [initial_h]).run(make_cell, direction, layout, sequence_lens)
