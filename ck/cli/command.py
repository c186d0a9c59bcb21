"""One command from start to finish: read the request, run it, and show the outcome."""

import contextlib
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ck.actions.declare import Option
from ck.actions.dispatch import OUTPUT_KEYS
from ck.actions.options import bind
from ck.cli import grammar
from ck.cli.console import Console
from ck.context import Context
from ck.documents import dump_json
from ck.errors import CkError, from_os_error, from_unicode_error
from ck.reporter import Reporter
from ck.values import to_plain

_INTERRUPTED = 130
_OPTIONS = {
    "out": Option("out", "text", choices=("con", "json", "yaml", "json_file", "")),
    "out_file": Option("out_file", "path"),
    "quiet": Option("quiet", "flag"),
    "debug": Option("debug", "flag"),
}


class CommandResult:
    def __init__(self, result: object = None, error: CkError | None = None) -> None:
        self.result = result
        self.error = error

    @property
    def status(self) -> int:
        return self.error.code if self.error else 0

    def as_dict(self) -> dict[str, Any]:
        failure = {"error": str(self.error)} if self.error else {}
        return {"return": self.status, **failure, **(to_plain(self.result) or {})}


def execute(
    command: Mapping[str, Any] | Sequence[str] | str, default_out: str, contain_faults: bool = False
) -> CommandResult:
    """Run a command. ``contain_faults`` turns Ctrl-C and bugs into errors, for the shell."""
    settings: dict[str, Any] = {"out": default_out}
    try:
        if isinstance(command, Mapping):
            request = dict(command)
        else:
            words = grammar.split(command) if isinstance(command, str) else list(command)
            # Known before the rest is read, so that a bad @file is still reported as JSON.
            early = [word for word in words if word in ("--out=json", "--out=yaml")]
            settings |= grammar.parse(early)
            request = grammar.parse(words)
        settings = settings | {"out": default_out} | _settings(request)
        outcome = CommandResult(_call(request, settings))
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as fault:
        error = _expected(fault)
        if not (error or contain_faults):
            raise
        if settings.get("debug"):
            import traceback

            traceback.print_exc()
        error = error or _unexpected(fault)
        outcome = CommandResult(error.result, error)
    return _show(outcome, settings)


def _settings(request: Mapping[str, Any]) -> dict[str, Any]:
    settings = bind({key: request[key] for key in OUTPUT_KEYS if key in request}, _OPTIONS, {})
    if settings.get("out") == "json_file" and "out_file" not in request:
        raise CkError("--out=json_file needs --out_file=FILE")
    return settings


def _call(request: Mapping[str, Any], settings: Mapping[str, Any]) -> object:
    if not settings["out"]:
        return Context(Reporter()).call(request)
    # Whatever a plugin prints must not end up inside the one JSON or YAML document.
    with contextlib.redirect_stdout(sys.stdout if settings["out"] == "con" else sys.stderr):
        return Context(Console(quiet=settings.get("quiet", False))).call(
            {**request, "out": settings["out"]}
        )


def _expected(fault: BaseException) -> CkError | None:
    if isinstance(fault, CkError):
        return fault
    return from_os_error(fault) if isinstance(fault, OSError) else from_unicode_error(fault)


def _unexpected(fault: BaseException) -> CkError:
    if isinstance(fault, KeyboardInterrupt):
        return CkError("interrupted", code=_INTERRUPTED)
    hint = "this is a bug in ck or a plugin; --debug shows where"
    return CkError(f"{type(fault).__name__}: {fault}", hint=hint)


def _show(outcome: CommandResult, settings: Mapping[str, Any]) -> CommandResult:
    match settings["out"]:
        case "con":
            Console().show(outcome.result, outcome.error)
        case "json":
            print(json.dumps(outcome.as_dict(), indent=2 if sys.stdout.isatty() else None))
        case "yaml":
            import yaml

            print(yaml.safe_dump(outcome.as_dict(), allow_unicode=True, sort_keys=False), end="")
        case "json_file":
            from ck.files import write_atomically

            try:
                write_atomically(settings["out_file"], dump_json(outcome.as_dict()))
            except OSError as error:
                return _show(CommandResult(error=from_os_error(error)), {"out": "con"})
            if outcome.error:
                Console().show(None, outcome.error)
    return outcome
