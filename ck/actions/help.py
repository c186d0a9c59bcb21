"""Help text, made from the same descriptions that check the flags."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ck.actions import defined
from ck.actions.declare import ActionSpec, Option
from ck.actions.dispatch import KERNEL_KEYS, candidates, entry_parameters, own_module, select
from ck.context import Context
from ck.names import Cid
from ck.values import as_text

_WIDTH = 96
_COLUMN = 30
_VALUES = {
    "flag": "",
    "integer": "=N",
    "number": "=X",
    "text": "=TEXT",
    "path": "=PATH",
    "list": "=A,B",
    "variables": ".NAME=VALUE",
    "object": ".KEY=VALUE",
}
_EVERYWHERE = "Every action also takes --out=json|yaml, --quiet, --debug and --help."


class Help(NamedTuple):
    help: str

    def view(self) -> Iterator[str]:
        yield self.help


def explain(context: Context, name: str, cid: Cid) -> Help:
    """An overview, or the page of each action that the name and address could mean."""
    if not name or name == "help":
        return Help("\n".join(_overview(context.plugins.actions)))
    if pages := [page(spec) for spec in _defined(context, name, cid)]:
        return Help("\n\n".join(pages))
    if cid.module:
        spec, cid = select(context, name, cid)
        pages = [page(spec, entry_parameters(context, spec, cid).values())]
    else:
        pages = [page(spec) for _, spec in sorted(candidates(context, name).items())]
    return Help("\n\n".join([*pages, _EVERYWHERE]))


def _defined(context: Context, name: str, cid: Cid) -> list[ActionSpec]:
    """The actions of repos' own modules that are meant. ``ck help MODULE`` means all of its."""
    if module := own_module(context, cid):
        action = defined.actions_of(context, module).get(name)
        return [action.spec(module.name)] if action else []
    if cid.module or any(name in spec.names for spec in context.plugins.actions):
        return []
    return [spec for spec in defined.every_spec(context) if name in (*spec.names, spec.module)]


def page(spec: ActionSpec, parameters: Iterable[Option] = ()) -> str:
    parts = [f"Usage: {usage(spec)}", spec.description]
    if aliases := spec.names[1:]:
        parts.append(f"Also called: {', '.join(aliases)}")
    taken = {*spec.options, *spec.reserved, *KERNEL_KEYS}
    parameters = [p._replace(name=f"params.{p.name}") if p.name in taken else p for p in parameters]
    for title, options in (("Parameters", parameters), ("Options", spec.options.values())):
        if lines := [_row(flag(option), describe(option)) for option in options]:
            parts.append("\n".join([f"{title}:", *lines]))
    if spec.example:
        parts.append(f"Example:\n{textwrap.indent(spec.example, '  ')}")
    return "\n\n".join(parts)


def usage(spec: ActionSpec) -> str:
    words = ["ck", spec.names[0]]
    for name in spec.positionals:
        if name == "cid":
            words.append(f"[REPO:]{spec.module or 'MODULE'}[:ENTRY]")
        else:
            words.append(f"[{name[1:].upper()}...]" if name[0] == "*" else name.upper())
    if spec.module and "cid" not in spec.positionals:
        words.insert(2, spec.module)
    return " ".join([*words, "[options]"] if spec.option_fields else words)


def flag(option: Option) -> str:
    if option.name == "unparsed":
        return "-- WORD..."
    value = f"={'|'.join(option.choices)}" if option.choices else _VALUES[option.kind]
    return f"--{option.name}{value}"


def describe(option: Option) -> str:
    if option.default in (None, "") or option.default is False:
        return option.help
    return f"{option.help} (default: {as_text(option.default)})".lstrip()


def _overview(actions: list[ActionSpec]) -> Iterator[str]:
    yield "Usage: ck ACTION [REPO:]MODULE[:ENTRY] [--option=value ...]"
    for module in sorted({spec.module for spec in actions}):
        yield f"\n{module or 'General'}:"
        for spec in actions:
            if spec.module == module:
                yield _row(spec.title, spec.summary)
    yield f"\n{_EVERYWHERE}\nStart with: ck run program:train-bench"


def _row(term: str, text: str) -> str:
    indent = " " * _COLUMN
    body = textwrap.fill(text, _WIDTH, initial_indent=indent, subsequent_indent=indent)
    if len(term) + 4 > _COLUMN:
        return f"  {term}\n{body}".rstrip()
    return f"  {term:<{_COLUMN - 2}}{body.lstrip()}".rstrip()
