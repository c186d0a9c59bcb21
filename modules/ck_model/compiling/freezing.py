"""A classifier with its weights, as the files that the native runtime predicts from."""

from dataclasses import dataclass, replace
from pathlib import Path

from ck import CkError, Context, Entry
from ck_model.compiling.cache import Lowered, lowered_once
from ck_model.compiling.saving import pixel_recipe
from ck_model.compiling.sources import open_onnx
from ck_model.compiling.trained import Training
from ck_model.compiling.training import input_value
from ck_model.data.labels import LABELS_FILE, plain_label, read_labels
from ck_model.data.options import DataOptions
from ck_model.data.preprocessing import (
    ImageInput,
    Recipe,
    image_input,
    preprocessing_bytes,
    usual_recipe,
)
from ck_model.data.reading import read_data
from ck_model.frontends.entries.network import EntryNetwork
from ck_model.frontends.network import blaming
from ck_model.graph.graph import Graph
from ck_model.graph.values import format_shape, origin
from ck_model.passes.losses import LOSS_NODE, class_scores
from ck_model.passes.planning import plan_prediction
from ck_model.plans.arena import checked_arena
from ck_model.plans.plan import Plan
from ck_model.plans.text import plan_bytes
from ck_model.plans.weights import weight_words
from ck_model.schedule import initial_weights


@dataclass(frozen=True)
class Choices:
    """The user's, each of which replaces what the model would have by default."""

    labels: Path | None
    size: int | None
    mean: str
    std: str
    crop: float | None

    def describe(self, image: ImageInput, recipe: Recipe) -> bytes:
        return preprocessing_bytes(image, recipe.overridden(self.mean, self.std, self.crop))


def freeze_graph(context: Context, graph: Path, choices: Choices) -> dict[str, bytes]:
    network = open_onnx(graph)
    with blaming(graph):
        spec, *others = network.inputs
        if others or spec.dtype != "float":
            raise CkError(f"it must have one input, the image as floats, but has {len(others) + 1}")
        image = image_input([length or 0 for length in spec.sample], choices.size)
        image = replace(image, scales_itself=network.scales_its_input)
        inputs = [input_value(spec, (1, *image.shape))]

        def lower() -> Lowered:
            return Lowered(_classifier(network.for_prediction(inputs, 1)), {}, {})

        lowered = lowered_once(context, network.files, image, 0, lower)
    labels = read_labels(choices.labels, lowered.plan.scores.size)
    preprocessing = choices.describe(image, usual_recipe(image))
    return _contents(lowered.plan, lowered.arrays["weights"].tobytes(), labels, preprocessing)


def freeze_entry(
    context: Context, model: Entry, choices: Choices, dataset_uoa: str, epochs: int | None
) -> dict[str, bytes]:
    meta = model.checked_meta()
    with blaming(model):
        network = EntryNetwork(meta)
        (spec,) = network.inputs
        if spec.dtype != "float":
            raise CkError("it reads tokens, not images")
        image = image_input([length or 0 for length in spec.sample], choices.size)
        inputs = [input_value(spec, (1, *image.shape))]
        classes = network.for_prediction(inputs, {}).outputs[0].size
        if classes == 1:
            raise CkError("its output is one value for each sample, not a score for each class")
    # Faults in the options are found before the training.
    choices.describe(image, usual_recipe(image))
    training = Training.planned(context, model, dataset_uoa, epochs)
    with blaming(model, "--dataset_uoa chooses other images"):
        data = read_data(training.data_path, [spec], DataOptions(), context.home.cache / "data")
    names = training.dataset.path / LABELS_FILE
    file = choices.labels or (names if names.exists() else None)
    labels = read_labels(file, len(data.class_names) or classes)
    if file is None and data.class_names:
        labels = [*map(plain_label, data.class_names)]
    preprocessing = choices.describe(image, pixel_recipe(data) or Recipe([0], [1]))
    plan = _classifier(network.for_prediction(inputs, training.weights()))
    words = weight_words(plan, initial_weights(plan, 0))
    return _contents(plan, words.tobytes(), labels, preprocessing)


def _classifier(graph: Graph) -> Plan:
    """Without a final softmax, since image-classify has its own."""
    (output,) = graph.outputs
    if output.rank < 2 or output.size != output.shape[1] or output.size < 2:
        shape = format_shape(output.shape[1:])
        raise CkError(f"the model's output must be one score for each class, not {shape}")
    with origin(LOSS_NODE):
        return plan_prediction(replace(graph, outputs=[class_scores(output, 1)]))


def _contents(
    plan: Plan, weights: bytes, labels: list[str], preprocessing: bytes
) -> dict[str, bytes]:
    return {
        "plan.txt": plan_bytes(plan, checked_arena(plan)),
        "weights.bin": weights,
        LABELS_FILE: "".join(f"{label}\n" for label in labels).encode(),
        "preprocessing.txt": preprocessing,
    }
