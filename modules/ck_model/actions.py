"""The commands that show, check, lower and export a model."""

import os
from collections.abc import Iterator, Sequence
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path

from ck import Cid, CkError, Context, Table, action
from ck_model.arena import checked_arena
from ck_model.graph import format_shape
from ck_model.loading import load_model
from ck_model.placement import parse_device, place

ENGINES = ("native", "torch", "jax", "tensorflow")


@dataclass(frozen=True)
class OperationSummary:
    id: str
    kind: str
    device: str
    output_shapes: list[list[int]]


@dataclass(frozen=True)
class ModelSummary:
    operations: list[OperationSummary]
    parameter_count: int
    batch_size: int
    trained: list[str]
    fixed: list[str]

    def view(self) -> Iterator[str | Table]:
        rows = [
            (item.id, item.kind, item.device, ", ".join(map(format_shape, item.output_shapes)))
            for item in self.operations
        ]
        yield Table(("Operation", "Kind", "Device", "Writes"), rows)
        yield f"{self.parameter_count:,} parameters; shapes are for a batch of {self.batch_size}"
        yield from _weight_lines(self.trained, self.fixed)


@dataclass(frozen=True)
class LoweredModel:
    path: str
    files: list[str]
    data: str
    trained: list[str]
    fixed: list[str]

    def view(self) -> Iterator[str]:
        yield f"Wrote {', '.join(self.files)} to {self.path}"
        yield from _weight_lines(self.trained, self.fixed)
        if self.data == "synthetic":
            yield "No dataset fits the model, so its data is synthetic"


@dataclass(frozen=True)
class CheckedModel:
    """A back end's field holds its name if some operation runs on it."""

    opencl: str | None
    cuda: str | None

    def view(self) -> Iterator[str]:
        needs = " and ".join(filter(None, (self.opencl, self.cuda)))
        yield f"The model can be trained, with {needs}" if needs else "The model can be trained"


@dataclass(frozen=True)
class ExportedWeights:
    path: str

    def view(self) -> Iterator[str]:
        yield f"Wrote the trained weights to {self.path}"


@action("show", module="model")
def show(
    context: Context,
    cid: Cid,
    *,
    graph: Path | None = None,
    placement: Path | None = None,
    device: str = "cpu",
    batch_size: int = 128,
    train: Sequence[str] = (),
) -> ModelSummary:
    """List the operations of a model's training step, with their ids, devices and shapes.

    Args:
        graph: An ONNX file to use instead of the entry.
        placement: A JSON or YAML file that gives operations their own devices.
        device: Where the other operations run: cpu, opencl[:N] or cuda[:N].
        batch_size: Samples in each step.
        train: Shell patterns for the names of the weights to train; the others stay fixed.

    Example:
        ck show model:lenet
    """
    model = load_model(context, cid, graph, batch_size, train)
    plan = place(model.plan, device, placement)
    operations = [
        OperationSummary(item.id, item.kind, item.device, [[*out.shape] for out in item.outputs])
        for item in plan.operations
    ]
    return ModelSummary(operations, plan.parameter_count, batch_size, model.trained, model.fixed)


@action("check", module="model")
def check(
    context: Context,
    cid: Cid,
    *,
    graph: Path | None = None,
    placement: Path | None = None,
    device: str = "cpu",
    engine: str = "native",
    save: Path | None = None,
    profile: bool = False,
    init_op: str | None = None,
    train_op: str | None = None,
    batch_size: int = 128,
    train: Sequence[str] = (),
) -> CheckedModel:
    """Check that a model can be trained with these options, and say which back ends it needs.

    Args:
        graph: An ONNX file to use instead of the entry, or a .pb file for TensorFlow.
        placement: A JSON or YAML file that gives operations their own devices.
        device: Where the other operations run: cpu, opencl[:N] or cuda[:N].
        engine: What trains it: native, torch, jax or tensorflow.
        save: Where the trained weights are to go.
        profile: Whether each operation is to be timed.
        init_op: The operation that initialises a TensorFlow graph's variables.
        train_op: The operation that runs one training step of a TensorFlow graph.
        batch_size: Samples in each step.
        train: Shell patterns for the names of the weights to train; the others stay fixed.

    Example:
        ck check model:lenet --device=opencl
    """
    devices = {parse_device(device)}
    _check_engine(engine, device, graph, placement)
    for option, value in ("init_op", init_op), ("train_op", train_op):
        if value and engine != "tensorflow":
            raise CkError(f"--engine={engine} takes no --{option}", hint="use --engine=tensorflow")
    if train and engine == "tensorflow":
        raise CkError("--engine=tensorflow takes no --train", hint="its --train_op decides that")
    if profile and engine != "native":
        raise CkError(f"--engine={engine} takes no --profile", hint="use --engine=native")
    if save is not None:
        if engine == "tensorflow":
            raise CkError("--engine=tensorflow cannot --save its weights")
        _check_destination(save, graph)
        _check_folder(save)
    if engine != "tensorflow":
        model = load_model(context, cid, graph, batch_size, train)
        plan = place(model.plan, device, placement)
        checked_arena(plan, lambda size: load_model(context, cid, graph, size, train).plan)
        for line in _weight_lines(model.trained, model.fixed):
            context.reporter.note(line)
        devices = {operation.device for operation in plan.operations}
    back_ends = {name: name for name in (item.partition(":")[0] for item in devices)}
    return CheckedModel(back_ends.get("opencl"), back_ends.get("cuda"))


@action("lower", module="model")
def lower(
    context: Context,
    cid: Cid,
    *,
    graph: Path | None = None,
    placement: Path | None = None,
    device: str = "cpu",
    dataset_path: Path | None = None,
    dataset_chosen: bool = False,
    folder: Path | None = None,
    batch_size: int = 128,
    train: Sequence[str] = (),
    seed: int = 0,
) -> LoweredModel:
    """Write the plan, initial weights and decoded data that train-bench trains from.

    Args:
        graph: An ONNX file to use instead of the entry.
        placement: A JSON or YAML file that gives operations their own devices.
        device: Where the other operations run: cpu, opencl[:N] or cuda[:N].
        dataset_path: A folder of IDX images and labels, under MNIST's four file names.
        dataset_chosen: Fail if the dataset does not fit, instead of using synthetic data.
        folder: Where to write the files; by default the current folder.
        batch_size: Samples in each step.
        train: Shell patterns for the names of the weights to train; the others stay fixed.
        seed: Seed of the initial weights and of any synthetic data.

    Example:
        ck lower model:mlp --dataset_path="$(ck find dataset:fashion-mnist-5k)" --folder=mlp-plan
    """
    # These need NumPy, which `ck show` and the listing of actions should not wait for.
    from ck_model.dataset import find_misfit, read_dataset
    from ck_model.run_files import write_run_files
    from ck_model.synthetic import synthetic_dataset

    model = load_model(context, cid, graph, batch_size, train)
    plan = place(model.plan, device, placement)
    if dataset_path is None and dataset_chosen:
        raise CkError("--dataset_path is missing", hint="ck find dataset:NAME prints such a folder")
    dataset = read_dataset(dataset_path) if dataset_path else None
    if dataset is None or (not dataset_chosen and find_misfit(dataset, plan)):
        dataset = synthetic_dataset(plan, seed)
    folder = folder or Path.cwd()
    names = [path.name for path in write_run_files(folder, plan, dataset, seed, train)]
    data = "synthetic" if dataset.synthetic else "dataset"
    return LoweredModel(str(folder), names, data, model.trained, model.fixed)


@action("export", module="model")
def export(
    context: Context,
    cid: Cid,
    *,
    file: Path | None = None,
    folder: Path | None = None,
    graph: Path | None = None,
) -> ExportedWeights:
    """Write the weights that train-bench saved in a run's folder as a NumPy or ONNX file.

    This is the last step of ck run program:train-bench --save=FILE, which is usually all you need.

    Args:
        file: The file to write: .npz, or .onnx if the run trained an ONNX graph.
        folder: The run's folder, with its trained.bin; by default the current folder.
        graph: The ONNX file that the run trained, if it did.

    Example:
        ck lower model:mlp --dataset_path="$(ck find dataset:fashion-mnist-5k)" --folder=mlp-plan
        ck run program:train-bench --steps=20 -- --save="$PWD/mlp-plan/trained.bin"
        ck export model:mlp --folder=mlp-plan --file=mlp.npz
    """
    from ck_model.saving import save_weights

    if file is None:
        raise CkError("--file is missing", hint="name a .npz or .onnx file to write")
    _check_destination(file, graph)
    save_weights(context, folder or Path.cwd(), file, graph)
    return ExportedWeights(str(file))


def _weight_lines(trained: list[str], fixed: list[str]) -> Iterator[str]:
    yield f"Trained weights: {', '.join(trained)}"
    if fixed:
        yield f"Fixed weights: {', '.join(fixed)} (--train chooses)"


def _check_destination(file: Path, graph: Path | None) -> None:
    if file.suffix.lower() not in ((".npz", ".onnx") if graph else (".npz",)):
        hint = "name a .npz file, or a .onnx file when training one with --graph"
        raise CkError(f"cannot save the weights as {file.name}", hint=hint)
    if os.path.isdir(file):
        raise CkError(f"cannot save the weights as {file}: it is a folder")


def _check_folder(file: Path) -> None:
    """Found out after training, this would cost the run its weights."""
    if not os.path.isdir(file.parent):
        raise CkError(f"cannot save the weights as {file}: there is no folder {file.parent}")
    if not os.access(file.parent, os.W_OK | os.X_OK):
        raise CkError(f"cannot save the weights as {file}: its folder is not writable")


def _check_engine(engine: str, device: str, graph: Path | None, placement: Path | None) -> None:
    if engine not in ENGINES:
        raise CkError(f"unknown engine '{engine}'", hint=f"the engines are {', '.join(ENGINES)}")
    if engine != "native" and placement:
        raise CkError(f"--engine={engine} takes no --placement", hint="use --engine=native")
    if engine != "native" and device.startswith("opencl"):
        raise CkError(f"--engine={engine} cannot use OpenCL", hint="use --engine=native")
    if engine == "tensorflow":
        if graph is None or graph.suffix.lower() != ".pb":
            raise CkError("--engine=tensorflow needs --graph=FILE.pb")
        if not graph.is_file():
            raise CkError(f"{graph}: no such file")
    elif graph and graph.suffix.lower() == ".pb":
        raise CkError(f"{graph} is a TensorFlow graph", hint="add --engine=tensorflow")
    # Said now, since the framework would say it only after gigabytes had been installed.
    if engine != "native" and device.startswith("cuda") and not find_library("cuda"):
        raise CkError(f"--engine={engine} has no CUDA device: no NVIDIA driver is installed")
