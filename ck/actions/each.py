"""Running one action on each address of a list, as in ``ck search ... | ck rm -f -``."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ck.actions.dispatch import candidates, dispatch, own_module
from ck.context import Context
from ck.errors import CkError
from ck.names import Cid
from ck.values import as_text, blocks_of


class Results(NamedTuple):
    results: list[object]

    def view(self) -> Iterator[object]:
        for result in self.results:
            yield from blocks_of(result)


def for_each(context: Context, request: Mapping[str, Any]) -> Results:
    """Run the request on each address. A failure fails the command, but does not stop the rest."""
    addresses = list(dict.fromkeys(map(as_text, request["each"])))
    if not any(own_module(context, Cid.parse(address)) for address in addresses[:1]):
        candidates(context, as_text(request["action"]))
    for address in addresses:
        if not Cid.parse(address).entry:  # to some actions an empty name means every entry
            hint = "pipe in MODULE:NAME lines, or write MODULE:- to pipe in bare names"
            raise CkError(f"{address!r} names no entry", hint=hint)
    if not addresses:
        context.reporter.note("Nothing to do: no entries were piped in")
    common = {key: value for key, value in request.items() if key != "each"}
    results, failures = [], []
    for address in addresses:
        try:
            results.append(dispatch(context, {**common, "cid": address}))
        except CkError as error:
            failures.append((address, error))
    if failures:
        lines = [f"{address}: {error.message}" for address, error in failures]
        message = "\n  ".join([f"{len(failures)} of {len(addresses)} failed:", *lines])
        first = failures[0][1]
        raise CkError(message, hint=first.hint, code=first.code, result=Results(results))
    return Results(results)
