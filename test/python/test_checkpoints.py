"""Whole GGUF files and Hugging Face folders. test_torch_checkpoints.py has other writers' own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sanitizers
from formats import BF16, F4, FP8, random_blocks
from numpy.testing import assert_array_equal
from weights import join_words

import weft

gguf = pytest.importorskip("gguf")
save_file = pytest.importorskip("safetensors.numpy").save_file

F16, F32 = np.float16, np.float32
GGUF = Path(__file__).parent / "Inputs" / "gguf"
MIXES = ["Q4_0", "Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M", "IQ4_XS", "MXFP4_MOE"]


def assert_matches_gguf(checkpoint, path):
    tensors = gguf.GGUFReader(path).tensors
    assert list(checkpoint) == [tensor.name for tensor in tensors]
    for tensor in tensors:
        ours, values = checkpoint[tensor.name], gguf.dequantize(tensor.data, tensor.tensor_type)
        if tensor.data.dtype == np.uint8:
            ours, values = ours.dequantize(), values.swapaxes(-1, -2)
        assert_array_equal(ours, values, strict=True)


@pytest.mark.parametrize("mix", MIXES)
def test_what_llama_quantize_wrote(mix):
    assert_matches_gguf(weft.load_checkpoint(path := GGUF / f"{mix}.gguf"), path)


def test_gguf_metadata():
    metadata = weft.load_checkpoint(GGUF / "Q4_0.gguf").metadata
    fields = gguf.GGUFReader(GGUF / "Q4_0.gguf").fields
    assert metadata == {k: f.contents() for k, f in fields.items() if not k.startswith("GGUF.")}
    assert metadata["tokenizer.ggml.tokens"] == ["a", "é", ""]


@pytest.mark.parametrize("number", [1, 2])
def test_any_gguf_shard_leads_to_all(number):
    checkpoint = weft.load_checkpoint(GGUF / f"split-0000{number}-of-00002.gguf")
    assert_matches_gguf(checkpoint, GGUF / "Q4_K_M.gguf")
    assert checkpoint.metadata["general.architecture"] == "llama"


def test_a_missing_or_renamed_gguf_shard(tmp_path):
    first = shutil.copy(GGUF / "split-00001-of-00002.gguf", tmp_path)
    with pytest.raises(FileNotFoundError, match=r"split-00002-of-00002\.gguf' is missing"):
        weft.load_checkpoint(first)
    with pytest.raises(ValueError, match="one of 2 shards"):
        weft.load_checkpoint(shutil.copy(first, tmp_path / "model.gguf"))


def test_onto_a_device_and_into_a_file(device, tmp_path):
    checkpoint = weft.load_checkpoint(GGUF / "Q4_K_M.gguf", device)
    assert all(str(value.device).startswith(device) for value in checkpoint.values())
    weft.save(checkpoint, tmp_path / "file")
    loaded = weft.load(tmp_path / "file")
    assert_matches_gguf({name: loaded[name] for name in checkpoint}, GGUF / "Q4_K_M.gguf")


def write_gguf(path, tensors, tokens=(), **options):
    """Each tensor is its array, and the name of its type if it is bytes."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(list(tokens))
    for name, (array, type) in tensors.items():
        writer.add_tensor(name, array, raw_dtype=type and gguf.GGMLQuantizationType[type])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_other_gguf_tensors_are_plain_arrays_of_their_own(tmp_path):
    halves, vector = np.arange(6).reshape(2, 3).astype(BF16), random_blocks("Q8_0", (64, 1))[0]
    tensors = {"bf16": (halves.view(np.uint8), "BF16"), "vector": (vector, "Q8_0")}
    path = write_gguf(tmp_path / "m.gguf", tensors | {"i32": (np.int32([1, 2]), None)}, [b"\xc3"])
    checkpoint = weft.load_checkpoint(path)
    path.write_bytes(b"")
    assert_array_equal(checkpoint["bf16"], halves, strict=True)
    assert_array_equal(
        checkpoint["vector"], gguf.dequantize(vector, gguf.GGMLQuantizationType.Q8_0)
    )
    assert checkpoint["i32"].tolist() == [1, 2] and checkpoint["i32"].flags.writeable
    assert checkpoint.metadata["tokenizer.ggml.tokens"] == ["\udcc3"]


def test_a_gguf_file_that_weft_cannot_read(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {"up": (np.zeros((1, 74), np.uint8), "IQ2_XS")})
    with pytest.raises(ValueError, match=r"m\.gguf.*'up' has the type IQ2_XS"):
        weft.load_checkpoint(path)
    known, unknown = (np.uint32([1, 0, type]).tobytes() for type in (17, 99))
    path.write_bytes(path.read_bytes().replace(known, unknown))
    with pytest.raises(ValueError, match=r"m\.gguf.*99"):
        weft.load_checkpoint(path)
    with pytest.raises(ValueError, match="big-endian"):
        weft.load_checkpoint(write_gguf(path, {}, endianess=gguf.GGUFEndian.BIG))
    path.write_text("version 1")
    with pytest.raises(ValueError, match="no GGUF file"):
        weft.load_checkpoint(path)
    with pytest.raises(FileNotFoundError, match="doesn't exist"):
        weft.load_checkpoint(tmp_path / "other")
    with pytest.raises(FileNotFoundError, match="for GGUF, pass the file itself"):
        weft.load_checkpoint(tmp_path)


def test_a_gguf_file_that_is_cut_anywhere(tmp_path):
    whole = (GGUF / "Q4_0.gguf").read_bytes()
    for size in [*range(30), *range(30, len(whole) - 32, 37)]:
        (tmp_path / "cut.gguf").write_bytes(whole[:size])
        with pytest.raises(ValueError, match=rf"cut\.gguf': it is truncated: it has {size} bytes"):
            weft.load_checkpoint(tmp_path / "cut.gguf")


def test_the_progress_bar(capsys):
    weft.load_checkpoint(GGUF / "Q4_0.gguf")
    assert capsys.readouterr() == ("", "")
    weft.load_checkpoint(GGUF / "Q4_0.gguf", progress=True)
    assert "Q4_0.gguf: 100%" in capsys.readouterr().err


def write_folder(folder, quantization, tensors, shards=1):
    """Tensors are dealt to the shards in turn, so a layer's lie apart."""
    config = {"model_type": "test"} | (
        {"quantization_config": quantization} if quantization else {}
    )
    (folder / "config.json").write_text(json.dumps(config))
    files = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
    files = files if shards > 1 else ["model.safetensors"]
    places = {name: files[number % shards] for number, name in enumerate(tensors)}
    for file in files:
        save_file({n: t.copy("C") for n, t in tensors.items() if places[n] == file}, folder / file)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def integer_parts(k, n, bits, size):
    random = np.random.default_rng([k, n, bits])
    codes, zeros = (random.integers(1, 1 << bits, shape) for shape in ((k, n), (k // size, n)))
    return random, codes, zeros, random.normal(size=zeros.shape).astype(F16)


def gptq(k, n, bits=4, version=1, size=32):
    """Each of these gives a config, the tensors of `layer`, and its values."""
    random, codes, zeros, scales = integer_parts(k, n, bits, size)
    groups = random.permutation(np.arange(k, dtype=np.int32) // size)
    config = {"quant_method": "gptq", "bits": bits, "group_size": size, "sym": False}
    tensors = {
        "layer.qweight": join_words(codes, bits, 0),
        "layer.qzeros": join_words(zeros - (version == 1), bits, 1),
        "layer.scales": scales,
        "layer.g_idx": groups,
    }
    config |= {"checkpoint_format": "gptq_v2"} if version == 2 else {}
    return config, tensors, (codes - zeros[groups]).astype(F32) * scales[groups]


def gptq_with_an_override(k, n):
    config, tensors, values = gptq(k, n, 8, 2, 64)
    rules = {"-:head": {}, r"+:lay.*": {"bits": 8, "group_size": 64}}
    return config | {"bits": 4, "group_size": 32, "dynamic": rules}, tensors, values


def awq(k, n):
    _, codes, zeros, scales = integer_parts(k, n, 4, 32)
    order = (np.arange(0, n, 8)[:, None] + [0, 2, 4, 6, 1, 3, 5, 7]).ravel()
    tensors = {
        "layer.qweight": join_words(codes[:, order], 4, 1),
        "layer.qzeros": join_words(zeros[:, order], 4, 1),
        "layer.scales": scales,
    }
    config = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}
    return config, tensors, (codes - zeros.repeat(32, 0)).astype(F32) * scales.repeat(32, 0)


def nibbles(*shape):
    data = np.random.default_rng(shape).integers(0, 256, (*shape[:-1], shape[-1] // 2), np.uint8)
    return data, np.stack([data & 15, data >> 4], -1).reshape(shape).view(F4).astype(F32)


def mxfp4(k, n):
    data, codes = nibbles(2, n, k)
    scales = np.random.default_rng(0).integers(120, 130, (2, n, k // 32), np.uint8)
    tensors = {"layer_blocks": data.reshape(*scales.shape, 16), "layer_scales": scales}
    values = np.ldexp(codes, scales.repeat(32, -1).astype(np.int32) - 127)
    return {"quant_method": "mxfp4"}, tensors, values.swapaxes(1, 2)


def modelopt(k, n):
    (data, codes), factor = nibbles(n, k), np.array(1e-3, F32)
    scales = np.random.default_rng(0).uniform(1, 400, (n, k // 16)).astype(FP8)
    tensors = {"layer.weight": data, "layer.weight_scale": scales, "layer.weight_scale_2": factor}
    values = codes * (scales.astype(F32) * factor).repeat(16, 1)
    return {"quant_method": "modelopt", "quant_algo": "NVFP4"}, tensors, values.T


def fp8_blocks(k, n, name="layer.weight", experts=()):
    random = np.random.default_rng(0)
    codes = random.integers(0, 127, (*experts, n, k), np.uint8).view(FP8)
    scales = random.uniform(1, 2, (*experts, -(-n // 64), -(-k // 128))).astype(F32)
    values = codes.astype(F32) * scales.repeat(64, -2).repeat(128, -1)[..., :n, :k]
    config = {"quant_method": "fp8", "weight_block_size": [64, 128]}
    return config, {name: codes, f"{name}_scale_inv": scales}, values.swapaxes(-1, -2)


def fp8_experts(k, n):
    return fp8_blocks(k, n, "layer", (3,))


def fp8_tensor(k, n):
    codes, scale = fp8_blocks(k, n)[1]["layer.weight"], np.array(0.3, BF16)
    tensors = {"layer.weight": codes, "layer.weight_scale": scale}
    return {"quant_method": "fp8"}, tensors, codes.T.astype(F32) * scale.astype(F32)


def compressed(k, n):
    """With act-order, which the library's older releases wrote."""
    random, codes, zeros, scales = integer_parts(k, n, 4, 32)
    groups, scales = random.permutation(np.arange(k, dtype=np.int32) // 32), scales.astype(BF16)
    weights = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 32}
    config = {"quant_method": "compressed-tensors", "format": "pack-quantized"}
    config["config_groups"] = {
        "g": {"targets": ["Linear"], "weights": weights | {"symmetric": False}}
    }
    tensors = {
        "layer.weight_packed": join_words(codes, 4, 0).T,
        "layer.weight_zero_point": join_words(zeros, 4, 1).T,
        "layer.weight_scale": scales.T,
        "layer.weight_g_idx": groups,
        "layer.weight_shape": np.array([n, k]),
    }
    return config, tensors, (codes - zeros[groups]).astype(F32) * scales.astype(F32)[groups]


SCHEMES = [
    *(gptq, gptq_with_an_override, awq, mxfp4, modelopt),
    *(fp8_blocks, fp8_experts, fp8_tensor, compressed),
]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("shards", [1, 2])
def test_a_folder(scheme, shards, tmp_path):
    config, tensors, values = scheme(192, 136)
    plain = {"layer.bias": np.arange(136).astype(BF16), "scalar": np.array(2), "none": np.ones(0)}
    checkpoint = weft.load_checkpoint(write_folder(tmp_path, config, tensors | plain, shards))
    assert checkpoint.keys() == {"layer.weight", *plain}
    assert_array_equal(checkpoint["layer.weight"].dequantize(), values, strict=True)
    for name, array in plain.items():
        assert_array_equal(checkpoint[name], array, strict=True)
    assert checkpoint.metadata == {"model_type": "test", "quantization_config": config}


def test_a_folder_from_an_older_writer(tmp_path):
    config, tensors, values = gptq(64, 8)
    write_folder(tmp_path, None, tensors)
    (tmp_path / "model.safetensors").rename(tmp_path / "gptq_model-4bit-32g.safetensors")
    assert weft.load_checkpoint(tmp_path).keys() == tensors.keys()
    del config["quant_method"]
    (tmp_path / "quantize_config.json").write_text(json.dumps(config), "utf-8-sig")
    assert_array_equal(weft.load_checkpoint(tmp_path)["layer.weight"].dequantize(), values)


def test_a_version_that_only_the_older_file_names(tmp_path):
    config, tensors, values = gptq(64, 8, 4, 2)
    short = {key: value for key, value in config.items() if key != "checkpoint_format"}
    write_folder(tmp_path, short, tensors)
    (tmp_path / "quantize_config.json").write_text(json.dumps(config))
    assert_array_equal(weft.load_checkpoint(tmp_path)["layer.weight"].dequantize(), values)


def with_group(**changes):
    (group,) = compressed(32, 8)[0]["config_groups"].values()
    return {"config_groups": {"g": group | changes}}


@pytest.mark.parametrize(
    ("scheme", "changes", "message"),
    [
        (gptq, {"quant_method": "bitsandbytes"}, "quant_method is 'bitsandbytes'"),
        (gptq, {"checkpoint_format": "marlin"}, "GPTQ format is 'marlin'"),
        (gptq, {"bits": 3}, "count of bits is 3"),
        (gptq, {"dynamic": [1]}, "quantization_config is malformed"),
        (awq, {"version": "gemv"}, "AWQ format is 'gemv'"),
        (awq, {"group_size": 64}, "'layer.weight': from_awq: argument 'scales' has shape"),
        (
            fp8_blocks,
            {"weight_block_size": [32, 32]},
            r"scales have shape \(1, 1\).*needs \(1, 2\)",
        ),
        (fp8_blocks, {"quant_method": "awq"}, "quantization_config lacks 'bits'"),
        (modelopt, {"quant_algo": "W4A8_AWQ"}, "quant_algo is 'W4A8_AWQ'"),
        (compressed, {"format": "marlin-24"}, "'g' has the format 'marlin-24'"),
        (compressed, {"sparsity_config": {"format": "sparse-bitmask"}}, "'sparse-bitmask'"),
        (compressed, with_group(weights={"type": "int", "num_bits": 3}), "weights of int3"),
        (compressed, with_group(targets=["re:other"]), "no target in config_groups matches"),
    ],
)
def test_a_scheme_that_weft_cannot_read(scheme, changes, message, tmp_path):
    config, tensors, _ = scheme(64, 8)
    with pytest.raises(ValueError, match=f"load_checkpoint: '{tmp_path}': .*{message}"):
        weft.load_checkpoint(write_folder(tmp_path, config | changes, tensors))


@pytest.mark.filterwarnings("error")
def test_a_model_that_rotates_its_activations_is_pointed_out(tmp_path):
    config, tensors, _ = compressed(64, 8)
    steps = [{"targets": ["Linear"], "location": "weight_input", "inverse": True}]
    config["transform_config"] = {"config_groups": {"v": {"type": "hadamard", "apply": steps}}}
    weft.load_checkpoint(write_folder(tmp_path, config, tensors))
    steps.append({"targets": ["Linear"], "location": "input"})
    with pytest.warns(UserWarning, match="rotates activations at 'input'"):
        weft.load_checkpoint(write_folder(tmp_path, config, tensors))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_layer_that_lacks_its_scales(scheme, tmp_path):
    config, tensors, _ = scheme(64, 8)
    del tensors[next(name for name in tensors if "scale" in name)]
    with pytest.raises(ValueError, match=r"the tensor 'layer.*scale.*is missing"):
        weft.load_checkpoint(write_folder(tmp_path, config, tensors))


def test_a_damaged_folder(tmp_path):
    write_folder(tmp_path, *awq(64, 8)[:2], shards=2)
    index, shard = (
        tmp_path / f"model{end}"
        for end in (".safetensors.index.json", "-00002-of-00002.safetensors")
    )
    whole, listing = shard.read_bytes(), index.read_text()

    def check(message, error=ValueError):
        with pytest.raises(error, match=message):
            weft.load_checkpoint(tmp_path)

    for size in (0, 20, len(whole) - 1):
        shard.write_bytes(whole[:size])
        check(f"'{shard.name}' is truncated")
    shard.write_bytes(whole)
    for text, message in [
        (listing[:-1], f"'{index.name}' is truncated or no JSON"),
        ("{}", "has no 'weight_map'"),
        (listing.replace("qzeros", "other"), "puts 'layer.other' in .* which lacks it"),
        (listing.replace(shard.name, "../x"), "outside the folder"),
    ]:
        index.write_text(text)
        check(message)
    index.write_text(listing)
    shard.unlink()
    check(f"{shard.name}' is missing", FileNotFoundError)
    index.unlink()
    check(f"{shard.name}' is missing", FileNotFoundError)


# Prints how far the process's peak, with mapped pages, rose above the result.
MEASURE = """
import re, sys, weft
def read(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
weft.load_checkpoint(sys.argv[1])
open("/proc/self/clear_refs", "w").write("5")
before = read("VmRSS")
checkpoint = weft.load_checkpoint(sys.argv[2])
peak = read("VmHWM")
print(peak - before - sum(a.nbytes for w in checkpoint.values() for a in w.tensors().values()))
"""


@sanitizers.measures_memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", ["gguf", "folder"])
def test_loading_takes_the_result_and_twice_the_largest_tensor(kind, tmp_path):
    if kind == "gguf":
        types = ["Q6_K", "Q4_K", "Q2_K", "Q4_0"]
        tensors = {type: (random_blocks(type, (4096, 4096)), type) for type in types}
        largest = max(blocks.nbytes for blocks, _ in tensors.values())
        paths = GGUF / "Q4_0.gguf", write_gguf(tmp_path / "m.gguf", tensors, ["token"] * 50000)
    else:
        (tmp_path / "small").mkdir()
        config, layer, _ = compressed(4096, 2048)
        tensors = {f"{number}.{name}": t for number in range(4) for name, t in layer.items()}
        largest = max(tensor.nbytes for tensor in layer.values())
        small = write_folder(tmp_path / "small", *compressed(64, 8)[:2])
        paths = small, write_folder(tmp_path, config, tensors)
    assert int(subprocess.check_output([sys.executable, "-c", MEASURE, *paths])) <= 2 * largest
