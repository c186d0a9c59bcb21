"""CK 2's web protocol, as far as its Android app uses it. No request reaches ck's own actions."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ck import added, as_list, as_text
from ck_scenario.scenario import MODULE, Item, Scenario, first_number
from ck_scenario.server import replies, uploads
from ck_scenario.server.guards import Gate
from ck_scenario.server.site import Site

_RESULTS_MODULE = "experiment.bench.dnn.mobile"
_MAX_FIELDS = 100
# The app stops unless these succeed, and needs nothing from them.
_GREETINGS: dict[tuple[str, str], dict[str, str]] = {
    ("program.optimization", "test"): {"status": "The server is ready."},
    ("platform", "exchange"): {"found": "no"},
}


def answer(site: Site, gate: Gate, request: Request, body: bytes) -> Response:
    fields = _fields(request, body)
    module, _, entry = as_text(fields.get("cid")).partition(":")
    module, action = as_text(fields.get("module_uoa")) or module, as_text(fields.get("action"))
    if greeting := _GREETINGS.get((module, action)):
        return replies.as_json({"return": 0, **greeting})
    if (module, action) == (MODULE, "pull"):
        holder = entry or as_text(fields.get("data_uoa"))
        return replies.download(site.catalogue().file(holder, as_text(fields.get("filename"))))
    if (module, action) == (MODULE, "get"):
        return replies.as_json({"return": 0, "scenarios": _get(site, request, fields)})
    if module != _RESULTS_MODULE or action not in _UPLOADS or request.method != "POST":
        raise HTTPException(403, "this server does not offer that action")
    gate.admit(request, request.query_params.get("token", ""))
    return replies.as_json({"return": 0, **_UPLOADS[action](site, request, fields)})


def refusal(request: Request, error: HTTPException) -> Response:
    """An error as the app expects it.

    The app shows an error only under status 200, but would save such a reply to a download.
    """
    status = 200 if request.method == "POST" else error.status_code
    reply = {"return": 16 if error.status_code == 404 else 1, "error": error.detail}
    return replies.as_json(reply, status, error.headers)


def _fields(request: Request, body: bytes) -> dict[str, Any]:
    try:
        form = parse_qsl(body.decode(errors="replace"), max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise HTTPException(400, f"the form has more than {_MAX_FIELDS} fields") from None
    fields = {**request.query_params, **dict(form)}
    return fields | uploads.parse(fields.get("ck_json", "{}"))


def _get(site: Site, request: Request, fields: dict[str, Any]) -> list[dict[str, Any]]:
    features = uploads.checked("app_get", fields).get("platform_features", {})
    abis = as_list(features.get("cpu", {}).get("cpu_abi"))
    os_version = first_number(features.get("os", {}).get("name"))
    offers = site.catalogue().offers(replies.files_url(request), abis, os_version)
    return [_search_record(scenario, offer, abis) for scenario, offer in offers]


def _search_record(scenario: Scenario, offer: dict[str, Any], abis: list[str]) -> dict[str, Any]:
    entry, engines = scenario.entry, offer["meta"].pop("engine_meta", {})
    offer["meta"]["engine_meta_dict"] = next((engines[abi] for abi in abis if abi in engines), {})
    stand_ins = _stand_in_libraries([*map(Item, offer["meta"]["files"])])
    offer["meta"]["files"] += stand_ins
    offer["total_file_size"] += sum(first_number(raw.get("file_size")) or 0 for raw in stand_ins)
    return {
        **{key: value for key, value in added(entry).items() if key.endswith(("_uoa", "_uid"))},
        # The app makes no use of these three, yet drops the whole list if one is absent.
        "search_dict": {},
        "search_string": "",
        "ignore_update": "",
        **offer,
    }


def _stand_in_libraries(items: list[Item]) -> list[dict[str, Any]]:
    """A static program listed again as a library, since the app runs nothing without one."""
    programs = [item for item in items if item.flag("executable")]
    if any(item.flag("library") for item in programs):
        return []
    return [{**item.raw, "library": "yes"} for item in programs[:1]]


def _process(site: Site, request: Request, fields: dict[str, Any]) -> dict[str, Any]:
    sent = uploads.checked("app_process", fields, site.secret)
    features, raw = sent["platform_features"], sent["raw_results"]
    names = {part: features.get(part, {}).get("name") for part in ("platform", "os", "cpu", "gpu")}
    upload = {
        "scenario": sent["crowd_uid"],
        "device": {"name": names.pop("platform"), **names, "abi": features["cpu"]["cpu_abi"]},
        "samples": _samples(raw),
        "prediction": raw.get("prediction"),
        "image": {"width": raw.get("image_width"), "height": raw.get("image_height")},
        "conditions": {key: sent[key] for key in sent if key.startswith("cpu_freqs_")},
    }
    if len(json.dumps(upload)) > uploads.MAX_RESULT_BYTES:
        raise HTTPException(413, f"the result is larger than {uploads.MAX_RESULT_BYTES >> 20} MiB")
    site.add_result(upload := _identified(upload))
    return {
        "status": "Your result is recorded. Thank you!",
        "data_uid": site.experiment().uid,
        "behavior_uid": upload["id"],
        "result_url": str(request.base_url),
    }


def _samples(raw: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The samples. The program's own ``execution_time`` wins, as in ``ck crowdsource``.

    Timer files pair with times from the end, in case the first is the warm-up's.
    """
    times_ms = raw.get("time") or [raw[key] for key in ("time1", "time2", "time3") if key in raw]
    if not times_ms:
        raise HTTPException(400, "raw_results: 'time' is a required property")
    samples = [dict.fromkeys(("execution_time", "wall_time"), ms / 1000) for ms in times_ms]
    for sample, timers in zip(samples[::-1], raw.get("xopenme", [])[::-1], strict=False):
        for name, value in (timers or {}).items():
            if name != "execution_time" or (type(value) in (int, float) and value > 0):
                sample[name] = value
    return samples


def _correct(site: Site, request: Request, fields: dict[str, Any]) -> dict[str, Any]:
    sent = uploads.checked("app_misprediction", fields, site.secret)
    upload = {
        "result": sent["behavior_uid"],
        "prediction": sent.get("raw_results"),
        "correct_answer": sent["correct_answer"],
        "image_base64": sent.get("file_base64"),
    }
    site.add_misprediction(_identified(upload))
    return {"status": "Your correction is recorded. Thank you!"}


def _identified(upload: dict[str, Any]) -> dict[str, Any]:
    """The upload with a digest as its id, since the app sends none and may retry."""
    content = json.dumps(upload, sort_keys=True).encode()
    return upload | {"id": hashlib.sha256(content).hexdigest()[:32]}


_UPLOADS = {"process": _process, "process_unexpected_behavior": _correct}
