"""A module as a TensorRT engine, by way of ONNX. It needs TensorRT 10 or later."""

import importlib
import importlib.util
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn


def has_tensorrt() -> bool:
    return importlib.util.find_spec("tensorrt") is not None


class Engine:
    """Computes `module(x)` in the module's own types, with TF32 allowed.

    An engine's own tensors are contiguous, and it chooses the formats between its layers.
    """

    def __init__(self, module: nn.Module, x: Tensor) -> None:
        trt = importlib.import_module("tensorrt")
        self._logger = trt.Logger(trt.Logger.ERROR)
        builder = trt.Builder(self._logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        self._x = x.contiguous()
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder) / "model.onnx")
            torch.onnx.export(
                module, (self._x,), path, input_names=["x"], output_names=["y"], verbose=False
            )
            if not parser.parse_from_file(path):
                raise RuntimeError(f"TensorRT does not take the model: {parser.get_error(0)}")
            plan = builder.build_serialized_network(network, builder.create_builder_config())
        if plan is None:
            raise RuntimeError("TensorRT could not build an engine; see its log above")

        self._runtime = trt.Runtime(self._logger)
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = self._engine.create_execution_context()
        with torch.no_grad():
            self._y = torch.empty_like(module(x), memory_format=torch.contiguous_format)
        self._context.set_tensor_address("x", self._x.data_ptr())
        self._context.set_tensor_address("y", self._y.data_ptr())

    def __call__(self) -> Tensor:
        stream = torch.cuda.current_stream().cuda_stream if self._x.is_cuda else 0
        if not self._context.execute_async_v3(stream):
            raise RuntimeError("TensorRT could not run its engine; see its log above")
        return self._y
