"""``ck run workflow`` and ``ck add workflow``."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Draft, Option, action, added
from ck_workflow import state
from ck_workflow.checking import Check
from ck_workflow.definition import FILE_NAME, Workflow
from ck_workflow.results import WorkflowResult
from ck_workflow.running import Run
from ck_workflow.walk import Place


def declared_options(context: Context, cid: Cid) -> list[Option]:
    workflow = Workflow(context.store.entry(cid))
    # A faulty declaration still gives a flag, so that the fault is what gets reported.
    options = {name: Option(name, "text") for name in workflow.parameter_names}
    return list((options | {each.name: each.option for each in workflow.parameters}).values())


@action("run", module="workflow", parameters=declared_options)
def run(
    context: Context,
    cid: Cid,
    *,
    params: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    resume: bool = False,
) -> WorkflowResult:
    """Check every step of a workflow, then run them in order.

    Args:
        params: A parameter that the workflow declares; --NAME=VALUE is short for it.
        dry_run: Check the steps and print their commands, and do nothing.
        resume: Keep the last run's results up to the first step that failed or has changed.

    Example:
        ck run workflow:build-and-benchmark --dry-run
    """
    workflow, given = Workflow(context.store.entry(cid)), params or {}
    check = Check(context, workflow, given)
    if problems := check.problems:
        message = "\n  ".join([f"{workflow.entry} cannot start:", *problems])
        raise CkError(message, result=WorkflowResult(problems=problems))
    for missing in check.missing_entries:
        context.reporter.note(f"Left for an earlier step to create: {missing}")
    if dry_run:
        return WorkflowResult(check.steps)
    values = {parameter.name: parameter.value(given) for parameter in workflow.parameters}
    with state.opened(context, workflow.entry, values, resume) as record:
        walk = Run(context, record)
        results = walk.enter(workflow, given, Place())
    return WorkflowResult(walk.steps, results)


@action("add", module="workflow")
def add(context: Context, cid: Cid, *, draft: Draft) -> object:
    """Create a workflow, with a small workflow.yaml that runs at once.

    Example:
        ck add workflow:nightly
    """
    files = {FILE_NAME: Path(__file__).with_name("template.yaml").read_bytes()}
    entry = context.store.add(cid, draft._replace(files=files))
    command = f"ck run {shlex.quote(f'workflow:{entry.name}')}"
    context.reporter.note(f"Next: edit {entry.path / FILE_NAME}, and {command}")
    return added(entry)
