"""The commands that show, check, lower and export a model.

Each imports the compiler only when it runs, so that listing the actions does not wait for NumPy.
"""

import os
from collections.abc import Iterator
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path

from ck import Cid, CkError, Context, Table, action
from ck_model.actions.options import DataFlags, MethodOptions, ModelOptions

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
            (
                item.id,
                item.kind,
                item.device,
                ", ".join("x".join(map(str, shape)) or "1" for shape in item.output_shapes),
            )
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
    context: Context, cid: Cid, *, model: ModelOptions, method: MethodOptions, data: DataFlags
) -> ModelSummary:
    """List the operations of a model's training step, with their ids, devices and shapes.

    Example:
        ck show model:lenet
    """
    from ck_model.actions.requests import prepare

    prepared = prepare(context, cid, model, method, data)
    plan = prepared.plan
    operations = [
        OperationSummary(item.id, item.kind, item.device, [[*out.shape] for out in item.outputs])
        for item in plan.operations
    ]
    return ModelSummary(
        operations, plan.parameter_count, model.batch_size, prepared.trained, prepared.fixed
    )


@action("check", module="model")
def check(
    context: Context,
    cid: Cid,
    *,
    model: ModelOptions,
    method: MethodOptions,
    data: DataFlags,
    dataset_uoa: str = "",
    dataset_file: str = "",
    engine: str = "native",
    save: Path | None = None,
    profile: bool = False,
    target_accuracy: float | None = None,
    init_op: str | None = None,
    train_op: str | None = None,
    torch_mode: str | None = None,
    memory_format: str | None = None,
) -> CheckedModel:
    """Check that a model can be trained with these options, and say which back ends it needs.

    Args:
        dataset_uoa: A dataset entry to use instead of --data.
        dataset_file: Which of its files to use, instead of the first.
        engine: What trains it: native, torch, jax or tensorflow.
        save: Where the trained weights are to go.
        profile: Whether each operation is to be timed.
        target_accuracy: The test accuracy at which training is to stop.
        init_op: The operation that initialises a TensorFlow graph's variables.
        train_op: The operation that runs one training step of a TensorFlow graph.
        torch_mode: For PyTorch: eager or compile.
        memory_format: For PyTorch: contiguous or channels_last.

    Example:
        ck check model:lenet --device=opencl
    """
    from ck_model.actions.requests import prepare, stored_data
    from ck_model.passes.placement import parse_device

    if data.data and dataset_uoa:
        raise CkError("give either --data or a dataset entry, not both")
    devices = {parse_device(model.device)}
    _check_engine(engine, model.device, model.graph, model.placement)
    own_options: dict[str, dict[str, object]] = {
        "native": {"profile": profile},
        "torch": {"torch_mode": torch_mode, "memory_format": memory_format},
        "tensorflow": {"init_op": init_op, "train_op": train_op},
    }
    for owner, options in own_options.items():
        for option, value in options.items():
            if value and engine != owner:
                hint = f"use --engine={owner}"
                raise CkError(f"--engine={engine} takes no --{option}", hint=hint)
    if engine == "tensorflow":
        if save is not None:
            raise CkError("--engine=tensorflow cannot --save its weights")
        for option, given in {
            **vars(method),
            **vars(data),
            "dataset_uoa": dataset_uoa,
            "target_accuracy": target_accuracy,
        }.items():
            if given or given == 0:
                raise CkError(
                    f"--engine=tensorflow takes no --{option}", hint="its graph decides that"
                )
    else:
        if save is not None:
            _check_destination(save, model.graph)
            _check_folder(save)
            if data.data and save.exists() and data.data.exists() and save.samefile(data.data):
                raise CkError(f"cannot save the weights as {save}: that is the training data")
        stored = stored_data(context, dataset_uoa, dataset_file) if dataset_uoa else None
        prepared = prepare(
            context, cid, model, method, data, stored, is_chosen=bool(stored), may_come_later=True
        )
        if target_accuracy and prepared.plan.loss_kind == "squared":
            raise CkError("a squared loss has no accuracy, so it takes no --target_accuracy")
        for line in (
            *prepared.lowered.facts["notes"],
            *_weight_lines(prepared.trained, prepared.fixed, 12),
        ):
            context.reporter.note(line)
        devices = {item.device for item in prepared.plan.operations + prepared.plan.predictions}
    back_ends = {name: name for name in (item.partition(":")[0] for item in devices)}
    return CheckedModel(back_ends.get("opencl"), back_ends.get("cuda"))


@action("lower", module="model")
def lower(
    context: Context,
    cid: Cid,
    *,
    model: ModelOptions,
    method: MethodOptions,
    data: DataFlags,
    dataset_path: Path | None = None,
    dataset_file: str = "",
    dataset_chosen: bool = False,
    folder: Path | None = None,
    engine: str = "native",
) -> LoweredModel:
    """Write the plan, initial weights and decoded data that train-bench trains from.

    Args:
        dataset_path: The folder of a dataset entry.
        dataset_file: The file in it that holds the data, if it has several.
        dataset_chosen: Fail if the dataset does not fit, instead of using synthetic data.
        folder: Where to write the files; by default the current folder.
        engine: With torch or jax, also write the graph that they run.

    Example:
        ck lower model:mlp --dataset_path="$(ck find dataset:fashion-mnist-5k)" --folder=mlp-plan
    """
    from ck_model.actions.requests import prepare
    from ck_model.data.reading import entry_data

    if dataset_path is None and dataset_chosen:
        raise CkError("--dataset_path is missing", hint="ck find dataset:NAME prints such a folder")
    if data.data and dataset_chosen:
        raise CkError("give either --data or a dataset entry, not both")
    _check_engine(engine, model.device, model.graph, model.placement)
    stored = dataset_path and entry_data(dataset_path, dataset_file)
    prepared = prepare(context, cid, model, method, data, stored, is_chosen=dataset_chosen)
    folder = folder or Path.cwd()
    names = prepared.write(folder, with_graph=engine != "native")
    kind = "dataset" if prepared.dataset else "synthetic"
    return LoweredModel(str(folder), names, kind, prepared.trained, prepared.fixed)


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
    from ck_model.compiling.saving import save_weights

    if file is None:
        raise CkError("--file is missing", hint="name a .npz or .onnx file to write")
    _check_destination(file, graph)
    save_weights(context, folder or Path.cwd(), file, graph)
    return ExportedWeights(str(file))


def _weight_lines(trained: list[str], fixed: list[str], most: int | None = None) -> Iterator[str]:
    """`most` keeps a large model's names from filling the screen before each run."""

    def listed(names: list[str]) -> str:
        more = f" and {len(names) - most} more" if most and len(names) > most else ""
        return ", ".join(names[:most]) + more

    yield f"Trained weights: {listed(trained)}"
    if fixed:
        yield f"Fixed weights: {listed(fixed)} (--train chooses)"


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
