"""Turns the weights that a run leaves behind into a file that other tools read."""

import io
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from ck import CkError, Context, write_atomically
from ck_model.loading import blaming
from ck_model.preprocessing import Recipe
from ck_model.run_files import Floats, read_run, read_weights

TRAINED_FILE = "trained.bin"


def save_weights(context: Context, folder: Path, file: Path, graph: Path | None) -> None:
    run = read_run(folder)
    plan, data = run.plan, run.dataset
    if not (folder / TRAINED_FILE).is_file():
        hint = "ck run program:train-bench --save=FILE trains and saves in one step"
        raise CkError(f"{folder} has no {TRAINED_FILE}", hint=hint)
    weights = read_weights(folder / TRAINED_FILE, plan)
    named = {
        item.tensor.name: weights[item.tensor.name]
        for item in plan.parameters
        if item.role != "constant"
    }
    # Synthetic samples are not pixels, so their scaling would mean nothing to a later input.
    recipe = None if data.synthetic else Recipe.of_pixels(data.pixel_scale, data.pixel_shift)
    if data.synthetic:
        context.reporter.warn(
            f"the weights in {file} were trained on synthetic data, since no dataset fits the "
            "model, and are of no use on real data"
        )
    if graph is not None:
        from ck_model.onnx_graphs.exporting import export_model
        from ck_model.onnx_graphs.importer import import_graph

        with blaming(graph):
            imported = import_graph(graph, plan.batch_size, run.train)
            if [item.tensor for item in imported.plan.parameters] != [
                item.tensor for item in plan.parameters
            ]:
                raise CkError(f"it is not the graph that was trained in {folder}")
        named = imported.initializers(weights)
        if file.suffix.lower() == ".onnx":
            write_atomically(file, export_model(imported.model, named, recipe))
            if recipe:
                context.reporter.note(f"{file} takes pixel / 255 as its input")
            return
    write_atomically(file, _npz_bytes(named))
    if recipe:
        scaling = f"(pixel / 255 - {recipe.mean[0]:.7g}) / {recipe.std[0]:.7g}"
        context.reporter.note(f"The weights in {file} are for inputs of {scaling}")


def _npz_bytes(arrays: Mapping[str, Floats]) -> bytes:
    """numpy.savez takes the names as keywords, so it could not save a weight called `file`."""
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values)
    return content.getvalue()
