"""Carrying out the plan: build and prepare first, then change every scenario at once."""

from __future__ import annotations

import contextlib
import copy
import os
from dataclasses import dataclass, replace
from pathlib import Path

from ck import CkError, Context, Draft, Entry, as_list
from ck_scenario.making.binaries import built_files, check_shipped, code_items, program_name
from ck_scenario.making.building import Build
from ck_scenario.making.edits import Edits, editing, is_editable
from ck_scenario.making.jobs import Job
from ck_scenario.making.moves import apply_moves
from ck_scenario.making.swapping import Swap
from ck_scenario.making.templates import TemplateInstance
from ck_scenario.scenario import Item, Scenario
from ck_scenario.scratch import scratch_folder


@dataclass(frozen=True)
class GenerationResult:
    job: Job
    swap: Swap


def describe(jobs: list[Job]) -> list[str]:
    """One line for each build, since all their commands would run to hundreds."""
    items = {item.path: item for build in _builds(jobs) for item in build.describe()}
    lines = [next(iter(item.lines())) for item in items.values()]
    for job in jobs:
        verb = "create" if isinstance(job.subject, TemplateInstance) else "refresh"
        lines.append(f"{verb} {job}: {', '.join(build.abi for build in job.builds) or 'data'}")
    return lines


def generate(context: Context, jobs: list[Job]) -> list[str]:
    """Carry out the jobs, and return the names of the scenarios that changed."""
    with contextlib.ExitStack() as stack:
        for build in _builds(jobs):
            stack.enter_context(build.made())
        scratch = stack.enter_context(scratch_folder(context.home.tools, "generate"))
        outcomes = [_make(context, job, scratch / str(n)) for n, job in enumerate(jobs)]
        fillings = [job.subject for job in jobs if isinstance(job.subject, TemplateInstance)]
        with editing(context, *(context.store.repo(f.cid.repo) for f in fillings)) as edits:
            _publish(edits, outcomes)
    return list(dict.fromkeys(edits.updated))


def _builds(jobs: list[Job]) -> list[Build]:
    return list({id(build): build for job in jobs for build in job.builds}.values())


def _make(context: Context, job: Job, scratch: Path) -> GenerationResult:
    subject, meta = job.subject, copy.deepcopy(job.meta)
    (work := scratch / "work").mkdir(parents=True)
    if isinstance(subject, TemplateInstance):
        swap = Swap(meta, scratch / "entry", os.urandom(8).hex())
        swap.folder.mkdir()
        subject.copy_inputs(swap.folder)
    else:
        swap = Swap(meta, subject.entry.path, subject.entry.uid)
    try:
        for build in job.builds:
            _put_build(job, swap, build)
    except CkError as error:
        raise CkError(f"{job}: {error.message}", hint=error.hint) from error
    preparation = replace(job.preparation(context), source=swap.folder)
    if preparation.outputs:
        stamp = preparation.stamp()
        data = (swap.folder / item.place for item in swap.items if item.flag("prepared"))
        # Data is in a format that the program reads, so a new program gets it made afresh.
        if swap.dropped or meta.get("prepared_from") != stamp or not all(map(Path.is_file, data)):
            swap.put_data(preparation.run(work))
            meta["prepared_from"] = stamp
    return GenerationResult(job, swap)


def _put_build(job: Job, swap: Swap, build: Build) -> None:
    built, abi = built_files(job.items, build), build.abi
    listed = code_items(job.items, abi)
    kept = {item.name: _held_file(job, item) for item in listed if item.name not in built}
    check_shipped(build, built, kept)
    swap.put_code(abi, program_name(job.items, build), built)
    swap.meta.setdefault("engine_meta", {})[abi] = build.engine_meta
    if abi not in (supported := as_list(swap.meta.get("supported_abi"))):
        swap.meta["supported_abi"] = [*supported, abi]


def _held_file(job: Job, item: Item) -> Path | None:
    scenario = job.subject.template if isinstance(job.subject, TemplateInstance) else job.subject
    if item.is_external and (item.lender or not scenario.file(item).exists()):
        return None
    return scenario.file(item)


def _publish(edits: Edits, outcomes: list[GenerationResult]) -> None:
    """Apply the changes.

    A scenario's own changes come first, since as a borrower it may then get more.
    """
    changed = []
    for outcome in outcomes:
        subject, swap = outcome.job.subject, outcome.swap
        if isinstance(subject, TemplateInstance):
            entry = edits.add(subject.cid, Draft(swap.meta, uid=swap.uid))
            for child in sorted(swap.folder.iterdir()):
                edits.put(child, entry.path / child.name)
        else:
            current, entry = edits.current(subject.entry), subject.entry
            if current.meta != outcome.job.meta:
                raise CkError(f"{entry} changed meanwhile", hint="run this command again")
            edits.meta(current).update(swap.meta)
            changed.append((current, outcome))
            for url in _external_urls(current.items) - _external_urls(swap.items):
                edits.context.reporter.warn(f"{entry} no longer lists {url}: its file was replaced")
        for place, file in swap.writes.items():
            _check_inside(entry, place)
            edits.put(file.resolve(), entry.path / place)
            edits.updated.append(entry.name)
    for scenario, outcome in changed:
        _update_borrowers(edits, scenario, outcome)
        _remove_unused(edits, scenario.entry, outcome.swap)


def _external_urls(items: list[Item]) -> set[str]:
    return {item.url for item in items if item.is_external}


def _check_inside(entry: Entry, place: str) -> None:
    if not (entry.path / place).parent.resolve().is_relative_to(entry.path.resolve()):
        raise CkError(f"{entry}: a link on the way to {place} leads out of the scenario")


def _update_borrowers(edits: Edits, lender: Scenario, outcome: GenerationResult) -> None:
    swap, names = outcome.swap, (lender.entry.uid, lender.entry.name)
    for borrower, _ in edits.borrowers(lender.entry):
        if not is_editable(borrower):
            continue
        meta = edits.meta(borrower)
        items = [Item(dict(raw)) for raw in meta["files"]]
        taken = {
            i: it for i, it in enumerate(items) if it.lender in names and str(it) in swap.moves
        }
        apply_moves(meta, {index: swap.moves[str(item)] for index, item in taken.items()})
        for build in outcome.job.builds:
            program = program_name(outcome.job.items, build)
            if any(item.name == program and item.serves(build.abi) for item in taken.values()):
                meta.setdefault("engine_meta", {})[build.abi] = build.engine_meta
                _borrow_new_libraries(meta["files"], swap, build.abi)


def _borrow_new_libraries(files: list[dict[str, object]], swap: Swap, abi: str) -> None:
    """Add to a borrower the libraries that a rebuilt program newly needs."""
    present = {item.name for item in code_items([Item(raw) for raw in files], abi)}
    for item in code_items(swap.items, abi):
        if item.name not in present and str(item) in swap.writes:
            files.append({**item.raw, "from_data_uoa": swap.uid})


def _remove_unused(edits: Edits, entry: Entry, swap: Swap) -> None:
    """Remove the old files that no scenario lists, not even an outdated one."""
    used = {str(item) for item in swap.items if not item.lender}
    for borrower, _ in edits.borrowers(entry):
        items = map(Item, edits.meta(borrower)["files"])
        used |= {str(item) for item in items if item.lender in (entry.uid, entry.name)}
    unused = set() if edits.unreadable else {entry.path / p for p in swap.dropped if p not in used}
    needed = {folder for place in used for folder in (entry.path / place).parents}
    removals = set()
    for path in unused:
        _check_inside(entry, str(path.relative_to(entry.path)))
        while path.parent not in {entry.path, *needed} and _holds_only(path.parent, unused):
            path = path.parent
        removals.add(path)
    for path in sorted(removals):
        edits.change.remove(path)


def _holds_only(folder: Path, files: set[Path]) -> bool:
    return all(
        path in files or (path.is_dir() and not path.is_symlink()) for path in folder.rglob("*")
    )
