"""Turns the weights that a run leaves behind into a file that other tools read."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

import numpy as np

from ck import CkError, Context, staged_file, write_atomically
from ck_model.compiling.sources import open_onnx
from ck_model.data.dataset import Dataset
from ck_model.data.preprocessing import Recipe
from ck_model.frontends.entries.network import to_archive
from ck_model.frontends.network import blaming
from ck_model.graph.values import Array
from ck_model.passes.adapters import SUFFIXES, merged
from ck_model.plans.plan import names_with
from ck_model.run_files import read_run, read_weights

if TYPE_CHECKING:
    from onnx import GraphProto

TRAINED_FILE = "trained.bin"


def save_weights(context: Context, folder: Path, file: Path, graph: Path | None) -> None:
    run = read_run(folder)
    if not (folder / TRAINED_FILE).is_file():
        hint = "ck run program:train-bench --save=FILE trains and saves in one step"
        raise CkError(f"{folder} has no {TRAINED_FILE}", hint=hint)
    stored = read_weights(folder / TRAINED_FILE, run.plan)
    names = names_with(run.plan.parameters, "trained", "frozen", "statistics")
    weights, recipe = {name: stored[name] for name in names}, pixel_recipe(run.dataset)
    if run.dataset.synthetic:
        context.reporter.warn(
            f"the weights in {file} were trained on synthetic data, since no dataset fits the "
            "model, and are of no use on real data"
        )
    if graph is None:
        weights = to_archive(weights)
    else:
        from ck_model.frontends.onnx.document import load_weights
        from ck_model.frontends.onnx.exporting import export_model

        network = open_onnx(graph)
        with blaming(graph):
            network.prepare(run.facts.get("classes"))
            load_weights(network.model, graph)
            weights = _initializers(network.model.graph, weights, folder)
            if file.suffix.lower() == ".onnx":
                content = export_model(
                    network.model, merged(weights), recipe, run.dataset.channels_last
                )
                write_atomically(file, content)
                if recipe:
                    context.reporter.note(f"{file} takes pixel / 255 as its input")
                return
    write_npz(file, weights)
    if recipe:
        mean, std = (",".join(f"{n:.7g}" for n in side) for side in (recipe.mean, recipe.std))
        context.reporter.note(
            f"The weights in {file} are for inputs of (pixel / 255 - {mean}) / {std}"
        )


def pixel_recipe(data: Dataset) -> Recipe | None:
    """How the data was scaled, unless it was not. Synthetic samples are not pixels."""
    scales, shifts = np.broadcast_arrays(*np.atleast_1d(data.pixel_scale, data.pixel_shift))
    if data.synthetic or (np.all(scales == 1) and not shifts.any()):
        return None
    return Recipe((-shifts / scales / 255).tolist(), (1 / scales / 255).tolist())


def _initializers(
    graph: "GraphProto", weights: Mapping[str, Array], folder: Path
) -> dict[str, Array]:
    """With the file's names and shapes, and with its floats that the plan has as constants."""
    from ck_model.frontends.onnx import document
    from ck_model.frontends.onnx.weights import weight_names

    found = {
        item.name: document.values_of(item) for item in graph.initializer if document.is_float(item)
    }
    # A ck-plan 1 has plain names, and both running statistics under the name of the mean.
    own_names = {document.plain_name(name): name for name in found} | {name: name for name in found}
    for stored, name in weight_names(graph).items():
        own_names |= {name + suffix: stored + suffix for suffix in ("", *SUFFIXES)}
    variances = {n.input[3]: n.input[4] for n in graph.node if n.op_type == "BatchNormalization"}
    for name, values in weights.items():
        name = own_names.get(name, name)
        if name in variances and name in found and values.shape == (2, *found[name].shape):
            values, found[variances[name]] = values
        is_added = name.endswith((*SUFFIXES, ".input3", ".input4"))
        if not is_added and (name not in found or found[name].size != values.size):
            raise CkError(f"it is not the graph that was trained in {folder}")
        found[name] = values.reshape(found.get(name, values).shape)
    return found


def write_npz(file: Path, arrays: Mapping[str, Array]) -> None:
    """numpy.savez takes the names as keywords, so it could not save a weight called `file`."""
    with staged_file(file) as staged, ZipFile(staged, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.array(values, order="C"))
