"""Predicts how long one step takes under a placement.

A tensor goes to a device at most once, and from one accelerator to another through main memory.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Literal, NamedTuple

from ck_placement.problem import Dispatch, Placement, Problem, Tensor

_RUN = -1
"""In an event, stands in for the device that an upload goes to."""


class Span(NamedTuple):
    """An operation or a copy on the timeline.

    A copy's ``node`` made the tensor, or is the first to read an input of the step. Its ``device``
    is the accelerator.
    """

    kind: Literal["run", "upload", "download"]
    node: int
    device: int
    start: float
    end: float


class Simulator:
    """Predicts the step time of any number of placements of one problem."""

    def __init__(self, problem: Problem) -> None:
        dispatch = problem.dispatch
        self._group_of = problem.group_of
        self._model = _OneThread(problem, dispatch) if dispatch else _Queues(problem)

    def step_time(self, placement: Placement) -> float:
        return self._model.play([placement[group] for group in self._group_of], None)

    def timeline(self, placement: Placement) -> list[Span]:
        """Every operation and copy, in the order in which they start."""
        spans: list[Span] = []
        self._model.play([placement[group] for group in self._group_of], spans)
        return sorted(spans, key=lambda span: span.start)


class _Queues:
    """Each device, and each direction of an accelerator's link, serves one thing at a time:
    whichever was ready first, and of those the earliest in the problem.

    Searches spend nearly all their time in ``play``, which is why it calls no methods.
    """

    def __init__(self, problem: Problem) -> None:
        self._is_host = [device.is_host for device in problem.devices]
        self._times = [node.times for node in problem.nodes]
        self._tensors = problem.tensors
        self._made: list[list[tuple[int, Tensor]]] = [[] for _ in problem.nodes]
        self._input_counts = [0] * len(problem.nodes)
        for index, tensor in enumerate(problem.tensors):
            self._made[tensor.producer].append((index, tensor))
            for consumer in tensor.consumers:
                self._input_counts[consumer] += 1
        self._sources = [(0.0, _RUN, n) for n, count in enumerate(self._input_counts) if not count]

    def play(self, where: list[int], spans: list[Span] | None) -> float:
        is_host, times, made = self._is_host, self._times, self._made
        free, upload_free, download_free = ([0.0] * len(is_host) for _ in range(3))
        missing, ready, events = self._input_counts[:], [0.0] * len(where), self._sources[:]

        def deliver(node: int, time: float) -> None:
            if time > ready[node]:
                ready[node] = time
            missing[node] -= 1
            if not missing[node]:
                heappush(events, (ready[node], _RUN, node))

        while events:
            time, target, subject = heappop(events)
            if target != _RUN:
                tensor = self._tensors[subject]
                start = max(time, upload_free[target])
                end = upload_free[target] = start + tensor.copy_times[target]
                if spans is not None:
                    spans.append(Span("upload", tensor.producer, target, start, end))
                for consumer in tensor.consumers:
                    if where[consumer] == target:
                        deliver(consumer, end)
                continue
            device = where[subject]
            start = time if time > free[device] else free[device]
            end = free[device] = start + times[subject][device]
            if spans is not None:
                spans.append(Span("run", subject, device, start, end))
            for index, tensor in made[subject]:
                in_memory, sent = end if is_host[device] else None, 0
                for consumer in tensor.consumers:
                    target = where[consumer]
                    if target == device:
                        deliver(consumer, end)
                        continue
                    if in_memory is None:
                        start = max(end, download_free[device])
                        in_memory = download_free[device] = start + tensor.copy_times[device]
                        if spans is not None:
                            spans.append(Span("download", subject, device, start, in_memory))
                    if is_host[target]:
                        deliver(consumer, in_memory)
                    elif not sent >> target & 1:
                        sent |= 1 << target
                        heappush(events, (in_memory, target, index))
        return max(free)


class _OneThread:
    """The thread runs a host's nodes itself, and only queues an accelerator's. A copy is made
    when a node needs it, and holds the thread up until the accelerator's queue has drained.
    """

    def __init__(self, problem: Problem, dispatch: Dispatch) -> None:
        self._dispatch = dispatch
        self._is_host = [device.is_host for device in problem.devices]
        self._times = [node.times for node in problem.nodes]
        self._tensors = [*dispatch.inputs, *problem.tensors]
        self._read: list[list[int]] = [[] for _ in problem.nodes]
        for index, tensor in enumerate(self._tensors):
            for consumer in tensor.consumers:
                self._read[consumer].append(index)

    def play(self, where: list[int], spans: list[Span] | None) -> float:
        dispatch, is_host, input_count = self._dispatch, self._is_host, len(self._dispatch.inputs)
        clock, free = dispatch.setup_time, [0.0] * len(is_host)
        downloaded: set[int] = set()
        uploaded: set[tuple[int, int]] = set()

        def copy(kind: Literal["upload", "download"], tensor: Tensor, node: int, at: int) -> float:
            start = max(clock, free[at])
            free[at] = start + tensor.copy_times[at]
            if spans is not None:
                spans.append(Span(kind, node, at, start, free[at]))
            return free[at]

        for node, device in enumerate(where):
            for index in self._read[node]:
                tensor, origin = self._tensors[index], node
                if index >= input_count:
                    origin = tensor.producer
                    if where[origin] == device:
                        continue
                    if not is_host[where[origin]] and index not in downloaded:
                        downloaded.add(index)
                        clock = copy("download", tensor, origin, where[origin])
                if not is_host[device] and (index, device) not in uploaded:
                    uploaded.add((index, device))
                    clock = copy("upload", tensor, origin, device)
            start = max(clock, free[device])
            end = free[device] = start + self._times[node][device]
            clock = end if is_host[device] else clock + dispatch.launch_times[node][device]
            if spans is not None:
                spans.append(Span("run", node, device, start, end))
        for tensor in dispatch.outputs:
            if not is_host[where[tensor.producer]]:
                clock = copy("download", tensor, tensor.producer, where[tensor.producer])
        return max(clock, *free)
