"""The box in which a volunteer finds their device."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

from markupsafe import Markup

_SCRIPT = Path(__file__).with_name("search.js").read_text("utf-8")
_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest())
_BOX = Markup(
    '<div class="search" role="search"><label for="device">Find your device</label>'
    '<input id="device" type="search" placeholder="Name, CPU, GPU or OS" autocomplete="off">'
    '<output id="matches" for="device"></output><script>{}</script></div>'
)


def box() -> Markup:
    return _BOX.format(Markup(_SCRIPT))


def permitted(html: bytes) -> bytes:
    """The page with the box's script added to its policy, which comes before any user's text."""
    return html.replace(b"script-src ", b"script-src 'sha256-%b' " % _HASH, 1)
