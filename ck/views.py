"""What a result's ``view()`` may yield besides lines of text. The command line draws them."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """Rows of cells under their headers, for a result's view."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]


class Curve(NamedTuple):
    """A value over steps, as ``(step, value)`` points. Only a terminal shows it."""

    label: str
    points: Sequence[tuple[float, float]]
