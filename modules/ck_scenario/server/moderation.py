"""``ck moderate``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ck import Cid, CkError, Context, Entry, NotFound, action, as_text
from ck_experiment import read_recording, recording_files
from ck_scenario.server.photos import Photo, stored_photos
from ck_scenario.server.privacy import anonymous

_SHORTEST_ID = 6


@dataclass(frozen=True)
class ListedPhoto:
    """``state`` is waiting, approved or rejected."""

    id: str
    state: str
    file: str
    time: str = ""
    scenario: str = ""
    correct_answer: str = ""


@dataclass(frozen=True)
class Moderated:
    """The result of ``ck moderate``: the photos that were named, or else all of them."""

    photos: list[ListedPhoto]
    waiting: int

    def view(self) -> Iterator[str]:
        for photo in self.photos:
            answer = photo.correct_answer and f"should be {photo.correct_answer!r}"
            facts = (photo.id, photo.state, photo.time[:10], photo.scenario, answer)
            yield "  ".join(filter(None, facts))
            if photo.file:
                yield f"    {photo.file}"
        yield f"Waiting for approval: {self.waiting}"


@action("moderate", module="experiment")
def moderate(
    context: Context,
    cid: Cid,
    *,
    approve: Sequence[str] = (),
    withdraw: Sequence[str] = (),
    reject: Sequence[str] = (),
) -> Moderated:
    """List the photos that volunteers sent to ck serve, and choose which its page shows.

    The waiting ones come last. An id may be cut to its first 6 digits or more.

    Args:
        approve: Show the photos with these ids.
        withdraw: Hide these again, and keep their files.
        reject: Delete these. The text of each correction stays.

    Example:
        ck moderate experiment:crowd
        ck moderate experiment:crowd --approve=07d1e6b3
    """
    entry, *others = context.store.every_entry(cid)
    if others:
        names = ", ".join(map(str, (entry, *others)))
        raise CkError(f"{cid} could be any of {names}", hint="write REPO:experiment:NAME")
    photos = stored_photos(entry.path)
    asked = {Photo.approve: approve, Photo.withdraw: withdraw, Photo.reject: reject}
    steps = {(_named(entry, photos, text), step) for step, ids in asked.items() for text in ids}
    named = {photo for photo, _ in steps}
    if len(named) < len(steps):
        raise CkError("a photo can have only one of --approve, --withdraw and --reject")
    if steps:
        entry.repo.check_writable(str(entry))
    for photo, step in steps:
        step(photo)
    paths = {path.removesuffix(".jsonl")[-32:]: path for path in recording_files(entry)}
    listed = {photo: _listed(context, photo, paths.get(photo.id, "")) for photo in photos}
    shown = [listed[photo] for photo in named or photos]
    shown.sort(key=lambda each: (each.state, each.time, each.id))
    return Moderated(shown, sum(each.state == "waiting" for each in listed.values()))


def _named(entry: Entry, photos: Sequence[Photo], text: str) -> Photo:
    if len(text) < _SHORTEST_ID:
        raise CkError(f"give at least {_SHORTEST_ID} digits of a photo's id, not {text!r}")
    found = [photo for photo in photos if photo.name.startswith(text)]
    if not found:
        raise NotFound(f"{entry} has no photo {text}", hint=f"ck moderate {entry} lists them")
    if len(found) > 1:
        raise CkError(f"{text} could be any of {', '.join(photo.name for photo in found)}")
    return found[0]


def _listed(context: Context, photo: Photo, path: str) -> ListedPhoto:
    """A photo, with what its recording says if that is still there."""
    state, file = "rejected", ""
    if photo.exists:
        state, file = "approved" if photo.approved_bytes() else "waiting", str(photo.file)
    facts: Sequence[object] = ()
    try:
        if path:
            recording, _ = read_recording(path, context.reporter.warn)
            scenario = recording.subject.partition(":")[2]
            facts = (recording.time, scenario, recording.details.get("correct_answer"))
    except CkError as error:
        context.reporter.warn(error.message)
    return ListedPhoto(photo.id, state, file, *(anonymous(as_text(fact)) for fact in facts))
