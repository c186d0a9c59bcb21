"""Tab completion for bash and zsh. The shell's function asks ck, so it never goes stale."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from ck.actions.declare import Option, action
from ck.actions.dispatch import candidates, entry_parameters, select
from ck.builtin.results import Record
from ck.context import Context
from ck.errors import CkError
from ck.names import Cid

_SCRIPTS = {
    "bash": r"""_ck() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$word")
    done < <("$1" completion bash --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
    if [[ ${COMPREPLY[0]-} == *[:=.] ]]; then compopt -o nospace 2>/dev/null; fi
}
complete -o default -F _ck ck""",
    "zsh": r"""_ck() {
    local -a found
    found=(${(f)"$(${words[1]} completion zsh --line="${words[1,CURRENT]}" 2>/dev/null)"})
    compadd -S '' -- ${(M)found:#*[:=.]}
    compadd -- ${found:#*[:=.]}
    (( $#found )) || _files
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }
compdef _ck ck""",
}
_EVERYWHERE = [
    Option("out", "text", choices=("json", "yaml")),
    *(Option(name, "flag") for name in ("quiet", "debug", "help")),
]
_ENDINGS = {"flag": "", "variables": ".", "object": "."}


@action("completion")
def completion(context: Context, shell: str, *, line: str = "") -> Record:
    """Print the script that gives bash or zsh tab completion. Put the example in its rc file.

    Args:
        line: Print the completions of this command line instead. The script uses this.

    Example:
        eval "$(ck completion bash)"
    """
    if shell not in _SCRIPTS:
        raise CkError(f"there is no completion for {shell!r}", hint="choose bash or zsh")
    if not line:
        return Record({"script": _SCRIPTS[shell]}, [_SCRIPTS[shell]])
    *words, current = _split(line)
    try:
        found = sorted(
            {word for word in _words(context, words[1:], current) if word.startswith(current)}
        )
    except CkError:
        found = []
    if shell == "bash":  # it replaces only what follows the last : or =, and quotes nothing
        kept = max(current.rfind(":"), current.rfind("=")) + 1
        found = [re.sub(r"([^\w:=.,@+-])", r"\\\1", word[kept:]) for word in found]
    return Record({"words": found}, found)


def _split(line: str) -> list[str]:
    """The words so far, of which the last is being typed and may be empty."""
    for closing in ("", "'", '"'):
        try:
            *words, last = shlex.split(f"{line}\0{closing}")
        except ValueError:
            continue
        return [*words, last.rstrip("\0")]
    return [""]


def _words(context: Context, words: list[str], current: str) -> Iterator[str]:
    name, *addresses = [word for word in words if not word.startswith(("-", "@"))] or [""]
    if name == "help" and current.startswith("-"):
        yield "--all"
    elif not name or name == "help":
        yield from (alias for spec in context.plugins.actions for alias in spec.names)
    elif current.startswith("-"):
        spec, cid = select(context, name, Cid.parse(addresses[0] if addresses else ""))
        options = {**entry_parameters(context, spec, cid), **spec.options}
        options.pop("unparsed", None)
        for option in (*options.values(), *_EVERYWHERE):
            flag = f"--{option.name}{_ENDINGS.get(option.kind, '=')}"
            yield from (flag + value for value in option.choices) if "=" in current else [flag]
    else:
        yield from _addresses(context, name, current)


def _addresses(context: Context, name: str, current: str) -> Iterator[str]:
    store, modules = context.store, set(candidates(context, name))
    if "" in modules:
        modules = {entry.name for entry in store.entries(Cid(module="module"))} | modules - {""}
    repos = [repo.name for repo in store.repos]
    *parts, _ = current.split(":")
    prefix = "".join(f"{part}:" for part in parts)
    if not parts:
        yield from (f"{word}:" for word in (*modules, *(repos if current else ())))
    elif len(parts) == 1 and parts[0] in repos and parts[0] not in modules:
        yield from (f"{prefix}{module}:" for module in modules)
    elif parts == ["repo"]:
        yield from (prefix + repo for repo in repos)
    else:
        yield from (prefix + entry.name for entry in store.entries(Cid.parse(prefix)))
