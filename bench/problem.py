"""One chain with its tensors, and the judgement of an implementation's output."""

import copy
import json
import math
import re
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.chains import CHAINS
from bench.command import SPECS

CHECKED_SAMPLES = 2
LEAST_TOLERANCE = 2e-3
POINTWISE_FACTOR = 20
REHEARSAL_EXTENT = 12
INPUT_SHAPE = re.compile(r"(?<=^  x: )\[.*\]", re.MULTILINE)
CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def error_of(output: Tensor, expected: Tensor) -> float:
    """The RMS difference, or a twentieth of the worst, relative to the expected values' spread."""
    if output.shape != expected.shape or not output.isfinite().all():
        return math.inf
    difference, scale = (output - expected).abs(), expected.std()
    rms = difference.square().mean().sqrt() / scale
    worst = (difference / (scale + expected.abs())).max()
    return max(float(rms), float(worst) / POINTWISE_FACTOR)


def truncated_to_tf32(values: Tensor) -> Tensor:
    return (values.float().view(torch.int32) & -(1 << 13)).view(torch.float32).to(values.dtype)


def draw_weights(module: nn.Module) -> None:
    """PyTorch's own initial weights leave some chains nearly constant, which checks nothing."""
    for parameter in module.parameters():
        parameter.normal_()
    for layer in module.modules():
        if isinstance(layer, CONVOLUTIONS):
            layer.weight.mul_(2 / math.sqrt(layer.in_channels * math.prod(layer.kernel_size)))


class Problem:
    """On the CPU it is a rehearsal: its spec is a copy in `scratch`, with a small input."""

    def __init__(self, name: str, device: torch.device, scratch: Path) -> None:
        self.name = name
        self.spec = SPECS / f"{name}.yaml"
        text = self.spec.read_text()
        (shape,) = map(json.loads, INPUT_SHAPE.findall(text))
        if device.type == "cpu":
            shape = [CHECKED_SAMPLES, shape[1], *(min(n, REHEARSAL_EXTENT) for n in shape[2:])]
            self.spec = scratch / self.spec.name
            self.spec.write_text(INPUT_SHAPE.sub(str(shape), text))

        torch.manual_seed(0)
        self.module = CHAINS[name]().eval().requires_grad_(False)
        draw_weights(self.module)
        self.x = torch.randn(shape, device=device)

        # Every chain keeps its samples apart, so the first few stand for the batch.
        samples = self.x[:CHECKED_SAMPLES].cpu().double()
        reference = copy.deepcopy(self.module).double()
        self.expected: Tensor = reference(samples)
        for layer in reference.modules():
            if isinstance(layer, CONVOLUTIONS):
                layer.weight.copy_(truncated_to_tf32(layer.weight))
                layer.register_forward_pre_hook(lambda _, inputs: truncated_to_tf32(inputs[0]))
        self.tolerance = max(LEAST_TOLERANCE, 4 * error_of(reference(samples), self.expected))

    def tensors(self) -> dict[str, Tensor]:
        """What `kgen run` needs for the checked samples."""
        return {"x": self.x[:CHECKED_SAMPLES].cpu(), **self.module.state_dict()}

    def error(self, output: Tensor) -> float:
        return error_of(output[:CHECKED_SAMPLES].cpu(), self.expected)
