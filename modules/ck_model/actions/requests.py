"""From the flags of show, check and lower to a placed plan and its data."""

import json
from dataclasses import dataclass
from pathlib import Path

from ck import Cid, CkError, Context, write_atomically
from ck_model.actions.options import DataFlags, MethodOptions, ModelOptions
from ck_model.compiling.cache import Lowered
from ck_model.compiling.preparing import Data, prepare_training, synthetic_for
from ck_model.compiling.saving import write_npz
from ck_model.compiling.sources import open_source
from ck_model.compiling.training import Method
from ck_model.data.dataset import Dataset
from ck_model.data.options import DataOptions
from ck_model.data.random import check_seed
from ck_model.data.reading import entry_data
from ck_model.passes.optimizers import Optimizer
from ck_model.passes.placement import place
from ck_model.plans.plan import Plan, names_with
from ck_model.run_files import write_run_files

USUAL_MOMENTUM_AND_DECAY = {"sgd": (0.0, 0.0), "adamw": (0.9, 0.01)}


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    lowered: Lowered
    dataset: Dataset | None
    method: Method
    seed: int

    @property
    def trained(self) -> list[str]:
        return names_with(self.plan.parameters, "trained")

    @property
    def fixed(self) -> list[str]:
        return names_with(self.plan.parameters, "frozen")

    def write(self, folder: Path, *, with_graph: bool) -> list[str]:
        """Write the files of a run, and return their names."""
        facts, arrays = self.lowered.facts, dict(self.lowered.arrays)
        dataset = self.dataset or synthetic_for(self.lowered, self.seed)
        kept = {name: facts[name] for name in ("optimizer", "classes")}
        names = write_run_files(
            folder, self.plan, arrays.pop("weights"), dataset, self.method.train, kept
        )
        if with_graph:
            write_atomically(folder / "graph.json", json.dumps(facts["graph"]).encode())
            write_npz(folder / "graph.npz", arrays)
        return names + ["graph.json", "graph.npz"] * with_graph


def prepare(
    context: Context,
    cid: Cid,
    model: ModelOptions,
    options: MethodOptions,
    flags: DataFlags,
    dataset_path: Path | None = None,
    *,
    is_chosen: bool = False,
    may_come_later: bool = False,
) -> Prepared:
    check_seed(model.seed)
    source, method = open_source(context, cid, model.graph), _method(options)
    reading = DataOptions(model.seed, **{n: v for n, v in vars(flags).items() if n != "data"})
    is_chosen = is_chosen or flags.data is not None
    data = Data(flags.data or dataset_path, is_chosen, reading, may_come_later)
    lowered, dataset = prepare_training(context, source, data, model.batch_size, method)
    for warning in lowered.facts["warnings"]:
        context.store.warn(f"{source.name}: {warning}")
    plan = place(lowered.plan, model.device, model.placement)
    return Prepared(plan, lowered, dataset, method, model.seed)


def stored_data(context: Context, uoa: str, file_name: str) -> Path | None:
    """The data of a dataset entry, unless that has to be installed first."""
    entry = context.store.entry(Cid.parse(uoa if ":" in uoa else f"dataset:{uoa}"))
    meta = entry.checked_meta()
    if "files" in meta.get("deps", ()):
        return None
    return entry_data(entry.path, file_name or next(iter(meta.get("dataset_files", ())), ""))


def _method(options: MethodOptions) -> Method:
    name = options.optimizer or "sgd"
    momentum, decay = (
        usual if given is None else given
        for given, usual in zip(
            (options.momentum, options.weight_decay), USUAL_MOMENTUM_AND_DECAY[name], strict=True
        )
    )
    if not 0 <= momentum < 1 or not decay >= 0:
        raise CkError("--momentum must be at least 0 and below 1, and --weight_decay at least 0")
    for option in "lora_rank", "max_gradient_norm":
        if (value := getattr(options, option)) is not None and not value > 0:
            raise CkError(f"--{option} must be above 0, got {value}")
    optimizer = Optimizer(name, momentum, decay, options.max_gradient_norm)
    return Method(tuple(options.train), optimizer, options.loss, options.lora_rank)
