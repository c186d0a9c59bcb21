"""Actions that a repo's own module defines. A plugin knows how to read and run them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ck.actions.declare import ActionSpec
from ck.errors import CkError
from ck.names import Cid

if TYPE_CHECKING:
    from ck.context import Context
    from ck.store.entry import Entry

# Looking through a repo that was just pulled must run none of its code.
_ONLY_ON_REQUEST = ("list", "ls", "search", "validate")


class ModuleAction(NamedTuple):
    """An action of a repo's own module. ``run`` takes the address and the unchecked request."""

    name: str
    description: str
    run: Callable[[Cid, Mapping[str, Any]], object]

    def spec(self, module: str) -> ActionSpec:
        function = f"{__name__}:{run.__name__}"
        return ActionSpec([self.name], module, function, "", (), ["cid"], (), self.description, "")


def run(context: Context, action: ModuleAction, cid: Cid, request: Mapping[str, Any]) -> object:
    return action.run(cid, request)


def actions_of(context: Context, module: Entry) -> dict[str, ModuleAction]:
    found = context.plugins.collect("ck_module_actions", context=context, module=module)
    return {action.name: action for action in reversed(found)}


def choose(context: Context, module: Entry, name: str, insist: bool) -> ModuleAction | None:
    """The module's own action of a name. One that only reads is passed over unless ``insist``."""
    action = actions_of(context, module).get(name)
    if action and name in _ONLY_ON_REQUEST and not insist:
        context.store.warn(f"{module} has its own {name}, which runs only with --common_func=no")
        return None
    return action


def every_spec(context: Context) -> Iterator[ActionSpec]:
    for name in sorted({entry.name for entry in context.store.entries(Cid(module="module"))}):
        if module := context.store.own_module(name):
            try:
                yield from (action.spec(name) for action in actions_of(context, module).values())
            except CkError as error:
                context.store.warn(error.message)
