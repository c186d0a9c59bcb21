"""Volunteers' photos: how they look, and that only approved ones are shown."""

import base64
import io
import struct
import zlib
from pathlib import Path

import pytest
from PIL import Image, ImageCms

from ck_scenario.server import images
from serving import add_scenario, correction, result, serving

WHITE, BLACK, RED, GREY = (255, 255, 255), (0, 0, 0), (255, 0, 0), (128, 128, 128)
MODERATE = ("moderate", "experiment:crowd")


def halves(mode, left, right, kind="PNG", palette=None, **options):
    image, output = Image.new(mode, (64, 32), left), io.BytesIO()
    image.paste(Image.new(mode, (32, 32), right), (32, 0))
    if palette:
        image.putpalette(palette)
    image.save(output, kind, **options)
    return output.getvalue()


def raw_png(depth, colour_type, row, transparent=b""):
    """A 64x32 PNG of a kind that Pillow cannot write."""
    chunks = {
        b"IHDR": struct.pack(">IIBBxxx", 64, 32, depth, colour_type),
        **({b"tRNS": transparent} if transparent else {}),
        b"IDAT": zlib.compress((b"\0" + row) * 32),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


def upside_down():
    exif = Image.Exif()
    exif[0x0112] = 3
    return exif


def red_for_blue():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


PICTURES = {
    "alpha": (halves("RGBA", (0, 0, 0, 0), (0, 0, 0, 255)), WHITE, BLACK),
    "half alpha": (halves("RGBA", (0, 0, 0, 127), (*RED, 255)), GREY, RED),
    "white on nothing": (halves("RGBA", (*WHITE, 0), (*WHITE, 255)), (64, 64, 64), WHITE),
    "nothing": (halves("RGBA", (*RED, 0), (*RED, 0)), WHITE, WHITE),
    "grey alpha": (halves("LA", (0, 0), (128, 255)), WHITE, GREY),
    "palette": (halves("P", 0, 1, palette=[*BLACK, *RED], transparency=0), WHITE, RED),
    "colour key": (halves("RGB", BLACK, RED, transparency=BLACK), WHITE, RED),
    "1 bit": (halves("1", 0, 1), BLACK, WHITE),
    "4-bit key": (raw_png(4, 0, b"\x11" * 16 + b"\0" * 16, b"\0\1"), WHITE, BLACK),
    "16-bit grey": (raw_png(16, 0, b"\x80\0" * 32 + b"\0\xff" * 32), GREY, BLACK),
    "16-bit grey key": (raw_png(16, 0, b"\1\1" * 32 + b"\x80\0" * 32, b"\1\1"), WHITE, GREY),
    "16-bit grey alpha": (raw_png(16, 4, b"\0" * 128 + b"\x80\0\xff\xff" * 32), WHITE, GREY),
    "16-bit key": (raw_png(16, 2, b"\1\0" * 96 + b"\x80\0" * 96, b"\1\0" * 3), WHITE, GREY),
    "CMYK": (halves("CMYK", (0, 255, 255, 0), (0, 0, 0, 255), "JPEG"), RED, BLACK),
    "turned JPEG": (halves("RGB", RED, BLACK, "JPEG", exif=upside_down()), BLACK, RED),
    "turned PNG": (halves("LA", (0, 0), (0, 255), exif=upside_down()), BLACK, WHITE),
    "bad EXIF": (halves("RGB", RED, BLACK, exif=b"Exif\0\0junk"), RED, BLACK),
    "profile": (halves("RGB", (0, 0, 255), BLACK, icc_profile=red_for_blue()), RED, BLACK),
    "bad profile": (halves("RGB", RED, BLACK, icc_profile=b"junk"), RED, BLACK),
}


@pytest.mark.parametrize("kind", PICTURES)
def test_a_picture_keeps_its_look(kind):
    data, left, right = PICTURES[kind]
    kept, _ = images.received(base64.b64encode(data).decode())
    for shown in (kept, base64.b64decode(images.thumbnail_url(kept).partition(",")[2])):
        with Image.open(io.BytesIO(shown)) as image:
            assert image.getpixel((8, 16)) == pytest.approx(left, abs=6)
            assert image.getpixel((56, 16)) == pytest.approx(right, abs=6)
            assert not {"exif", "icc_profile", "transparency"} & set(image.info)


@pytest.fixture
def server(cli):
    with serving(cli) as server:
        yield server


@pytest.fixture
def sent(cli, server):
    upload = result(add_scenario(cli, "net"))
    assert server.post("/api/results", upload).status_code == 201
    sent = [correction(upload, halves("RGB", RED, BLACK), id=f"123456{n}" + "0" * 25) for n in "12"]
    for each in sent:
        assert server.post("/api/mispredictions", each).status_code == 201
    return sent


def shown(server):
    return server.get("/").text.count("data:image/jpeg")


def test_a_running_server_shows_a_photo_only_while_it_is_approved(cli, server, sent):
    assert shown(server) == 0 and "photo awaits approval" in server.get("/").text
    first, second = cli.json(*MODERATE)["photos"]
    assert [first[key] for key in ("id", "state", "scenario")] == [sent[0]["id"], "waiting", "net"]
    assert first["file"] in cli.ok(*MODERATE).stdout
    assert cli.json(*MODERATE, "--approve=1234561,1234562")["waiting"] == 0
    assert shown(server) == 2
    assert cli.json(*MODERATE, "--withdraw=1234561", "--reject=1234562")["waiting"] == 1
    assert server.post("/api/mispredictions", sent[1]).status_code == 200
    assert shown(server) == 0 and server.get("/").text.count("Should be: teapot") == 2
    assert Path(first["file"]).exists() and not Path(second["file"]).exists()


def test_an_approval_does_not_pass_to_another_photo_under_its_id(cli, server, sent):
    cli.ok(*MODERATE, "--approve=1234561")
    assert shown(server) == 1
    next(cli.repos.glob(f"local/experiment/crowd/results/*{sent[0]['id']}.jsonl")).unlink()
    other = correction({"id": sent[0]["result"]}, halves("RGB", GREY, RED), id=sent[0]["id"])
    assert server.post("/api/mispredictions", other).status_code == 201
    assert shown(server) == 0 and cli.json(*MODERATE)["waiting"] == 2


def test_no_download_leads_to_a_photo(cli, server, sent):
    uid = add_scenario(cli, "linked", {"data/a.png": ""})
    link = cli.repos / "local/experiment.scenario.mobile/linked/data/a.png"
    assert server.get(f"/files/{uid}/data/a.png").ok
    link.unlink()
    link.symlink_to(photo := Path(cli.json(*MODERATE)["photos"][0]["file"]))
    for path in (
        f"/files/{uid}/data/a.png",
        f"/files/crowd/mispredictions/{photo.name}",
        f"/web?action=pull&cid=experiment.scenario.mobile:{uid}&filename=data/a.png",
    ):
        assert server.get(path).status_code == 404


def test_a_bad_request_changes_no_photo(cli, sent):
    for flag, cause in {
        "--reject=abcdef": "has no photo abcdef",
        "--reject=123456": "could be any of",
        "--reject=1": "at least 6 digits",
        "--reject=1234561": "only one of",
    }.items():
        assert cause in cli.fails(*MODERATE, "--approve=1234561", flag).stderr
    assert cli.json(*MODERATE)["waiting"] == 2
