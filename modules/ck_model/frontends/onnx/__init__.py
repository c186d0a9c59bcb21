"""Reads and writes ONNX files. Only this package imports `onnx`, which is an optional extra."""

from importlib.util import find_spec

from ck import CkError

if find_spec("onnx") is None:
    raise CkError("ONNX graphs need the package onnx", hint="pip install 'onnx>=1.15'")
