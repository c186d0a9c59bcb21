"""The commands that get a model ready to classify images."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ck import Cid, CkError, Context, action, write_atomically

Engine = Literal["native", "onnxruntime", "litert"]

IMAGE_FILE = "image"
IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
MAX_IMAGE_BYTES = 2**28


@dataclass(frozen=True)
class FrozenModel:
    """`files` are names in the folder `path`."""

    path: str
    files: list[str]

    def view(self) -> Iterator[str]:
        yield f"Wrote {', '.join(self.files)} to {self.path}"


@dataclass(frozen=True)
class Inspection:
    chosen_engine: str
    chosen_graph: str | None

    def view(self) -> Iterator[str]:
        yield f"The engine {self.chosen_engine} runs {self.chosen_graph or 'the model'}"


@action("freeze", module="model")
def freeze(
    context: Context,
    cid: Cid,
    *,
    graph: Path | None = None,
    folder: Path | None = None,
    labels: Path | None = None,
    size: int | None = None,
    mean: str = "",
    std: str = "",
    crop: float | None = None,
    dataset_uoa: str = "",
    epochs: int | None = None,
    image: Path | None = None,
) -> FrozenModel:
    """Write what the native runtime needs to classify images, training a model entry first.

    Args:
        graph: An ONNX file to use instead of the entry.
        folder: Where to write the files; by default the current folder.
        labels: A text file with the name of a class on each line.
        size: The input's height and width, if the graph leaves them open; 224 by default.
        mean: What to subtract from pixels of 0 to 1: one number, or one for each channel.
        std: What to divide them by then, in the same form.
        crop: The share of the image's shorter side that the model sees.
        dataset_uoa: The dataset to train an entry on.
        epochs: Passes over it.
        image: A JPEG or PNG file to take along, under the name `image`.

    Example:
        ck freeze model:lenet --folder=lenet
    """
    # This needs NumPy, which the listing of actions should not wait for.
    from ck_model.compiling.freezing import Choices, freeze_entry, freeze_graph

    folder, choices = folder or Path.cwd(), Choices(labels, size, mean, std, crop)
    if folder.exists() and not folder.is_dir():
        raise CkError(f"{folder} is not a folder")
    contents = {IMAGE_FILE: _checked_image(image).read_bytes()} if image else {}
    if graph is None:
        contents |= freeze_entry(context, context.store.entry(cid), choices, dataset_uoa, epochs)
    elif dataset_uoa or epochs is not None:
        raise CkError("--graph brings its weights, so it takes no --dataset_uoa or --epochs")
    else:
        contents |= freeze_graph(context, graph, choices)
    for name, content in contents.items():
        write_atomically(folder / name, content)
    return FrozenModel(str(folder), sorted(contents))


@action("inspect", module="model")
def inspect(
    context: Context,
    cid: Cid,
    *,
    graph: Path | None = None,
    engine: Engine | None = None,
    image: Path | None = None,
    labels: Path | None = None,
) -> Inspection:
    """Check the files of a classification, and say which engine runs which graph.

    Args:
        graph: An .onnx or .tflite file. An engine for the other kind takes the one beside it.
        engine: By default litert for a .tflite file, and otherwise native.
        image: The JPEG or PNG file to classify.
        labels: A text file with the name of a class on each line.

    Example:
        ck inspect model --graph=net.onnx --image=photo.jpg
    """
    for file in filter(None, (graph, labels)):
        _check_exists(file)
    if image:
        _checked_image(image)
    is_tflite = graph is not None and graph.suffix.lower() == ".tflite"
    engine = engine or ("litert" if is_tflite else "native")
    suffix = ".tflite" if engine == "litert" else ".onnx"
    if graph is None:
        if engine != "native":
            raise CkError(f"--engine={engine} needs --graph=FILE{suffix}")
        return Inspection(engine, None)
    if is_tflite != (engine == "litert"):
        if not (beside := graph.with_suffix(suffix)).is_file():
            problem = f"--engine={engine} cannot run {graph.name}"
            raise CkError(f"{problem}, and there is no {beside.name} beside it")
        context.reporter.note(f"Using {beside} for --engine={engine}")
        graph = beside
    if engine == "onnxruntime" and find_spec("onnx"):
        _check_eval_mode(graph)
    return Inspection(engine, str(graph))


def _check_eval_mode(graph: Path) -> None:
    from ck_model.frontends.onnx.document import nodes_in_training_mode, read_model

    try:
        names = nodes_in_training_mode(read_model(graph))
    except CkError:  # the engine says what is wrong with the file, or knows another format
        return
    if names:
        raise CkError(
            f"{graph}: node '{names[0]}' is in training mode, and ONNX Runtime would run it so",
            hint="export the model in eval mode, or use --engine=native",
        )


def _check_exists(file: Path) -> None:
    if not file.is_file():
        raise CkError(f"{file}: no such file")


def _checked_image(image: Path) -> Path:
    _check_exists(image)
    with image.open("rb") as file:
        if not file.read(4).startswith(IMAGE_SIGNATURES):
            raise CkError(f"{image} is not a JPEG or PNG image", hint="convert it to one")
    if image.stat().st_size > MAX_IMAGE_BYTES:
        raise CkError(f"{image} is over {MAX_IMAGE_BYTES >> 20} MiB")
    return image
