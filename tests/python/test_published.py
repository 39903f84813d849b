"""Published models at their real sizes on the emulator, against their own frameworks."""

import copy
import os

import pytest
import timm
import torch
import transformers

import kgen
from tests.python.modules import Lambda, by_backend
from tests.testing.commands import kgen as command
from tests.testing.commands import run
from tests.testing.paths import BUILD, SOURCE

pytestmark = pytest.mark.skipif(
    not os.environ.get("KGEN_WHOLE_SUITES"), reason="they take minutes; set KGEN_WHOLE_SUITES=1"
)


def downloaded(load, *arguments, **options):
    try:
        return load(*arguments, **options).eval()
    except OSError as error:
        pytest.skip(f"its weights cannot be had from Hugging Face: {error}")


def rings():
    """In noise, the best classes would be near ties."""
    axis = torch.linspace(-1, 1, 224)
    return 2 * torch.sin(30 * torch.hypot(axis, axis[:, None]) + torch.arange(3.0).view(1, 3, 1, 1))


def assert_as_near_as_eager(logits, model, image):
    """`model` is in 16 bits. Its own eager error against float64 is the yardstick."""
    exact = copy.deepcopy(model).double()(image.double())
    error, eager_error = (
        (y.double() - exact).norm() / exact.norm() for y in (logits, model(image))
    )
    print(f"relative error {error:.2g}, eager PyTorch's {eager_error:.2g}")
    assert error <= 2 * eager_error
    assert logits.argmax() == exact.argmax()


def test_resnet50_in_bf16_through_the_backend():
    model = downloaded(timm.create_model, "resnet50.a1_in1k", pretrained=True)
    model = model.to(torch.bfloat16, memory_format=torch.channels_last)
    image = rings().to(torch.bfloat16, memory_format=torch.channels_last)
    logits = by_backend(model)(image)  # a FallbackWarning would fail the test
    assert logits.dtype == torch.bfloat16
    assert_as_near_as_eager(logits, model, image)


def test_vit_in_fp16_from_a_cpp_caller(tmp_path):
    name = "google/vit-base-patch16-224"
    vit = downloaded(transformers.ViTForImageClassification.from_pretrained, name)
    model, image = Lambda(lambda m, x: m.vit(x).logits, vit=vit).eval().half(), rings().half()
    spec, weights = kgen.export(model, image, tmp_path)
    program, serve, x, y = (tmp_path / file for file in ("vit.kgen", "serve", "x.bin", "y.bin"))
    command("compile", spec, "--device", "emulator", "--output", program)

    linking = f"-L{BUILD}/lib", "-lkgen", f"-Wl,-rpath,{BUILD}/lib"
    run("c++", "docs/example/serve.cpp", f"-I{SOURCE}/runtime/api/include", *linking, "-o", serve)
    image.numpy().tofile(x)
    run(serve, program, weights, x, y, "emulator")
    logits = torch.from_file(str(y), size=1000, dtype=torch.float16)
    assert_as_near_as_eager(logits[None], model, image)
