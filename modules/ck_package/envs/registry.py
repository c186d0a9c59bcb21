"""The envs of one home, and the folders and locks under ``$CK_TOOLS`` that go with them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from ck import Cid, CkError, Context, Draft, TagQuery, locked, remove_tree
from ck_package.envs.env import Env, shell_script, with_dependencies
from ck_package.envs.fingerprints import is_current, read_record
from ck_package.recipes.hashing import digest
from ck_package.recipes.recipe import recipe_stamp

FINISHED = "ck-install.json"
_OWNER = ".ck-home"


class InUse(CkError):
    """Another ck process is using what was to be removed."""

    code = 32


class Registry:
    """The envs of one home, with the folders and locks of its builds and runs."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.prefixes = context.home.tools / "packages"
        self.work = context.home.tools / "work"
        self._locks = context.home.tools / ".locks"
        self._adopted: dict[str, Env] = {}

    @cached_property
    def envs(self) -> dict[str, Env]:
        """The registered envs by UID, read once until ``refresh``."""
        found = {}
        for entry in self.context.store.search(Cid("local", "env"), TagQuery(excluded=("tmp",))):
            try:
                found[entry.uid] = Env.from_meta(entry.uid, entry.checked_meta())
            except CkError as error:
                self.context.store.warn(f"skipping {entry}: {error.message}")
        return found

    def mention_limits(self, text: str) -> None:
        """Say what a toolchain cannot do, once however many builds of a command use it."""
        if text:
            self.context.once(text, lambda: self.context.reporter.note(text))

    def refresh(self) -> None:
        vars(self).pop("envs", None)

    def usable(self, uid: str) -> Env | None:
        env = self.envs.get(uid)
        return env if env and is_intact(env) else None

    def adopted(self, env: Env) -> Env:
        """``env`` ready for use, completed by a plugin if another tool made it."""
        if env.origin:
            return env
        if env.uid not in self._adopted:
            found = self.context.plugins.collect("ck_adopt", context=self.context, env=env)
            self._adopted[env.uid] = next(iter(found), env)
        return self._adopted[env.uid]

    def sourced(self, env: Env) -> list[Env]:
        """The envs that make up a shell in which to use ``env``, which comes last."""
        known = self.envs | {uid: e for uid, e in self._adopted.items() if uid in self.envs}
        envs = with_dependencies([self.adopted(env)], known, build_only=False)
        return [self.adopted(each) for each in envs]

    def register(self, env: Env) -> None:
        self.envs[env.uid] = env
        script = shell_script(self.sourced(env)).encode(errors="surrogateescape")
        draft = Draft(env.to_meta(), files={"env.sh": script})
        self.context.store.add(Cid("local", "env", env.uid), draft, replace=True)

    def remove(self, env: Env) -> None:
        """Forget an env, and delete its files if ck installed them."""
        with self.removing(env.uid, str(env)):
            for entry in self.context.store.entries(Cid("local", "env", env.uid)):
                self.context.store.remove(entry)
            self.envs.pop(env.uid, None)
            # The location comes from an editable file, so trust only a folder that ck named.
            if env.package_uid and env.path.name.endswith(env.uid):
                (env.path / FINISHED).unlink(missing_ok=True)
                remove_tree(env.path)

    def remove_folder(self, folder: Path, identity: str, dry_run: bool = False) -> None:
        """Delete a build or a run, or raise ``InUse``."""
        with self.removing(identity, str(folder)):
            if not dry_run:
                for record in folder.glob("ck-*.json"):  # first, so that it never looks whole
                    record.unlink()
                remove_tree(folder)

    def inputs_of(self, env: Env) -> list[Path]:
        """The files outside its recipe that a package's build read, less the system's."""
        names = read_record(env.path / FINISHED).get("own", ()) if env.package_uid else ()
        files = {Path(name).resolve() for name in names}
        return sorted(f for f in files if not f.is_relative_to(self.context.home.tools.resolve()))

    def current_envs(self) -> set[str]:
        """The envs that a plan could still choose: intact, and built from today's files."""
        current: set[str] = set()
        for env in with_dependencies(self.envs.values(), self.envs):
            read = read_record(env.path / FINISHED).get("read", {})
            is_fresh = is_intact(env) and is_current(read)
            if is_fresh and current.issuperset(env.deps.values()) and self._has_recipe(env):
                current.add(env.uid)
        return current

    def unused_envs(self, used: Iterable[str]) -> list[Env]:
        """The envs that nobody asked for and ``used`` do not need, dependants first."""
        roots = [self.envs[uid] for uid in used]
        for env in self.envs.values():
            if not env.origin or (env.origin.requested_at if env.package_uid else is_intact(env)):
                roots.append(env)
        needed = {env.uid for env in with_dependencies(roots, self.envs)}
        ordered = with_dependencies(self.envs.values(), self.envs)
        return [env for env in reversed(ordered) if env.uid not in needed]

    def _has_recipe(self, env: Env) -> bool:
        if not (env.package_uid and env.origin):
            return True
        for package in self.context.store.entries(Cid(module="package", entry=env.package_uid)):
            with contextlib.suppress(CkError):  # a meta that is broken for now condemns nothing
                return recipe_stamp(package) == env.origin.stamp
            return True
        return bool(env.origin.requested_at)

    def claim(self, folder: Path) -> None:
        """Make an empty folder that is marked as this home's, and so may be swept later."""
        remove_tree(folder)
        folder.mkdir(parents=True)
        (folder / _OWNER).write_bytes(bytes(self.context.home.local_repo))

    def claimed(self, parent: Path) -> list[Path]:
        """This home's folders in ``parent``. ``$CK_TOOLS`` may hold other people's too."""
        home = bytes(self.context.home.local_repo)
        found = []
        for mark in sorted(parent.glob(f"*/{_OWNER}")):
            with contextlib.suppress(OSError):
                found += [mark.parent] if mark.read_bytes() == home else []
        return found

    @contextlib.contextmanager
    def using(self, identities: Iterable[str]) -> Iterator[None]:
        """Keep ``gc`` and ``uninstall`` away from envs, builds or runs while the block lasts."""

        def drop_if_idle(identity: str) -> None:  # or every run would leave a lock file behind
            with contextlib.suppress(InUse), self.removing(identity, identity):
                pass

        with contextlib.ExitStack() as stack:
            for identity in identities:
                stack.callback(drop_if_idle, identity)
                stack.enter_context(locked(self._locks / f"{identity}.use", shared=True))
            yield

    @contextlib.contextmanager
    def building(self, identity: str, what: str) -> Iterator[None]:
        """Hold the lock that lets only one process build ``identity``."""
        lock = self._locks / f"{identity}.build"
        note = f"Waiting for another ck that is building {what}"
        with locked(lock, on_wait=lambda: self.context.reporter.note(note)):
            try:
                yield
            finally:
                lock.unlink()

    @contextlib.contextmanager
    def removing(self, identity: str, what: str) -> Iterator[None]:
        def refuse() -> None:
            raise InUse(f"{what} is in use by another ck", hint="try again when that has finished")

        lock = self._locks / f"{identity}.use"
        with locked(lock, on_wait=refuse):
            yield
            lock.unlink()


def file_stamp(path: Path) -> str:
    """A hash of a file's real path, size and time; empty if the file is missing."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return digest(path.resolve(), status.st_size, status.st_mtime_ns)


def is_intact(env: Env) -> bool:
    """Whether what an env points to is still as it was. Another tool's need only be there."""
    if env.origin is None:
        return Path(env.full_path or env.path).exists()
    if env.package_uid:
        return (env.path / FINISHED).exists()
    file = Path(env.full_path)
    is_of_another_python = (
        file.parent.suffix == ".dist-info" and str(file.parents[1]) not in sys.path
    )
    return file_stamp(file) == env.origin.stamp and not is_of_another_python
