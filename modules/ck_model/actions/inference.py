"""The commands that get a model ready to predict: for image-classify and for infer-bench."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ck import Cid, CkError, Context, action, write_atomically
from ck_model.actions.options import DataFlags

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


@dataclass(frozen=True)
class InputOptions:
    """What is timed.

    Args (Inputs):
        batch_size: Samples in each prediction, if the graph leaves that open; 1 by default.
        axes: Lengths for any open axes, each as NAME=LENGTH or INPUT.POSITION=LENGTH.
        inputs: An .npz file with an array for any of the inputs, by name.
    """

    batch_size: int | None = None
    axes: Sequence[str] = ()
    inputs: Path | None = None


@dataclass(frozen=True)
class StagedModel:
    """A back end's field holds its name if the model runs on it. A dry run has no files."""

    chosen_engine: str
    chosen_graph: str | None
    chosen_model: str
    opencl: str | None
    cuda: str | None
    path: str | None = None
    files: list[str] = field(default_factory=list)

    def view(self) -> Iterator[str]:
        yield f"The engine {self.chosen_engine} runs {self.chosen_graph or self.chosen_model}"
        if self.path:
            yield f"Wrote {', '.join(self.files)} to {self.path}"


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

    folder, choices = _checked_folder(folder), Choices(labels, size, mean, std, crop)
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
    if labels:
        _check_exists(labels)
    if image:
        _checked_image(image)
    engine, graph = _choose_engine(context, engine, graph)
    if graph and engine == "onnxruntime" and find_spec("onnx"):
        _check_eval_mode(graph)
    return Inspection(engine, str(graph) if graph else None)


@action("stage", module="model")
def stage(
    context: Context,
    cid: Cid,
    *,
    graph: Path | None = None,
    default_model: str = "",
    engine: Engine | None = None,
    device: str = "cpu",
    threads: int | None = None,
    profile: bool = False,
    tolerance: float | None = None,
    feed: InputOptions,
    data: DataFlags,
    folder: Path | None = None,
    dry_run: bool = False,
) -> StagedModel:
    """Write what infer-bench runs: a model, its inputs, and an independent engine's outputs.

    Args:
        graph: An .onnx or .tflite file. An engine for the other kind takes the one beside it.
        default_model: The entry to use if neither an entry nor a graph is named.
        engine: By default litert for a .tflite file, and otherwise native.
        device: Where the native engine runs: cpu, opencl[:N] or cuda[:N].
        threads: Threads that the run is to have.
        profile: Whether each layer is to be timed.
        tolerance: The largest max_error that passes.
        folder: Where to write the files; by default the current folder.
        dry_run: Only check the request, and say what it needs.

    Example:
        ck stage model:lenet --batch_size=8 --folder=lenet-task
    """
    from ck_model.data.options import DataOptions
    from ck_model.inference import models
    from ck_model.inference.staging import Request, Staging
    from ck_model.passes.placement import parse_device

    engine, graph = _choose_engine(context, engine, graph)
    device = parse_device(device)
    if graph and cid.entry:
        raise CkError("give either --graph or a model entry, not both")
    if engine != "native" and (profile or device != "cpu"):
        option = "--profile" if profile else f"--device={device}"
        raise CkError(f"--engine={engine} takes no {option}", hint="use --engine=native")
    if threads and device != "cpu":
        raise CkError(f"--threads has no effect on {device}", hint="leave it out")
    if tolerance is not None and not 0 <= tolerance < 1:
        raise CkError(f"--tolerance must be at least 0 and below 1, got {tolerance}")
    name = "" if graph else cid.entry or default_model
    back_end = device.partition(":")[0]
    opencl, cuda = (back_end if back_end == item else None for item in ("opencl", "cuda"))
    result = StagedModel(engine, str(graph) if graph else None, name, opencl, cuda)
    if graph is None:
        model = models.entry_model(context.store.entry(cid._replace(entry=name)))
    elif engine != "litert":
        model = models.onnx_model(context, graph, engine)
    elif dry_run:  # only LiteRT reads the file, and a dry run installs nothing
        return result
    else:
        model = models.tflite_model(context, graph)
    reading = {name: value for name, value in vars(data).items() if name != "data"}
    options = DataOptions(**reading, pretrained=True, only_tests=True)
    request = Request(feed.batch_size, feed.axes, feed.inputs, data.data, options)
    staging = Staging.planned(context, model, request, device if engine == "native" else None)
    if dry_run:
        return result
    folder = _checked_folder(folder)
    return replace(result, path=str(folder), files=staging.write(folder, tolerance))


def _choose_engine(
    context: Context, engine: Engine | None, graph: Path | None
) -> tuple[Engine, Path | None]:
    is_tflite = graph is not None and graph.suffix.lower() == ".tflite"
    engine = engine or ("litert" if is_tflite else "native")
    suffix = ".tflite" if engine == "litert" else ".onnx"
    if graph is None:
        if engine != "native":
            raise CkError(f"--engine={engine} needs --graph=FILE{suffix}")
        return engine, None
    _check_exists(graph)
    if is_tflite == (engine == "litert"):
        return engine, graph
    if not (beside := graph.with_suffix(suffix)).is_file():
        problem = f"--engine={engine} cannot run {graph.name}"
        raise CkError(f"{problem}, and there is no {beside.name} beside it")
    context.reporter.note(f"Using {beside} for --engine={engine}")
    return engine, beside


def _check_eval_mode(graph: Path) -> None:
    from ck_model.frontends.network import blaming
    from ck_model.frontends.onnx.document import read_model
    from ck_model.inference.onnx_file import check_eval_mode

    try:
        model = read_model(graph)
    except CkError:  # the engine says what is wrong with the file, or knows another format
        return
    with blaming(graph):
        check_eval_mode(model, "export the model in eval mode, or use --engine=native")


def _checked_folder(folder: Path | None) -> Path:
    if folder and folder.exists() and not folder.is_dir():
        raise CkError(f"{folder} is not a folder")
    return folder or Path.cwd()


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
