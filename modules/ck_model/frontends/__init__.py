"""From a model entry or an ONNX file to a graph."""
