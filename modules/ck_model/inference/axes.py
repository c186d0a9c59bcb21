"""Gives lengths to the axes that a model leaves open."""

from collections.abc import Iterator, Sequence

from ck import CkError, did_you_mean
from ck_model.data.columns import format_shape
from ck_model.data.preprocessing import CHANNEL_COUNTS, DEFAULT_SIDE
from ck_model.data.text import DEFAULT_LENGTH
from ck_model.engines.ports import Port
from ck_model.graph.values import Shape

USUAL_LENGTHS = {
    "batch_size": 1,
    "channels": 3,
    "size": DEFAULT_SIDE,
    "sequence_length": DEFAULT_LENGTH,
}
"""For each role that an axis may have. All but `channels` are also flags."""
ROLES_IN_NAMES = {"batch": "batch_size", "channel": "channels", "seq": "sequence_length"}


class Axes:
    """Axes of one name have one length, and the first length that an axis gets is kept."""

    def __init__(self, ports: Sequence[Port]) -> None:
        self._ports = ports
        self._lengths: dict[str, int] = {}

    def set_named(self, setting: str) -> None:
        """From `NAME=LENGTH`, where the name is the file's own or `INPUT.POSITION`."""
        name, _, length = (part.strip() for part in setting.rpartition("="))
        if not (name and length.isdecimal() and int(length) > 0):
            raise CkError(f"--axes takes NAME=LENGTH with a length from 1, not '{setting}'")
        keys: dict[str, str] = {}
        for port, at in self._open():
            keys |= dict.fromkeys((_key(port, at), f"{port.name}.{at}"), _key(port, at))
        if name not in keys:
            hint = did_you_mean(name, keys) or f"its inputs are {self}"
            raise CkError(f"--axes: the model has no open axis '{name}'", hint=hint)
        if self._lengths.setdefault(keys[name], int(length)) != int(length):
            raise CkError(f"--axes gives the axis '{keys[name]}' two lengths")

    def set_flag(self, role: str, length: int) -> None:
        if length < 1:
            raise CkError(f"--{role} must be at least 1, got {length}")
        self.fill(role, length)
        lengths = (
            found
            for port in self._ports
            for at, found in enumerate(self.known(port))
            if _role(port, at) == role
        )
        if length not in lengths:
            problem = f"--{role}={length} has no effect, since the model's inputs are {self}"
            raise CkError(problem, hint="leave it out, or name an open axis with --axes")

    def fill(self, role: str, length: int | None = None) -> None:
        """Set the open axes of one role, by default to the usual length."""
        for port, at in self._open():
            if _role(port, at) == role:
                self._lengths.setdefault(_key(port, at), length or USUAL_LENGTHS[role])

    def set_shape(self, port: Port, shape: Shape, source: str) -> None:
        known = self.known(port)
        for at, length in enumerate(shape[: len(known)]):
            if known[at] is None and length:
                self._lengths.setdefault(_key(port, at), length)
        if self.known(port) != shape:
            wanted, found = (format_shape(item) or "a scalar" for item in (known, shape))
            raise CkError(f"the model's input '{port.name}' is {wanted}, but {source} is {found}")

    def known(self, port: Port) -> tuple[int | None, ...]:
        return tuple(
            axis if isinstance(axis, int) else self._lengths.get(_key(port, at))
            for at, axis in enumerate(port.axes)
        )

    def shapes(self) -> list[Shape]:
        """With the usual length for each axis that is still open."""
        for role in USUAL_LENGTHS:
            self.fill(role)
        return [tuple(length or 0 for length in self.known(port)) for port in self._ports]

    def __str__(self) -> str:
        def described(port: Port) -> str:
            axes = (str(length or _key(port, at)) for at, length in enumerate(self.known(port)))
            return f"{port.name}[{', '.join(axes)}]"

        return ", ".join(map(described, self._ports))

    def _open(self) -> Iterator[tuple[Port, int]]:
        for port in self._ports:
            yield from ((port, at) for at, axis in enumerate(port.axes) if isinstance(axis, str))


def _key(port: Port, at: int) -> str:
    return str(port.axes[at] or f"{port.name}.{at}")


def _role(port: Port, at: int) -> str:
    """What its name says, or else its position."""
    for word, role in ROLES_IN_NAMES.items():
        if word in str(port.axes[at]).lower():
            return role
    if at == 0:
        return "batch_size"
    if len(port.axes) != 4:
        return "sequence_length"
    are_last = port.axes[1] not in CHANNEL_COUNTS and port.axes[3] in CHANNEL_COUNTS
    return "channels" if at == (3 if are_last else 1) else "size"
