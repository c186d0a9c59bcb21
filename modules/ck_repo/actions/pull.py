"""``ck pull repo``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Literal

from ck import Cid, CkError, Context, Record, Repo, action, as_text
from ck_repo.git import filters, urls
from ck_repo.git.client import Git, is_clone
from ck_repo.git.revisions import Revision
from ck_repo.merging.files import Side
from ck_repo.registry import descriptor, registrations
from ck_repo.syncing.pull import clone, fetch, merge_fetched


@action("pull", module="repo", featured=6)
def pull(
    context: Context,
    cid: Cid,
    *,
    url: str = "",
    branch: str = "",
    checkout: str = "",
    path: Path | None = None,
    prefer: Literal["local", "remote"] | None = None,
) -> Record:
    """Get a repo and those that it depends on, or update it. Without a name, update all.

    Local work is merged and never discarded. No code from the repo is run.

    Args:
        url: Where to get it, instead of NAME under the setting default_shared_repo_url.
        branch: Follow this branch.
        checkout: Stay at this tag or commit, until a pull with --branch.
        path: Where to put a new repo.
        prefer: Settle conflicts for this side, and merge the rest.

    Example:
        ck pull repo --url=https://example.org/team/benchmarks.git
        ck pull repo:ctuning@ck-env
        ck pull repo
    """
    revision, pulls = Revision(branch, checkout).checked(), Pulls(context, prefer)
    if registrations.is_pattern(cid.entry) or not (cid.entry or url):
        if url or path or any(revision):
            raise CkError("--url, --branch, --checkout and --path need the name of one repo")
        pulls.update_all(registrations.matching(context, cid.entry))
        return pulls.finish({})
    place = registrations.absolute(path) if path else None
    repo = pulls.get(cid.entry, url and urls.checked(url), revision, place)
    return pulls.finish(registrations.repo_keys(repo))


class Pulls:
    """The pulls of one command. One that fails does not stop the others."""

    def __init__(self, context: Context, prefer: Side | None) -> None:
        self._context = context
        self._prefer = prefer
        self._statuses: dict[Repo, str] = {}
        self._failures: list[str] = []

    def get(self, name: str, url: str, revision: Revision, place: Path | None = None) -> Repo:
        context = self._context
        repo = self._registered(name, url)
        if not repo and "@" in name and not url:
            owner, _, name = name.partition("@")
            url = urls.by_name(context.store.settings, name, descriptor.checked_name(owner))
            repo = self._registered(name, url)
        if repo:
            if place and place != repo.path:
                raise CkError(f"repo {repo.name} is already at {repo.path}", hint="omit --path")
            self._update(repo, url, revision, place)
            return repo
        name = name and descriptor.checked_name(name)
        url = urls.checked(url or urls.by_name(context.store.settings, name))
        repo = clone(context, name, url, revision, place)
        self._statuses[repo] = "cloned"
        return repo

    def update_all(self, repos: list[Repo]) -> None:
        for repo in repos:
            try:
                if not repo.read_only and self._source(repo):
                    self._update(repo, "", Revision())
            except (CkError, OSError) as error:
                self._failures.append(f"repo {repo.name}: {error}")

    def finish(self, keys: dict[str, Any]) -> Record:
        self._follow_dependencies()
        for repo in self._statuses:
            filters.warn_of_pointers(Git(repo.path), self._context.reporter)
        items = [
            {**registrations.repo_keys(repo), "outcome": how}
            for repo, how in self._statuses.items()
        ]
        lines = ["{data_uoa}: {outcome} ({path})".format_map(item) for item in items]
        if self._failures:
            raise CkError("\n".join(self._failures), result=Record({**keys, "lst": items}, lines))
        return Record({**keys, "lst": items}, lines or ["No repo has a remote to pull from"])

    def _registered(self, name: str, url: str = "") -> Repo | None:
        repos = registrations.known(self._context)
        if name:
            return next((repo for repo in repos if name in (repo.name, repo.uid)), None)
        return next((r for r in repos if not r.read_only and urls.same(self._source(r), url)), None)

    def _source(self, repo: Repo) -> str:
        if is_clone(repo.path):
            return Git(repo.path).url()
        return "" if repo.path.exists() else registrations.recorded_url(self._context, repo)

    def _update(self, repo: Repo, url: str, revision: Revision, place: Path | None = None) -> None:
        context = self._context
        source = "" if repo.read_only else self._source(repo)
        if url and not urls.same(url, source):
            place = place or context.home.repos / repo.name
            raise registrations.duplicate(context, repo, url, f"the name {repo.name}", place)
        if not source:
            hint = f"ck push {registrations.address(repo)} --url=URL shares it"
            raise CkError(f"repo {repo.name} has no remote", hint="" if repo.read_only else hint)
        if not repo.path.exists():
            clone(context, repo.name, urls.checked(url or source), revision, repo.path)
            self._statuses[repo] = "cloned"
            return
        git = Git(repo.path)
        context.reporter.note(f"Fetching {urls.public(source)}")
        fetch(git, url or source)
        changed = merge_fetched(context, repo, url or source, revision, self._prefer)
        self._statuses[repo] = "updated" if changed else "up to date"
        if not git.branch():
            self._statuses[repo] = f"pinned at {git.commit_at('HEAD')[:12]}"

    def _follow_dependencies(self) -> None:
        waiting, seen = list(self._statuses), set(self._statuses)
        while waiting:
            repo = waiting.pop(0)
            try:
                wanted = descriptor.read(repo.path).dependencies
            except CkError as error:
                self._failures.append(f"repo {repo.name}: {error}")
                continue
            for item in wanted:
                try:
                    found = self._dependency(repo, item)
                except (CkError, OSError) as error:
                    self._failures.append(f"a dependency of repo {repo.name}: {error}")
                    continue
                if found not in seen:
                    seen.add(found)
                    waiting.append(found)

    def _dependency(self, parent: Repo, item: object) -> Repo:
        """The repo that one item of ``repo_deps`` names. One that is here stays as it is."""
        fields = {"repo_uoa": item} if isinstance(item, str) else item
        keys = ("repo_uoa", "repo_uid", "repo_url", "branch", "checkout")
        if not (isinstance(fields, dict) and (fields.get("repo_uoa") or fields.get("repo_url"))):
            raise CkError("each item of repo_deps needs a repo_uoa or a repo_url")
        name, uid, url, branch, checkout = (as_text(fields.get(key)) for key in keys)
        for uoa in filter(None, (uid, name, name.partition("@")[2])):
            if (repo := self._registered(uoa)) and repo.path.exists():
                return repo
        if url and urls.is_local(url) and not url.startswith("-"):
            if not urls.is_local(source := self._source(parent)):
                raise CkError(f"refusing {url!r}: a repo from the network names a local folder")
            url = url if "://" in url else os.path.join(source.removeprefix("file://"), url)
        url = url and urls.checked(url)
        if not name and (repo := self._registered("", url)):
            return repo
        return self.get(name, url, Revision(branch, checkout).checked())
