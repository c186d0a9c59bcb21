"""Which program serves a scenario's engine, and the target that each ABI is built for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ck import Cid, CkError, Context, as_flag, as_text
from ck_scenario.scenario import MODULE, USUAL_TARGETS

ENGINES_MODULE = "experiment.bench.dnn.mobile"


@dataclass(frozen=True)
class Engine:
    """One row of a ``prog_uoa`` table."""

    row: Mapping[str, Any]

    @property
    def name(self) -> str:
        return as_text(self.row.get("engine"))

    @property
    def program(self) -> Cid:
        uoa = as_text(self.row.get("program_uoa"))
        return Cid.parse(uoa if ":" in uoa else f"program:{uoa}")

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.row.get("params", {}))

    @property
    def is_static(self) -> bool:
        return as_flag(self.row.get("static"))

    def target_os(self, abi: str) -> str:
        known = USUAL_TARGETS | dict(self.row.get("target_os", {}))
        if abi not in known:
            raise CkError(f"there is no target for the ABI {abi}, only for {', '.join(known)}")
        return str(known[abi])


def shared_engines(context: Context) -> list[Engine]:
    """The engines in every repo's module entry, users' before the bundled ones."""
    store, engines = context.store, list[Engine]()
    entries = store.entries(Cid(module="module", entry=ENGINES_MODULE))
    for entry in sorted(entries, key=lambda entry: entry.repo.read_only):
        rows = entry.meta.get("prog_uoa", [])
        store.schemas.check(store.module(MODULE), {"prog_uoa": rows}, entry.meta_path)
        engines += map(Engine, rows)
    return engines


def engine_of(meta: Mapping[str, Any], shared: list[Engine]) -> Engine | None:
    engines = [*map(Engine, meta.get("prog_uoa", ())), *shared]
    return next((engine for engine in engines if engine.name == meta.get("engine")), None)
