"""All-or-nothing changes to one or more repos.

New content is staged in a hidden work folder of its repo, so that publishing it takes only
renames. Before the first of several renames, the list is noted in a journal. If the process
dies, the next command finds the journal and finishes the list; without a journal, nothing
has been touched.

Journals lie in the user's home and never in a repo, because a repo's content comes from other
people and a journal can move any file.
"""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ck.errors import CkError
from ck.files import locked, remove_tree, write_atomically, write_durably

WORK_FOLDER = ".ck-work"
_PUBLISHING = "publishing"  # holds the path of the journal
_LOCK = ".gitignore"  # one file both carries the lock and hides the folder from git


class Rename(NamedTuple):
    source: str
    target: str
    replaces: bool

    def check(self) -> None:
        """Fail now, while nothing has changed, if the rename is sure to fail later."""
        origin = os.path.dirname(self.source)
        destination = next(p for p in Path(self.target).parents if os.path.lexists(p))
        moved_folder = [self.source] if os.path.isdir(self.source) else []
        for folder in filter(os.path.exists, [origin, str(destination), *moved_folder]):
            if os.path.isdir(folder) and not os.access(folder, os.W_OK | os.X_OK):
                raise CkError(f"{folder}: Permission denied")
        both_exist = os.path.isdir(origin) and destination.is_dir()
        if both_exist and os.stat(origin).st_dev != destination.stat().st_dev:
            raise CkError(f"{destination} is not on the same file system as {origin}")

    def apply(self) -> None:
        """Do the rename unless it is done already, so that a list can be replayed."""
        if os.path.lexists(self.source) and (self.replaces or not os.path.lexists(self.target)):
            os.makedirs(os.path.dirname(self.target), exist_ok=True)
            os.replace(self.source, self.target)


class Change:
    """Steps that take effect together, in order, when the ``with`` block ends without error."""

    def __init__(self, roots: list[Path]) -> None:
        self.renames: list[Rename] = []
        self._roots = roots

    def scratch(self, near: Path) -> Path:
        """An unused path on the same file system as ``near``, deleted when the change ends."""
        holders = [root for root in self._roots if near.is_relative_to(root)]
        return max(holders) / WORK_FOLDER / os.urandom(8).hex()

    def write(self, path: Path, data: bytes) -> None:
        staged = self.scratch(path)
        write_durably(staged, data)
        with contextlib.suppress(FileNotFoundError):
            staged.chmod(path.stat().st_mode)
        self.move(staged, path)

    def move(self, source: Path, target: Path) -> None:
        """Rename a file over ``target``, or a folder to a ``target`` that will not exist."""
        self.renames.append(Rename(str(source), str(target), replaces=True))

    def writes(self, path: Path) -> bool:
        return any(rename.target == str(path) for rename in reversed(self.renames))

    def remove(self, path: Path) -> None:
        if os.path.lexists(path):
            self.renames.append(Rename(str(path), str(self.scratch(path)), replaces=False))


@contextlib.contextmanager
def changing(journals: Path, roots: Iterable[Path]) -> Iterator[Change]:
    """Lock the folders ``roots`` against other writers and collect a change to them."""
    with _holding(journals, roots) as held:
        change = Change(held)
        yield change
        for rename in change.renames:
            rename.check()
        if len(change.renames) > 1:
            journal = journals / f"{os.urandom(8).hex()}.json"
            record = {"roots": [str(root) for root in held], "renames": change.renames}
            for root in held:
                (root / WORK_FOLDER / _PUBLISHING).write_bytes(bytes(journal))
            write_atomically(journal, json.dumps(record).encode())
            _finish(journal, change.renames)
        elif change.renames:
            change.renames[0].apply()


def recover(journals: Path) -> None:
    """Finish the changes of processes that died, and wait for those being published."""
    for roots, _ in _pending(journals).values():
        with _holding(journals, roots):
            pass


@contextlib.contextmanager
def _holding(journals: Path, roots: Iterable[Path]) -> Iterator[list[Path]]:
    """Hold the locks of ``roots``, with no unfinished change left in any of them."""
    wanted = set(roots)
    while True:
        with contextlib.ExitStack() as stack:
            by_real_path = {root.resolve(): root for root in wanted}
            for _, root in sorted(by_real_path.items()):
                stack.enter_context(_work_folder(journals, root))
            unfinished = {j: p for j, p in _pending(journals).items() if wanted & p[0]}
            involved = {root for other_roots, _ in unfinished.values() for root in other_roots}
            if involved <= wanted:
                for journal, (_, renames) in unfinished.items():
                    _finish(journal, renames)
                yield list(wanted)
                return
        wanted |= involved  # locks are only ever taken in one order, so start again


@contextlib.contextmanager
def _work_folder(journals: Path, root: Path) -> Iterator[None]:
    work = root / WORK_FOLDER
    if work.is_symlink() or work.is_file():
        raise CkError(f"{work} is in the way: ck stages its writes there", hint="delete it")
    with locked(work / _LOCK):
        _refuse_if_another_home_is_midway(journals, work)
        try:
            with contextlib.suppress(OSError):  # a full disk must not prevent a removal
                (work / _LOCK).write_text("*\n")
            yield
        finally:
            if not any(root in roots for roots, _ in _pending(journals).values()):
                _clear(work)


def _refuse_if_another_home_is_midway(journals: Path, work: Path) -> None:
    """Refuse a repo that two homes share, while the other has the journal of a change to it."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        journal = Path(os.fsdecode((work / _PUBLISHING).read_bytes()[:4096]))
        is_theirs = journal.is_absolute() and journal.parent.resolve() != journals.resolve()
        if is_theirs and (os.path.exists(journal) or not os.access(journal.parent, os.X_OK)):
            hint = f"any ck command in {journal.parent.parent} finishes it; or delete {work}"
            raise CkError(f"{work.parent} has another home's unfinished change", hint=hint)


def _clear(work: Path) -> None:
    for name in sorted(os.listdir(work), key=lambda name: name == _LOCK):
        remove_tree(work / name)
    with contextlib.suppress(OSError):  # the next writer is already in
        work.rmdir()


def _pending(journals: Path) -> dict[Path, tuple[set[Path], list[Rename]]]:
    pending = {}
    for name in os.listdir(journals) if journals.is_dir() else ():
        if name.endswith(".json"):
            with contextlib.suppress(FileNotFoundError):
                record = json.loads((journals / name).read_bytes())
                renames = [Rename(*fields) for fields in record["renames"]]
                pending[journals / name] = (set(map(Path, record["roots"])), renames)
    return pending


def _finish(journal: Path, renames: list[Rename]) -> None:
    try:
        for rename in renames:
            rename.apply()
    except OSError as error:
        raise CkError(
            f"cannot finish a change to {rename.target}: {error.strerror}",
            hint=f"mend that and the next command finishes it; its steps are in {journal}",
        ) from error
    journal.unlink()
