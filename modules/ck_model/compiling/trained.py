"""Weights for a model entry, from the program that trains models. They are cached."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ck import Cid, CkError, Context, Entry, TagQuery, locked
from ck_model.data.reading import entry_data
from ck_model.run_files import Floats
from ck_package import Resolver, digest, file_digest, payload
from ck_program import choose_dataset

TRAINER_TAG = "trains-models"


def find_trainer(context: Context) -> Entry | None:
    """The first program that is tagged as a trainer of models."""
    found = context.store.search(Cid(module="program"), TagQuery.parse(TRAINER_TAG))
    return next(iter(found), None)


@dataclass(frozen=True)
class Training:
    context: Context
    model: Entry
    trainer: Entry
    dataset: Entry
    data_path: Path
    inputs: list[str]
    """The identities of the envs that the dataset comes from."""
    epochs: int | None

    @classmethod
    def planned(
        cls, context: Context, model: Entry, dataset_uoa: str, epochs: int | None
    ) -> "Training":
        if (trainer := find_trainer(context)) is None:
            raise CkError(f"{model} has no weights, and no program is tagged {TRAINER_TAG}")
        command = trainer.meta.get("run_cmds", {}).get("default", {})
        dataset = choose_dataset(Resolver(context), str(trainer), command, dataset_uoa, "")
        if dataset is None:
            raise CkError(f"{trainer} names no dataset", hint="give --dataset_uoa")
        envs = [env.uid for env in dataset.envs]
        path = entry_data(dataset.folder, dataset.file_name)
        return cls(context, model, trainer, dataset.entry, path, envs, epochs)

    def weights(self) -> dict[str, Floats]:
        entries = (self.model, self.trainer, self.dataset)
        sources = [[entry.meta, [*map(file_digest, payload(entry.path))]] for entry in entries]
        file = (
            self.context.home.cache / "weights" / f"{digest(sources, self.inputs, self.epochs)}.npz"
        )
        with locked(file.with_suffix(".lock")):
            if not file.exists():
                self._train(file)
        with np.load(file) as saved:
            return dict(saved)

    def _train(self, file: Path) -> None:
        self.context.reporter.note(f"Training {self.model} on {self.dataset}, once")
        with TemporaryDirectory(prefix=".ck-train-", dir=file.parent) as scratch:
            staged = Path(scratch, file.name)
            # One thread, so that the weights do not depend on how many CPUs there are.
            params = {"model": self.model.uid, "save": str(staged), "threads": 1}
            self.context.call(
                {
                    "action": "run",
                    "cid": f"program:{self.trainer.uid}",
                    "dataset_uoa": self.dataset.uid,
                    "params": params | ({} if self.epochs is None else {"epochs": self.epochs}),
                }
            )
            os.replace(staged, file)
