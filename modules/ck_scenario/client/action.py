"""``ck crowdsource``: run a server's scenario here, and share the result."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Table, action, as_text, dump_json
from ck_scenario.client.offer import Offer, chosen
from ck_scenario.fetching import web_address
from ck_scenario.scenario import MODULE

_MAX_REPETITIONS = 100


@dataclass
class Crowdsourced:
    """The result of ``ck crowdsource``.

    ``sent`` has the ids of the uploads that the server took, and ``waiting`` counts the rest.
    """

    server: str
    sent: list[str]
    waiting: int
    result: dict[str, Any] | None
    scenarios: list[dict[str, str]] = field(default_factory=list)

    def view(self) -> Iterator[object]:
        import statistics

        if self.scenarios:
            yield Table(("Scenario", "Title", "ABIs"), [[*row.values()] for row in self.scenarios])
        elif not self.result:
            yield f"{self.server} offers no scenario"
        if self.result:
            yield from self.result["prediction"].splitlines()
            times = [sample["execution_time"] for sample in self.result["samples"]]
            yield f"Median time of a run: {statistics.median(times):.3g} s"
        if self.sent:
            yield f"Sent {_uploads(len(self.sent))} to {self.server}"
        if self.waiting:
            yield f"Kept {_uploads(self.waiting)}, which the next ck crowdsource will send"


@action("crowdsource", module=MODULE)
def crowdsource(
    context: Context,
    cid: Cid,
    *,
    server: str = "",
    target: str = "",
    target_os: str = "",
    image: Path | None = None,
    correct_answer: str = "",
    repetitions: int = 3,
    timeout: float = 600,
    device_name: str = "",
    token: str = "",
    upload: bool = True,
    force: bool = False,
) -> Crowdsourced:
    """Download a scenario, check its files, run it, and upload the result.

    This runs the server's code with your rights. Without a scenario's name, it lists the
    scenarios and sends the results that are waiting.

    Args:
        server: The address of a ck serve.
        target: The machine to run on, as for ck run.
        target_os: The ABI to run, as an os such as android21-arm64. By default the machine's best.
        image: A JPEG or PNG to classify in place of the scenario's own.
        correct_answer: Report a wrong prediction. This uploads the --image too.
        repetitions: Timed runs, after one to warm up.
        timeout: Seconds that each run may take.
        device_name: The name to rank the machine under. By default its model.
        token: What the server asks of uploads. By default $CK_CROWD_TOKEN.
        upload: With --upload=no, run and show the result, but neither send nor keep it.
        force: Send without asking, even on a terminal.

    Example:
        ck crowdsource experiment.scenario.mobile --server=http://127.0.0.1:3344
    """
    from ck_scenario.client.contribution import RunSettings, contribute, misprediction
    from ck_scenario.client.server import Delivery, Server

    _check(server, image, correct_answer, repetitions, timeout)
    token = token or os.environ.get("CK_CROWD_TOKEN", "")
    remote = Server(context, web_address(server, "--server"), token.strip())
    offers, result = [Offer.of(record) for record in remote.catalogue()], None
    if cid.entry:
        image = image and image.absolute()
        settings = RunSettings(target, target_os, image, repetitions, timeout, device_name)
        result = contribute(context, chosen(offers, cid.entry), remote.folder, settings)
        uploads = {"results": result}
        if image and correct_answer:
            uploads["mispredictions"] = misprediction(result, image, correct_answer)
        _show(context, uploads, remote.name)
        upload = upload and (force or context.reporter.confirm("Send this?") is not False)
        for route, body in uploads.items() if upload else ():
            remote.keep(route, body)
    delivery = remote.deliver() if upload else Delivery()
    listed = [] if result else [*map(_row, offers)]
    outcome = Crowdsourced(remote.name, delivery.sent, delivery.waiting, result, listed)
    if delivery.refusals:
        raise CkError("\n".join(delivery.refusals), result=outcome)
    return outcome


def _check(server: str, image: Path | None, answer: str, repetitions: int, timeout: float) -> None:
    if not server:
        raise CkError("name the server", hint="add --server=URL")
    if image and not image.is_file():
        raise CkError(f"{image}: no such file")
    if answer and not image:
        raise CkError("--correct_answer goes with --image, the picture that it is the answer for")
    if not 1 <= repetitions <= _MAX_REPETITIONS:
        raise CkError(f"--repetitions must be 1 to {_MAX_REPETITIONS}, got {repetitions}")
    if not timeout > 0:
        raise CkError(f"--timeout must be above 0, got {timeout:g}")


def _show(context: Context, uploads: Mapping[str, dict[str, Any]], server: str) -> None:
    context.reporter.note(f"This is all that goes to {server}:")
    for body in uploads.values():
        image = {"image_base64": "(the whole image file)"} if "image_base64" in body else {}
        for key, value in {**body, **image}.items():
            context.reporter.note(f"  {key}: {' '.join(dump_json(value).decode().split())}")


def _row(offer: Offer) -> dict[str, str]:
    title = as_text(offer.meta.get("title"))
    return {"name": offer.name, "title": title, "abis": ", ".join(offer.abis)}


def _uploads(count: int) -> str:
    return f"{count} upload{'s' * (count > 1)}"
