"""Taking e-mail addresses out of text, while texts that differ stay different."""

from __future__ import annotations

import hmac
import os
import re
from pathlib import Path

from ck import CkError, locked

MASK = "[e-mail]"

_KEY_BYTES = 32
_TAG_DIGITS = 8
# The last label has only letters, which spares "A53@1.4GHz". The lookbehind keeps it linear, and
# would hide an address that is joined to the one before it, so the last group takes those too.
_ADDRESS = re.compile(
    r"(?<![\w.+%'-])[\w.+%'-]+@(?:[\w-]+\.)+[^\W\d_]{2,}(?:[\w.+%'-]*@[\w.+%'-]+)*"
)
# These domains do not exist on the internet, so the text is a login on some machine.
_LOGIN = re.compile(
    r"[^@]+@[^@]+\.(?:local|localdomain|localhost|lan|home|home\.arpa|internal)", re.IGNORECASE
)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def anonymous(text: str, key: bytes = b"") -> str:
    """Text without e-mail addresses, or characters that a terminal obeys or UTF-8 lacks.

    With a ``key``, each address gets its own tag. A plain hash would confirm a guessed address.
    """

    def masked(address: re.Match[str]) -> str:
        if _LOGIN.fullmatch(address[0]):
            return address[0]
        return tagged(hmac.digest(key, address[0].encode(), "sha256").hex()) if key else MASK

    text = _UNPRINTABLE.sub("", text)
    return _ADDRESS.sub(masked, text) if "@" in text else text


def tagged(digits: str) -> str:
    return f"[e-mail {digits[:_TAG_DIGITS]}]"


def secret_key(file: Path) -> bytes:
    """The key in a file that only its owner can read, made on first use."""
    with locked(file.with_name(f"{file.name}.lock")):
        with open(file, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            if not stream.tell():
                stream.write(os.urandom(_KEY_BYTES))
                stream.flush()
                os.fsync(stream.fileno())
        key = file.read_bytes()
    if len(key) != _KEY_BYTES:
        raise CkError(f"the key {file} is damaged", hint="restore it, or delete it for a new one")
    return key
