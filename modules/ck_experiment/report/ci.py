"""A verdict as CI wants it: Markdown for a pull request, and JUnit for a test report."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ck import CkError, write_atomically
from ck_experiment.analysis.verdicts import Comparison, PointComparison
from ck_experiment.records.points import Point, label, varying
from ck_experiment.statistics.summaries import Summary
from ck_experiment.statistics.units import percent, quantity

_LONGEST_MARKDOWN = 60_000  # GitHub takes 65,536 characters in a comment
_LONGEST_CELL = 300
_NOT_IN_XML = "[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]"


@dataclass(frozen=True)
class CiFiles:
    """The files to write for CI, whatever the verdict.

    Args (For CI):
        markdown: Write a table for a pull request to this file, worst first.
        junit: Write a JUnit report to this file, in which a regression is a failure.
    """

    markdown: Path | None = None
    junit: Path | None = None

    def __post_init__(self) -> None:
        for path in filter(None, (self.markdown, self.junit)):
            if path.is_dir():
                raise CkError(f"{path} is a folder, and a file is needed")
        if self.markdown and self.markdown == self.junit:
            raise CkError("--markdown and --junit name the same file")

    def write(
        self,
        comparison: Comparison | None,
        points: Sequence[Point] = (),
        problems: Sequence[str] = (),
    ) -> None:
        """Write a comparison, or else the ``points``. ``problems`` are why it cannot be trusted."""
        for path, make in ((self.markdown, _markdown), (self.junit, _junit)):
            if path:
                text = make(comparison, points, problems).encode(errors="replace")
                if path.exists() and not path.is_file():  # such as /dev/stdout
                    path.write_bytes(text)
                else:
                    write_atomically(path.resolve(), text)

    def write_failure(self, error: CkError) -> None:
        """Say that there is no verdict, so that no earlier file passes for one."""
        self.write(None, (), [str(error)])


def _markdown(
    comparison: Comparison | None, points: Sequence[Point], problems: Sequence[str]
) -> str:
    lines = [f"**Cannot judge:** {_text(problem)}\n" for problem in problems]
    if comparison:
        counts = Counter(change.outcome for change in comparison.points)
        tally = [f"{counts[k]} {k}" for k in ("worse", "unknown", "better", "same") if counts[k]]
        tally += [f"{len(comparison.unpaired)} not compared"] if comparison.unpaired else []
        lines += [f"### Benchmarks: {', '.join(tally)}\n"]
        headers = ["Case", "Result", "Old", "New", "Change", "95% interval", "Runs", "Verdict"]
        rows = list(_compared_rows(comparison))
    else:
        headers = ["Case", "Result", "Median", "95% interval", "Runs"]
        rows = list(_measured_rows(points))
    lines += [_row(headers), _row(["---"] * len(headers))] if rows else []
    room = _LONGEST_MARKDOWN - sum(map(len, lines))
    for index, row in enumerate(rows):
        if (room := room - len(line := _row(row)) - 1) < 0:
            lines.append(f"\n{len(rows) - index} more rows are left out.")
            break
        lines.append(line)
    if any(point.emulated for point in points):
        lines.append("\nEmulated timings say nothing of a device.")
    return "\n".join(lines) + "\n"


def _compared_rows(comparison: Comparison) -> Iterator[list[str]]:
    changes = sorted(comparison.points, key=PointComparison.rank)
    is_notable = [change.outcome in ("worse", "unknown") for change in changes]
    rows = []
    for change in changes:
        name, verdict = change.characteristic, change.outcome
        verdict = f"**{verdict}**" if verdict in ("worse", "unknown") else verdict
        has_cause = not change.conclusive or change.new is None
        rows.append(
            [
                _text(change.name or change.subject),
                _text(name),
                *(_value(name, value) for value in (change.old, change.new)),
                _percent(change.ratio),
                " to ".join(map(_percent, change.interval or ())),
                "{}+{}".format(*change.n),
                f"{verdict}: {_text(change.note)}" if has_cause else verdict,
            ]
        )
    unpaired = [[_text(p.name or p.subject), *[""] * 6, p.reason] for p in comparison.unpaired]
    yield from (*rows[: sum(is_notable)], *unpaired, *rows[sum(is_notable) :])


def _measured_rows(points: Sequence[Point]) -> Iterator[list[str]]:
    for name, point in sorted(_named(points), key=lambda item: not item[1].error):
        goal = point.recording.goal.name if point.recording.goal else ""
        if values := point.values(goal):
            summary = Summary.of(values)
            interval = " to ".join(_value(goal, end) for end in summary.ci95 or ())
            yield [_text(name), _text(goal), _value(goal, summary.median), interval, str(summary.n)]
        elif point.error:
            yield [_text(name), f"**failed**: {_text(point.cause)}", "", "", ""]


def _junit(comparison: Comparison | None, points: Sequence[Point], problems: Sequence[str]) -> str:
    from xml.etree import ElementTree

    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="ck")
    tests = [("ck", "verdict", "error", problem) for problem in problems]
    tests += _compared_tests(comparison) if comparison else _measured_tests(points)
    for subject, name, kind, message in (map(_in_xml, test) for test in tests):
        case = ElementTree.SubElement(suite, "testcase", classname=subject, name=name or subject)
        attributes = {} if kind == "system-out" else {"message": message.partition("\n")[0]}
        ElementTree.SubElement(case, kind, attributes).text = message
    kinds = Counter(kind for _, _, kind, _ in tests)
    counts = {"failures": kinds["failure"], "errors": kinds["error"], "skipped": kinds["skipped"]}
    for element in (root, suite):
        element.attrib |= {
            key: str(count) for key, count in {"tests": len(tests), **counts}.items()
        }
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _compared_tests(comparison: Comparison) -> Iterator[tuple[str, str, str, str]]:
    """Each pair's program, name, kind of element, and message."""
    pairs: dict[tuple[str, str], list[PointComparison]] = {}
    for change in sorted(comparison.points, key=PointComparison.rank):
        pairs.setdefault((change.subject, change.name), []).append(change)
    for (subject, name), changes in pairs.items():
        kind = {"worse": "failure", "unknown": "error"}.get(changes[0].outcome, "system-out")
        lines = [
            f"{c.characteristic} is {c.outcome}: {_value(c.characteristic, c.old)} -> "
            f"{_value(c.characteristic, c.new)} {_percent(c.ratio)} {c.note}".strip()
            for c in changes
        ]
        yield subject, name, kind, "\n".join(lines)
    for point in comparison.unpaired:
        yield point.subject, point.name, "error" if point.newly_failed else "skipped", point.reason


def _measured_tests(points: Sequence[Point]) -> Iterator[tuple[str, str, str, str]]:
    for name, point in _named(points):
        medians = (f"{key}: {_value(key, point.median(key))}" for key in point.characteristics)
        kind, message = (
            ("error", point.error) if point.error else ("system-out", "\n".join(medians))
        )
        yield point.recording.subject, name, kind, message


def _named(points: Sequence[Point]) -> Iterator[tuple[str, Point]]:
    keys, is_mixed = varying(list(points)), len({p.recording.subject for p in points}) > 1
    for point in points:
        others = label({k: v for k, v in point.params.items() if k in keys and v != point.case})
        name = f"{point.case} {others}".strip()
        program = point.recording.subject.partition(":")[2]
        yield (f"{program} {name}".strip() if is_mixed or not name else name), point


def _value(name: str, value: float | None) -> str:
    return "-" if value is None else quantity(name, value)


def _percent(ratio: float | None) -> str:
    return "" if ratio is None else percent(ratio - 1)


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: str) -> str:
    """Someone's text as code, in which a forge sees no markup, link or mention."""
    line = " ".join(re.sub(_NOT_IN_XML, " ", text).split())[:_LONGEST_CELL]
    if not re.search(r"[`|<>&\\]|\]\(", line):
        return f"`{line}`"
    escaped = re.sub(
        r"[`|<>&\\*\[\]~$@]|(?<![^\W_])_|_(?![^\W_])", lambda m: f"&#{ord(m[0])};", line
    )
    return f"<code>{escaped}</code>"


def _in_xml(text: str) -> str:
    return re.sub(_NOT_IN_XML, "\ufffd", text)
