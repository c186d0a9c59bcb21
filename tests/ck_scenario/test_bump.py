import pytest

from hosting import meta_of
from support import snapshot

S = "experiment.scenario.mobile"
CODE, DATA = "code/00000000000000aa", "data/00000000000000bb"
FILES = {f"{CODE}/x86_64/run": "#!/bin/sh\n", f"{DATA}/model/w eights": "1 2 3"}
CMD = f"./run '$#local_path#$/openscience/{DATA}/model/w eights'"


def items(**more):
    return [
        {"filename": "run", "path": f"{CODE}/x86_64", **more},
        {"filename": "w eights", "path": f"{DATA}/model", **more},
    ]


def uid_of(cli, name):
    return cli.json("find", f"{S}:{name}")["data_uid"]


@pytest.fixture
def net(cli):
    return cli.add(f"{S}:net", {"title": "CPU: Net v1", "cmd": CMD, "files": items()}, FILES)


def test_versions_count_up_and_the_old_one_is_only_marked(cli, net):
    before, payload = meta_of(net), snapshot(net / "data")
    assert cli.json("bump", f"{S}:net")["versions"] == [f"local:{S}:net-v2"]
    cli.ok("bump", f"{S}:net-v2")
    assert meta_of(net) == before | {"outdated": "yes"}
    assert snapshot(net / "data") == payload
    third = net.with_name("net-v3")
    meta = meta_of(third)
    assert meta["title"] == "CPU v3: Net v1"
    assert "outdated" not in meta
    weights = meta["files"][1]["path"] + "/w eights"
    assert DATA not in weights
    assert meta["cmd"] == f"./run '$#local_path#$/openscience/{weights}'"
    assert (third / weights).read_text() == "1 2 3"
    assert "net-v3" in cli.fails("bump", f"{S}:net").stderr


def test_new_versions_take_no_title_that_is_live(cli, net):
    cli.add(f"{S}:net-twin", {"title": "CPU: Net v1"})
    cli.ok("bump", f"{S}:net*")
    titles = {meta_of(net.with_name(name))["title"] for name in ("net-v2", "net-twin-v2")}
    assert len(titles) == 2 and "CPU v2: Net v1" in titles


def test_live_borrowers_follow_and_outdated_ones_stay(cli, net):
    borrowing = {"cmd": CMD, "files": items(from_data_uoa=uid_of(cli, "net"))}
    live = cli.add(f"{S}:live", borrowing)
    old = cli.add(f"{S}:old", borrowing | {"outdated": "yes"})
    before = snapshot(old)
    assert sorted(cli.json("bump", f"{S}:net")["updated"]) == ["live", "net", "net-v2"]
    assert snapshot(old) == before
    assert {item["from_data_uoa"] for item in meta_of(live)["files"]} == {uid_of(cli, "net-v2")}
    assert meta_of(live)["cmd"] == meta_of(net.with_name("net-v2"))["cmd"]
    cli.ok("process", S)


def test_a_pattern_bumps_lender_and_borrower_together(cli, net):
    small = cli.add(f"{S}:net-small", {"files": items(from_data_uoa="net")})
    cli.ok("bump", f"{S}:net*")
    assert meta_of(small)["files"] == items(from_data_uoa="net")
    lenders = {item["from_data_uoa"] for item in meta_of(net.with_name("net-small-v2"))["files"]}
    assert lenders == {uid_of(cli, "net-v2")}
    cli.ok("process", S)


@pytest.mark.parametrize("reason", ["shared", "mentioned", "linked"])
def test_a_folder_keeps_its_name_when_more_than_the_meta_depends_on_it(cli, net, reason):
    if reason == "shared":
        files = [*items(from_data_uoa="net"), {"filename": "own", "path": DATA}]
        cli.add(f"{S}:other", {"files": files})
    elif reason == "linked":
        (net / "data").symlink_to((net / "data").rename(net.parent.parent / "big"))
    else:
        (net / CODE / "x86_64/run").write_text(f"cat $1/{DATA}/model/*")
    cli.ok("bump", f"{S}:net")
    assert meta_of(net.with_name("net-v2"))["cmd"] == CMD
    assert (net.with_name("net-v2") / DATA).is_dir()


def test_our_urls_name_the_new_version_and_others_stay(cli):
    hosted = {"filename": "big", "path": DATA, "url": "https://example.org/big", "md5": "0" * 32}
    folder = cli.add(f"{S}:net", {"files": [*items(), hosted]}, FILES)
    cli.ok("process", S, "--url_prefix=https://example.org/s")
    cli.ok("bump", f"{S}:net")
    _, weights, big = meta_of(folder.with_name("net-v2"))["files"]
    place = f"{uid_of(cli, 'net-v2')}/{weights['path']}/w%20eights"
    assert weights["url"] == f"https://example.org/s/{place}"
    assert big["url"] == hosted["url"]
    cli.ok("process", S, "--check")


def test_a_scenario_based_on_the_old_version_stays_live(cli, net):
    cli.add(f"{S}:child", {"_base_entry": "net"})
    cli.ok("bump", f"{S}:net")
    assert cli.json("load", f"{S}:child")["dict"]["outdated"] == "no"


def test_a_refused_bump_changes_nothing(cli, net):
    cli.add(f"{S}:first")
    cli.add(f"{S}:net-v2", {"outdated": "yes"})
    before = snapshot(cli.repos / "local")
    assert "net-v2 already exists" in cli.fails("bump", f"{S}:*").stderr
    assert "ck generate" in cli.fails("bump", f"{S}:training-template").stderr
    assert "only templates match" in cli.fails("bump", f"{S}:*-template").stderr
    assert "net" in cli.fails("bump", f"{S}:nett").stderr
    assert snapshot(cli.repos / "local") == before
