"""From an ONNX file to a spec. It needs the `onnx` package, and not PyTorch."""
