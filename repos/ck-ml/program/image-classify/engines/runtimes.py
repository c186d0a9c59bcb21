"""ONNX Runtime and LiteRT behind one interface. Each is imported only if it is chosen."""

import os
from pathlib import Path

import numpy as np

from ck import CkError
from ck_model.preprocessing import SCALING_KEY, ImageInput, Recipe, usual_recipe

ONNX_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}
QUANTISED_SOFTMAX_STEP = 1 / 256


class Runtime:
    """`sample` is the input's shape without the batch, with 0 for an open axis."""

    version: str
    batch_size: int
    sample: list[int]
    input_type: np.dtype
    input_quantisation = (0.0, 0)
    """A stored `q` stands for `scale * (q - zero_point)`. A scale of 0 means that there is none."""
    output_quantisation = (0.0, 0)
    scales_itself = False

    def feed(self, inputs: np.ndarray) -> None:
        raise NotImplementedError

    def predict(self) -> np.ndarray:
        raise NotImplementedError

    def usual_recipe(self, image: ImageInput) -> Recipe:
        """An input of bytes gets the pixels themselves, whatever they stand for."""
        if self.input_type.kind == "f" or self.input_type.itemsize > 1:
            return usual_recipe(image)
        scale, zero_point = self._input_steps()
        mean = (zero_point - np.iinfo(self.input_type).min) / 255
        return Recipe([mean], [1 / (255 * scale)], usual_recipe(image).crop)

    def encoded(self, values: np.ndarray) -> np.ndarray:
        if self.input_type.kind != "f":
            (scale, zero_point), limits = self._input_steps(), np.iinfo(self.input_type)
            values = np.clip(np.rint(values / scale + zero_point), limits.min, limits.max)
        return np.repeat(values[None], self.batch_size, axis=0).astype(self.input_type)

    def probabilities(self, output: np.ndarray) -> np.ndarray:
        """Scores get a softmax, unless they are the result of one."""
        scale, zero_point = self.output_quantisation
        scores = output.reshape(self.batch_size, -1)[0].astype(np.float64)
        if scores.size < 2 or sum(length > 1 for length in output.shape[1:]) > 1:
            raise CkError(f"its output, {list(output.shape)}, is not one score for each class")
        if not np.isfinite(scores).all():
            raise CkError("the model's scores are not finite")
        scores = (scores - zero_point) * (scale or 1)
        # Quantised probabilities lose whatever rounds to zero, so their sum says little.
        if scores.min() >= 0 and (scale == QUANTISED_SOFTMAX_STEP or abs(scores.sum() - 1) < 1e-2):
            return scores
        powers = np.exp(scores - scores.max())
        return powers / powers.sum()

    def _input_steps(self) -> tuple[float, int]:
        return self.input_quantisation[0] or 1, self.input_quantisation[1]


class OnnxRuntime(Runtime):
    def __init__(self, graph: Path, threads: int) -> None:
        # Its wheels report to Microsoft unless this is set before they load.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._input = _only("input", self._session.get_inputs())
        _only("output", self._session.get_outputs())
        if self._input.type not in ONNX_TYPES:
            raise CkError(f"its input must be float32, float16 or uint8, not {self._input.type}")
        batch, *self.sample = (n if isinstance(n, int) and n > 0 else 0 for n in self._input.shape)
        self.batch_size, self.version = batch or 1, onnxruntime.__version__
        self.input_type = np.dtype(ONNX_TYPES[self._input.type])
        self.scales_itself = SCALING_KEY in self._session.get_modelmeta().custom_metadata_map

    def feed(self, inputs: np.ndarray) -> None:
        self._feeds = {self._input.name: inputs}

    def predict(self) -> np.ndarray:
        return self._session.run(None, self._feeds)[0]


class LiteRt(Runtime):
    def __init__(self, graph: Path, threads: int) -> None:
        import ai_edge_litert
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(model_path=str(graph), num_threads=threads)
        self._input = _only("input", self._interpreter.get_input_details())
        self._output = _only("output", self._interpreter.get_output_details())
        batch, *self.sample = (max(int(length), 0) for length in self._input["shape_signature"])
        self.batch_size, self.version = batch or 1, ai_edge_litert.__version__
        self.input_type = np.dtype(self._input["dtype"])
        self.input_quantisation = self._input["quantization"]
        self.output_quantisation = self._output["quantization"]

    def feed(self, inputs: np.ndarray) -> None:
        self._inputs = inputs
        self._interpreter.resize_tensor_input(self._input["index"], inputs.shape)
        self._interpreter.allocate_tensors()

    def predict(self) -> np.ndarray:
        # A run may reuse the input's memory.
        self._interpreter.set_tensor(self._input["index"], self._inputs)
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output["index"])


RUNTIMES = {"onnxruntime": OnnxRuntime, "litert": LiteRt}


def _only(role: str, ports: list):
    if len(ports) != 1:
        raise CkError(f"it must have one {role}, not {len(ports)}")
    return ports[0]
