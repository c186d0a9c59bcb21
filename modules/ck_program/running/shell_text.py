"""Placeholders in ``run_cmd_main``, which is shell text.

A value that is not a plain word is assigned to a shell variable ahead of the text, and only the
variable is named where the placeholder stood. The shell never parses what a variable expands to,
so a value stays text even where the quoting around it is misjudged.
"""

from __future__ import annotations

import re
import shlex

from ck import CkError, as_text
from ck_package import PLACEHOLDER, Placeholders
from ck_platform import Machine

# Most commands need neither pattern, so they are compiled on first use.
_TOKEN = r"(?a)\\.|\$\(|[\"'`()]|(?<!\S)#.*"
_PIPE = r"(?<![|>\\])\|(?!\|)"
# Not pipefail, which fails `yes | head` (141 is SIGPIPE) and changes what `&&` and `if` do.
# Only bash can look after every command; mksh sees the last.
_STAGE_CHECK = (
    "ck_stages() { while [ $# -gt 1 ]; do case $1 in 0|141) shift;; *) "
    'echo "a stage of a pipeline failed; to allow that, write { STAGE || true; }" >&2; '
    "trap - EXIT; exit $1;; esac; done; }; "
    """trap 'ck_stages "${PIPESTATUS[@]}"' EXIT ${BASH_VERSION:+DEBUG}; """
)
_FORMS = {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}


def shell_command(template: str, placeholders: Placeholders) -> list[str]:
    """The arguments that run shell text, in which each placeholder's value stays text."""
    assignments: list[str] = []

    def substitute(match: re.Match[str]) -> str:
        if match["variable"]:
            return f"${{{match['variable']}}}"
        value = placeholders.value(match["name"])
        if value is None or shlex.quote(as_text(value)) == as_text(value):
            return as_text(value)
        name = f"ck_{len(assignments) + 1}"
        assignments.append(f"{name}={shlex.quote(as_text(value))}; ")
        return _FORMS[_open_quote(PLACEHOLDER.sub("x", template[: match.start()]))] % name

    text = PLACEHOLDER.sub(substitute, template)
    return ["sh", "-c", "".join([*assignments, text])]


def checking_pipelines(argv: list[str], machine: Machine, owner: object) -> list[str]:
    """``sh -c TEXT``, changed so that it also fails if an earlier stage of a pipeline does."""
    *own_shell, flag, text = argv
    if "|" not in text or all(_open_quote(text[: p.start()]) for p in re.finditer(_PIPE, text)):
        return argv
    if not (chosen := own_shell if own_shell == ["bash"] else machine.pipeline_shell):
        cause = "this machine's sh cannot tell whether each stage of a pipeline succeeds"
        raise CkError(f"{owner}: {cause}", hint="install bash there")
    return [*chosen, flag, f"{_STAGE_CHECK}{text}"]


def _open_quote(text: str) -> str:
    """The kind of quote in force at the end of ``text``. ``$(`` and backticks start afresh."""
    nesting, position = [""], 0
    while match := re.compile(_TOKEN).search(text, position):
        token, inside, position = match[0], nesting[-1], match.end()
        if (inside == "'" and token != "'") or (inside == '"' and token[0] == "#"):
            position = match.start() + 1
        elif token == inside or (token, inside) == (")", "("):
            nesting.pop()
        elif token in ("$(", "`") or (token in ("'", '"', "(") and inside != '"'):
            nesting.append(token[-1])
    return nesting[-1] if nesting[-1] in _FORMS else ""
