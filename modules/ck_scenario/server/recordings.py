"""The recordings that checked uploads become."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from starlette.exceptions import HTTPException

from ck import as_flag, as_text
from ck_experiment import Goal, Point, Recording, point_id
from ck_package import digest
from ck_scenario.scenario import MODULE, Scenario
from ck_scenario.server import images
from ck_scenario.server.archive import StoredUpload
from ck_scenario.server.photos import PHOTOS
from ck_scenario.server.ranking import must_be_positive

RESULT = "crowdsource"
MISPREDICTION = "misprediction"


def goal(scenario: Scenario) -> Goal:
    rank_by = scenario.meta.get("rank_by")
    if not (isinstance(rank_by, dict) and rank_by.get("name")):
        return Goal()
    return Goal(as_text(rank_by["name"]), as_flag(rank_by.get("maximize")))


def result(scenario: Scenario, upload: Mapping[str, Any]) -> StoredUpload:
    """A result as a recording. The device is its machine, and its other facts are choices."""
    _check_ranked_values(goal(scenario), upload["samples"])
    device, image, files = upload["device"], upload.get("image", {}), upload.get("files", {})
    if scenario.ignores_images:  # the app reports its current picture all the same
        image = {}
    name = device.get("name") or device.get("cpu") or "unnamed device"
    provenance = {
        "machine": _stated(device | {"name": name}),
        "ck": upload.get("ck"),
        "files": files,
        "source": digest(files) if files else "",
        "dataset": image.get("name"),
    }
    recording = Recording.new(
        RESULT,
        f"{MODULE}:{scenario.entry.name}",
        goal=goal(scenario),
        provenance=_stated(provenance),
        details={"scenario": scenario.entry.uid},
    )
    facts = {key: device.get(key) for key in ("abi", "os", "cpu", "gpu")}
    params = _stated({"scenario": scenario.entry.name, **facts, "image": _size(image)})
    details = {key: upload.get(key) for key in ("prediction", "conditions")}
    point = Point(
        recording,
        point_id(params),
        params,
        recording.provenance,
        samples=upload["samples"],
        emulated=upload.get("emulated", False),
        complete=True,
        warnings=upload.get("warnings", []),
        details=_stated(details | {"image": image}),
    )
    return StoredUpload(recording, [point])


def misprediction(corrected: Recording | None, upload: Mapping[str, Any]) -> StoredUpload:
    """A correction as a recording without points, which readers of measurements pass over."""
    if not corrected or corrected.kind != RESULT:
        raise HTTPException(404, f"this server has no result {upload['result']}")
    files = {}
    if encoded := upload.get("image_base64"):
        data, suffix = images.received(encoded)
        files[f"{PHOTOS}/{upload['id']}.{suffix}"] = data
    details = {key: upload.get(key) for key in ("result", "prediction", "correct_answer")}
    details |= {"scenario": corrected.details.get("scenario"), "image": next(iter(files), "")}
    recording = Recording.new(
        MISPREDICTION,
        corrected.subject,
        provenance={"machine": corrected.provenance.get("machine", {})},
        details=_stated(details),
    )
    return StoredUpload(recording, files=files)


def _check_ranked_values(ranked: Goal, samples: Sequence[Mapping[str, Any]]) -> None:
    """Other timers may be 0, as CK 2's programs report those that they do not use."""
    for n, sample in enumerate(samples if must_be_positive(ranked) else ()):
        if type(value := sample.get(ranked.name)) in (int, float) and not sample[ranked.name] > 0:
            raise HTTPException(400, f"samples.{n}.{ranked.name}: must be above 0, got {value}")


def _size(image: Mapping[str, Any]) -> str:
    """An image's size, long side first, since turning a phone does not change the work."""
    sides = sorted((int(image.get(side, 0)) for side in ("width", "height")), reverse=True)
    return "x".join(map(str, sides)) if all(sides) else ""


def _stated(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
