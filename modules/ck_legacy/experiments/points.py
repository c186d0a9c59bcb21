"""Reading ``ckp-POINT.NUMBER.json``: the NUMBERth time that CK 2 recorded a set of choices."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ck import CkError, Context, Entry, as_text, read_document
from ck_experiment import Point, Recording, point_id

_FILE = re.compile(r"ckp-([0-9a-f]+)\.(\d+)\.json")
_STAGES = ("run", "compile")
_FAILURES = (
    ("compilation_success", "no", "it did not compile"),
    ("run_success", "no", "the run failed"),
    ("output_check_failed", "yes", "its output was wrong"),
)
# CK 2 files these under choices, but they follow from the others, or from calibration.
_NOT_CHOSEN = (
    "data_uoa",
    "module_uoa",
    "host_os",
    "target_os_bits",
    "compiler_description_uoa",
    "console",
    "no_state_check",
    "repeat",
    "env.CT_REPEAT_MAIN",
    "env.CK_DATASET_FILENAME",
    "env.CK_DATASET_PATH",
)
_DEFAULTS = {"compile_type": "dynamic"}


def points_of(context: Context, entry: Entry) -> Iterator[Point]:
    files = filter(None, map(_FILE.fullmatch, os.listdir(entry.folder)))
    recordings: dict[str, Recording] = {}
    for number, uid, name in sorted((int(file[2]), file[1], file[0]) for file in files):
        try:
            record = read_document(entry.path / name)
            recording = _recording(entry, number, _part(record, "choices"))
        except CkError as error:
            context.store.warn(f"skipping {error.message}")
            continue
        recording = recordings.setdefault(f"{number} {recording.subject}", recording)
        yield _point(recording, uid, record)


def _recording(entry: Entry, number: int, choices: Mapping[str, Any]) -> Recording:
    """The recording that stands for CK 2's ``number``-th run of a set of choices.

    CK 2 kept only the time at which the entry was made, and in no stated zone.
    """
    time = as_text(_part(entry.meta, "added").get("iso_datetime"))[:19]
    day = time[:10].replace("-", "") or "00000000"
    program = choices.get("data_uoa")
    subject = f"program:{program}" if program else f"experiment:{entry.name}"
    return Recording(f"{day}-000000-ck2-{number:04}", time, "benchmark", subject)


def _point(recording: Recording, uid: str, record: Mapping[str, Any]) -> Point:
    params = {
        name: value
        for name, value in _leaves(_part(record, "choices"))
        if name not in _NOT_CHOSEN and value not in ("", None, _DEFAULTS.get(name))
    }
    repetitions = record.get("characteristics_list")
    if not (repetitions and isinstance(repetitions, list)):
        repetitions = [record.get("characteristics")]
    samples = [_sample(each) for each in repetitions if each and isinstance(each, dict)]
    return Point(
        recording,
        point_id(params),
        params,
        provenance=_provenance(uid, record),
        samples=[{k: v for k, v in sample.items() if _is_measure(v)} for sample in samples],
        complete=True,
        error=_failure(samples, _part(record, "pipeline_state")),
    )


def _sample(repetition: Mapping[str, Any]) -> dict[str, Any]:
    """One repetition's characteristics, without their stage in the name, as ck's own are."""
    sample: dict[str, Any] = {}
    rest = {name: value for name, value in repetition.items() if name not in _STAGES}
    for part in (*(_part(repetition, stage) for stage in _STAGES), rest):
        sample |= {name: value for name, value in _leaves(part) if name not in sample}
    return sample


def _is_measure(value: object) -> bool:
    return type(value) is int or (isinstance(value, float) and math.isfinite(value))


def _failure(samples: list[dict[str, Any]], state: Mapping[str, Any]) -> str:
    for sample in samples:
        for key, value, cause in _FAILURES:
            if sample.get(key) == value:
                return as_text(sample.get("fail_reason")) or cause
    failed = state.get("fail") == "yes"
    return as_text(state.get("fail_reason")) or "it failed" if failed else ""


def _provenance(uid: str, record: Mapping[str, Any]) -> dict[str, Any]:
    platform, choices = _part(record, "features", "platform"), _part(record, "choices")
    cpu = _part(platform, "cpu")
    machine = {
        "name": _part(platform, "platform").get("name") or cpu.get("name"),
        "cpu": cpu.get("name"),
        "cores": cpu.get("num_proc"),
        "os": _part(platform, "os").get("name"),
    }
    known = {
        "ck2_point": uid,
        "toolchain": _part(record, "features", "compiler_version").get("str"),
        "target_os": choices.get("target_os"),
        "dataset": choices.get("dataset_uoa"),
    }
    return {**_stated(known), "machine": _stated(machine)}


def _stated(facts: Mapping[str, Any]) -> dict[str, str]:
    return {name: as_text(value) for name, value in facts.items() if value}


def _part(document: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    """The object at a path of keys, or an empty one: these files have no schema."""
    for key in keys:
        document = found if isinstance(found := document.get(key), dict) else {}
    return document


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, " ".join(map(as_text, value))
        else:
            yield prefix + key, value
