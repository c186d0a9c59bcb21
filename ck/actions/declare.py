"""The ``@action`` marker, and the plain-data description that is derived from a marked function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


class Option(NamedTuple):
    """One flag. ``kind`` names its converter in ``ck.actions.options``."""

    name: str
    kind: str
    help: str = ""
    default: Any = None
    choices: Sequence[str] = ()


class Group(NamedTuple):
    """Flags that reach an action as one ``argument``, of the class that ``reference`` names."""

    argument: str
    reference: str
    field_by_flag: dict[str, str]


class ActionSpec(NamedTuple):
    """An action as plain data, so that dispatch, help and completion need not import it."""

    names: Sequence[str]
    module: str
    function: str
    parameters: str
    reserved: Sequence[str]
    positionals: Sequence[str]
    option_fields: Sequence[Sequence[Any]]
    description: str
    example: str
    group_fields: Sequence[Sequence[Any]] = ()
    headings: Sequence[tuple[str, Sequence[str]]] = ()
    featured: int = 0
    yielding: Sequence[str] = ()
    each: bool = False

    @property
    def groups(self) -> list[Group]:
        return [Group(*fields) for fields in self.group_fields]

    @property
    def options(self) -> dict[str, Option]:
        return {fields[0]: Option(*fields) for fields in self.option_fields}

    @property
    def sections(self) -> dict[str, list[Option]]:
        """The options by the heading that help shows them under, in its order."""
        options = self.options
        return {heading: [options[name] for name in names] for heading, names in self.headings}

    @property
    def title(self) -> str:
        return f"ck {self.names[0]} {self.module}".rstrip()

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]


def action(
    name: str,
    *aliases: str,
    module: str = "",
    parameters: Callable[..., Sequence[Option]] | None = None,
    reserved: Sequence[str] = (),
    featured: int = 0,
    yielding: Sequence[str] = (),
    each: bool = False,
) -> Callable[[Function], Function]:
    """Mark ``function(context, cid, *, options...)`` as the command ``ck NAME MODULE``.

    Keyword-only arguments become flags, documented by the docstring's ``Args:`` section. A
    flag that is a Python keyword takes a final underscore: ``import_`` is ``--import``.
    Without ``module`` the action serves every module that has none of the same name.

    An argument whose type is a named tuple or a dataclass is a group of flags, which actions
    can share: one for each field that the class's own ``Args:`` describes. The action's may
    reword any. ``Annotated[str, "flag"]`` gives a field a flag of another name.

    ``parameters(context, cid)`` lists the flags that an entry itself declares. They appear in
    ``--help``, and their values reach the function in its ``params`` argument. One that is named
    like an option, or like a ``reserved`` future option, is set only by ``--params.NAME``.
    The ``yielding`` options give their name up to such a parameter, and are then ``--ck.NAME``.

    With ``each``, the action runs once for each entry that a pattern matches, and without an
    address for each of the project's.

    ``--help`` shows the action's own options first, then each group's under a heading made from
    the name of the class that describes them. A section written ``Args (Heading):`` sets the
    heading; such a section of the action's own comes last.

    ``featured`` is the action's place, from 1, among those that ``ck --help`` leads with.
    """

    def mark(function: Function) -> Function:
        vars(function)["ck_action"] = (name, *aliases), module, parameters, reserved, featured
        vars(function)["ck_traits"] = {"yielding": yielding, "each": each}
        return function

    return mark
