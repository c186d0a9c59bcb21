"""The page of `ck serve`, in Chromium."""

import io
import re

import pytest
from PIL import Image

from browser import column, visit
from serving import MODULE, add_scenario, correction, item, result, serving

MARKUP = '</td></svg><img src=x onerror="alert(1)"> $\\frac{'


@pytest.fixture(scope="module")
def server(shared_cli):
    with serving(shared_cli, "--uploads_per_minute=0") as server:
        yield server


def send(server, *uploads, path="/api/results"):
    for upload in uploads:
        assert server.post(path, upload).status_code == 201


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def test_devices_are_ranked_by_their_medians_and_emulated_ones_apart(server, shared_cli, browser):
    uid = add_scenario(shared_cli, "timed", {"data/w": "new"})
    assert "--server=" in server.get("/").text
    send(server, *(result(uid, "steady", [time]) for time in (2, 3, 4)))
    send(server, result(uid, "lucky", [1] * 9), *(result(uid, "lucky", [5]) for _ in range(2)))
    send(server, result(uid, "steady", [9], files={"data/w": item("data/w", "old")["md5"]}))
    send(server, result(uid, "qemu", [0.1], emulated=True))
    with visit(browser, f"{server.url}/") as page:
        real, emulated = section(page, "timed").locator("table").all()
        assert column(real, "device") == ["steady", "lucky", "steady"]
        assert column(real, "rank") == ["1", "2", "3"]
        assert column(real, "results") == ["3", "3", "1"]
        assert column(real, "notes") == ["", "", "other files"]
        assert column(emulated, "device") == ["qemu"]
        assert "rank" not in emulated.locator("th").all_text_contents()
        drawn = section(page, "timed").locator("svg").text_content()
        assert "steady" in drawn and "qemu" not in drawn
        real.get_by_role("button", name="device").click()
        assert column(real, "device")[0] == "lucky"


def test_a_scenario_chooses_what_ranks_it(server, shared_cli, browser):
    uid = add_scenario(shared_cli, "rated", rank_by={"name": "rate", "maximize": True})
    send(server, result(uid, "silent"))
    for n in range(14):
        send(server, result(uid, f"p{n}", samples=[{"execution_time": n + 1, "rate": 3**n}]))
    with visit(browser, f"{server.url}/") as page:
        table = section(page, "rated").locator("table")
        assert column(table, "device") == [*(f"p{n}" for n in reversed(range(14))), "silent"]
        assert column(table, "rank")[-2:] == ["14", ""]
        assert section(page, "rated").locator("svg").count() == 2


def test_markup_stays_text_and_mispredictions_show_their_image(server, shared_cli, browser):
    upload, photo = result(add_scenario(shared_cli, "marked"), MARKUP), io.BytesIO()
    Image.new("P", (30, 20)).save(photo, "PNG")
    wrong = correction(upload, photo.getvalue(), correct_answer=MARKUP, prediction=MARKUP)
    send(server, upload)
    send(server, wrong, path="/api/mispredictions")
    assert server.post("/api/mispredictions", wrong).status_code == 200
    shared_cli.ok("moderate", "experiment:crowd", f"--approve={wrong['id']}")
    with visit(browser, f"{server.url}/") as page:
        assert column(section(page, "marked").locator("table"), "device") == [MARKUP]
        assert section(page, "Mispredictions").inner_text().count(MARKUP) == 2
        assert page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)") == [30]
    policy = server.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'; script-src 'sha256-" in policy and "frame-ancestors" in policy


def test_records_from_elsewhere_show_no_address_and_break_nothing(server, shared_cli):
    upload = result(add_scenario(shared_cli, "merged"), "NAME")
    send(server, upload)
    assert "NAME</td>" in server.get("/").text
    [file] = shared_cli.repos.glob(f"local/experiment/crowd/results/*{upload['id']}.jsonl")
    file.write_text(file.read_text().replace("NAME", "phone of me@example.org"))
    file.with_name(f"0{file.name}").write_text(file.read_text())
    file.with_name(f"damaged-{'0' * 32}.jsonl").write_text("<<<<<<< HEAD")
    html = server.get("/").text
    assert "phone of [e-mail " in html and "example.org" not in html
    assert "merged · 1 result ·" in html
    assert "damaged" in server.log


def edit_stored(cli, upload, old, new):
    [file] = cli.repos.glob(f"local/experiment/crowd/results/*{upload['id']}.jsonl")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_equal_times_share_a_rank_and_stored_impossible_ones_have_none(server, shared_cli, browser):
    uid = add_scenario(shared_cli, "tied")
    times = [("a", 0.15), ("b", 0.1), ("b", 0.2), ("c", 0.150001), ("d", 2)]
    send(server, *(result(uid, name, [time]) for name, time in times))
    for name, time in ("zero", "0"), ("negative", "-1"), ("d", "0"):
        send(server, upload := result(uid, name, [0.01, 0.01, 7.125]))
        edit_stored(shared_cli, upload, "7.125", time)
    with visit(browser, f"{server.url}/") as page:
        table = section(page, "tied").locator("table")
        rows = zip(column(table, "rank"), column(table, "notes"), strict=True)
        assert dict(zip(column(table, "device"), rows, strict=True)) == {
            **dict.fromkeys("abc", ("1", "")),
            "d": ("4", "1 invalid"),
            **dict.fromkeys(("zero", "negative"), ("", "1 invalid")),
        }
        assert "zero" not in section(page, "tied").locator("svg").text_content()


def test_a_count_of_zero_ranks(server, shared_cli, browser):
    uid = add_scenario(shared_cli, "counted", rank_by={"name": "errors"})
    send(server, result(uid, samples=[{"execution_time": 1, "errors": 0}]))
    with visit(browser, f"{server.url}/") as page:
        assert column(section(page, "counted").locator("table"), "rank") == ["1"]


def test_devices_named_like_addresses_stay_apart(server, shared_cli, browser):
    uid = add_scenario(shared_cli, "named")
    names = ["board5@lab.local", "board6@lab.local", "ann@example.org", "bob@example.org"]
    names += ["[e-mail]"] * 2  # as release c8f1490 stored any address
    send(server, *(result(uid, name, [n]) for n, name in enumerate(names, 1)))
    with serving(shared_cli) as restarted:
        send(restarted, result(uid, "ann@example.org", [3]))
    with visit(browser, f"{server.url}/") as page:
        table = section(page, "named").locator("table")
        shown = column(table, "device")
        assert shown[:2] == names[:2] and len(set(shown)) == 6
        assert all(re.fullmatch(r"\[e-mail \w{8}\]", name) for name in shown[2:])
        assert column(table, "results") == ["1", "1", "2", "1", "1", "1"]
        assert "example.org" not in page.content()


@pytest.fixture(scope="module")
def crowded(server, shared_cli):
    uid = add_scenario(shared_cli, "crowded")
    send(server, *(result(uid, f"filler {n}", [n + 1]) for n in range(305)))
    send(server, result(uid, "Zoë's Samsung Galaxy S24 Ultra in the kitchen drawer", [999]))


@pytest.mark.parametrize("width", [1280, 390])
def test_a_volunteer_finds_their_device_and_its_rank(server, crowded, browser, width):
    with visit(browser, f"{server.url}/", viewport={"width": width, "height": 800}) as page:
        box, rows = page.get_by_label("Find your device"), page.locator("tbody tr:visible")
        box.fill("galaxy ZOE")
        assert rows.count() == 1 and page.get_by_text("1 row matches").is_visible()
        rank, _, value, *_ = rows.locator("td").all()
        assert (rank.inner_text(), value.inner_text()) == ("306", "999")
        place = value.bounding_box()
        assert place["x"] + place["width"] <= width and place["y"] < 800
        assert page.evaluate("document.documentElement.scrollWidth") == width
        link = page.url
        box.fill(MARKUP + "?")
        assert rows.count() == 0 and page.get_by_text("No device matches").is_visible()
        box.fill("")
        assert section(page, "crowded").locator("tbody tr:visible").count() == 300
    with visit(browser, link) as page:
        assert page.locator("tbody tr:visible td").first.inner_text() == "306"


def test_the_command_to_join_works_as_shown(server, shared_cli, browser):
    add_scenario(shared_cli, "joined", cmd="echo hello")
    with visit(browser, f"{server.url}/") as page:
        command = page.locator("pre", has_text=":joined").text_content()
        page.locator("summary").evaluate("summary => summary.parentElement.open = true")
        page.locator("pre", has_text=":joined").click()
        assert page.evaluate("getSelection().toString()").strip() == command
    assert command == f"ck crowdsource {MODULE}:joined --server={server.url}"
    assert shared_cli.json(*command.split()[1:])["sent"]
    proxied = server.get("/", headers={"Host": "crowd.example.org", "X-Forwarded-Proto": "https"})
    assert "--server=https://crowd.example.org<" in proxied.text
