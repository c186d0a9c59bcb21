"""The requests of CK 2's Android app."""

import base64
import io
import json

import pytest
from PIL import Image

from serving import MODULE, add_scenario, item, serving
from support import snapshot

RESULTS = "experiment.bench.dnn.mobile"
FEATURES = {
    "platform": {"name": "Acme P1"},
    "platform_uid": "0123456789abcdef",
    "os": {"name": "Android 9"},
    "cpu": {"name": "A53", "cpu_abi": "arm64-v8a"},
    "gpu": {"name": ""},
}


@pytest.fixture(scope="module")
def uid(shared_cli):
    add_scenario(shared_cli, "too-new", min_os_ver=[10])
    engines = {"arm64-v8a": {"program_version": "1"}, "x86_64": {"program_version": "2"}}
    return add_scenario(shared_cli, "net", {"data/1/labels.txt": "cat"}, engine_meta=engines)


@pytest.fixture(scope="module")
def server(shared_cli, uid):
    with serving(shared_cli, "--token=sesame") as server:
        yield server


def call(server, action, module=RESULTS, token="sesame", **fields):
    request = {"action": action, "module_uoa": module, "out": "json", "email": "me@example.org"}
    reply = server.post(f"/web?token={token}", data={"ck_json": json.dumps(request | fields)})
    assert reply.status_code == 200  # the app reads no body under any other status
    return reply.json()


def process(server, uid, token="sesame", **raw):
    fields = {"platform_features": FEATURES, "cpu_freqs_before": {"0": 1400}, "raw_results": raw}
    return call(server, "process", token=token, crowd_uid=uid, **fields)


def test_the_apps_greetings_succeed_with_no_token_and_store_nothing(server, shared_cli):
    before = snapshot(shared_cli.repos / "local")
    greeting = call(server, "test", "program.optimization", token="", type="mobile-crowdtuning")
    assert greeting["return"] == 0 and greeting["status"]
    about = {"sub_module_uoa": "platform.os", "data_name": "Android 9", "dict": {"features": {}}}
    assert call(server, "exchange", "platform", token="", **about) == {"return": 0, "found": "no"}
    assert snapshot(shared_cli.repos / "local") == before


def test_the_app_is_always_given_a_library_since_it_runs_nothing_without(server, shared_cli):
    program = item("code/1/x86/main", "1234", executable="yes")
    library = item("code/1/x86/lib.so", "12", executable="yes", library="yes")
    for name, listed in ("static", [program]), ("dynamic", [program, library]):
        meta = {"title": name, "files": listed, "supported_abi": ["x86"]}
        shared_cli.add(f"{MODULE}:{name}", meta)
    records = call(server, "get", MODULE, platform_features={"cpu": {"cpu_abi": "x86"}})
    roles = {
        record["data_uoa"]: [(f["filename"], "library" in f) for f in record["meta"]["files"]]
        for record in records["scenarios"]
    }
    assert roles["static"] == [("main", False), ("main", True)]
    assert roles["dynamic"] == [("main", False), ("lib.so", True)]


def test_the_apps_picture_is_not_recorded_for_a_scenario_that_takes_none(server, shared_cli):
    uid = add_scenario(shared_cli, "train", cmd="./train", supported_abi=["x86"])
    raw = {"time": [2000], "image_width": 480, "image_height": 640}
    assert process(server, uid, token="sesame&?", **raw)["return"] == 0
    only = "--where.scenario=train", "--format=jsonl"
    row = json.loads(shared_cli.ok("export", "experiment:crowd", *only).stdout)
    assert row["wall_time"] == 2 and not row.get("image")


def test_get_gives_the_records_that_the_app_reads(server, uid):
    [record] = call(server, "get", MODULE, token="", platform_features=FEATURES)["scenarios"]
    assert (record["module_uoa"], record["data_uoa"], record["data_uid"]) == (MODULE, "net", uid)
    assert {"search_dict", "search_string", "ignore_update"} < set(record)
    assert record["total_file_size"] == 3
    assert record["meta"]["engine_meta_dict"] == {"program_version": "1"}
    assert "engine_meta" not in record["meta"]
    assert server.get(record["meta"]["files"][0]["url"].removeprefix(server.url)).text == "cat"


def test_no_two_scenarios_are_offered_under_one_title(server, shared_cli):
    for name, title in {"a": "Net", "b": "Net", "c": "Net (a)", "d": "Old"}.items():
        add_scenario(shared_cli, name, title=title, supported_abi=["mips"])
    add_scenario(shared_cli, "e", title="Old", outdated="yes")
    records = call(server, "get", MODULE, platform_features={"cpu": {"cpu_abi": "mips"}})
    titles = {record["data_uoa"]: record["meta"]["title"] for record in records["scenarios"]}
    assert [titles[name] for name in "abcd"] == ["Net (a, 2)", "Net (b)", "Net (a)", "Old"]
    assert server.log.count("share the title 'Net'") == 1
    assert "share the title 'Net'" in shared_cli.ok("process", f"{MODULE}:?").stderr


def test_pull_gives_only_listed_files(server, uid):
    query = f"/web?action=pull&common_action=yes&cid={MODULE}:{uid}&filename="
    assert server.get(f"{query}data/1/labels.txt").text == "cat"
    refused = server.get(f"{query}.cm/meta.json")
    assert (refused.status_code, refused.json()["return"]) == (404, 16)


def test_no_other_action_is_offered(server, shared_cli):
    before = snapshot(shared_cli.repos / "local")
    for action, module in [("rm", MODULE), ("process", MODULE), ("load", RESULTS), ([], {})]:
        reply = call(server, action, module, data_uoa="net", force="yes")
        assert reply == {"return": 1, "error": "this server does not offer that action"}
    assert snapshot(shared_cli.repos / "local") == before


def test_results_are_recorded_once_in_seconds_and_without_the_address(server, shared_cli, uid):
    timers = [{"execution_time": 0.07, "load": 0.01}, {"execution_time": 0}]
    raw = {"time": [91, 88], "xopenme": timers, "image_width": 480, "image_height": 640}
    assert "token" in process(server, uid, token="", **raw)["error"]
    assert "'time'" in process(server, uid)["error"]
    first = process(server, uid, **raw)
    assert first["return"] == 0 and first["result_url"] == f"{server.url}/"
    assert process(server, uid, **raw) == first
    assert process(server, uid, time1=70, time2=71, time3=72)["return"] == 0

    lines = shared_cli.ok("export", "experiment:crowd", "--format=jsonl").stdout.splitlines()
    rows = [row for row in map(json.loads, lines) if row["execution_time"] < 1]
    assert [row["execution_time"] for row in rows] == [0.07, 0.088, 0.07, 0.071, 0.072]
    expected = {"machine": "Acme P1", "image": "640x480", "wall_time": 0.091, "load": 0.01}
    assert expected.items() <= rows[0].items()
    assert b"example.org" not in b"".join(snapshot(shared_cli.repos).values())


def test_a_misprediction_keeps_only_the_pixels_of_its_photograph(server, shared_cli, uid):
    exif, photo = Image.Exif(), io.BytesIO()
    exif.update({0x013B: "me@example.org", 0x0112: 6})  # the artist, and "turn it clockwise"
    Image.new("RGB", (2048, 1024), "red").save(photo, "JPEG", exif=exif, comment="me@example.org")
    encoded = base64.encodebytes(photo.getvalue()).decode().replace("+", "-").replace("/", "_")
    reply = process(server, uid, time=[5000])
    fields = {key: reply[key] for key in ("data_uid", "behavior_uid")}
    fields |= {"raw_results": "0.9 - kettle", "correct_answer": "teapot", "file_base64": encoded}

    def correct(**changes):
        return call(server, "process_unexpected_behavior", **fields | changes)

    assert correct()["return"] == correct()["return"] == 0
    assert "JPEG or PNG" in correct(file_base64=encoded[:1000])["error"]
    assert "no result" in correct(behavior_uid="0" * 32)["error"]
    [kept] = (shared_cli.repos / "local/experiment/crowd/mispredictions").iterdir()
    assert b"example.org" not in kept.read_bytes()
    with Image.open(kept) as image:
        assert image.size == (512, 1024)
