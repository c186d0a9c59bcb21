"""Recognising secrets by name, so that they are neither recorded nor pushed."""

from __future__ import annotations

import fnmatch
import re
from pathlib import PurePath

# As the end of a word too: PGPASSWORD, GITHUBTOKEN. The plurals are counts, as in MAX_TOKENS.
_ENDINGS = ("token", "password", "passwd", "passphrase", "secret", "apikey", "credential")
_WORDS = ("key", "pass", "pwd", "auth", "authorization", "cookie", "credentials", "secrets", "pat")
_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".pypirc", ".git-credentials", ".pgpass"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.p12", "*.pfx", "*.keystore", "*.jks"),
    *("credentials", "credentials.json", "secrets.json", "secrets.y*ml", "secrets.toml"),
)
_SAMPLE_ENDINGS = (".example", ".sample", ".template", ".dist")


def is_secret_name(name: str) -> bool:
    """Whether a variable is named like a secret, as API_TOKEN and dbPassword are."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)
    return any(word in _WORDS or word.endswith(_ENDINGS) for word in map(str.lower, words))


def is_secret_file(path: PurePath) -> bool:
    """Whether a file is of a kind that holds secrets, such as ``.env`` or a private ssh key."""
    name = path.name.lower()
    return not name.endswith(_SAMPLE_ENDINGS) and any(fnmatch.fnmatch(name, p) for p in _FILES)
