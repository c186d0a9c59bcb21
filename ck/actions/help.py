"""Help text, made from the same descriptions that check the flags."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ck.actions import module_actions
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


def overview(actions: list[ActionSpec], in_full: bool) -> Help:
    """The featured actions and the names of the rest, or ``in_full`` a line on every one."""
    lines = ["Usage: ck ACTION [REPO:]MODULE[:ENTRY] [--option=value ...]"]
    lines += _every_action(actions) if in_full else _featured_actions(actions)
    return Help("\n".join([*lines, _EVERYWHERE, "Start with: ck run program:train-bench"]))


def explain(context: Context, name: str, cid: Cid) -> Help:
    """The page of each action that the name and address could mean."""
    if pages := [page(spec) for spec in _module_specs(context, name, cid)]:
        return Help("\n\n".join(pages))
    if cid.module:
        spec, cid = select(context, name, cid)
        pages = [page(spec, entry_parameters(context, spec, cid).values())]
    else:
        pages = [page(spec) for _, spec in sorted(candidates(context, name).items())]
    return Help("\n\n".join([*pages, _EVERYWHERE]))


def _module_specs(context: Context, name: str, cid: Cid) -> list[ActionSpec]:
    """The actions of repos' own modules that are meant. ``ck help MODULE`` means all of its."""
    if module := own_module(context, cid):
        action = module_actions.actions_of(context, module).get(name)
        return [action.spec(module.name)] if action else []
    if cid.module or any(name in spec.names for spec in context.plugins.actions):
        return []
    specs = module_actions.every_spec(context)
    return [spec for spec in specs if name in (*spec.names, spec.module)]


def page(spec: ActionSpec, parameters: Iterable[Option] = ()) -> str:
    parts = [f"Usage: {usage(spec)}", spec.description]
    if aliases := spec.names[1:]:
        parts.append(f"Also called: {', '.join(aliases)}")
    taken = {*spec.options, *spec.reserved, *KERNEL_KEYS}.difference(spec.yielding)
    parameters = [p._replace(name=f"params.{p.name}") if p.name in taken else p for p in parameters]
    yielded = {p.name for p in parameters}
    sections = {
        title: [o._replace(name=f"ck.{o.name}") if o.name in yielded else o for o in options]
        for title, options in spec.sections.items()
    }
    for title, options in (("Parameters", parameters), *sections.items()):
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


def _featured_actions(actions: list[ActionSpec]) -> Iterator[str]:
    featured = sorted((spec for spec in actions if spec.featured), key=lambda spec: spec.featured)
    yield ""
    column = max((len(spec.title) for spec in featured), default=0) + 4
    yield from (_row(spec.title, spec.summary, column) for spec in featured)
    yield "\nThe other actions, by module (ck help --all describes them):"
    others = [spec for spec in actions if not spec.featured]
    for module in sorted({spec.module for spec in others}):
        names = ", ".join(spec.names[0] for spec in others if spec.module == module)
        yield textwrap.fill(f"  {module or 'General'}: {names}", _WIDTH, subsequent_indent="    ")
    yield ""


def _every_action(actions: list[ActionSpec]) -> Iterator[str]:
    for module in sorted({spec.module for spec in actions}):
        yield f"\n{module or 'General'}:"
        yield from (_row(spec.title, spec.summary) for spec in actions if spec.module == module)
    yield ""


def _row(term: str, text: str, column: int = _COLUMN) -> str:
    indent = " " * column
    body = textwrap.fill(text, _WIDTH, initial_indent=indent, subsequent_indent=indent)
    if len(term) + 4 > column:
        return f"  {term}\n{body}".rstrip()
    return f"  {term:<{column - 2}}{body.lstrip()}".rstrip()
