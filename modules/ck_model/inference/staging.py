"""Chooses a model's inputs, has an independent engine predict from them, and writes the files."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ck import CkError, Context, staged_file
from ck_model.compiling.cache import PLUGIN_FOLDER, Lowered, lowered_once
from ck_model.data.cache import cached_arrays
from ck_model.data.options import DataOptions
from ck_model.engines import task as files
from ck_model.engines.ports import Array
from ck_model.engines.task import Task, shapes_text
from ck_model.frontends.network import blaming
from ck_model.graph.values import Shape
from ck_model.inference.axes import Axes
from ck_model.inference.inputs import completed, read_inputs
from ck_model.inference.models import Model
from ck_model.inference.samples import LabelledData
from ck_model.passes.placement import place
from ck_model.passes.planning import plan_prediction
from ck_model.plans.arena import checked_arena
from ck_model.plans.text import plan_bytes

TOLERANCE, COARSE_TOLERANCE = 1e-3, 0.1


@dataclass(frozen=True)
class Request:
    """The flags that choose the inputs."""

    batch_size: int | None
    axes: Sequence[str]
    inputs: Path | None
    data: Path | None
    options: DataOptions


@dataclass(frozen=True)
class Staging:
    context: Context
    model: Model
    inputs: Sequence[Array]
    data: LabelledData | None
    lowered: Lowered | None

    @classmethod
    def planned(
        cls, context: Context, model: Model, request: Request, device: str | None
    ) -> "Staging":
        """Checks all that needs no other engine. Only the native one has a `device`."""
        inputs, data = _choose_inputs(context, model, request)
        if device is None:
            return cls(context, model, inputs, data, None)
        lowered = _lowered(context, model, [values.shape for values in inputs])
        if data:
            with blaming(model.name):
                scores = lowered.plan.scores
                data.describe(Task("", "", 0), scores.shape, scores.dtype == "float")
        return cls(context, model, inputs, data, replace(lowered, plan=place(lowered.plan, device)))

    def write(self, folder: Path, tolerance: float | None) -> list[str]:
        """Returns the files' names."""
        with blaming(self.model.name):
            contents = dict(self._contents(tolerance))
        folder.mkdir(parents=True, exist_ok=True)
        for name, parts in contents.items():
            with staged_file(folder / name) as staged, open(staged, "wb") as file:
                file.writelines(parts)
        return sorted(contents)

    def _contents(
        self, tolerance: float | None
    ) -> Iterator[tuple[str, Iterable[bytes | memoryview]]]:
        reference, expected = self._expected()
        if tolerance is None:
            tolerance = COARSE_TOLERANCE if self.model.is_coarse else TOLERANCE
        task = Task(shapes_text([values.shape for values in self.inputs]), reference, tolerance)
        if self.data:
            task = self.data.describe(task, expected[0].shape, expected[0].dtype.kind == "f")
            yield files.SAMPLES_FILE, self.data.content()
        if self.lowered:
            plan = self.lowered.plan
            found, wanted = (shapes_text([t.shape for t in s]) for s in (plan.outputs, expected))
            if found != wanted:
                raise CkError(f"its outputs are {found} in the plan, but {wanted} in {reference}")
            yield "plan.txt", [plan_bytes(plan, checked_arena(plan))]
            yield "weights.bin", [self.lowered.arrays["weights"].data]
            yield files.LAYERS_FILE, (f"{o.flops} {o.node}\n".encode() for o in plan.predictions)
        yield files.INPUTS_FILE, (values.tobytes() for values in self.inputs)
        yield files.EXPECTED_FILE, (values.tobytes() for values in expected)
        yield files.TASK_FILE, [task.text().encode()]

    def _expected(self) -> tuple[str, list[Array]]:
        """The name of an independent engine, and its outputs as words. They are cached."""

        def write(folder: Path) -> None:
            name, outputs = self._predict()
            np.save(folder / "name.npy", np.array(name))
            for number, values in enumerate(map(np.asarray, outputs)):
                if values.dtype.kind not in "biuf":
                    raise CkError(f"its output {number} is not a tensor of numbers")
                if np.isnan(values).any():
                    problem = f"its output {number} holds NaN in {name}, so it cannot be checked"
                    raise CkError(problem, hint="--inputs gives it values that suit it")
                words = values.astype("<f4" if values.dtype.kind == "f" else "<i4")
                np.save(folder / f"{number}.npy", words)

        model, cache = self.model, self.context.home.cache / "references"
        inputs = [(item.shape, hashlib.sha256(item.tobytes()).hexdigest()) for item in self.inputs]
        sources = [*model.files, *sorted(PLUGIN_FOLDER.rglob("*.py"))]
        arrays = cached_arrays(cache, sources, (model.meta, [*model.references], inputs), write)
        return arrays.pop("name").item(), [arrays[str(number)] for number in range(len(arrays))]

    def _predict(self) -> tuple[str, Sequence[Array]]:
        problems = []
        for name, predict in self.model.references.items():
            try:
                with np.errstate(all="ignore"):
                    return name, predict(self.inputs)
            except Exception as error:  # each engine has classes of its own
                problems.append(f"\n  {name}: {' '.join(str(error).split())[:400]}")
        shapes = shapes_text([values.shape for values in self.inputs])
        raise CkError(
            f"no independent engine runs it on inputs of {shapes}:{''.join(problems)}",
            hint="if those do not suit it, set them with --axes or --inputs",
        )


def _choose_inputs(
    context: Context, model: Model, request: Request
) -> tuple[list[Array], LabelledData | None]:
    axes, options = Axes(model.inputs), request.options
    for setting in request.axes:
        axes.set_named(setting)
    flags = {"size": options.size, "sequence_length": options.sequence_length}
    for role, length in {"batch_size": request.batch_size, **flags}.items():
        if length is not None:
            axes.set_flag(role, length)
    options = replace(options, size=None, sequence_length=None)
    if request.data is None:
        for name in "tokenizer", "label_column", "mean", "std":
            if getattr(options, name):
                raise CkError(f"--{name} has no effect without --data", hint="leave it out")
        given = read_inputs(request.inputs, model, axes) if request.inputs else {}
        return completed(model, axes.shapes(), given), None
    if request.inputs:
        raise CkError("give either --data or --inputs, not both")
    if not model.files:
        hint = "train it as an ONNX graph with --save, and give that file as --graph"
        raise CkError(f"{model.name} has random weights, so it takes no --data", hint=hint)
    data = LabelledData.read(request.data, model, axes, options, context.home.cache / "data")
    return data.first_inputs(), data


def _lowered(context: Context, model: Model, shapes: Sequence[Shape]) -> Lowered:
    def lower() -> Lowered:
        assert model.graph is not None
        return Lowered(plan_prediction(model.graph(shapes)), {}, {})

    with blaming(model.name):
        return lowered_once(context, model.files, ("predict", model.meta, shapes), 0, lower)
