"""A self-contained HTML page, and the blocks that fill it.

Every function here escapes the strings that it is given, and returns ``Markup``, which is not
escaped again. So blocks nest, and text stays text.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from markupsafe import Markup

from ck import as_text

_TEMPLATES = Path(__file__).parent / "templates"
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATES),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


@dataclass(frozen=True)
class Section:
    """A part of the page, placed by rising ``order``. One without blocks is left out.

    ``covers`` holds the ids of recordings that it presents whole, which the general tables omit.
    """

    title: str
    blocks: Sequence[str]
    note: str = ""
    order: int = 50
    covers: Collection[str] = ()


@dataclass(frozen=True)
class Cell:
    """A value in a table or a tile. A column sorts by ``key`` where its cells have one."""

    text: str = ""
    key: float | None = None
    detail: str = ""
    tooltip: str = ""
    tone: str = ""  # "good", "bad" or "note" makes a badge of the text
    link: str = ""

    @property
    def href(self) -> str:
        """The ``link`` if it is an http or https address. Any other could run a script."""
        return self.link if re.fullmatch(r"(?ai)https?://[^\s/]\S*", self.link) else ""

    @classmethod
    def of(cls, value: object) -> Cell:
        if isinstance(value, Cell):
            return value
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return cls(str(value), key=value)
        return cls(text(value))


def text(value: object) -> str:
    if isinstance(value, str):
        return value
    is_nested = isinstance(value, (dict, list))
    return json.dumps(value, ensure_ascii=False) if is_nested else as_text(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def render(title: str, sections: Iterable[Section], subtitle: str = "") -> bytes:
    """The page. Its policy lets it run its own script, and load nothing."""
    script = (_TEMPLATES / "sort.js").read_text("utf-8")
    html = _ENVIRONMENT.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        sections=sorted((each for each in sections if each.blocks), key=lambda each: each.order),
        style=Markup((_TEMPLATES / "style.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return html.encode("utf-8", "replace")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> Markup:
    """A table that sorts by any column. A row holds plain values or ``Cell``s."""
    cells = [[Cell.of(value) for value in row] for row in rows]
    numeric = [any(row[n].key is not None for row in cells) for n in range(len(columns))]
    detailed = [any(row[n].detail for row in cells) for n in range(len(columns))]
    return _block("table", columns, numeric, detailed, cells, caption)


def tiles(figures: Mapping[str, object]) -> Markup:
    """A few headline figures, in large type."""
    return _block("tiles", {name: Cell.of(value) for name, value in figures.items()})


def notice(message: str) -> Markup:
    """A reason to doubt what follows."""
    return Markup('<p class="notice">{}</p>').format(message)


def facts(values: Mapping[str, object]) -> Markup:
    return _block("facts", {name: text(value) for name, value in values.items()})


def folded(summary: str, *blocks: str, is_open: bool = False) -> Markup:
    return _block("folded", summary, blocks, is_open)


def listing(content: str) -> Markup:
    """Text whose lines and spaces matter."""
    return Markup("<pre>\n{}</pre>").format(content)


def figure(
    title: str, svg: Markup, legend: Mapping[str, str], note: str = "", wide: bool = False
) -> Markup:
    """A drawing with its caption. ``legend`` maps each label to a colour."""
    return _block("figure", title, svg, legend, note, wide)


def _block(name: str, *arguments: object) -> Markup:
    return Markup(getattr(_ENVIRONMENT.get_template("blocks.html").module, name)(*arguments))
