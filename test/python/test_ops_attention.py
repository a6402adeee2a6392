"""weft.ops.attention."""

import attention_cases as cases
import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft
from weft.ops import attention
from weft.ops._attention import launch, prefill, tiles


def operands(queries, keys, size, dtype=weft.f32, batch=1, heads=(2, 1)):
    random, element = np.random.default_rng([queries, keys, size]), weft._dtypes.to_numpy(dtype)
    shapes = [(heads[0], queries), (heads[1], keys), (heads[1], keys)]
    return [random.normal(size=(batch, *shape, size)).astype(element) for shape in shapes]


def exact(*arrays, **options):
    return cases.exact(*arrays, **options)[0]


def check(q, k, v, device, **options):
    cases.check(attention, device, q, k, v, **options)


@pytest.mark.parametrize("causal", [False, True])
def test_any_lengths(causal, quick_device):
    for queries, keys in [(33, 33), (64, 32), (7, 70), (50, 9), (9, 0), (0, 5), (1, 40)]:
        check(*operands(queries, keys, 32), quick_device, causal=causal)


@pytest.mark.parametrize(
    ("size", "dtype"), [(64, weft.bf16), (96, weft.f16), (128, weft.f32), (5, weft.f32)]
)
def test_head_sizes_and_grouped_heads(size, dtype, quick_device):
    check(*operands(19, 37, size, dtype, heads=(4, 2)), quick_device, causal=True)


@pytest.mark.parametrize("causal", [False, True])
def test_what_lies_past_a_length_is_ignored(causal, quick_device):
    q, k, v = operands(12, 70, 32, batch=4)
    lengths = np.array([70, 35, 3, 0], np.int32)
    for b, length in enumerate(lengths):
        k[b, :, length:] = v[b, :, length:] = np.nan
    check(q, k, v, quick_device, causal=causal, kv_lengths=lengths)


@pytest.mark.parametrize(
    "lengths", [np.int32([10**9, -4]), np.int64([2**32 + 1, 5 - 2**32])], ids=["i32", "i64"]
)
def test_lengths_on_the_device_are_clamped(lengths, quick_device):
    q, k, v = operands(12, 20, 32, batch=2)
    there = [weft.to_device(x, quick_device) for x in (q, k, v, lengths)]
    result = attention(*there[:3], kv_lengths=there[3]).numpy()
    assert_allclose(result, exact(q, k, v, kv_lengths=[20, 0]), atol=1e-5)


def test_any_scale(quick_device):
    for scale in (2.0, 0.0, -0.5, 1e-35):
        check(*operands(20, 45, 32), quick_device, causal=True, scale=scale)


def test_huge_scores_choose_one_key(quick_device):
    for scale in (1e10, -1e10, 1e30):
        check(*operands(20, 45, 32), quick_device, causal=True, scale=scale)


def test_scores_that_would_overflow(quick_device):
    q, k, v = operands(20, 45, 32)
    q[..., 0], k[..., 0] = 40, np.arange(45) * 9 - 300
    assert_allclose(attention(q, k, v, device=quick_device), exact(q, k, v), atol=1e-5)


def test_any_strides(device):
    q, k, v = operands(20, 45, 32, batch=2, heads=(3, 3))
    by_token = q.transpose(0, 2, 1, 3).copy().transpose(0, 2, 1, 3)
    k, v = np.asfortranarray(k)[:, :, ::-1], np.broadcast_to(v[:1], v.shape)
    whole = np.full((2, 3, 21, 33), np.nan, np.float32)
    out = whole[..., :20, 1:]
    assert attention(by_token, k, v, out=out, device=device) is out
    assert_allclose(out, exact(q, k, v), atol=1e-5)
    assert np.isnan(whole).sum() == whole.size - out.size


@pytest.mark.vulkan
def test_masks_and_lengths_on_vulkan():
    lengths = np.array([50, 33, 3, 0], np.int32)
    for queries in (1, 18):
        q, k, v = operands(queries, 50, 96, weft.f16, batch=4, heads=(4, 2))
        for b, length in enumerate(lengths):
            k[b, :, length:] = v[b, :, length:] = np.nan
        check(q, k, v, "vulkan", causal=True, kv_lengths=lengths)


@pytest.mark.cuda
@pytest.mark.parametrize("size", [32, 64, 80, 96, 128, 192, 256, 384, 512])
@pytest.mark.parametrize("causal", [False, True])
def test_every_tile_class(size, causal):
    dtype = weft.bf16 if causal else weft.f16
    for queries, keys in [(512, 512), (300, 777), (450, 130), (40, 300), (1, 1000), (12, 1000)]:
        check(*operands(queries, keys, size, dtype, batch=2, heads=(4, 2)), "cuda", causal=causal)


@pytest.mark.cuda
def test_a_cache_in_16_bits():
    lengths = np.array([700, 256, 131, 0], np.int32)
    for queries in (1, 200):
        q, k, v = operands(queries, 700, 128, weft.bf16, batch=4)
        for b, length in enumerate(lengths):
            k[b, :, length:] = v[b, :, length:] = np.nan
        check(q, k, v, "cuda", causal=True, kv_lengths=lengths)


@pytest.mark.cuda
@pytest.mark.parametrize("seed", range(100, 132))
def test_random_options_on_usual_heads(seed):
    arrays, options = cases.draw_contiguous(seed, 128 if seed % 8 < 6 else 64)
    cases.check(attention, "cuda", *arrays, **options)


@pytest.mark.parametrize("seed", range(32))
def test_random_options(seed, quick_device, monkeypatch):
    if seed % 4 < 2:
        # Caches as short as these would take no plan.
        monkeypatch.setattr(weft.ops._attention.splitting, "_LAUNCH_TILES", 0)
    arrays, options = cases.draw_contiguous(seed)
    check(*arrays, quick_device, **options)


@pytest.mark.vulkan
@pytest.mark.parametrize("seed", range(32, 36))
def test_random_options_on_vulkan(seed):
    arrays, options = cases.draw_contiguous(seed)
    check(*arrays, "vulkan", **options)


@pytest.mark.parametrize(("size", "value_size"), [(512, 512), (300, 64), (192, 128)])
def test_wide_heads(size, value_size, quick_device):
    for queries in (1, 18):
        q, k, v = operands(queries, 35, size, weft.bf16)
        check(q, k, v[..., :value_size], quick_device, causal=True)


@pytest.mark.parametrize("causal", [False, True])
def test_a_window_with_an_interior(causal, quick_device):
    """It is wide enough that some tiles need no mask."""
    length = 700 if quick_device == "cuda" else 170
    check(*operands(length - 30, length, 16), quick_device, causal=causal, window=length * 3 // 5)
    check(*operands(20, 30, 16), quick_device, causal=causal, window=2**70)


@pytest.mark.parametrize("queries", [2, 20])
def test_rows_that_see_nothing(queries, quick_device):
    q, k, v = operands(queries, 300, 8, heads=(3, 1))
    hidden = np.zeros(300, bool)
    for sinks in np.float32([-np.inf, -1e30, 1e30]), None:
        check(q, k, v, quick_device, mask=hidden, sinks=sinks, return_lse=True)
        check(q, k, v, quick_device, mask=~hidden, sinks=sinks, return_lse=True)
    # As in PyTorch, the lowest finite number hides nothing in a row that has no other.
    check(q, k, v, quick_device, mask=np.full((1, 1), np.finfo(np.float32).min, np.float32))


def test_split_keys_with_huge_scores(quick_device):
    for scale in (1e10, -1e30, 0.0):
        check(*operands(1, 600, 8), quick_device, scale=scale)


def test_a_large_uneven_batch(quick_device):
    """It takes the plan more than one step, and a worker has many sequences."""
    q, k, v = operands(1, 600, 4, batch=140, heads=(1, 1))
    lengths = np.random.default_rng(0).integers(0, 20, 140)
    lengths[[3, 127, 139]] = 600, 333, 599
    check(q, k, v, quick_device, kv_lengths=lengths)


@pytest.mark.parametrize("window", [None, 70])
def test_a_short_cache_is_split_without_a_plan(window, device, monkeypatch):
    """Sequences end before, at and past the first boundary between workers."""
    monkeypatch.setattr(weft.ops._attention.launch, "plan_decoding", None)
    q, k, v = operands(1, 700, 4, batch=6, heads=(1, 1))
    for lengths in [700, 0, 64, 129, 699, 300], [1, 700, 257, 700, 33, 160]:
        check(q, k, v, device, kv_lengths=np.array(lengths), causal=True, window=window)


def test_options_compile_ahead():
    q, k, v = operands(5, 9, 24)
    options = {"kv_lengths": np.int32([8]), "mask": np.tri(5, 9, 3, bool)[None, None]}
    options |= {"sinks": np.float32([1, 2]), "scale": -0.25, "window": 4, "softcap": 2.0}
    compiled = weft.compile(attention, q, k, v[..., :8], return_lse=True, **options)
    assert compiled.parameters == ("q", "k", "v", *options, "lse", "out")
    lse, out = np.empty((1, 2, 5), np.float32), np.empty((1, 2, 5, 8), np.float32)
    compiled(q, k, v[..., :8], *options.values(), lse, out, device="cpu")
    cases.assert_close(out, lse, cases.exact(q, k, v[..., :8], **options))


def test_precompiling_leaves_nothing_to_load(monkeypatch):
    options = {"softcap": 3.0, "window": 20, "kv_lengths": np.int32([4]), "mask": np.ones(4, bool)}
    weft.precompile(attention, *operands(1, 4, 8), **options, device="cpu")
    monkeypatch.setattr(weft.CompiledKernel, "_load", lambda *_: pytest.fail("it loaded a kernel"))
    for batch, queries, keys in [(1, 1, 9), (1, 1, 300), (2, 4, 300), (2, 20, 30)]:
        options["kv_lengths"] = np.full(batch, keys - 1, np.int32)
        for shape in keys, (queries, keys):
            options["mask"] = np.ones(shape, bool)
            check(*operands(queries, keys, 8, batch=batch), "cpu", **options)


def test_it_compiles_ahead():
    heads = weft.ArrayType(weft.f32, 4)
    compiled = weft.compile(attention, heads, heads, heads, causal=True, head_dim=32)
    q, k, v = operands(5, 9, 24)
    out = np.empty_like(q)
    compiled(q, k, v, 0.25, out, device="cpu")
    assert_allclose(out, exact(q, k, v, True, 0.25), atol=1e-5)
    with pytest.raises(ValueError, match="head size must be at most 32"):
        compiled(*operands(5, 9, 40), 0.25, np.empty((1, 2, 5, 40), np.float32), device="cpu")
    assert "tile.program" in compiled.ir("mali-g610")
    assert compiled.spirv("mali-g610").startswith(b"\x03\x02\x23\x07")
    with pytest.raises(TypeError, match="pass 'head_dim'"):
        weft.compile(attention, heads, heads, heads)


Q, K, V = operands(3, 4, 8, heads=(3, 3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": Q[0]}, "'q' must have the shape .* rank 3"),
        ({"q": Q.astype(float)}, "'q' holds f64"),
        ({"v": V.astype(np.float16)}, "'v' holds f16; expected f32"),
        ({"k": K[..., :4]}, "'k' has shape .* head size"),
        ({"v": V[:, :, :2]}, "'v' has shape"),
        ({"k": K[:, :2], "v": V[:, :2]}, "the 2 heads of 'k' don't divide the 3"),
        (dict(zip("qkv", operands(1, 1, 513), strict=True)), "head size is 513"),
        ({"kv_lengths": np.array([5], np.int32)}, "'kv_lengths' holds 5; expected 0 to 4"),
        ({"kv_lengths": np.array([1, 1], np.int32)}, "'kv_lengths' has shape"),
        ({"kv_lengths": np.array([1.0], np.float32)}, "'kv_lengths' holds f32"),
        ({"scale": np.nan}, "'scale' must be finite"),
        ({"scale": 1e39}, "'scale' must be finite"),
        ({"out": Q}, "overlaps"),
        ({"v": V[..., :4], "out": Q.copy()}, r"'out' has shape .* expected \(1, 3, 3, 4\)"),
        ({"v": np.zeros((1, 3, 4, 513), np.float32)}, "head size is 513 in 'v'"),
        ({"k": None}, "argument 'k'"),
        ({"window": 0}, "'window' must be at least 1"),
        ({"window": 2.0}, "'window' must be an integer"),
        ({"window": True}, "'window' must be an integer"),
        ({"softcap": 0}, "'softcap' must be positive"),
        ({"softcap": np.inf}, "'softcap' must be positive and finite"),
        ({"softcap": "1"}, "'softcap' must be a number"),
        ({"mask": np.ones((2, 4), bool)}, "'mask' has shape .* must broadcast"),
        ({"mask": np.ones((1, 1, 1, 1, 4), bool)}, "'mask' has shape .* must broadcast"),
        ({"mask": np.ones(4, np.int32)}, "'mask' holds i32"),
        ({"sinks": np.ones(2, np.float32)}, "'sinks' has shape .* 3 heads"),
        ({"sinks": np.ones((3, 1), np.float32)}, r"'sinks' must have the shape \[heads\]"),
    ],
)
def test_a_bad_argument_is_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attention(**{"q": Q, "k": K, "v": V, "device": "cpu"} | changes)


@pytest.mark.parametrize("keys", [40, 20_000, 70_000])
def test_the_order_for_persistent_blocks_reaches_every_tile(keys):
    """More keys leave room in L2 for fewer heads, so the last set of heads may be short."""
    q, k, v = operands(40, 40, 64, batch=5, heads=(4, 2))
    long_k, long_v = (np.pad(x, [(0, 0), (0, 0), (0, keys - 40), (0, 0)]) for x in (k, v))
    out, lengths = np.full_like(q, np.nan), np.full(5, 40, np.int32)
    tile = tiles.AttentionTile(16, 32, 64, 64, 64, is_persistent=True)
    kernel = launch.find_kernel(prefill.attention, weft.f32, None)
    arguments = q, long_k, long_v, lengths, None, None, 0.125, None, None, None, None, out
    kernel(*arguments, causal=True, positive_scale=True, tile=tile, device="cpu")
    assert_allclose(out, exact(q, k, v, causal=True), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("exponent", [8, 20, 26, 27, 28, 29, 40])
def test_large_scores_keep_their_weights_through_many_tiles(exponent, dtype, quick_device):
    """Their product with the scale is inexact, and every key has one of two."""
    q, k, v = (x.astype(dtype) for x in operands(20, 300, 32))
    q[:], k[:] = 0, 0
    q[..., 0], k[..., 0] = 1021, 1023 - np.arange(300) % 3 // 2
    scale = 0.7 * 2.0 ** (exponent - 20)
    found = attention(q, k, v, scale=scale, device=quick_device)
    assert_allclose(found, exact(q, k, v, scale=scale), atol=1e-3 if dtype is np.float16 else 1e-5)
