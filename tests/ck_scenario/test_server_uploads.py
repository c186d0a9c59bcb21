"""What `ck serve` accepts, what it refuses, and that nothing it acknowledged is lost."""

import contextlib
import json
import re
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from starlette.exceptions import HTTPException

from ck_scenario.server import uploads
from ck_scenario.server.guards import RateLimit, network_of
from ck_scenario.server.privacy import anonymous
from serving import add_scenario, result, serving, session
from support import ROOT, Cli, git, snapshot, wait_until

UNLIMITED = "--uploads_per_minute=0"


@pytest.fixture(scope="module")
def uid(shared_cli):
    return add_scenario(shared_cli, "lenet")


@pytest.fixture(scope="module")
def server(shared_cli, uid):
    with serving(shared_cli, UNLIMITED) as server:
        yield server


def stored(cli, experiment="crowd"):
    return sorted((cli.repos / "local/experiment" / experiment).glob("results/*.jsonl"))


def test_a_retry_is_stored_once_and_an_id_cannot_be_reused(server, shared_cli, uid):
    upload = result(uid)
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda _: server.post("/api/results", upload), range(8))
        assert sorted(reply.status_code for reply in replies) == [200] * 7 + [201]
    assert server.post("/api/results", dict(reversed(upload.items()))).status_code == 200
    assert server.post("/api/results", upload | {"emulated": True}).status_code == 409
    [file] = [file for file in stored(shared_cli) if upload["id"] in file.name]
    file.unlink()
    assert server.post("/api/results", upload).status_code == 201


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"id": "../" * 10 + "ab"}, 400, "id:"),
        ({"id": "a" * 32 + "\n"}, 400, "id:"),
        ({"scenario": "*"}, 400, "scenario:"),
        ({"scenario": "0" * 16}, 404, "no scenario"),
        ({"device": {"name": "P"}}, 400, "'abi' is a required"),
        ({"device": {"abi": "x", "name": "n" * 9999}}, 400, "device.name:"),
        ({"samples": []}, 400, "samples:"),
        ({"samples": [{"execution_time": 0}]}, 400, "samples.0.execution_time:"),
        ({"samples": [{"execution_time": True}]}, 400, "samples.0.execution_time:"),
        ({"samples": [{"execution_time": float("nan")}]}, 400, "finite"),
        ({"samples": [{"execution_time": 1, "loss": 10**400}]}, 400, "finite"),
        ({"conditions": {"a": json.loads("[" * 50 + "]" * 50)}}, 400, "levels deep"),
        ({"prediction": "x" * 2**20}, 413, "1 MiB"),
    ],
)
def test_a_bad_upload_is_explained_and_not_stored(server, shared_cli, uid, change, status, cause):
    before = stored(shared_cli)
    reply = server.post("/api/results", data=json.dumps(result(uid) | change))
    assert reply.status_code == status
    assert cause in reply.json()["error"] and len(reply.text) < 400
    assert stored(shared_cli) == before


def test_a_body_that_is_no_upload_is_refused(server, uid):
    for body in (b"", b"[]", b"\xff\xfe{", b"[" * 100_000):
        assert server.post("/api/results", data=body).status_code == 400
    unannounced = (b" " * 2**16 for _ in range(17))
    assert server.post("/api/results", data=unannounced).status_code == 413
    from_a_page = {"Origin": "https://example.org"}
    assert server.post("/api/results", result(uid), headers=from_a_page).status_code == 403


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["abi", "name", "x"]), inner),
    max_leaves=6,
)


@given(st.sampled_from(["device", "samples", "image", "files", "conditions", "warnings"]), JSON)
def test_any_value_is_refused_or_can_be_stored(key, value):
    with contextlib.suppress(HTTPException):
        upload = uploads.checked("result", result("0" * 16) | {key: value})
        assert json.dumps(upload, allow_nan=False, ensure_ascii=False).encode()


def test_no_address_is_stored(server, shared_cli, uid):
    address = "o'neil+ck@mail.example.org"
    upload = result(uid, email=address, prediction=f"<{address}>", conditions={address: [address]})
    upload["device"] |= {"name": f"{address}\x1b phone", "cpu": "A53@1.4GHz", "owner": "someone"}
    upload["samples"][0]["note"] = address
    assert server.post("/api/results", upload).status_code == 201
    text = b"".join(snapshot(shared_cli.repos / "local/experiment").values()).decode()
    assert not any(word in text for word in ("neil", "example.org", "someone", "127.0.0.1"))
    assert "A53@1.4GHz" in text and re.search(r"\[e-mail \w{8}\] phone", text)


def test_a_login_is_kept_and_an_address_is_not():
    for login in ("board5@lab.local", "pi@node1.rack.LAN", "pi@raspberrypi", "me@nas.home.arpa"):
        assert anonymous(login, b"key") == login
    for address in ("ann@local.org", "ann@lab.local.org", "pi@lab.local-ann@gmail.com"):
        assert anonymous(address) == "[e-mail]"
        assert anonymous(address, b"key") != anonymous(address, b"another key")


@pytest.mark.parametrize("name", ["inference_ms", "latency", "samples_per_s"])
def test_the_time_or_rate_that_ranks_must_be_above_zero(server, shared_cli, name):
    uid = add_scenario(shared_cli, name, rank_by={"name": name})
    before = stored(shared_cli)
    for value in (0, -1):
        timers = [{"execution_time": 1, name: each} for each in (5, value, 5)]
        reply = server.post("/api/results", result(uid, samples=timers))
        assert reply.status_code == 400
        assert reply.json()["error"] == f"samples.1.{name}: must be above 0, got {value}"
        request = {"action": "process", "module_uoa": "experiment.bench.dnn.mobile"}
        request |= {"crowd_uid": uid, "platform_features": {"cpu": {"cpu_abi": "x86"}}}
        for raw in ({"time": [9] * 3, "xopenme": timers}, {"time": [value]}, {"time1": value}):
            form = {"ck_json": json.dumps(request | {"raw_results": raw})}
            assert server.post("/web", data=form).json()["return"] == 1
    assert stored(shared_cli) == before
    unused_timer = [{"execution_time": 1, name: 5, "load_ms": 0}]
    assert server.post("/api/results", result(uid, samples=unused_timer)).status_code == 201


def test_token_and_rate_guard_uploads_but_not_reading(shared_cli, uid):
    flags = "--uploads_per_minute=4", "--record_uoa=guarded"
    with serving(shared_cli, *flags, env={"CK_CROWD_TOKEN": "sesame"}) as server:

        def post(path, token):
            return server.post(path, result(uid), headers={"Authorization": f"Bearer {token}"})

        assert server.post("/api/results", result(uid)).status_code == 401
        assert post("/api/results", "sésame").status_code == 401
        assert post("/api/mispredictions", "wrong").status_code == 401
        assert post("/api/results", "sesame").status_code == 201
        refused = post("/api/results", "sesame")
        assert refused.status_code == 429 and 0 < int(refused.headers["Retry-After"]) <= 15
        assert server.get("/api/scenarios").ok
        assert "sesame" not in server.log
    assert len(stored(shared_cli, "guarded")) == 1


def test_each_client_earns_its_allowance_back():
    limit = RateLimit(per_minute=7)
    assert [limit.take("a", now=1e6) for _ in range(8)] == [0] * 7 + [9]
    assert limit.take("b", now=1e6) == 0
    assert [limit.take("a", now=1e6 + 9) for _ in range(2)] == [0, 9]
    assert network_of("2001:db8::1") == network_of("2001:db8::2") != network_of("2001:db8:1::1")
    assert network_of("::ffff:192.0.2.1") == network_of("192.0.2.1")


def test_an_upload_that_cannot_be_written_is_not_acknowledged(server, shared_cli, uid):
    folder, upload = shared_cli.repos / "local/experiment/crowd/results", result(uid)
    shutil.rmtree(folder, ignore_errors=True)
    folder.touch()
    reply = server.post("/api/results", upload)
    folder.unlink()
    assert reply.status_code == 503 and "results" not in reply.text
    assert "crowd/results" in server.log
    assert server.post("/api/results", upload).status_code == 201


def test_32_clients_lose_and_duplicate_none_of_2000_results_across_a_sigkill(shared_cli, uid):
    sent = [result(uid, f"phone {n % 50}", [n + 1]) for n in range(2000)]
    acknowledged = set()

    def client(url, share):
        with session() as http, contextlib.suppress(requests.RequestException):
            for upload in (each for each in share if each["id"] not in acknowledged):
                reply = http.post(f"{url}/api/results", json=upload, timeout=120)
                assert reply.status_code in (200, 201), reply.text
                acknowledged.add(upload["id"])

    for is_killed in (True, False):
        with (
            serving(shared_cli, UNLIMITED, "--record_uoa=many") as server,
            ThreadPoolExecutor(32) as pool,
        ):
            clients = [pool.submit(client, server.url, sent[n::32]) for n in range(32)]
            if is_killed:
                wait_until(lambda: len(acknowledged) >= 500, "a quarter of the results", 300)
                server.process.kill()
            else:
                assert server.post("/api/results", sent[0]).status_code == 200
            for each in clients:
                each.result()
        assert (len(acknowledged) < len(sent)) == is_killed
        assert acknowledged <= {file.stem[-32:] for file in stored(shared_cli, "many")}
    rows = shared_cli.ok("export", "experiment:many", "--format=jsonl").stdout.splitlines()
    assert sorted(json.loads(row)["execution_time"] for row in rows) == list(range(1, 2001))


def test_results_are_records_that_merge_in_git_and_compare(cli, tmp_path):
    old, new = add_scenario(cli, "v1", outdated="yes"), add_scenario(cli, "v2")
    other = Cli(tmp_path / "other")
    ours, theirs = cli.repos / "local", other.repos / "local"
    for words in (["init"], ["add", "."], ["commit", "-m", "Scenarios"], ["clone", ".", theirs]):
        git(ours, *words)
    for home, scenario, base in ((cli, old, 2), (other, new, 1)):
        upload = result(scenario, times=[base + n / 100 for n in range(6)], files={"a": "f" * 32})
        with serving(home) as server:
            assert server.post("/api/results", upload).status_code == 201
            correction = {"id": uuid.uuid4().hex, "result": upload["id"], "correct_answer": "cat"}
            assert server.post("/api/mispredictions", correction).status_code == 201
        git(home.repos / "local", "add", ".")
        git(home.repos / "local", "commit", "-m", "Results")
    git(ours, "pull", "--no-rebase", "--no-edit", theirs, "main")

    schema = Draft202012Validator(json.loads((ROOT / "schemas/record.schema.json").read_text()))
    for file in stored(cli):
        assert all(schema.is_valid(json.loads(line)) for line in file.read_text().splitlines())
    assert len(cli.json("show", "experiment:crowd")["points"]) == 2
    compared = cli.json("compare", "experiment:crowd", "--old.scenario=v1", "--new.scenario=v2")
    assert [point["verdict"] for point in compared["points"]] == ["better"]
    assert cli.json("report", "experiment:crowd")["points"] == 2
