"""A scenario in a server's catalogue, and whether a machine can run it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ck import CkError, NotFound, as_list, as_text, did_you_mean
from ck_scenario.scenario import USUAL_TARGETS, Item, oldest_android


@dataclass(frozen=True)
class Platform:
    """A machine's ABIs, best first, and its major Android release, or 0 if that is no bar."""

    abis: Sequence[str]
    android: int = 0


@dataclass(frozen=True)
class Offer:
    uid: str
    name: str
    meta: Mapping[str, Any]

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Offer:
        return cls(as_text(record.get("uid")), as_text(record.get("name")), record["meta"])

    @property
    def abis(self) -> list[str]:
        return as_list(self.meta.get("supported_abi"))

    def abi_for(self, platform: Platform) -> str:
        oldest = oldest_android(self.meta)
        if 0 < platform.android < oldest:
            raise CkError(f"{self.name} needs Android {oldest}, and this is {platform.android}")
        for abi in platform.abis:
            if abi in self.abis or not self.abis:
                return abi
        targets = [USUAL_TARGETS[abi] for abi in self.abis if abi in USUAL_TARGETS]
        otherwise = f", or add --target_os={targets[0]}" if targets else ""
        raise CkError(
            f"{self.name} is built for {', '.join(self.abis)}, "
            f"and this machine runs {', '.join(platform.abis) or 'an unknown ABI'}",
            hint=f"name such a device with --target{otherwise}",
        )

    def items(self, abi: str) -> list[Item]:
        listed = self.meta.get("files", [])
        if not isinstance(listed, list) or not all(isinstance(raw, dict) for raw in listed):
            raise CkError(f"the server's list of files for {self.name} is malformed")
        return [item for item in map(Item, listed) if item.serves(abi)]


def chosen(offers: Sequence[Offer], pattern: str) -> Offer:
    found = [offer for offer in offers if offer.uid == pattern or fnmatchcase(offer.name, pattern)]
    if len(found) > 1:
        names = ", ".join(f"{offer.name} ({offer.uid})" for offer in found)
        raise CkError(f"{pattern} could be any of {names}")
    if not found:
        names = ", ".join(offer.name for offer in offers) or "none"
        hint = did_you_mean(pattern, (offer.name for offer in offers)) or f"it offers {names}"
        raise NotFound(f"the server offers no scenario {pattern}", hint=hint)
    return found[0]
