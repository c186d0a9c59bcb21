"""Looking up repos, modules and entries. Files are the only truth: there is no index."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck.errors import CkError, InconsistentAlias, NotFound, did_you_mean
from ck.home import Home, bundled
from ck.names import Cid, derived_uid, is_pattern, is_uid, matches
from ck.reporter import Reporter
from ck.store import aliases
from ck.store.entry import Entry
from ck.store.repo import DESCRIPTOR, LOCAL_UID, PROJECT_FILE, Module, Repo

if TYPE_CHECKING:
    from ck.store.change import Change
    from ck.store.draft import Draft
    from ck.store.project import Project
    from ck.store.schemas import Schemas
    from ck.tags import TagQuery

MODULE = Module("module", "032630d041b4fd8a")
REPO = Module("repo", "befd7892b0d469e9")
_DECLARED_MODULES = ("program", "package")


class Store:
    """The entries of all repos, as one command sees them."""

    def __init__(
        self,
        home: Home,
        reporter: Reporter,
        plugin_repos: list[Path],
        plugin_modules: set[str],
        overlay: Repo | None = None,
        project: Project | None = None,
    ) -> None:
        self.home = home
        self.local = Repo("local", LOCAL_UID, home.local_repo)
        self._overlay = overlay
        self._project = project
        self._reporter = reporter
        self._warned: set[str] = set()
        self._plugin_repos = plugin_repos
        self._plugin_modules = plugin_modules
        self._journals = home.repos / ".ck-journal"
        try:
            if self._journals.is_dir() and os.listdir(self._journals):
                from ck.store.change import recover

                recover(self._journals)
        except (CkError, OSError) as error:  # reads go on; a write to those repos fails again
            self.warn(str(error))

    def warn(self, text: str) -> None:
        """Report a fault in the store once, however often the command comes across it."""
        if text not in self._warned:
            self._warned.add(text)
            self._reporter.warn(text)

    @cached_property
    def schemas(self) -> Schemas:
        from ck.store.schemas import Schemas

        return Schemas(self)

    @property
    def settings(self) -> dict[str, Any]:
        """The meta of ``local:kernel:default``, as in CK 2."""
        return next((e.checked_meta() for e in self.entries(Cid("local", "kernel", "default"))), {})

    # Repos

    @cached_property
    def repos(self) -> list[Repo]:
        """The repos in lookup order: ``local``, the bundled, then the registered by name."""
        folders = [*sorted(bundled("repos").iterdir()), *self._plugin_repos]
        shipped = [Repo.open(path, True) for path in folders if (path / DESCRIPTOR).exists()]
        return [*filter(None, [self._overlay]), self.local, *shipped, *self._registered()]

    @cached_property
    def project(self) -> Project | None:
        """The project that the command was given, or else the one that it runs in."""
        with contextlib.suppress(OSError):  # the current folder may be gone
            here = Path.cwd()
            places = (f"{folder}/{PROJECT_FILE}" for folder in (here, *here.parents))
            if not (self._project or self._overlay) and any(map(os.path.exists, places)):
                from ck.store.project import Project

                return Project.around(here)
        return self._project

    def repo(self, uoa: str) -> Repo:
        for repo in self.repos:
            if uoa in (repo.name, repo.uid):
                return repo
        if self.project and uoa in (PROJECT_FILE, self.project.repo.uid):
            return self.project.repo
        hint = did_you_mean(uoa, (repo.name for repo in self.repos))
        raise NotFound(f"repo {uoa!r} not found", hint=hint or "ck ls repo lists the repos")

    def _registered(self) -> Iterator[Repo]:
        for entry in self._scan(self.local, REPO, ""):
            try:
                path = Path(str(entry.meta.get("path") or self.home.repos / entry.name))
            except CkError as error:
                self.warn(error.message)
                continue
            if entry.uid != LOCAL_UID:
                yield Repo(entry.name, entry.uid, path)

    def repos_matching(self, part: str) -> list[Repo]:
        if part and not is_pattern(part):
            return [self.repo(part)]
        return [repo for repo in self.repos if not part or matches(repo.name, part)]

    # Modules

    def module(self, uoa: str) -> Module:
        """The module of a name or UID, which a ``module`` entry, a repo or a plugin defines."""
        # Bundled definitions come first, so that a repo cannot redefine `program`.
        repos = sorted(self.repos, key=lambda repo: not repo.read_only)
        for parent in [f"{r.path}/{MODULE.name}" for r in repos] + [str(r.path) for r in repos]:
            if (name := aliases.folder_of(parent, uoa)) and (uid := aliases.uid_of(parent, name)):
                return Module(name, uid)
        for name in self._plugin_modules:
            if uoa in (name, uid := derived_uid(name)):
                return Module(name, uid)
        known = {entry.name for entry in self.entries(Cid(module=MODULE.name))}
        hint = did_you_mean(uoa, known | self._plugin_modules) or "ck ls module lists the modules"
        raise NotFound(f"module {uoa!r} not found", hint=hint)

    def own_module(self, uoa: str) -> Entry | None:
        """The ``module`` entry of a repo's own module: one that neither ck nor a plugin defines."""
        if not uoa or is_pattern(uoa) or uoa in self._plugin_modules:
            return None
        name = self.module(uoa).name
        if name in self._plugin_modules:
            return None
        found = [entry for repo in self.repos for entry in self._scan(repo, MODULE, name)]
        return None if any(entry.repo.read_only for entry in found) else next(iter(found), None)

    def places(self, cid: Cid) -> Iterator[tuple[Repo, Module]]:
        """Each repo and module that an address matches."""
        repos = self.repos_matching(cid.repo)
        if cid.repo and self.project and repos == [self.project.repo]:
            return  # its folders are not entries, whatever they are called
        if cid.module and not is_pattern(cid.module):
            module = self.module(cid.module)
            yield from ((repo, module) for repo in repos)
            return
        for repo in repos:
            for name in folder_names(repo.path, cid.module):
                if uid := aliases.uid_of(repo.path, name):
                    yield repo, Module(name, uid)

    # Entries

    def entry(self, cid: Cid) -> Entry:
        """The entry that an address names, or the first in lookup order if several have it."""
        first, *others = self.every_entry(cid)
        if any(other.name != first.name for other in others):
            matched = ", ".join(sorted({entry.name for entry in (first, *others)})[:10])
            raise CkError(f"{cid} matches several entries, and one is needed: {matched}")
        if namesakes := [str(other) for other in others if other.uid != first.uid]:
            self.warn(f"using {first}; the same name is also {', '.join(namesakes)}")
        return first

    def every_entry(self, cid: Cid) -> list[Entry]:
        """All the entries at an address, of which there must be at least one."""
        if not (cid.module and cid.entry):
            kind = cid.module or "MODULE"
            raise CkError(f"name an entry, as in {kind}:NAME", hint=f"ck ls {kind} lists them")
        found = list(self.entries(cid))
        if not found:
            raise self._missing(cid)
        return found

    def meant(self, cid: Cid) -> list[Entry]:
        """The first entry of each name that an address matches; with no name, the project's."""
        if not cid.entry and cid.repo in ("", PROJECT_FILE) and self.project:
            if found := self._declared(cid._replace(repo=PROJECT_FILE)):
                return found
            raise NotFound(f"{self.project.file} declares no {cid.module}s")
        if not is_pattern(cid.entry):
            return [self.entry(cid)]
        by_name: dict[str, Entry] = {}
        for entry in self.every_entry(cid):
            by_name.setdefault(entry.name, entry)
        return list(by_name.values())

    def entries(self, cid: Cid, mentioning: Sequence[str] = ()) -> Iterator[Entry]:
        """The entries that an address matches, where an empty part matches all.

        Those whose meta plainly lacks one of the words ``mentioning`` are left out unparsed.
        """
        hiding = self._overlay if not cid.repo else None
        yield from (declared := self._declared(cid))
        taken = {(entry.module, entry.name) for entry in declared}
        for repo, module in self.places(cid):
            found = self._scan(repo, module, cid.entry, mentioning)
            if taken:
                found = (entry for entry in found if (module, entry.name) not in taken)
            if hiding and repo != hiding:
                hidden = set(folder_names(hiding.folder(module), ""))
                found = (entry for entry in found if entry.name not in hidden)
            yield from found

    def search(
        self, cid: Cid, tags: TagQuery, wanted: Callable[[Entry], bool] | None = None
    ) -> Iterator[Entry]:
        """The entries with the given tags. One that cannot be read is reported and skipped."""
        for entry in self.entries(cid, tags.required):
            try:
                accepted = tags.accepts(entry.tags) and (wanted is None or wanted(entry))
            except CkError as error:
                if os.path.isdir(entry.folder):  # else another command has just moved it
                    self.warn(f"skipping {entry}: {error.message}")
                continue
            if accepted:
                yield entry

    def address_of(self, path: Path) -> Cid:
        """The repo, module and entry that a path lies in, as far as it goes down."""
        for repo in self.repos:
            with contextlib.suppress(ValueError):
                return Cid(repo.name, *path.resolve().relative_to(repo.path.resolve()).parts[:2])
        raise NotFound(f"{path} is not inside a registered repo")

    def _declared(self, cid: Cid) -> list[Entry]:
        """The project's entries at an address. A broken file fails only what it may concern."""
        if cid.module and not is_pattern(cid.module) and cid.module not in _DECLARED_MODULES:
            return []
        if not (project := self.project) or cid.repo not in ("", PROJECT_FILE, project.repo.uid):
            return []
        names = [name for name in _DECLARED_MODULES if matches(name, cid.module or "*")]
        try:
            return [
                e for name in names for e in project.entries(self, self.module(name), cid.entry)
            ]
        except CkError as error:
            if cid.repo or (cid.entry and project.mentions(cid.entry)):
                raise
            self.warn(f"skipping {error.message}")
            return []

    def _scan(
        self, repo: Repo, module: Module, uoa: str, mentioning: Sequence[str] = ()
    ) -> Iterator[Entry]:
        parent = str(repo.folder(module))
        if uoa and not is_pattern(uoa):
            names = list(filter(None, [aliases.folder_of(parent, uoa)]))
        else:
            names = folder_names(parent, uoa)
        if mentioning:
            from ck.store.prefilter import may_mention

            names = may_mention(parent, names, mentioning)
        for name in names:
            if uid := aliases.uid_of(parent, name):
                yield Entry(self, repo, module, f"{parent}/{name}", uid)

    def _missing(self, cid: Cid) -> CkError:
        for repo, module in self.places(cid):
            if aliases.folder_of(repo.folder(module), cid.entry) and not is_uid(cid.entry):
                return InconsistentAlias(
                    f"{repo.folder(module) / cid.entry} has no alias file, so it has no UID",
                    hint=f"ck add {Cid(repo.name, module.name, cid.entry)} makes it an entry",
                )
        known = (entry.name for entry in self.entries(cid._replace(entry="")))
        hint = did_you_mean(cid.entry, known) or f"ck ls {cid.module} lists the entries"
        return NotFound(f"{cid} not found", hint=hint)

    # Writing

    @contextlib.contextmanager
    def changing(self, *repos: Repo) -> Iterator[Change]:
        """Lock repos for a change that is all or nothing. Read what it depends on inside."""
        from ck.store.change import changing

        for repo in repos:
            repo.check_writable()
            if repo != self.local and not repo.path.is_dir():
                raise NotFound(f"the folder of repo {repo.name} is gone: {repo.path}")
        with changing(self._journals, (repo.path for repo in repos)) as change:
            if self.local in repos and not (self.local.path / DESCRIPTOR).exists():
                change.write(self.local.path / DESCRIPTOR, self.local.descriptor())
            yield change
        vars(self).pop("repos", None)

    def add(
        self, cid: Cid, draft: Draft, *, replace: bool = False, within: Change | None = None
    ) -> Entry:
        """Create an entry, in ``local`` unless the address names a repo.

        ``within`` makes this one step of a larger change, as it does for ``remove``.
        """
        from ck.store.writing import planned_entry, stage_creation

        entry = planned_entry(self, cid, draft.uid)
        with self._joining(within, entry.repo) as change:
            stage_creation(self, change, entry, draft, replace)
        return entry

    def remove(self, entry: Entry, *, within: Change | None = None) -> None:
        from ck.store.writing import stage_removal

        with self._joining(within, entry.repo) as change:
            stage_removal(change, entry)

    def _joining(self, change: Change | None, repo: Repo) -> AbstractContextManager[Change]:
        return contextlib.nullcontext(change) if change else self.changing(repo)


def folder_names(parent: str | Path, pattern: str) -> list[str]:
    try:
        with os.scandir(parent) as children:
            names = [child.name for child in children if child.name[0] != "." and child.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(name for name in names if matches(name, pattern)) if pattern else sorted(names)
