"""Volunteers' photographs. Only their pixels are kept: the rest may name a person or a place."""

from __future__ import annotations

import base64
import contextlib
import functools
import io
import struct
import threading
import warnings

import numpy
from PIL import Image, ImageCms, ImageFile, ImageOps, ImageStat
from starlette.exceptions import HTTPException

_MAX_PIXELS = 64_000_000
_KEPT_SIDE = 1024
_THUMBNAIL_SIDE = 240
_ONE_AT_A_TIME = threading.Lock()  # a small file can unpack to hundreds of megabytes
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, struct.error)
_NEARLY_WHITE = 235
_DARK = "#404040"
# Pillow brings these PNGs' pixels to 8 bits, but not the colour that stands for transparent.
_TO_8_BITS = {"L;2": 85, "L;4": 17, "RGB;16B": 1 / 256}


def received(encoded: str) -> tuple[bytes, str]:
    """The bytes to keep, and their suffix. Android wraps its base64, and may leave it unpadded."""
    try:
        data = base64.urlsafe_b64decode(f"{encoded}==")
        picture, is_png = _shrunk(data, _KEPT_SIDE)
    except Image.DecompressionBombError:
        raise HTTPException(413, f"the image has more than {_MAX_PIXELS:,} pixels") from None
    except _UNREADABLE:
        raise HTTPException(400, "the image is not a whole JPEG or PNG in base64") from None
    return _saved(picture, "PNG" if is_png else "JPEG", 92), "png" if is_png else "jpg"


@functools.lru_cache(48)
def thumbnail_url(photo: bytes) -> str:
    """A ``data:`` URL, or nothing if the photo is damaged."""
    try:
        data = _saved(_shrunk(photo, _THUMBNAIL_SIDE)[0], "JPEG", 75)
    except (*_UNREADABLE, Image.DecompressionBombError):
        return ""
    return f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"


def _shrunk(data: bytes, side: int) -> tuple[Image.Image, bool]:
    """The picture, upright and opaque, and whether it was a PNG."""
    with _ONE_AT_A_TIME, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's remarks on a stranger's file
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG")) as image:
            if image.width * image.height > _MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft("RGB", (side, side))
            _scale_transparent_colour(image)
            image.load()
            with contextlib.suppress(*_UNREADABLE, TypeError, AttributeError):  # damaged EXIF
                ImageOps.exif_transpose(image, in_place=True)
            picture = _with_8_bits(image)
            picture.thumbnail((side, side))
            picture = _opaque(_in_srgb(picture, image.info.get("icc_profile")))
            picture.info.clear()
            return picture, image.format == "PNG"


def _scale_transparent_colour(image: ImageFile.ImageFile) -> None:
    scale = _TO_8_BITS.get(str(image.tile[0][3])) if image.tile else None
    if scale and (colour := image.info.get("transparency")) is not None:
        if isinstance(colour, tuple):
            image.info["transparency"] = tuple(int(part * scale) for part in colour)
        elif colour * scale <= 255:
            image.info["transparency"] = colour * scale


def _with_8_bits(image: Image.Image) -> Image.Image:
    """The image as L, RGB, RGBA or CMYK. Pillow would clip 16-bit grey, and not scale it."""
    if image.mode.startswith("I"):
        levels = numpy.asarray(image)
        grey = Image.fromarray((levels >> 8).astype(numpy.uint8))
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(levels != image.info["transparency"]))
        image = grey
    if "A" in image.mode or "transparency" in image.info:
        return image.convert("RGBA")
    return image.convert(image.mode if image.mode in ("L", "CMYK") else "RGB")


def _in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply the colour profile, which is not kept. One that does not fit is passed over."""
    mode = "RGBA" if picture.mode == "RGBA" else "RGB"
    with contextlib.suppress(ImageCms.PyCMSError):
        if profile:
            source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, source, srgb, outputMode=mode) or picture
    return picture.convert(mode)


def _opaque(picture: Image.Image) -> Image.Image:
    """The picture on white, or on dark grey if it is itself white."""
    if picture.mode != "RGBA":
        return picture
    alpha = picture.getchannel("A")
    seen = ImageStat.Stat(picture.convert("L"), alpha)
    is_white = seen.sum[0] > _NEARLY_WHITE * seen.count[0] and seen.extrema[0][0] > 128
    backdrop = Image.new("RGB", picture.size, _DARK if is_white else "white")
    backdrop.paste(picture, mask=alpha)
    return backdrop


def _saved(picture: Image.Image, kind: str, quality: int) -> bytes:
    output = io.BytesIO()
    picture.save(output, kind, quality=quality)
    return output.getvalue()
