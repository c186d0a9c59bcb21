"""ONNX Runtime and LiteRT behind one interface. Each is imported only if it is chosen."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ck import CkError
from ck_model.data.preprocessing import SCALING_KEY
from ck_model.engines.ports import Array, Port

ONNX_FLOATS = {"float": "float32", "double": "float64"}


class Runtime(Protocol):
    inputs: list[Port]
    outputs: list[Port]
    version: str
    scales_itself: bool
    """Whether the graph is known to take pixels from 0 to 1."""

    def __init__(self, graph: Path, threads: int) -> None: ...

    @staticmethod
    def library() -> Any:
        """Import the runtime's module."""

    def feed(self, values: Sequence[Array]) -> None:
        """Set the inputs of the predictions that follow."""

    def predict(self) -> list[Array]:
        """The outputs as the model stores them."""


class OnnxRuntime:
    def __init__(self, graph: Path, threads: int) -> None:
        library = self.library()
        options = library.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        self._session = library.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.inputs = [*map(_onnx_port, self._session.get_inputs())]
        self.outputs = [*map(_onnx_port, self._session.get_outputs())]
        self.version: str = library.__version__
        self.scales_itself = SCALING_KEY in self._session.get_modelmeta().custom_metadata_map

    @staticmethod
    def library() -> Any:
        # Its wheels report to Microsoft unless this is set before they load.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        return import_module("onnxruntime")

    def feed(self, values: Sequence[Array]) -> None:
        self._feeds = named_feeds(self.inputs, values)

    def predict(self) -> list[Array]:
        return list(self._session.run(None, self._feeds))


class LiteRt:
    scales_itself = False
    kernels = "AUTO"

    def __init__(self, graph: Path, threads: int) -> None:
        library = self.library()
        self._interpreter = library.Interpreter(
            model_path=str(graph),
            num_threads=threads,
            experimental_op_resolver_type=library.OpResolverType[self.kernels],
        )
        self._inputs = self._interpreter.get_input_details()
        self._outputs = self._interpreter.get_output_details()
        self.inputs = [*map(_tflite_port, self._inputs)]
        self.outputs = [*map(_tflite_port, self._outputs)]
        self.version: str = import_module("ai_edge_litert").__version__
        self._values: list[Array] = []

    @staticmethod
    def library() -> Any:
        return import_module("ai_edge_litert.interpreter")

    @property
    def is_quantised(self) -> bool:
        tensors = self._interpreter.get_tensor_details()
        return any(len(item["quantization_parameters"]["scales"]) for item in tensors)

    def feed(self, values: Sequence[Array]) -> None:
        shapes = [item.shape for item in self._values]
        self._values = [port.encoded(item) for port, item in zip(self.inputs, values, strict=True)]
        if shapes != [item.shape for item in values]:
            for details, item in zip(self._inputs, values, strict=True):
                self._interpreter.resize_tensor_input(details["index"], item.shape)
            self._interpreter.allocate_tensors()

    def predict(self) -> list[Array]:
        # A run may reuse the inputs' memory.
        for details, item in zip(self._inputs, self._values, strict=True):
            self._interpreter.set_tensor(details["index"], item)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(details["index"]) for details in self._outputs]


class LiteRtReference(LiteRt):
    """With LiteRT's plain reference kernels, in place of XNNPACK and the optimised ones."""

    kernels = "BUILTIN_REF"


RUNTIMES: dict[str, type[Runtime]] = {"onnxruntime": OnnxRuntime, "litert": LiteRt}


def named_feeds(ports: Sequence[Port], values: Sequence[Array]) -> dict[str, Array]:
    return {port.name: port.encoded(item) for port, item in zip(ports, values, strict=True)}


def decoded_outputs(runtime: Runtime, stored: Sequence[Array]) -> list[Array]:
    return [port.decoded(item) for port, item in zip(runtime.outputs, stored, strict=True)]


@contextmanager
def blaming_graph(graph: object) -> Iterator[None]:
    """Names the file in whatever a runtime raises."""
    try:
        yield
    except CkError as error:
        raise CkError(f"{graph}: {error.message}", hint=error.hint) from error
    except Exception as error:  # the runtimes' own classes share no other base
        raise CkError(f"{graph}: {error}") from error


def _onnx_port(item: Any) -> Port:
    name = item.type.removeprefix("tensor(").removesuffix(")")
    if (name := ONNX_FLOATS.get(name, name)) not in np.sctypeDict:
        raise CkError(f"'{item.name}' must be a tensor of numbers, not {item.type}")
    axes = (axis if isinstance(axis, str) or (axis or 0) > 0 else "" for axis in item.shape)
    return Port(item.name, np.dtype(name), tuple(axes))


def _tflite_port(details: Mapping[str, Any]) -> Port:
    if (dtype := np.dtype(details["dtype"])).kind not in "biuf":
        raise CkError(f"'{details['name']}' must be a tensor of numbers, not {dtype.name}")
    axes = tuple(int(length) if length > 0 else "" for length in details["shape_signature"])
    return Port(details["name"], dtype, axes, *details["quantization"])
