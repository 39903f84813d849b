"""What `kgen import` runs: its statuses, the files that it reads and writes, and .pt2 files."""

import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import yaml
from onnx.helper import make_node as node
from safetensors.numpy import save_file
from torch import nn

import kgen
from kgen._import import main
from tests.python.modules import Lambda, block, block_input, on_reference
from tests.python.onnx_models import model_of, run_on, saved
from tests.testing.commands import run
from tests.testing.paths import KGEN, SOURCE

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3)


def linear(shape=("N", 4)):
    return model_of([node("MatMul", ["x", "w"], ["y"])], {"x": list(shape)}, ["y"], {"w": WEIGHT})


def with_external_weight(folder, location):
    model = linear()
    (weight,) = model.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=str(location))
    return saved(model, folder)


def assert_is_linear(exported):
    np.testing.assert_equal(run_on(exported, {"x": np.eye(4, dtype=np.float32)})["y"], WEIGHT)


@pytest.fixture
def imported(tmp_path, capsys):
    def call(model, *options, status=0, out=tmp_path / "out"):
        """The two paths, or with a status the message."""
        found = main([str(model), "--out", str(out), *options])
        printed = capsys.readouterr()
        assert found == status, printed.err
        if status:
            assert not printed.out
            return printed.err
        return kgen.Exported(**{key: Path(each) for key, each in json.loads(printed.out).items()})

    return call


def without(package, *arguments, status):
    """The module as a program, in a Python that lacks that package."""
    script = f"import runpy, sys; sys.modules[{package!r}] = None; "
    script += "runpy.run_module('kgen._import', run_name='__main__')"
    return run(
        sys.executable, "-c", script, *arguments, status=status, PYTHONPATH=SOURCE / "python"
    )


def test_onnx_needs_no_pytorch(tmp_path):
    done = without("torch", saved(linear(), tmp_path, "a b:c.onnx"), "--out", tmp_path, status=0)
    exported = kgen.Exported(tmp_path / "a_b_c.yaml", tmp_path / "a_b_c.safetensors")
    assert json.loads(done.stdout) == {key: str(path) for key, path in exported._asdict().items()}
    assert_is_linear(exported)


@pytest.mark.parametrize(("package", "model"), [("onnx", "m.onnx"), ("torch", "m.pt2")])
def test_a_missing_package_is_named(package, model, tmp_path):
    message = without(package, model, "--out", tmp_path, status=3).stderr
    assert f"pip install {package}" in message


def test_a_foreign_file(imported, tmp_path):
    for name, content, words in [
        ("m.onnx", b"", "not an ONNX model"),
        ("m.onnx", LFS_POINTER, "git lfs pull"),
        ("m.pt2", LFS_POINTER, "git lfs pull"),
        ("m.pt2", linear().SerializeToString(), "not a .pt2 file"),
        ("m.yaml", b"inputs:", "is a spec already"),
        ("m.pth", b"", "neither an .onnx nor a .pt2"),
    ]:
        (tmp_path / name).write_bytes(content)
        assert words in imported(tmp_path / name, status=2)
    torch.save({"w": torch.ones(1)}, tmp_path / "m.pt2")
    assert "torch.export.save" in imported(tmp_path / "m.pt2", status=2)
    assert "absent.onnx" in imported(tmp_path / "absent.onnx", status=2)


def test_external_weights_that_git_lfs_has_not_fetched(imported, tmp_path):
    (tmp_path / "w.bin").write_bytes(LFS_POINTER * 2)
    assert "git lfs pull" in imported(with_external_weight(tmp_path, "w.bin"), status=2)


def test_a_folder_that_cannot_be_made_is_named(imported, tmp_path):
    model = saved(linear(), tmp_path)
    assert f"{model / 'out'}: Not a directory" in imported(model, status=2, out=model / "out")


@pytest.mark.parametrize("name", ["m.onnx", "M.PT2"])
def test_a_model_in_place_of_a_spec_is_pointed_to_import(name, tmp_path):
    assert "kgen import" in run(KGEN, "tune", saved(linear(), tmp_path, name), status=2).stderr


def test_a_model_that_is_cut_short_or_damaged(imported, tmp_path):
    whole, path = linear().SerializeToString(), tmp_path / "m.onnx"
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert str(path) in imported(path, status=2)
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :])
        assert main([str(path), "--out", str(tmp_path)]) in (0, 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "'x' is ['N', 'L', 4]: give --shape x=1,SIZE,4"),
        (["--shape", "z=1,2,4"], "the model's inputs are 'x'"),
        (["--shape", "x=1,2,5"], "the model's is ['N', 'L', 4]"),
        (["--shape", "x=1,2"], "a size for each axis"),
        (["--shape", "x=0,2,4"], "at least 1"),
        (["--shape", "x=1x2x4"], "as in ids=8,128"),
        (["--shape", "x=1,2,4", "--shape", "x=1,2,4"], "twice"),
    ],
)
def test_a_wrong_or_missing_shape(options, words, imported, tmp_path):
    assert words in imported(saved(linear(["N", "L", 4]), tmp_path), *options, status=2)


def test_external_weights(imported, tmp_path):
    model, data = with_external_weight(tmp_path, "sub/w.data"), tmp_path / "sub/w.data"
    assert f"{data} is missing" in imported(model, status=2)
    data.parent.mkdir()
    data.write_bytes(WEIGHT.tobytes()[:-4])
    assert "'w' is damaged or cut short" in imported(model, status=2)
    data.write_bytes(WEIGHT.tobytes())
    assert_is_linear(imported(model))


def test_external_weights_come_only_from_the_models_folder(imported, tmp_path):
    folder, data = tmp_path / "folder", tmp_path / "w.data"
    folder.mkdir()
    data.write_bytes(WEIGHT.tobytes())
    (folder / "link").symlink_to(data)
    for location in (data, "../w.data", "../folder/link", "..\\w.data", "link"):
        model = with_external_weight(folder, location)
        assert "only from the model's folder" in imported(model, status=2)
    # Hugging Face's cache links both files to one other folder.
    model.symlink_to(model.rename(tmp_path / "blob"))
    assert_is_linear(imported(model))


def test_a_failure_leaves_earlier_files_as_they_were(imported, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    def save_half(weights, path, metadata):
        path.write_bytes(b"half")
        raise OSError("the disk is full")

    imported(saved(linear([2, 4]), tmp_path))
    assert_is_linear(exported := imported(saved(linear(), tmp_path)))
    assert yaml.safe_load(exported.spec.read_text())["inputs"] == {"x": [1, 4]}
    before = contents()
    imported(saved(linear([2, 5]), tmp_path), status=2)
    monkeypatch.setattr("kgen._onnx.convert.save_file", save_half)
    assert "the disk is full" in imported(saved(linear([3, 4]), tmp_path), status=2)
    assert contents() == before


@pytest.mark.parametrize("name", ["model.safetensors", "model.yaml"])
def test_a_users_file_is_never_replaced(name, imported, tmp_path):
    save_file({"w": WEIGHT}, tmp_path / name)
    before = (tmp_path / name).read_bytes()
    assert "is in the way" in imported(saved(linear(), tmp_path), status=2, out=tmp_path)
    assert (tmp_path / name).read_bytes() == before


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(20, 8), nn.Linear(8, 20)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.head.weight = self.words.weight
        self.register_buffer("places", torch.randn(16, 8), persistent=False)
        self.gain = torch.randn(8)

    def forward(self, ids, mask, power):
        with torch.enable_grad(), torch.autocast("cpu", enabled=False):
            places = self.places[: ids.shape[1]] * self.gain
        x = self.words(ids) + places
        x = self.attention(x, x, x, key_padding_mask=mask, need_weights=False)[0]
        low, high = x.clamp(-1, float("inf")).chunk(2, 2)
        return {"logits": self.head(x), "pooled": (low**power - high).reshape(x.shape[0], -1)}


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    module, path = Tagger().eval(), tmp_path_factory.mktemp("pt2") / "tagger.pt2"
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=16)}
    example = torch.randint(20, (4, 6)), torch.rand(4, 6) > 1, 2
    with torch.no_grad():
        program = torch.export.export(module, example, dynamic_shapes=(sizes, sizes, None))
    torch.export.save(program, path)
    return module, path


def test_a_pt2_file_with_free_sizes(tagger, imported):
    module, path = tagger
    assert "give --shape ids=4,SIZE" in imported(path, status=2)
    assert "to 16" in imported(path, "--shape", "ids=2,17", status=2)
    exported = imported(path, "--shape", "ids=2,5")
    ids, mask = torch.randint(20, (3, 5)), torch.arange(5) > torch.arange(1, 4)[:, None]
    found = run_on(exported, {"ids": ids.numpy(), "mask": mask.numpy()})
    found = {name: torch.from_numpy(y) for name, y in found.items()}
    torch.testing.assert_close(found, module(ids, mask, 2), rtol=1e-4, atol=1e-4)


def test_a_pt2_file_gives_the_spec_of_its_module(imported, tmp_path):
    module = block().to(torch.bfloat16, memory_format=torch.channels_last)
    x = block_input().to(torch.bfloat16, memory_format=torch.channels_last)
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "m.pt2")
    exported = imported(tmp_path / "m.pt2")
    direct = kgen.export(module, x, tmp_path / "direct", name="m")
    assert exported.spec.read_text() == direct.spec.read_text()
    assert torch.equal(*(on_reference(each, x=x.contiguous())[0] for each in (exported, direct)))


def test_the_unsupported_nodes_of_a_pt2_file_are_named(imported, tmp_path):
    module = Lambda(lambda _, x: x.cumsum(1).relu().cumsum(0))
    torch.export.save(torch.export.export(module, (torch.ones(2, 3),)), tmp_path / "m.pt2")
    lines = imported(tmp_path / "m.pt2", status=2).splitlines()
    assert [line for line in lines if "no such op" in line] == [
        f"  cumsum in {name}: kgen has no such op" for name in ("cumsum", "cumsum_1")
    ]


class Touch:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_code_in_a_pt2_file_runs(tagger, imported, tmp_path):
    mark = tmp_path / "ran"
    code, payload = f"open({str(mark)!r}, 'w')", pickle.dumps(Touch(mark))

    def changed(member, change):
        with zipfile.ZipFile(tagger[1]) as old, zipfile.ZipFile(tmp_path / "m.pt2", "w") as new:
            for name in old.namelist():
                data = old.read(name)
                new.writestr(name, change(data) if name.endswith(member) else data)
                assert (new.read(name) != data) == name.endswith(member)
        return tmp_path / "m.pt2", "--shape", "ids=2,5"

    def with_code(data):
        program = json.loads(data.replace(b'"Symbol(', f'"{code} and Symbol('.encode()))
        return json.dumps(program | {"guards_code": [code]})

    imported(*changed("sample_inputs/model.pt", lambda _: payload))
    imported(*changed("models/model.json", with_code))
    pickled = changed("weights_config.json", lambda x: x.replace(b'le": false', b'le": true'))
    assert "stored as a pickle" in imported(*pickled, status=2)
    for target in (
        "torch.os.system",
        "torch.ops.aten.save.default",
        "torch.ops.aten.from_file.out",
    ):
        swap = b"torch.ops.aten.embedding.default", target.encode()
        model = changed("models/model.json", lambda data, swap=swap: data.replace(*swap))
        assert f"'embedding' calls {target!r}" in imported(*model, status=2)
    assert not mark.exists()


def test_a_pt2_file_that_is_cut_short(tagger, imported, tmp_path):
    (tmp_path / "m.pt2").write_bytes(tagger[1].read_bytes()[:-100])
    assert "cut short" in imported(tmp_path / "m.pt2", status=2)
