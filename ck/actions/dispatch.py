"""From a request, in CK 2's dictionary form, to the call of one action."""

import contextlib
from collections.abc import Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any, NamedTuple

from ck.actions.declare import ActionSpec, Option
from ck.actions.options import SHORT_FLAGS, Switch, bind
from ck.context import Context
from ck.errors import CkError, NotFound, did_you_mean
from ck.names import Cid, is_pattern
from ck.plugins import load_reference
from ck.store.entry import Entry
from ck.store.repo import PROJECT_FILE
from ck.values import as_flag, as_text

_ADDRESS_KEYS = ("repo_uoa", "module_uoa", "data_uoa")
_ROUTING_KEYS = ("action", "cid", "cids", "common_func", "help", *_ADDRESS_KEYS)
OUTPUT_KEYS = ("out", "out_file", "quiet", "debug")
KERNEL_KEYS = (*_ROUTING_KEYS, *OUTPUT_KEYS, "each")


class Call(NamedTuple):
    """A request that its action accepts, with its options converted to their types."""

    spec: ActionSpec
    cid: Cid
    positionals: list[object]
    options: dict[str, Any]

    @property
    def function(self) -> Any:
        return load_reference(self.spec.function)

    def keyword_arguments(self) -> dict[str, Any]:
        """The options as the function takes them: those of a group as one object."""
        loose, grouped = dict(self.options), {}
        for argument, reference, field_by_flag in self.spec.groups:
            fields = {
                field: loose.pop(flag) for flag, field in field_by_flag.items() if flag in loose
            }
            grouped[argument] = load_reference(reference)(**fields)
        return {f"{key}_" if iskeyword(key) else key: loose[key] for key in loose} | grouped


def dispatch(context: Context, request: Mapping[str, Any]) -> Any:
    """Run the action that a request names, or explain it if the request asks for help."""
    name = as_text(request.get("action"))
    if name == "help":  # the action to explain stands where the address usually does
        topic, address = as_text(request.get("cid")), next(iter(request.get("cids") or ()), "")
        return _explain(context, topic, _address(context, {"cid": address}), request)
    if name and "each" in request and "help" not in request:
        from ck.actions.each import for_each

        return for_each(context, request)
    cid = _address(context, request)
    request = _spell_out_flags(context, name, cid, request)
    if not name or "help" in request:
        return _explain(context, name, cid, request)
    taking_each = [spec for spec in context.plugins.actions if spec.each and name in spec.names]
    module = next((spec.module for spec in taking_each if cid.module in ("", spec.module)), "")
    if module and not cid.entry and request.get("unparsed"):
        cid = cid._replace(module=module)
    elif module and (addresses := _meant_addresses(context, cid._replace(module=module))):
        from ck.actions.each import for_each

        rest = {key: value for key, value in request.items() if key not in _ADDRESS_KEYS}
        if addresses[1:]:
            return for_each(context, {**rest, "each": addresses})
        return dispatch(context, {**rest, "cid": addresses[0]})
    call = _bind_request(context, name, cid, request)
    return call.function(context, *call.positionals, **call.keyword_arguments())


def check(context: Context, request: Mapping[str, Any]) -> Call:
    """Raise what ``dispatch`` would raise ahead of the action and its groups, and run nothing.

    An action that takes its entry's parameters needs that entry, so its absence is raised too.
    """
    name, cid = as_text(request.get("action")), _address(context, request)
    call = _bind_request(context, name, cid, _spell_out_flags(context, name, cid, request))
    if call.spec.parameters and call.cid.entry:
        context.store.every_entry(call.cid)
    return call


def _meant_addresses(context: Context, cid: Cid) -> list[str]:
    """The entries that a pattern, or in a project no name, stands for."""
    is_several = is_pattern(cid.entry) or (not cid.entry and context.store.project)
    return [str(entry.cid) for entry in context.store.meant(cid)] if is_several else []


def _explain(context: Context, name: str, cid: Cid, request: Mapping[str, Any]) -> object:
    from ck.actions.help import explain, overview

    if name and name != "help":
        return explain(context, name, cid)
    return overview(context.plugins.actions, in_full=as_flag(request.get("all")))


def _spell_out_flags(
    context: Context, name: str, cid: Cid, request: Mapping[str, Any]
) -> Mapping[str, Any]:
    """The request with ``--f`` as ``--force`` and ``--h`` as ``--help``, where they mean that."""

    def is_short(key: str) -> bool:
        """Whether a letter stands for a flag, and not for an option or parameter of that name."""
        is_switch = isinstance(request[key], Switch)
        try:
            if _module_call(context, name, cid, request):
                return is_switch
            spec, selected = select(context, name, cid, as_flag(request.get("common_func")))
            if key in spec.options or key in entry_parameters(context, spec, selected):
                return False
        except CkError:  # raised again, unless this asks for help
            return is_switch
        return is_switch or SHORT_FLAGS[key] in spec.options

    return {
        SHORT_FLAGS[key] if key in SHORT_FLAGS and is_short(key) else key: value
        for key, value in request.items()
    }


def _bind_request(context: Context, name: str, cid: Cid, request: Mapping[str, Any]) -> Call:
    if call := _module_call(context, name, cid, request):
        return call
    _refuse_detached_address(context, name, request)
    spec, cid = select(context, name, cid, common=as_flag(request.get("common_func")))
    # Without an address, words after -- are a command, which no project has a say in.
    is_bare = bool(spec.parameters) and cid == Cid(module=spec.module)
    if (
        is_bare
        and spec.module == "program"
        and not request.get("unparsed")
        and context.store.project
    ):
        cid = cid._replace(repo=PROJECT_FILE)
    options, words = spec.options, [as_text(word) for word in request.get("cids") or ()]
    given = {key: request[key] for key in request if key not in _ROUTING_KEYS + OUTPUT_KEYS}
    ours = options.keys() - spec.yielding
    needs_entry = any(key.replace("-", "_").partition(".")[0] not in ours for key in given)
    parameters = entry_parameters(context, spec, cid) if needs_entry or _has_params(given) else {}
    _warn_of_shadowed(context, spec, cid, request)
    for key in given:
        if (reserved := key.replace("-", "_")) in spec.reserved and reserved in parameters:
            raise CkError(f"--{key} is reserved by {spec.title}", hint=f"write --params.{key}")
    bound = bind(given, options, parameters, spec.yielding)
    return Call(spec, cid, _positionals(spec, cid, words), bound)


def _warn_of_shadowed(
    context: Context, spec: ActionSpec, cid: Cid, request: Mapping[str, Any]
) -> None:
    """Warn if ``--debug`` or ``--quiet``, which ck takes, is also a parameter of the entry."""
    for key in ("quiet", "debug"):
        with contextlib.suppress(CkError):  # the action says what is wrong with its entry
            if key in request and key in entry_parameters(context, spec, cid):
                context.reporter.warn(f"--{key} is ck's own; --params.{key} sets the parameter")


def _module_call(context: Context, name: str, cid: Cid, request: Mapping[str, Any]) -> Call | None:
    """The call of an action that a repo's own module defines, which wins over a general one."""
    common = request.get("common_func")
    if as_flag(common) or not (module := own_module(context, cid)):
        return None
    is_general = any(name in spec.names and not spec.module for spec in context.plugins.actions)
    if is_general and not _may_override(module, name):
        return None
    from ck.actions import module_actions

    if action := module_actions.choose(context, module, name, insist=bool(as_text(common))):
        cid = cid._replace(module=module.name)
        return Call(action.spec(module.name), cid, [action, cid, request], {})
    if not is_general and (own := module_actions.actions_of(context, module)):
        hint = did_you_mean(name, own) or f"its own are: {', '.join(own)}"
        raise CkError(f"module {module.name} has no action {name!r}", hint=hint)
    return None


def _may_override(module: Entry, name: str) -> bool:
    """Whether a module's meta lists the action. Asking the plugins would slow ``ck find``."""
    actions = module.meta.get("actions")
    return isinstance(actions, dict) and name in actions


def own_module(context: Context, cid: Cid) -> Entry | None:
    """The entry of the repo's own module that an address names, if any.

    The first word after an action is not always a module, so no match is no error yet.
    """
    try:
        return context.store.own_module(cid.module) if cid.module else None
    except NotFound:
        return None


def candidates(context: Context, name: str) -> dict[str, ActionSpec]:
    """The actions of one name by module, where "" holds the one that serves any module."""
    found = {spec.module: spec for spec in context.plugins.actions if name in spec.names}
    if not found:
        known = [alias for spec in context.plugins.actions for alias in spec.names]
        hint = did_you_mean(name, known) or "ck help lists the actions"
        raise CkError(f"unknown action {name!r}", hint=hint)
    return found


def select(context: Context, name: str, cid: Cid, common: bool = False) -> tuple[ActionSpec, Cid]:
    """The action that serves an address, and that address with its module spelled as a name."""
    specs = candidates(context, name)
    general = specs.get("")
    if general and "cid" not in general.positionals and cid.module not in specs:
        return general, cid
    if not cid.module and not general and len(specs) == 1:
        cid = cid._replace(module=next(iter(specs)))
    if cid.module and not is_pattern(cid.module):
        cid = cid._replace(module=context.store.module(cid.module).name)
    spec = general if common and general else specs.get(cid.module, general)
    if spec is None:
        subject = f"does not apply to {cid.module}" if cid.module else "needs a module"
        raise CkError(f"{name} {subject}", hint=f"it works on: {', '.join(sorted(specs))}")
    return spec, cid


def entry_parameters(context: Context, spec: ActionSpec, cid: Cid) -> dict[str, Option]:
    if not (spec.parameters and (cid.entry or cid.repo == PROJECT_FILE)):
        return {}
    cids = [cid]
    if not cid.entry or is_pattern(cid.entry):
        cids = [entry.cid for entry in context.store.meant(cid)]
    declared = load_reference(spec.parameters)
    return {option.name: option for each in cids for option in declared(context, each)}


def _has_params(given: Mapping[str, Any]) -> bool:
    return any(key.partition(".")[0] == "params" for key in given)


def _address(context: Context, request: Mapping[str, Any]) -> Cid:
    text = as_text(request.get("cid"))
    cid = Cid.parse(text.lstrip("#^"))
    if text.startswith(("#", "^")):
        cid = _overlay(context.store.address_of(Path.cwd()), cid)
    return _overlay(cid, Cid(*(as_text(request.get(key)) for key in _ADDRESS_KEYS)))


def _overlay(base: Cid, over: Cid) -> Cid:
    return Cid(*(new or old for old, new in zip(base, over, strict=True)))


def _refuse_detached_address(context: Context, name: str, request: Mapping[str, Any]) -> None:
    """Catch ``--steps 5`` ahead of the address, where 5 would be taken for a module."""
    if not request.get("cids"):
        return
    specs = candidates(context, name).values()
    flags = {key for spec in specs for key, option in spec.options.items() if option.kind == "flag"}
    for key, value in request.items():
        takes_value = key.replace("-", "_") not in (*flags, "quiet", "debug")
        if isinstance(value, Switch) and takes_value and value.next_word == request["cid"]:
            raise CkError(f"--{key} needs a value", hint=f"write --{key}={value.next_word}")


def _positionals(spec: ActionSpec, cid: Cid, words: list[str]) -> list[object]:
    values: list[object] = [cid, *words]
    if "cid" not in spec.positionals:
        values = [str(cid), *words] if any(cid) and cid != Cid(module=spec.module) else [*words]
    required = [name for name in spec.positionals if name[0] != "*"]
    if len(values) < len(required):
        example = spec.example.partition("\n")[0]
        missing = required[len(values)].upper()
        raise CkError(f"{spec.title} needs {missing}", hint=f"for example: {example}")
    if len(values) > len(required) == len(spec.positionals):
        hint = "options are written --name=value"
        raise CkError(f"unexpected word {str(values[len(required)])!r}", hint=hint)
    return values
