"""Models from PyTorch's two ONNX exporters, and a published one. With the test data and
KGEN_WHOLE_SUITES=1, twelve whole models too."""

import os
import runpy
import warnings

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from torchvision.models import SwinTransformer, VisionTransformer

import kgen
from kgen._peer.accuracy import LEAST_TOLERANCE
from tests.python.onnx_models import ops_of, run_on
from tests.python.test_models import MODELS, SIZES, tokens
from tests.testing import commands

pytestmark = pytest.mark.filterwarnings("error:the model's ops depend on its batch")
WHOLE = pytest.mark.skipif(not os.environ.get("KGEN_WHOLE_SUITES"), reason="KGEN_WHOLE_SUITES")
EXPORTS = [(name, True) for name in MODELS]
EXPORTS += [(name, False) for name in ("resnet50", "vit_b_16", "bert_base")]


def exported_to(folder, module, inputs, dynamo, is_free=True):
    axes = {name: {0: "batch"} for name in inputs}
    free = {"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}
    options = {"input_names": list(inputs), "output_names": ["y"], "dynamo": dynamo}
    # Without gradients, attention modules take a fused op that the older exporter lacks.
    with torch.enable_grad(), warnings.catch_warnings(action="ignore"):
        path = folder / "model.onnx"
        torch.onnx.export(
            module, tuple(inputs.values()), path, **options, **free if is_free else {}
        )
    return path


def assert_matches(exported, module, inputs):
    y = run_on(exported, {name: x.numpy() for name, x in inputs.items()})["y"]
    expected = module(*inputs.values()).numpy()
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4 * abs(expected).max(), strict=True)


class Text(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids, attention_mask=attention_mask).last_hidden_state


def small(kind):
    """The module, and what draws its inputs for a batch."""
    if kind == "bert":
        config = transformers.BertConfig(**SIZES, intermediate_size=48, initializer_range=0.2)
        return Text(transformers.BertModel(config)).eval(), tokens
    if kind == "vit":
        model = VisionTransformer(32, 8, 1, 2, 16, 24, num_classes=5)
    else:
        model = SwinTransformer([4, 4], 8, [2], [2], [3, 3], num_classes=5)
    for parameter in model.parameters():
        parameter.normal_(0, 0.3)
    return model.eval(), lambda batch: {"x": torch.randn(batch, 3, 32, 32)}


@pytest.mark.parametrize(
    ("kind", "dynamo", "is_free"),
    commands.sample(
        [
            *(("bert", True, True), ("bert", True, False)),
            *(("bert", False, True), ("vit", True, True)),
            *(("vit", True, False), ("vit", False, False)),
            *(("vit", False, True), ("swin", True, False)),
            *(("swin", False, False), ("swin", True, True)),
        ],
        2,
    ),
)
def test_a_small_model_takes_another_batch(kind, dynamo, is_free, tmp_path):
    module, inputs = small(kind)
    path = exported_to(tmp_path, module, inputs(2 if is_free else 1), dynamo, is_free)
    exported = kgen.from_onnx(path, tmp_path)
    assert_matches(exported, module, inputs(3))
    ops = set(ops_of(exported))
    assert {"gelu", "layer_norm"} <= ops and "erf" not in ops
    assert kind != "vit" or "scaled_dot_product_attention" in ops


@WHOLE
@pytest.mark.parametrize(("name", "dynamo"), EXPORTS)
def test_a_whole_model(name, dynamo, tmp_path):
    model = runpy.run_path(commands.third_party("models/models.py"))["MODELS"][name]
    module, x = model.build(test=True), model.input(test=True)
    exported = kgen.from_onnx(exported_to(tmp_path, module, {"x": x}, dynamo), tmp_path)
    assert_matches(exported, module, {"x": torch.cat([model.input(test=True, seed=2), x[:1]])})


@WHOLE
@pytest.mark.parametrize(("name", "dynamo"), EXPORTS)
def test_an_import_is_as_quick_as_the_direct_export(name, dynamo, tmp_path):
    def estimate_ms(exported):
        options = "--device", "emulator", "--cache", tmp_path / "cache"
        commands.kgen("compile", exported.spec, *options, "--output", tmp_path / "program.kgen")
        return commands.kgen("explain", exported.spec, *options)["estimated_ms"]

    model = runpy.run_path(commands.third_party("models/models.py"))["MODELS"][name]
    module, x = model.build(test=False), model.input(test=False)
    direct_ms = estimate_ms(kgen.export(module, x, tmp_path / "direct"))
    path = exported_to(tmp_path, module, {"x": x[:2]}, dynamo)
    imported_ms = estimate_ms(kgen.from_onnx(path, tmp_path, shapes={"x": x.shape}))
    print(f"{name}: {imported_ms:.3f} ms imported, {direct_ms:.3f} direct")
    assert imported_ms == pytest.approx(direct_ms, rel=0.05)


@WHOLE
def test_a_published_model_with_a_padded_batch(tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModel.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"it cannot be downloaded: {error}")
    texts = ["Kernels are fused.", "A longer sentence pads the other one."]
    given = tokenizer(texts, padding=True, return_tensors="pt")
    assert not given["attention_mask"].all()
    exported = kgen.from_onnx(path, tmp_path, shapes={"input_ids": given["input_ids"].shape})
    found = run_on(exported, {key: x.numpy() for key, x in given.items()}, "emulator")
    expected = model(**given).last_hidden_state.numpy()
    error = found["last_hidden_state"] - expected
    print(f"the relative error is {np.linalg.norm(error) / np.linalg.norm(expected):.2g}")
    assert np.linalg.norm(error) <= LEAST_TOLERANCE["tf32"] * np.linalg.norm(expected)
