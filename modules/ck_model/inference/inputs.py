"""The inputs that are timed: the user's, or made up."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ck import CkError, did_you_mean
from ck_model.compiling.training import USUAL_INPUTS
from ck_model.engines.ports import Array, Port
from ck_model.graph.values import Shape
from ck_model.inference.axes import Axes
from ck_model.inference.models import Model


def read_inputs(file: Path, model: Model, axes: Axes) -> dict[str, Array]:
    """The arrays of an .npz file, as words. Their shapes set the axes."""
    ports, inputs = {port.name: port for port in model.inputs}, {}
    for name, values in _read_arrays(file).items():
        if name not in ports:
            hint = did_you_mean(name, ports) or f"its inputs are {', '.join(ports)}"
            raise CkError(f"{file} has an array '{name}', which is not an input", hint=hint)
        source = f"'{name}' in {file}"
        axes.set_shape(ports[name], values.shape, source)
        inputs[name] = _as_words(values, ports[name], source)
        size = model.vocabularies.get(name)
        if size and not ((values >= -size) & (values < size)).all():
            raise CkError(f"{source} holds a token that is not among the model's {size}")
    return inputs


def completed(model: Model, shapes: Sequence[Shape], given: Mapping[str, Array]) -> list[Array]:
    """Every input as words. Those that are not given are the same in every run."""
    random = np.random.default_rng(0)

    def made_up(port: Port, shape: Shape) -> Array:
        if port.name in USUAL_INPUTS and shape:
            return np.asarray(USUAL_INPUTS[port.name](shape))  # type: ignore[operator]
        if port.name in model.vocabularies:
            return random.integers(model.vocabularies[port.name], size=shape)
        if port.holds_bytes:
            return port.decoded(random.integers(256, size=shape).astype(port.dtype))
        return random.random(shape) if port.is_real else random.integers(2, size=shape)

    return [
        np.asarray(given[port.name] if port.name in given else made_up(port, shape), port.word_type)
        for port, shape in zip(model.inputs, shapes, strict=True)
    ]


def _read_arrays(file: Path) -> dict[str, Array]:
    if not file.is_file():
        raise CkError(f"{file}: no such file")
    hint = "write it with numpy.savez(file, NAME=array, ...)"
    try:
        with file.open("rb") as opened, np.lib.npyio.NpzFile(opened) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise CkError(f"cannot read {file}: {error}", hint=hint) from error
    if not arrays:
        raise CkError(f"{file} has no arrays", hint=hint)
    return arrays


def _as_words(values: Array, port: Port, source: str) -> Array:
    """A quantised input takes real numbers, or integers of its own type as they are stored."""
    if values.dtype.kind not in ("biuf" if port.is_real else "biu"):
        raise CkError(f"{source} holds {values.dtype}, but the model takes {port.dtype}")
    if port.scale and values.dtype == port.dtype:
        return port.decoded(values)
    with np.errstate(over="ignore"):
        words = values.astype(port.word_type)
    if not port.is_real and not np.array_equal(port.encoded(words), values):
        raise CkError(f"{source} holds a number that does not fit in {port.dtype} or in 32 bits")
    return words
