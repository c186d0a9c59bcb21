"""``ck bump`` and ``ck generate``."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import Cid, CkError, Context, action
from ck_package import declared_options
from ck_scenario.making.engines import ENGINES_MODULE
from ck_scenario.scenario import MODULE, Problem


@dataclass(frozen=True)
class Bumped:
    """The result of ``ck bump``. ``versions`` has the new scenarios' addresses.

    ``updated`` names all that changed, and ``live`` those of them that are not outdated.
    """

    versions: list[str]
    updated: list[str]
    live: list[str]

    def view(self) -> Iterator[str]:
        yield from (f"Added {cid}" for cid in self.versions)
        yield from (f"Updated {name}" for name in self.updated[len(self.versions) :])


@dataclass(frozen=True)
class Generated:
    """The result of ``ck generate``. ``plan`` is filled by ``--dry-run``."""

    updated: list[str]
    plan: list[str] = field(default_factory=list)

    def view(self) -> Iterator[str]:
        yield from self.plan or [f"Updated {name}" for name in self.updated] or ["Nothing changed"]


@action("bump", module=MODULE)
def bump(context: Context, cid: Cid) -> Bumped:
    """Copy a scenario to its next version, and mark the old one outdated.

    Live scenarios that borrow its files follow it. A pattern bumps all its live matches together.

    Example:
        ck bump experiment.scenario.mobile:training
    """
    from ck_scenario.making import bumping

    made, updated = bumping.bump(context, cid)
    live = [name for name in updated if name not in made]
    return Bumped([str(entry) for entry in made.values()], updated, live)


@action("generate", module=ENGINES_MODULE)
def generate_all(
    context: Context,
    cid: Cid,
    *,
    prune_engine: Sequence[str] = (),
    prune_target_os: Sequence[str] = (),
    dry_run: bool = False,
) -> Generated:
    """Cross-build every live scenario's program, swap in what changed, and fill new templates.

    With a repo in the address, only its scenarios are built, and templates are filled there.

    Args:
        prune_engine: Only the scenarios of these engines.
        prune_target_os: Only for these targets or ABIs.
        dry_run: Check that nothing is missing, print the plan, and do nothing.

    Example:
        ck generate experiment.bench.dnn.mobile --prune_target_os=android21-arm64
    """
    if cid.entry:
        raise CkError(f"{ENGINES_MODULE} takes no entry", hint=f"ck generate {MODULE}:{cid.entry}")
    return generate(
        context,
        cid._replace(module=MODULE),
        prune_engine=prune_engine,
        prune_target_os=prune_target_os,
        dry_run=dry_run,
    )


@action("generate", module=MODULE, parameters=declared_options)
def generate(
    context: Context,
    cid: Cid,
    *,
    name: str = "",
    params: Mapping[str, Any] | None = None,
    prune_engine: Sequence[str] = (),
    prune_target_os: Sequence[str] = (),
    dry_run: bool = False,
) -> Generated:
    """Cross-build the programs of some scenarios, or fill one template.

    Args:
        name: [REPO::]NAME of the scenario to make from a template.
        params: A parameter that the template declares; --NAME=VALUE is short for it.
        prune_engine: Only the scenarios of these engines.
        prune_target_os: Only for these targets or ABIs.
        dry_run: Check that nothing is missing, print the plan, and do nothing.

    Example:
        ck generate experiment.scenario.mobile:training-template --model=mlp --name=train-mlp
    """
    from ck_scenario.making import choosing, generating
    from ck_scenario.making.jobs import Planner

    problems: list[Problem] = []
    subjects = choosing.named(context, cid, name, params or {}, problems)
    jobs = Planner(context, prune_engine, prune_target_os).plan(subjects, problems)
    if dry_run:
        return Generated([], generating.describe(jobs))
    return Generated(generating.generate(context, jobs) if jobs else [])
