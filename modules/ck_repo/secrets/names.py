"""Recognising secrets by name, so that they are neither recorded nor pushed."""

from __future__ import annotations

import fnmatch
import re
from pathlib import PurePath

# As the end of a word too: PGPASSWORD, GITHUBTOKEN. The plurals are counts, as in MAX_TOKENS.
_SECRET = re.compile(
    r".*(token|passw(or)?d|passphrase|secret|(api|access|secret|private)key|credential)"
    r"|key|pass|pwd|auth|authorization|cookie|credentials|secrets|pat"
)
# Names that say something about a secret, or use its word in another sense.
_HARMLESS = re.compile(
    r"\b(num|n|max|min|per|use|no|has|enable|disable|skip) \w+$"
    r"|.* (size|len|length|bits|bytes|count|limit|rate|type|name|file|path|dir|sock|ms|time)$"
    r"|\b(sort|cmd|flat|cache|hash|map|index|group|lookup|partition|primary|foreign|public) key\b"
    r"|\b(forward|backward|first|second|single|multi|one|two|opt|llvm|low|high|render) pass\b"
    r"|\b(bos|eos|pad|unk|sep|cls|mask|stop|first|next) token\b|\btoken ids?$|^key value\b"
    r"|^(env )?pwd$"
)
_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".pypirc", ".git-credentials", ".pgpass"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.p12", "*.pfx", "*.keystore", "*.jks"),
    *("credentials", "credentials.json", "secrets.json", "secrets.y*ml", "secrets.toml"),
)
_SAMPLE_ENDINGS = (".example", ".sample", ".template", ".dist")


def is_secret_name(name: str) -> bool:
    """Whether a variable is named like a secret, as API_TOKEN and dbPassword are."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)).lower()
    return any(map(_SECRET.fullmatch, _HARMLESS.sub("", words).split()))


def is_secret_file(path: PurePath) -> bool:
    """Whether a file is of a kind that holds secrets, such as ``.env`` or a private ssh key."""
    name = path.name.lower()
    return not name.endswith(_SAMPLE_ENDINGS) and any(fnmatch.fnmatch(name, p) for p in _FILES)
