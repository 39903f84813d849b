"""What the manual and --help show, taken from their own text and held to the built product.

tests/python/test_manual.py has the part that needs PyTorch.
"""

import functools
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.testing import manual
from tests.testing.commands import run
from tests.testing.manual import BLOCKS, PAGES, Block, Scratch
from tests.testing.paths import BUILD, KGEN, SOURCE

COMMANDS_PAGE = "docs/commands.md"
PYTORCH_PAGE = "docs/pytorch.md"
DEPLOY_PAGE = "docs/deploy.md"
PAGES_FOR_A_GPU = {COMMANDS_PAGE, "docs/ci.md"}  # the others must work without one

WORKFLOW = "docs/ci.md#github-actions"
EMBEDDING = "docs/embedding.md#launching-a-program"
ACTIVATION = "docs/spec.md#adding-an-activation"
CACHE_LAYOUT = "docs/formats.md#the-cache"

# The blocks that are neither shell nor a spec, and what checks each.
OTHER_BLOCKS = {
    (WORKFLOW, "yaml"): "its steps run below",
    (EMBEDDING, "cpp"): "it is compiled below",
    (ACTIVATION, "cpp"): "it is compiled below",
    (CACHE_LAYOUT, ""): "it is compared with a cache below",
    (f"{PYTORCH_PAGE}#kgen-from-pytorch", "python"): "tests/python/test_manual.py",
    (f"{PYTORCH_PAGE}#torchcompilemodel-backendkgen", "text"): "tests/python/test_manual.py",
    ("docs/how-it-works.md#how-it-works", "text"): "nothing: it is a diagram",
    ("docs/how-it-works.md#segments", "text"): "nothing: it is a diagram",
}

# The command lines that are not run here, by their first words, and what stands in for that.
NOT_RUN = {
    "scripts/test": "it is what runs the tests",
    "cmake -G Ninja -B build": "scripts/setup.sh configures the build under test",
    "ninja -C build": "likewise",
    "ctest --test-dir build": "scripts/test",
    ".deps/python/bin/python -m pytest": "scripts/test --all",
    ".deps/torch/bin/python -m pytest": "scripts/test --all",
    "sudo apt-get install": "it changes the machine; its packages are checked below",
    "pip install '.[torch,onnx]'": "scripts/check-wheel",
    "cmake --install build": "tests/api/check_example.sh",
    "cmake -S docs/example": "tests/api/check_example.sh",
    "example/from_file blur.kgen emulator": "tests/api/check_example.sh",
    "example/from_cache emulator": "tests/api/check_example.sh",
    "c++ docs/example/serve.cpp": "the test of its page runs it, with the build's paths",
    "./serve": "likewise, on the emulator",
    "scripts/gpu-check": "tests/e2e/test_gpu_check.py",
    "python3 -m bench.compare": "tests/e2e/test_bench.py",
    "python3 -m bench.models": "tests/e2e/test_bench.py",
    "python3 -m bench.resnet50": "it compiles 23 full layers; tests/e2e/test_layers.py has them",
    "python3 -m bench.input_sizes": "it is a benchmark that takes 2 GB of memory",
    "build/tests/bin/cache_hit": "it is a benchmark that writes 10,000 cache entries",
}

# What the example in a command's --help takes for granted.
BEFORE_THE_EXAMPLE = {
    "import": manual.WRITE_MODEL,
    "bench": "kgen tune specs/*.yaml",
    "regress": "kgen regress specs/*.yaml --baseline baselines/h100 --update",
    "report": "kgen tune chain.yaml",
    "replay": "kgen tune chain.yaml",
    "cache verify": "kgen tune chain.yaml --cache shipped",
    "cache merge": "for i in 1 2; do kgen tune chain.yaml --shard $i/2 --cache shard-$i; done",
    "cache export": "kgen tune chain.yaml",
}

ALL_LINES = [line for page in PAGES for line in manual.command_lines(page)]
SPECS = [block for block in BLOCKS if block.language == "yaml" and block.place != WORKFLOW]


@functools.cache
def help_of(command: str) -> str:
    return run(KGEN, *command.split(), "--help").stdout


def commands() -> list[str]:
    table = help_of("").split("Commands:\n")[1].split("\n\n")[0]
    return [re.split("  +", row.strip())[0] for row in table.splitlines()]


def options_of(command: str) -> set[str]:
    return set(re.findall(r"^  (--[a-z-]+)", help_of(command), re.MULTILINE))


def options_in(spans: list[str]) -> set[str]:
    return set(re.findall(r"(?<!\S)\[?(--[a-z-]+)", " ".join(spans)))


def command_in(span: str) -> str | None:
    """The command that the text starts with, after `kgen`."""
    words = re.sub(r"^(\./)?kgen ", "", span) + " "
    return next((name for name in commands() if words.startswith(name + " ")), None)


def the_block(place: str, language: str) -> Block:
    (block,) = manual.blocks_at(place, language)
    return block


def starts_with(line: str, words: str) -> bool:
    return f"{line} ".startswith(f"{words} ")


def test_every_block_is_checked_or_listed():
    others = [(b.place, b.language) for b in BLOCKS if b.language != "sh" and b not in SPECS]
    assert set(others) == set(OTHER_BLOCKS)
    for page in PAGES:
        assert not re.search("```|~~~", manual.prose(page)), f"{page} has a fence that is not read"


def test_every_command_line_is_run_or_listed():
    left = [line for line in ALL_LINES if not manual.is_runnable(line)]
    assert [line for line in left if not any(starts_with(line, w) for w in NOT_RUN)] == []
    assert [words for words in NOT_RUN if not any(starts_with(x, words) for x in left)] == []


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page not in (PYTORCH_PAGE, DEPLOY_PAGE)
        and any(map(manual.is_runnable, manual.command_lines(page)))
    ],
)
def test_the_command_lines_of_a_page_run_in_order(page, tmp_path):
    Scratch(tmp_path, has_gpu=page in PAGES_FOR_A_GPU).run_page(page)


@pytest.mark.parametrize("command", ["", "cache", *commands()], ids=lambda name: f"kgen {name}")
def test_the_example_in_help_runs(command, tmp_path):
    scratch = Scratch(tmp_path, has_gpu=True)
    scratch.run(BEFORE_THE_EXAMPLE.get(command, "true"))
    example = help_of(command).split("Example:\n")[1].strip()
    assert example.startswith(f"kgen {command}")
    scratch.run(example)


def test_the_example_of_run_computes_the_chain(tmp_path):
    Scratch(tmp_path, has_gpu=False).run(the_block(f"{COMMANDS_PAGE}#run", "sh").text)
    values = np.frombuffer((tmp_path / "y.safetensors").read_bytes()[-Scratch.X.nbytes :], "<f4")
    assert values.tolist() == np.maximum(Scratch.X * Scratch.SCALE, 0).ravel().tolist()


def test_the_lines_that_time_a_program_exit_with_3_without_a_gpu(tmp_path):
    scratch = Scratch(tmp_path, has_gpu=False)
    scratch.write("models/model.yaml", (tmp_path / "chain.yaml").read_text())
    timed = [x for x in ALL_LINES if re.match("kgen (bench|regress) ", x) and "--static" not in x]
    assert timed
    for line in timed:
        scratch.run(line, status=3)


def test_a_model_goes_from_onnx_to_a_service_and_its_gate(tmp_path):
    scratch = Scratch(tmp_path, has_gpu=True)
    scratch.run(manual.WRITE_MODEL)
    assert "same" in scratch.run_page(DEPLOY_PAGE)

    flags = f"-I{SOURCE}/runtime/api/include -Lbuild/lib -lkgen -Wl,-rpath,{BUILD}/lib"
    scratch.add_program("pkg-config", f"#!/bin/sh\necho {flags}\n")
    x = np.random.default_rng(0).integers(-4, 5, (3, 32, 32, 3)).astype("<f4")
    (x.view("<u4") >> 16).astype("<u2").tofile(tmp_path / "input.bin")
    building, serving = the_block(f"{DEPLOY_PAGE}#serve", "sh").command_lines()
    scratch.run(f"{building} && {serving} emulator")
    y = (np.fromfile(tmp_path / "output.bin", "<u2").astype("<u4") << 16).view("<f4")
    np.testing.assert_allclose(y, np.maximum(x @ [1, -2, 3], 0).mean((1, 2)) * 0.5, rtol=0.01)

    scratch.variables["KGEN_CACHE"] = str(tmp_path / "empty")
    assert "same" in scratch.run(manual.command_lines(DEPLOY_PAGE)[-1])


def test_merged_shards_are_a_hit(tmp_path):
    scratch = Scratch(tmp_path, has_gpu=True)
    scratch.run(the_block("docs/ci.md#many-gpus", "sh").text)
    assert json.loads(scratch.run("kgen tune chain.yaml --json"))["cache_hit"]


@pytest.mark.parametrize("block", SPECS, ids=lambda block: block.place)
def test_a_spec_is_lowered(block, tmp_path):
    scratch = Scratch(tmp_path, has_gpu=False)
    scratch.write("shown.yaml", block.text)
    explained = json.loads(scratch.run("kgen explain shown.yaml --variant plain --json"))
    assert len(explained["ops"]) == len(yaml.safe_load(block.text)["ops"])


def test_the_steps_of_the_workflow_run(tmp_path):
    (job,) = yaml.safe_load(the_block(WORKFLOW, "yaml").text)["jobs"].values()
    for row in job["strategy"]["matrix"]["include"]:
        folder = tmp_path / row["name"]
        folder.mkdir()
        scratch = Scratch(folder, has_gpu="self-hosted" in row["runner"])
        scratch.add_program("pip", "#!/bin/sh\n")  # scripts/check-wheel installs one
        scratch.variables["GITHUB_STEP_SUMMARY"] = "summary"
        scratch.run(
            f"kgen regress specs/*.yaml --baseline baselines/{row['name']} {row['flags']} --update"
        )
        for step in job["steps"]:
            script = step.get("run", "true")
            for key, value in row.items():
                script = script.replace("${{ matrix." + key + " }}", str(value))
            scratch.run(script)
        assert "same" in (folder / "summary").read_text()
        assert (folder / job["steps"][-1]["with"]["path"]).exists()


def test_a_cache_holds_the_files_that_are_shown(tmp_path):
    Scratch(tmp_path, has_gpu=True).run("kgen tune chain.yaml")
    shown = [line.split()[0] for line in the_block(CACHE_LAYOUT, "").text.splitlines()]
    patterns = [re.sub("[A-Z]+", "[0-9a-f]{32}", name).replace("*", "[^/]+") for name in shown]
    cache = tmp_path / "cache"
    files = [str(path.relative_to(cache)) for path in cache.rglob("*") if path.is_file()]
    assert files
    assert [file for file in files if not re.fullmatch("|".join(patterns), file)] == []


def test_the_embedding_snippet_compiles(tmp_path):
    first, *later = (block.text for block in manual.blocks_at(EMBEDDING, "cpp"))
    includes, statements = first.split("\n\n", 1)
    statements += "".join(f"{{\n{text}}}\n" for text in later)
    given = "int64_t batch, float* x, float* y, void* workspace, CUstream_st* stream"
    source = tmp_path / "snippet.cpp"
    source.write_text(f"{includes}\nvoid snippet({given}) {{\n{statements}}}\n")
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-Wno-unused"]
    flags += ["-I", SOURCE / "runtime/api/include"]
    run("c++", *flags, "-fsyntax-only", source)


def test_the_activation_row_compiles_in_the_table(tmp_path):
    table = "ir/map_ops.cpp"
    before, row, after = (SOURCE / table).read_text().partition('{.name = "')
    assert row
    source = tmp_path / "map_ops.cpp"
    source.write_text(before + the_block(ACTIVATION, "cpp").text + row + after)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(next(each["command"] for each in entries if each["file"].endswith(table)))
    run(*words[: words.index("-o")], "-Werror", "-fsyntax-only", source)


def test_the_packages_to_install_are_those_that_the_build_needs():
    rows = map(str.split, (SOURCE / "scripts/requirements/apt.txt").read_text().splitlines())
    needed = {row[1] for row in rows if row and row[0] == "build"}
    needed -= {"cmake", "ninja-build", "libgmock-dev"}  # pip brings two, and builds no tests
    (line,) = (line for line in ALL_LINES if starts_with(line, "sudo apt-get install"))
    assert set(line.split()[3:]) == needed


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for link in manual.links(page):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = ((SOURCE / page).parent / (name or Path(page).name)).resolve()
        assert target.exists(), link
        assert not anchor or anchor in manual.sections(str(target.relative_to(SOURCE))), link


def test_the_readme_links_every_page():
    assert set(PAGES[1:]) <= set(manual.links("README.md"))


@pytest.mark.parametrize("page", PAGES)
def test_the_sources_that_a_page_names_exist(page):
    folders = {path.parent.name for path in SOURCE.glob("*/CMakeLists.txt")}
    folders |= {"bench", "cmake", "docs", "python", "scripts", "specs", ".ci"}
    words = " ".join(manual.code_spans(manual.prose(page)) + manual.command_lines(page)).split()
    paths = [word for word in words if "/" in word and word.split("/")[0] in folders]
    assert [path for path in paths if not any(SOURCE.glob(path))] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_in_the_prose_exist_with_their_options(page):
    for span in manual.code_spans(manual.prose(page)):
        if re.match(r"(\./)?kgen [a-z]", span) and span != "kgen cache ...":
            command = command_in(span)
            assert command and options_in([span]) <= options_of(command), span


def test_the_table_of_commands_is_that_of_help():
    spans = re.findall(r"^\| \[`kgen (\w+)", manual.prose(COMMANDS_PAGE), re.MULTILINE)
    assert spans == list(dict.fromkeys(command.split()[0] for command in commands()))


@pytest.mark.parametrize("command", commands())
def test_the_options_of_a_command_are_those_of_its_help(command):
    sections = manual.sections(COMMANDS_PAGE)
    group = command.split()[0]
    text = sections[group]
    if group != command:  # it has a row of its group's table
        (text,) = (row for row in text.splitlines() if row.startswith(f"| `{command}"))
    spans = manual.code_spans(text)
    own = options_in([span for span in spans if span[0] == "-" or command_in(span) == command])

    rows = re.findall(r"^\| `(--[a-z-]+).*?\| (.*?) \|", sections["shared-options"], re.MULTILINE)
    assert own | {option for option, takers in rows if takes(command, takers)} == options_of(
        command
    )


def takes(command: str, takers: str) -> bool:
    """Whether a cell such as "`tune` to `regress`, `doctor`" names it."""
    for item in takers.split(", "):
        names = manual.code_spans(item)
        places = [i for i, each in enumerate(commands()) for n in names if starts_with(each, n)]
        if min(places) <= commands().index(command) <= max(places):
            return True
    return False
