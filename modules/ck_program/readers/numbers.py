"""Reading the number that a metric's pattern has caught: all of it, or none."""

from __future__ import annotations

import contextlib
import math
import re
from collections import deque
from collections.abc import Iterator

from ck import CkError

_REACH = 200
_THOUSANDS = "'\u2019\u00a0\u202f"
_GROUP_START = re.compile(r"(?<!\\)\((?!\?[^P])")
_SEPARATOR = r"(?:\\s\*)?(?:,|\\\.|\[[,;][,; ]*\])(?:\\s\*| [*?])?"
_CLOCK = re.compile(r"(?<![\w.])\d+(:[0-5]\d)+(\.\d+)?(?!\d)")  # as in 1:02.50
_SPELLS_COLON = re.compile(r"(\\d[+*]?|\][+*]?):\(|\):")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# 1,234 alone could be a thousand or have a decimal comma.
_GROUPED = re.compile(
    rf"[-+]?[1-9]\d{{0,2}}((,\d{{3}})+\.\d+|(,\d{{3}}){{2,}}|([{_THOUSANDS}]\d{{3}})+(\.\d+)?)"
)


def picked_value(pick: str, found: Iterator[re.Match[str]]) -> int | float | str:
    """The value of one match, or of all of them combined, as a metric's ``pick`` says."""
    if pick in ("first", "last"):
        return captured_value(next(found) if pick == "first" else deque(found, 1)[0])
    total: float = 0
    count, least, most = 0, math.inf, -math.inf
    for value in map(captured_value, found):
        if isinstance(value, str):
            raise CkError(f"{pick} needs numbers, got {value!r:.80}")
        if math.isnan(value):
            return math.nan
        total, count, least, most = total + value, count + 1, min(least, value), max(most, value)
    return {"min": least, "max": most, "sum": total, "mean": total / count}[pick]


def captured_value(match: re.Match[str]) -> int | float | str:
    """The first group as a number, with any part of that number that the pattern left out.

    A group that is no number stays text.
    """
    group = 1 if match.re.groups else 0
    text = match[group] or ""
    if not re.fullmatch(rf"\s*[-+]?[.,]?\d[-+\d.,eE{_THOUSANDS}]*\s*", text):
        with contextlib.suppress(ValueError):
            return float(text)  # nan and inf
        return text
    caught, whole = text.strip().rstrip(".,"), _whole_number(match, group)
    # A comma outside the group may as well separate two fields.
    if _GROUPED.fullmatch(whole) and whole.count(",") == caught.count(","):
        whole = re.sub(f"[,{_THOUSANDS}]", "", whole)
    if _PLAIN.fullmatch(whole):
        return int(whole) if re.fullmatch(rf"[-+]?\d{{1,{_REACH}}}", whole) else float(whole)
    if whole.count(",") != 1 and not _PLAIN.fullmatch(caught):
        return text  # a version, a date or a list
    hint = "print it as 1234.5; if a comma separates two numbers, write it next to the group"
    raise CkError(f"cannot tell which number {whole!r} is", hint=hint)


def _whole_number(match: re.Match[str], group: int) -> str:
    """A comma or a point that the pattern spells out right beside the group ends a number."""
    pattern, text, (start, end) = match.re.pattern, match[group], match.span(group)
    head, *tail = _GROUP_START.split(pattern, maxsplit=1) if group else ("",)
    left = right = ""
    if not (text[0].isspace() or re.search(rf"{_SEPARATOR}$", head)):
        backwards = match.string[max(start - _REACH, 0) : start][::-1]
        exponent, digits = r"(\d*[-+]?[eE](?=\d))?", rf"([.,{_THOUSANDS}]?\d)*"
        point, minus = r"(\.(?![\w.]))?", r"([-\u2212](?![\w.-]))?"
        left = _start_of(backwards, exponent + digits + point + minus)[::-1]
    if not (text[-1].isspace() or re.match(rf"(?:[^()]|\([^()]*\))*\){_SEPARATOR}", "".join(tail))):
        rest = rf"([.,{_THOUSANDS}]?\d)*([eE][-+]?\d+)?"
        right = _start_of(match.string[end : end + _REACH], rest)
    if not _SPELLS_COLON.search(pattern):
        before, after = (
            match.string[max(start - _REACH, 0) : start],
            match.string[end : end + _REACH],
        )
        for clock in _CLOCK.finditer(before + text + after):
            if clock.start() <= len(before) < clock.end():
                return clock[0]
    return (left + text.strip() + right).rstrip(".,").replace("\u2212", "-")


def _start_of(text: str, pattern: str) -> str:
    return found[0] if (found := re.match(pattern, text)) else ""
