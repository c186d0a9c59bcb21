"""Which scenarios ``ck generate`` works on, and which templates it fills."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ck import Cid, CkError, Context
from ck_scenario.making.edits import check_unused, is_editable, outdated_error
from ck_scenario.making.templates import TemplateInstance, default_name
from ck_scenario.scenario import MODULE, Problem, Scenario, scenarios

Subject = Scenario | TemplateInstance


def everything(context: Context, cid: Cid, problems: list[Problem]) -> list[Subject]:
    """The live scenarios at an address, and the templates there that nobody has filled.

    Templates come from any repo, and go to the one that the address names, or to ``local``.
    """
    existing = list(scenarios(context, Cid(), []))
    names = {scenario.entry.name for scenario in existing}
    filled = {scenario.meta.get("from_template") for scenario in existing}
    subjects: list[Subject] = [*filter(is_editable, scenarios(context, cid, problems))]
    repo = context.store.repo(cid.repo or "local")
    for template in scenarios(context, cid._replace(repo=""), []):
        if template.is_template and template.entry.uid not in filled:
            instance = TemplateInstance(
                template, Cid(repo.name, MODULE, default_name(template)), {}
            )
            if instance.cid.entry not in names and not instance.lacking:
                repo.check_writable()
                names.add(instance.cid.entry)
                subjects.append(instance)
    return subjects


def named(
    context: Context, cid: Cid, name: str, params: Mapping[str, Any], problems: list[Problem]
) -> list[Subject]:
    """What to generate for an address with a pattern, a scenario's name, or a template's."""
    entries = context.store.every_entry(cid) if cid.entry else []
    if not entries or cid.entry not in (entries[0].name, entries[0].uid):
        _refuse_template_options(cid, name, params)
        return everything(context, cid, problems)
    entry = context.store.entry(cid)
    entry.checked_meta()
    scenario = Scenario(context, entry)
    if scenario.is_template:
        return list(_from_template(scenario, name, params))
    _refuse_template_options(cid, name, params)
    if scenario.is_outdated:
        raise outdated_error(scenario)
    entry.repo.check_writable(str(entry))
    return [scenario]


def _refuse_template_options(cid: Cid, name: str, params: Mapping[str, Any]) -> None:
    if name or params:
        raise CkError(f"--name and parameters are for instance a template, which {cid} is not")


def _from_template(template: Scenario, name: str, params: Mapping[str, Any]) -> Iterator[Subject]:
    """A new scenario, or the one that the same command made before."""
    context, (repo, _, alias) = template.context, name.rpartition("::")
    destination = context.store.repo(repo or "local")
    cid = Cid(destination.name, MODULE, alias or default_name(template))
    instance = TemplateInstance(template, cid, params)
    made = [s for s in scenarios(context, Cid(repo)) if instance.has_made(s) and is_editable(s)]
    if instance.lacking and (params or not made):
        raise CkError(f"{template} needs {', '.join(f'--{key}' for key in instance.lacking)}")
    for scenario in made:
        if params and scenario.meta.get("template_params") != instance.recorded_params:
            hint = "give the new scenario its own --name"
            raise CkError(f"{scenario} exists, and was made with other parameters", hint=hint)
        yield scenario
    if not made:
        destination.check_writable()
        check_unused(context, cid)
        yield instance
