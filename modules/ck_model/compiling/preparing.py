"""Brings a model and its data together, and checks that they fit."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ck import Cid, CkError, Context
from ck_model.compiling.cache import Lowered, lowered_once
from ck_model.compiling.sources import Source, open_source
from ck_model.compiling.training import USUAL_INPUTS, Method, Task, compile_training
from ck_model.data import dataset as datasets
from ck_model.data.dataset import Dataset, InputSpec, Misfit
from ck_model.data.options import DataOptions
from ck_model.data.preprocessing import DEFAULT_SIDE
from ck_model.data.reading import holds_idx, read_data
from ck_model.data.synthetic import synthetic_dataset
from ck_model.data.text import DEFAULT_LENGTH
from ck_model.frontends.network import blaming
from ck_model.graph.document import graph_to_json
from ck_model.graph.values import Shape, format_shape
from ck_model.plans.plan import Plan

MOST_BYTE_TOKENS = 512
"""A model that reads bytes has 256 tokens, and some special ones."""


@dataclass(frozen=True)
class Data:
    """Where the samples come from. Unless the user chose it, it may give way to synthetic data."""

    path: Path | None = None
    is_chosen: bool = False
    options: DataOptions = DataOptions()  # noqa: RUF009 (it is frozen)
    may_come_later: bool = False
    """Whether a dataset that is not at hand yet may need the options."""


def load_plan(context: Context, cid: Cid, graph: Path | None, batch_size: int) -> Plan:
    """The training plan of a model entry or an ONNX file."""
    source = open_source(context, cid, graph)
    with blaming(source.name):
        task = _task_without_data(source.network.inputs, batch_size, DataOptions())
        return compile_training(source.network, task, Method()).plan


def prepare_training(
    context: Context, source: Source, data: Data, batch_size: int, method: Method
) -> tuple[Lowered, Dataset | None]:
    """The plan, and the data unless there is none that fits."""
    if batch_size < 1:
        raise CkError(f"the batch size must be at least 1, not {batch_size}")
    specs = source.network.inputs
    options = replace(data.options, pretrained=bool(source.files), own_scaling=source.own_scaling)
    task, cache = _task_without_data(specs, batch_size, options), context.home.cache / "data"
    dataset: Dataset | None
    if data.path and data.is_chosen:
        dataset = read_data(data.path, specs, options, cache)
        task = _task_for(dataset, source, batch_size, data.path, method)
        lowered = _lowered(context, source, task, method, options.seed)
        _check_fit(dataset, lowered)
        _warn_of_bytes(context, source, dataset, lowered.plan)
    else:
        lowered = _lowered(context, source, task, method, options.seed)
        dataset = _if_it_fits(data.path, specs, options, cache, lowered) if data.path else None
        if not data.may_come_later:
            _refuse_unused(options, specs, task, has_default=dataset is not None)
    if dataset and len(dataset.train.labels) < batch_size:
        count = len(dataset.train.labels)
        problem = f"a batch of {batch_size} needs more than the {count} training samples"
        raise CkError(problem, hint="use a smaller --batch_size")
    return lowered, dataset


def _if_it_fits(
    path: Path, specs: Sequence[InputSpec], options: DataOptions, cache: Path, lowered: Lowered
) -> Dataset | None:
    scaling = DataOptions(
        options.seed, mean=options.mean, std=options.std, own_scaling=options.own_scaling
    )
    try:
        dataset = read_data(path, specs, scaling, cache)
    except Misfit:
        return None
    try:
        _check_fit(dataset, lowered)
    except CkError:
        return None
    return dataset


def _refuse_unused(
    options: DataOptions, specs: Sequence[InputSpec], task: Task, *, has_default: bool
) -> None:
    """Without chosen data, a length counts only if it is that of one of the model's axes."""
    used = ["mean", "std"] if has_default else []
    for spec, sample in zip(specs, task.samples, strict=True):
        name = _length_option(spec)
        if getattr(options, name) in sample and (
            name == "size" or spec.dtype != "float" or None in spec.sample
        ):
            used.append(name)
    if has_default:
        options.allow_only(*used, path="the default dataset", kind="images of one size")
    else:
        options.allow_only(*used, path="synthetic data", kind="samples of the model's own shapes")


def _warn_of_bytes(context: Context, source: Source, dataset: Dataset, plan: Plan) -> None:
    are_bytes = plan.input.dtype == "int" and dataset.train.images.dtype == np.uint8
    if are_bytes and source.files and plan.vocabulary > MOST_BYTE_TOKENS:
        context.store.warn(
            f"the text is read as bytes, but {source.name} has {plan.vocabulary:,} tokens: "
            "give its --tokenizer"
        )


def synthetic_for(lowered: Lowered, seed: int) -> Dataset:
    plan = lowered.plan
    classes = plan.scores.shape[1] if plan.loss_kind == "cross_entropy" else 0
    first, *others = (
        synthetic_dataset(
            InputSpec(port.name, port.dtype, port.shape[1:]),
            plan.batch_size,
            (seed + number) % 2**64,
            label_shape=plan.labels.shape[1:],
            classes=classes,
            vocabulary=lowered.facts["vocabularies"].get(port.name, 0),
        )
        for number, port in enumerate(plan.inputs)
    )
    more = {
        port.name: other.train.images[:] * other.pixel_scale + other.pixel_shift
        for port, other in zip(plan.inputs[1:], others, strict=True)
    }
    train, test = (
        replace(
            part, more={n: np.resize(v, (len(part.labels), *v.shape[1:])) for n, v in more.items()}
        )
        for part in (first.train, first.test)
    )
    return replace(first, train=train, test=test)


def _lowered(context: Context, source: Source, task: Task, method: Method, seed: int) -> Lowered:
    def lower() -> Lowered:
        with blaming(source.name):
            made = compile_training(source.network, task, method)
        results = {"loss": made.step.outputs[0], "scores": made.test.outputs[0]}
        graph, constants = graph_to_json(results | {"test_loss": made.test.outputs[1]})
        facts = {name: getattr(made, name) for name in ("vocabularies", "notes", "warnings")}
        facts |= {"graph": graph, "optimizer": asdict(made.optimizer), "classes": task.classes}
        return Lowered(made.plan, facts, constants)

    return lowered_once(context, source.files, (source.meta, task, method), seed, lower)


def _length_option(spec: InputSpec) -> str:
    """The option that sets the input's open axes."""
    return "size" if spec.dtype == "float" and len(spec.sample) == 3 else "sequence_length"


def _task_without_data(specs: Sequence[InputSpec], batch_size: int, options: DataOptions) -> Task:
    lengths = {
        "size": options.size or DEFAULT_SIDE,
        "sequence_length": options.sequence_length or DEFAULT_LENGTH,
    }
    samples = tuple(tuple(n or lengths[_length_option(s)] for n in s.sample) for s in specs)
    return Task(batch_size, samples, tuple(s.name for s in specs[1:] if s.name in USUAL_INPUTS))


def _task_for(
    dataset: Dataset, source: Source, batch_size: int, path: Path, method: Method
) -> Task:
    (_, *others), more = source.network.inputs, dataset.train.more
    first, labels = dataset.train.images.shape[1:], dataset.train.labels
    for spec in others:
        if spec.name not in more and spec.name not in USUAL_INPUTS:
            hint = f"give --data an .npz file that has an array '{spec.name}'"
            raise Misfit(f"{path} has nothing for the model's input '{spec.name}'", hint=hint)
    samples = [
        more[s.name].shape[1:] if s.name in more else _filled_from(s.sample, first) for s in others
    ]
    unfed = tuple(spec.name for spec in others if spec.name not in more)
    if method.loss == "squared" and len(dataset.class_names) > 2:
        raise CkError(f"the labels in {path} are names, which --loss=squared cannot measure")
    if method.loss in (None, "cross_entropy") and datasets.is_one_hot(labels):
        raise CkError(
            f"the labels in {path} are one-hot",
            hint="save their classes, y.argmax(-1), or choose --loss=binary or --loss=squared",
        )
    may_change = method.loss in (None, "cross_entropy") and not holds_idx(path)
    classes = (
        datasets.class_count(dataset)
        if may_change and (source.files or dataset.class_names)
        else None
    )
    is_real = labels.dtype.kind == "f"
    return Task(batch_size, (first, *samples), unfed, labels.shape[1:], is_real, classes)


def _filled_from(sample: Sequence[int | None], other: Shape) -> Shape:
    return tuple(length or other[min(axis, len(other) - 1)] for axis, length in enumerate(sample))


def _check_fit(dataset: Dataset, lowered: Lowered) -> None:
    plan, part = lowered.plan, dataset.train
    if part.images.shape[1:] != plan.input.shape[1:] or any(
        p.name not in part.more for p in plan.inputs[1:]
    ):
        raise Misfit("the dataset does not fit the model's inputs")
    found, wanted = part.labels.shape[1:], plan.labels.shape[1:]
    if [n for n in found if n > 1] != [n for n in wanted if n > 1]:
        count = f"{format_shape(found) if math.prod(found) > 1 else 'one'} label(s)"
        raise CkError(
            f"{part.locate(0)}: a sample has {count}, but the model's output needs "
            f"{format_shape(wanted or [1])} for a {plan.loss_kind} loss",
            hint="--loss chooses another",
        )
    if plan.loss_kind == "cross_entropy":
        datasets.check_labels(dataset, plan.scores.shape[1])
    elif plan.loss_kind == "binary":
        datasets.check_binary_labels(dataset)
    for name, size in lowered.facts["vocabularies"].items():
        datasets.check_tokens(dataset, "" if name == plan.input.name else name, size)
