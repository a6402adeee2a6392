"""examples/llm on a tiny random model, from Python and from C."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sanitizers
from c_runtime import LIBRARY
from kernels import ROOT
from llama_files import EXAMPLE, run_example, write_folder, write_gguf

import weft

PROMPT = "3 1 4 1 5 9 2 6"
SAMPLING = {"--temperature": "-t", "--top-k": "-k", "--top-p": "-p", "--seed": "-s"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def gguf_file(folder):
    path = folder.parent / "tiny.gguf"
    write_gguf(folder, path, lambda name: "Q8_0" if "attn_v" in name else "Q4_0")
    return path


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module("generate")


@pytest.mark.vulkan
@pytest.mark.skipif(not shutil.which("clang") or not LIBRARY.exists(), reason="needs a build")
@pytest.mark.parametrize("is_packed", [True, False])
def test_c_gives_pythons_tokens(folder, gguf_file, is_packed, tmp_path):
    model = [gguf_file] if is_packed else [folder, "--bits", "16"]
    run_example("export.py", *model, tmp_path, "--context", "32")
    program = tmp_path / "generate"
    flags = f"-I{ROOT}/include", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-Wall", "-Werror"
    compiler = "clang", "-std=c99", *sanitizers.FLAGS
    subprocess.run([*compiler, EXAMPLE / "generate.c", *flags, "-o", program], check=True)

    def run_c(*words):
        return subprocess.run([program, "-d", "vulkan", *words], capture_output=True, text=True)

    values = ("0.8", "20", "0.95", "7")
    options = [word for pair in zip(SAMPLING, values, strict=True) for word in pair]
    flags = [SAMPLING.get(word, word) for word in options]
    options += "--ids", "--device", "vulkan", "--context", "32"
    expected = run_example("generate.py", *model, PROMPT, *options).split()
    # It goes on until the context is full.
    assert len(expected) == 25
    assert len(set(expected)) > 5
    result = run_c(*flags, tmp_path, *PROMPT.split())
    assert result.stdout.split() == expected
    assert "context of 32 tokens is full" in result.stderr
    assert "33 tokens, but the context holds 1 to 32" in run_c(tmp_path, *["1"] * 33).stderr


@pytest.mark.parametrize(("most", "is_full"), [("2", False), ("9", True)])
def test_it_says_when_the_context_is_full(folder, most, is_full):
    options = "--ids", "--device", "cpu", "--context", "10", "--tokens", most
    command = [sys.executable, EXAMPLE / "generate.py", folder, PROMPT, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("context of 10 tokens is full" in result.stderr) == is_full


def count_resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


@sanitizers.measures_memory
def test_memory_is_flat(example, folder, gpu, compilations):
    loaded = example.checkpoint.load(folder, gpu, weft.f16)
    # Mesa's CPU driver takes a tenth of a second over each.
    context = 2200 if gpu == "cuda" else 200
    tokens = example.generate(loaded, [1, 2], context, (0, 1.0, 0, 1.0))
    sizes = [(count_resident_bytes(), len(compilations)) for _ in tokens]
    assert len(sizes) == context - 1
    (early, compiled), (late, finally_compiled) = sizes[10], sizes[-1]
    # The cache's pages are touched as it fills, and take about 1 MiB.
    assert late - early < 4 << 20
    assert compiled == finally_compiled


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ([1] * 17, "the prompt has 17 tokens, but the context holds 1 to 16"),
        ([], "the prompt has 0 tokens"),
        ([80], "the prompt has token 80, but there are 80"),
    ],
)
def test_a_bad_prompt_is_named(example, folder, prompt, message):
    loaded = example.checkpoint.load(folder, "cpu", weft.f32)
    with pytest.raises(ValueError, match=message):
        next(example.generate(loaded, prompt, 16, (0, 0.0, 0, 1.0)))


def test_another_architecture_is_named(folder, tmp_path):
    write_gguf(folder, tmp_path / "other.gguf", lambda _: "F16", architecture="gemma")
    others = {tmp_path / "other.gguf": "gemma", write_folder(tmp_path, model_type="gpt2"): "gpt2"}
    for path, name in others.items():
        command = [sys.executable, EXAMPLE / "generate.py", path, "1", "--ids", "--device", "cpu"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 1
        assert result.stderr.endswith(f"the architecture '{name}', but this runs only 'llama'\n")


@pytest.mark.parametrize("target", ["sm_90a", "sm_80", "mali-g610"])
def test_a_step_lowers_with_every_tile(example, folder, target):
    loaded, model = example.checkpoint.load(folder, "cpu", weft.bf16, 4), example.model
    state = model.make_state(loaded.config, len(loaded.weights.layers), 1, 32, "cpu")
    tokens = weft.empty((1, 1), weft.i32, "cpu")
    arguments = loaded.weights, state, tokens, 0, 0.0, 0, 1.0
    text = weft.compile(model.step, *arguments, config=loaded.config).ir(target)
    assert "fused_matmul" in text and "rotary_and_cache" in text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "lacks the tensor 'blk.2.attn_norm.weight'"),
        ({"tie_word_embeddings": False}, "lacks the tensor 'lm_head.weight'"),
        (
            {"rope_parameters": {"rope_type": "default"}, "rope_scaling": {"type": "linear"}},
            "scales its positions by 'linear'",
        ),
    ],
)
def test_settings_that_would_be_ignored_are_named(example, tmp_path, changes, message):
    settings = write_folder(tmp_path, tie_word_embeddings=True) / "config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | changes), "utf-8-sig")
    with pytest.raises(ValueError, match=message):
        example.checkpoint.load(tmp_path, "cpu", weft.f32)


def test_a_gguf_files_untyped_factor_is_named(example, folder, tmp_path):
    def add_factor(writer):
        writer.add_rope_scaling_factor(4.0)

    write_gguf(folder, tmp_path / "long.gguf", lambda _: "F16", add_tokenizer=add_factor)
    with pytest.raises(ValueError, match="scales its positions by 'linear'"):
        example.checkpoint.load(tmp_path / "long.gguf", "cpu", weft.f32)


def test_stop_tokens_come_from_both_files(example, tmp_path):
    write_folder(tmp_path, eos_token_id=[-1, 2])
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": 53}')
    assert example.checkpoint.load(tmp_path, "cpu", weft.f32).stop_tokens == [2, 53]


def test_an_overflow_is_an_error(example, folder):
    loaded = example.checkpoint.load(folder, "cpu", weft.f16)
    loaded.weights.layers[0].feed_forward_norm[...] = 3e4
    with pytest.raises(ValueError, match="overflow f16; pass --dtype f32"):
        next(example.generate(loaded, [1, 2], 16, (0, 0.0, 0, 1.0)))
