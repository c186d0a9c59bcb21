"""Checking a workflow without running it, and listing its commands for a dry run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ck import Cid, CkError, Context, Entry, NotFound, as_text
from ck_workflow.commands import ADDRESS, command_line
from ck_workflow.definition import Workflow, problem
from ck_workflow.limits import OverLimit
from ck_workflow.pending import Pending, result_of
from ck_workflow.results import StepReport
from ck_workflow.walk import Place, Walk

_ROUTING = (*ADDRESS, "common_func")


class Check(Walk):
    def __init__(self, context: Context, workflow: Workflow, given: Mapping[str, Any]) -> None:
        super().__init__(context)
        self.steps: list[StepReport] = []
        self._problems: dict[object, str] = {}
        self._missing_entries: dict[str, str] = {}
        self._workflows: dict[str, Workflow] = {}
        self._option_faults: dict[str, CkError | None] = {}
        self._may_have_new_modules = False
        try:
            self.enter(workflow, given, Place())
        except OverLimit as error:
            self._problems[None] = problem(workflow.entry.name, error)

    @property
    def problems(self) -> list[str]:
        return list(self._problems.values())

    @property
    def missing_entries(self) -> list[str]:
        """The entries that are missing now, but that an earlier step may create."""
        return list(self._missing_entries.values())

    def fail(self, place: Place, error: CkError) -> None:
        message = problem(f"step {place}", error) if place.step else error.message
        # The combinations of a matrix mostly share a fault, and once is enough to hear it.
        self._problems.setdefault((place.step, error.message), message)

    def called(self, entry: Entry) -> Workflow:
        if entry.folder not in self._workflows:
            self._workflows[entry.folder] = Workflow(entry)
        return self._workflows[entry.folder]

    def perform(self, place: Place, request: dict[str, Any]) -> Any:
        result = Pending()
        with self.catching(place):
            if addresses := self._addresses(place, request):
                address, faults = self._best_fit(addresses, request)
                for fault in faults.values():
                    self.fail(place, fault)
                call = self.context.check(address)
                is_call = self.is_workflow_call(address)
                if is_call and call.cid.entry:
                    return self._call(place, address, request, faults)
                if len(addresses) == 1 and not is_call:
                    result = result_of(call.function)
                # A workflow that cannot be read yet might do anything.
                self._may_have_new_modules |= is_call or call.cid.module in ("repo", "module")
        shown = {key: value for key, value in request.items() if value is not None}
        self.steps.append(StepReport(str(place), command_line(shown), "planned"))
        return result

    def _addresses(self, place: Place, request: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The action with as much of its address as is known, for each module that it may name."""
        address = {key: _known(request[key]) for key in _ROUTING if key in request}
        if isinstance(request.get("module_uoa"), Pending):
            return []
        if isinstance(cid := request.get("cid"), Pending):
            modules = self._possible_modules(request["action"], cid.text)
            return [{**address, "cid": module} for module in modules]
        try:
            self.context.check(address)
            return [address]
        except NotFound as error:
            without_entry = Cid.parse(as_text(cid))._replace(entry="")
            address |= {"cid": str(without_entry), "data_uoa": None}
            is_entry = self._exists(without_entry)
            if not (self.steps if is_entry else self._may_have_new_modules):
                self.fail(place, error)
            else:
                self._missing_entries.setdefault(error.message, problem(f"step {place}", error))
            return [address] if is_entry else []

    def _possible_modules(self, action: str, text: str) -> list[str]:
        module = text.split(":")[-2] if ":" in text else "$#"
        if "$#" not in module:
            is_awaited = self._may_have_new_modules and not self._exists(Cid(module=module))
            return [] if is_awaited else [module]
        specs = [spec for spec in self.context.plugins.actions if action in spec.names]
        return [spec.module for spec in specs] or [""]

    def _exists(self, cid: Cid) -> bool:
        """Whether the repo and the module are there."""
        try:
            return any(self.context.store.places(cid))
        except NotFound:
            return False

    def _best_fit(
        self, addresses: list[dict[str, Any]], request: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, CkError]]:
        fits = [(address, self._faults(address, request)) for address in addresses]
        return min(fits, key=lambda fit: ("" in fit[1], len(fit[1])))

    def _faults(self, address: dict[str, Any], request: Mapping[str, Any]) -> dict[str, CkError]:
        """The errors by option. Each is checked alone, so that one fault hides no other."""
        try:
            call = self.context.check(address)
        except CkError as error:
            return {"": error}
        entry_is_unknown = call.spec.parameters and not call.cid.entry
        own = call.spec.options.keys() - {"params"}
        faults = {}
        for key, value in request.items():
            may_be_parameter = key.partition(".")[0].replace("-", "_") not in own
            if key in _ROUTING or (entry_is_unknown and may_be_parameter):
                continue
            if fault := self._option_fault(address, key, _known(value)):
                faults[key] = fault
        return faults

    def _option_fault(self, address: dict[str, Any], key: str, value: Any) -> CkError | None:
        """The error in one option, if any. Cached, since a matrix repeats most options."""
        question = repr((address, key, type(value), value))
        if question not in self._option_faults:
            try:
                self.context.check({**address, key: value})
                self._option_faults[question] = None
            except CkError as error:
                self._option_faults[question] = error
        return self._option_faults[question]

    def _call(
        self,
        place: Place,
        address: dict[str, Any],
        request: Mapping[str, Any],
        faults: Mapping[str, CkError],
    ) -> Any:
        sound = {key: _known(value) for key, value in request.items() if key not in faults}
        call = self.context.check({**sound, **address})
        params = call.options.get("params", {})
        nested = request.get("params")
        for key, value in (*request.items(), *(nested.items() if isinstance(nested, dict) else ())):
            if key in faults or _known(value) != value:
                params[key.removeprefix("params.").replace("-", "_")] = Pending(text=str(value))
        return self.call_workflow(place, call.cid, {**call.options, "params": params})


def _known(value: Any) -> Any:
    """``value`` with ``None``, which every option accepts, for the parts that are pending."""
    if isinstance(value, list):
        return [_known(item) for item in value]
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items()}
    return None if isinstance(value, Pending) else value


def problems_of(context: Context, entry: Entry) -> list[str]:
    """A workflow's problems for ``ck validate``, with unset parameters left pending."""
    workflow = Workflow(entry)
    unset = (each.name for each in workflow.parameters if each.value({}) is None)
    return Check(context, workflow, {name: Pending(text=f"$#{name}#$") for name in unset}).problems
