"""Small TFLite files, written with the schema that LiteRT ships."""

import shlex
import sys

import numpy as np

SCRIPT = """
import flatbuffers, numpy as np
from ai_edge_litert import schema_py_generated as schema

def make(kind, **fields):
    item = getattr(schema, kind + "T")()
    vars(item).update(fields)
    return item

def save(file, kind, weights, steps):
    shapes = [[1, 8, 8, 3], list(weights.shape), [1, len(weights)]]
    tensors = [
        make("Tensor", shape=shape, type=kind, buffer=int(index == 1), quantization=step and
             make("QuantizationParameters", scale=[step[0]], zeroPoint=[step[1]]))
        for index, (shape, step) in enumerate(zip(shapes, steps))
    ]
    dense = make("Operator", inputs=[0, 1, -1], outputs=[2],
                 builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
                 builtinOptions=make("FullyConnectedOptions"))
    code = schema.BuiltinOperator.FULLY_CONNECTED
    model = make(
        "Model", version=3,
        operatorCodes=[make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[make("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=[dense])],
        buffers=[make("Buffer"), make("Buffer", data=np.frombuffer(weights.tobytes(), np.uint8))])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    open(file, "wb").write(builder.Output())

weights = np.load("dense.npy")
save("dense.tflite", schema.TensorType.FLOAT32, weights, [None] * 3)
save("bytes.tflite", schema.TensorType.INT8, np.rint(weights / 0.003).astype(np.int8),
     [(1 / 255, -128), (0.003, 0), (0.02, 5)])
"""


def write_dense_models(cli, weights):
    """One dense layer over an 8x8x3 image: dense.tflite of floats, and bytes.tflite quantised."""
    np.save(cli.home / "dense.npy", weights)
    (cli.home / "make.py").write_text(SCRIPT)
    cli.ok("install", "package:lib-litert")
    cli.ok("virtual", "env", "--tags=litert", f"--shell_cmd={shlex.quote(sys.executable)} make.py")
