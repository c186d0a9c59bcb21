"""Reading ``workflow.yaml``. A fault is noted and reading goes on, so that all are reported."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ck import CkError, Entry, did_you_mean, parse_command, read_document
from ck_workflow.limits import MAX_STEPS, too_many_steps
from ck_workflow.parameters import Parameter
from ck_workflow.placeholders import PLACEHOLDER

FILE_NAME = "workflow.yaml"

_WORKFLOW_KEYS = {"description": str, "params": dict, "steps": list}
_COMMAND_KEYS = {"run": str, "action": str, "cid": str, "options": dict}
_STEP_KEYS = {"name": str, "matrix": dict, "steps": list, **_COMMAND_KEYS}
_TYPE_WORDS: dict[type, str] = {str: "text", dict: "keys with values", list: "a list"}
_WHOLE_COMMAND_OPTIONS = ("out", "out_file", "quiet", "debug", "help", "each")
_STEP_NAME = re.compile(r"[^\W\d][\w-]*")


@dataclass(frozen=True, eq=False)
class Step:
    """A command's ``request``, or a group's ``steps``. One that could not be read has neither."""

    title: str
    name: str = ""
    matrix: Mapping[str, Any] = field(default_factory=dict)
    request: Mapping[str, Any] | None = None
    steps: list[Step] | None = None


class Workflow:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.problems: list[str] = []
        self.step_names: set[str] = set()
        self._step_count = 0
        document = self._fields(read_document(entry.path / FILE_NAME), _WORKFLOW_KEYS, FILE_NAME)
        declared = document.get("params", {})
        self.parameter_names = list(declared)
        self.parameters = list(self._parameters(declared))
        self.steps = self._steps(document.get("steps", []), "")

    def _parameters(self, declared: Mapping[str, Any]) -> Iterator[Parameter]:
        for name, declaration in declared.items():
            with self._collecting_problems(f"parameter {name}"):
                _check_variable(name)
                yield Parameter.declare(name, declaration)

    def _steps(self, items: list[Any], group: str) -> list[Step]:
        if not items:
            self.problems.append(f"{f'step {group}' if group else FILE_NAME}: there are no steps")
        self._step_count += len(items)
        if self._step_count > MAX_STEPS:
            raise too_many_steps()
        steps: dict[str, Step] = {}
        for number, item in enumerate(items, 1):
            step = self._step(item, str(number), group)
            if step.title in steps:
                self.problems.append(f"step {_within(group, step.title)}: the name is used twice")
            steps[str(number) if step.title in steps else step.title] = step
        return list(steps.values())

    def _step(self, item: Any, number: str, group: str) -> Step:
        item = item if isinstance(item, dict) else {"run": item}
        name = item["name"] if isinstance(item.get("name"), str) else ""
        title = name if _STEP_NAME.fullmatch(name) else number
        place = f"step {_within(group, title)}"
        if name and name != title:
            rule = "a name is a letter followed by letters, digits, _ and -"
            self.problems.append(f"{place}: {rule}, got {name!r:.200}")
        self.step_names.add(name)
        fields = self._fields(item, _STEP_KEYS, place)
        matrix = fields.get("matrix", {})
        for variable, values in matrix.items():
            with self._collecting_problems(place):
                _check_variable(variable)
                if values == []:
                    raise CkError(f"the matrix gives {variable} no values")
        if "steps" in fields:
            if fields.keys() & _COMMAND_KEYS:
                self.problems.append(f"{place}: a step has either steps or a command, not both")
            inner = self._steps(fields["steps"], _within(group, title))
            return Step(title, name, matrix, steps=inner)
        with self._collecting_problems(place):
            return Step(title, name, matrix, request=_request(fields))
        return Step(title, name, matrix)

    def _fields(
        self, item: Mapping[str, Any], types: Mapping[str, type], place: str
    ) -> dict[str, Any]:
        """The keys that are known and have a value of the right type."""
        fields = {}
        for key, value in item.items():
            with self._collecting_problems(place):
                if key not in types:
                    hint = did_you_mean(key, types) or f"the keys are: {', '.join(types)}"
                    raise CkError(f"unknown key {key:.200}", hint=hint)
                if isinstance(value, types[key]):
                    fields[key] = value
                elif value is not None:
                    raise CkError(f"{key} must be {_TYPE_WORDS[types[key]]}, got {value!r:.200}")
        return fields

    @contextlib.contextmanager
    def _collecting_problems(self, place: str) -> Iterator[None]:
        try:
            yield
        except CkError as error:
            self.problems.append(problem(place, error))


def problem(place: str, error: CkError) -> str:
    return f"{place}: {error.message}" + (f" ({error.hint})" if error.hint else "")


def _within(group: str, title: str) -> str:
    return f"{group}/{title}" if group else title


def _check_variable(name: str) -> None:
    if not name.isidentifier():
        raise CkError(f"{name!r:.200} is not a name of letters, digits and _")


def _request(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Parse and check a step's command. Words are split before placeholders are filled."""
    request = parse_command(fields.get("run", ""))
    for key in ("action", "cid"):
        if key in fields and request.setdefault(key, fields[key]) != fields[key]:
            raise CkError(f"{key} is given twice, since run holds one too")
    request |= fields.get("options", {})
    if not request.get("action"):
        raise CkError("there is nothing to do", hint="give it run, action or steps")
    for key in ("cids", "unparsed"):
        if not isinstance(request.get(key, []), (list, str) if key == "unparsed" else list):
            raise CkError(f"{key} must be a list")
    for word in (str(request["action"]), *request):
        if PLACEHOLDER.search(word):
            raise CkError(f"{word}: a placeholder cannot name an action or an option")
    for key in _WHOLE_COMMAND_OPTIONS:
        if key in request:
            raise CkError(f"--{key} is for a whole command, not for a step")
    return request
