"""Which names, files and settings are secrets, and where a text holds one."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

HIDDEN = "<secret>"
# A shorter value, such as "true" or "128", would be found in text that has nothing to do with it.
SHORTEST = 6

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
# These choose among known things, whatever they are named.
_SELECTORS = re.compile(r"cmd_key|dataset_uoa|dataset_file|target|target_os|deps\.[^.]+")
_TRIVIAL = re.compile(r"yes|no|true|false|none|inherit|\d{0,4}", re.IGNORECASE)
# A password, which may hold a raw "/" or "@", or a login name so long that it is a token.
_URL_LOGIN = re.compile(
    r"""://([^\s/@:"'\[]*:(?!\d+[/?])((?:(?!\\n)[^\s"']){1,200})|[\w-]{20,200})@(?=[\w\[$])"""
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\\n|\s)+([\w+/:-]{8}(?:[\w+/:=,\s\\]|-(?!-))*)"
)
_BEARER = re.compile(r"\bBearer +([\w.~+/=-]{8,})")
_SETTING = re.compile(
    r"""(?<![\w.-])(?=(?P<name>[\w.-]{1,100})(?P<sign>["']?\ *[=:]\ *["']?|\ +["']?)
    (?P<scheme>(?i:basic|bearer|token)\ +)?(?P<value>[^\s"'&]{1,4096})
    (?P<last>[ \t\r]*(?:$|[\#"']))?)""",
    re.VERBOSE | re.MULTILINE,
)


class Found(NamedTuple):
    """A secret in a text: what to call it, its value, and the span to hide."""

    name: str
    value: str
    span: tuple[int, int]


class Rules(NamedTuple):
    """The names that are ``declared`` secret, and the ``ordinary`` ones that never are."""

    declared: Collection[str] = ()
    ordinary: Collection[str] = ()

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> Rules:
        """The rules that a meta sets. A parameter is ordinary unless it is free text."""
        declared, params = meta.get("secrets"), meta.get("params")
        schemas = params.items() if isinstance(params, dict) else ()
        return cls(
            declared if isinstance(declared, list) else (),
            [name for name, schema in schemas if not _is_free_text(schema)],
        )

    def is_ordinary(self, key: str) -> bool:
        """Whether a setting picks a number, a path or one of some known values."""
        return bare(key) in self.ordinary or bool(_SELECTORS.fullmatch(bare(key)))

    def is_secret(self, key: str) -> bool:
        """Whether a setting's whole value is a secret. A bare ``key`` is that of a table."""
        if key.rpartition(".")[2] in self.declared:
            return True
        return bare(key) != "key" and not self.is_ordinary(key) and is_secret_name(key)

    def find(self, text: str) -> Iterator[Found]:
        """Every secret in a text."""
        yield from credentials(text)
        for match in _BEARER.finditer(text):
            yield Found("a bearer token", match[1], match.span(1))
        for match in _SETTING.finditer(text):
            if _is_assignment(match) and self.is_secret(name := match["name"].lstrip("-")):
                value, start = match["value"].rstrip(";"), match.start("value")
                yield Found(name, value, (start, start + len(value)))


def is_secret_name(name: str) -> bool:
    """Whether a variable is named like a secret, as API_TOKEN and dbPassword are."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)).lower()
    return any(map(_SECRET.fullmatch, _HARMLESS.sub("", words).split()))


def is_secret_file(path: PurePath) -> bool:
    """Whether a file is of a kind that holds secrets, such as ``.env`` or a private ssh key."""
    name = path.name.lower()
    return not name.endswith(_SAMPLE_ENDINGS) and any(fnmatch.fnmatch(name, p) for p in _FILES)


def credentials(text: str) -> Iterator[Found]:
    """The secrets that are known by their form alone: logins in URLs, and private keys."""
    for match in _URL_LOGIN.finditer(text):
        yield Found("credentials in a URL", match[2] or match[1], match.span(1))
    for match in _PRIVATE_KEY.finditer(text):
        yield Found("a private key", match[1], match.span(1))


def is_trivial(value: str) -> bool:
    """Whether a value is a switch or a small number, or is already hidden."""
    return HIDDEN in value or bool(_TRIVIAL.fullmatch(value))


def bare(flag: str) -> str:
    """A flag's name without ``sweep.`` or ``params.``."""
    return flag.removeprefix("sweep.").removeprefix("params.")


def _is_free_text(schema: object) -> bool:
    return not isinstance(schema, dict) or (
        schema.get("type", "string") == "string"
        and isinstance(schema.get("default", ""), str)
        and not ("enum" in schema or schema.get("format") == "path")
    )


def _is_assignment(match: re.Match[str]) -> bool:
    """Whether a name is given a literal value, as opposed to standing in prose or in code."""
    name, sign, value = match.group("name", "sign", "value")
    if is_trivial(value.rstrip(";")) or re.fullmatch(r"/[\w./-]*", value):
        return False
    is_flag, is_long = name.startswith("--"), len(value) >= SHORTEST
    if sign.rstrip("\"'") == "=":  # NAME=value
        return is_long or is_flag or name.rpartition(".")[2].isupper()
    if sign[-1] in "\"'":  # name = "value", "name": "value"
        return is_long
    if sign.isspace():  # --name value
        return is_long and is_flag and not value.startswith("-")
    # Without quotes, as in YAML, INI or a header. Code has brackets, and seldom a digit.
    ends = match["last"] is not None or bool(match["scheme"]) or value.endswith(";")
    is_literal = not re.search(r"[(\[]|[,:]$", value) and (":" in sign or re.search(r"\d", value))
    return is_long and ends and bool(is_literal)
