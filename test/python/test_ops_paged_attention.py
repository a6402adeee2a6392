"""weft.ops.paged_attention."""

import attention_cases as cases
import numpy as np
import pytest
import test_fake_cuda as fake_cuda

import weft
from weft.ops import paged_attention


def operands(lengths, tokens=None, page_size=16, heads=(4, 2), size=8, dtype=weft.f32):
    random, element = np.random.default_rng(lengths), cases.to_numpy(dtype)
    q = random.normal(size=(tokens or len(lengths), heads[0], size)).astype(element)
    firsts = [0] * len(lengths)
    return q, *cases.make_pages(random, lengths, firsts, page_size, heads[1], (size, size), element)


@pytest.mark.parametrize("seed", range(24))
def test_random_options(seed, quick_device, monkeypatch):
    if seed % 4 < 2:
        # Caches as short as these would take no plan.
        monkeypatch.setattr(weft.ops._attention.splitting, "_LAUNCH_TILES", 0)
    arrays, options = cases.draw_paged(seed)
    cases.check(paged_attention, quick_device, *arrays, **options)


@pytest.mark.cuda
@pytest.mark.parametrize("seed", range(100, 132))
def test_random_options_on_usual_heads(seed):
    arrays, options = cases.draw_paged(seed, 128 if seed % 8 < 6 else 64)
    cases.check(paged_attention, "cuda", *arrays, **options)


@pytest.mark.vulkan
@pytest.mark.parametrize("seed", range(24, 26))
def test_random_options_on_vulkan(seed):
    arrays, options = cases.draw_paged(seed)
    cases.check(paged_attention, "vulkan", *arrays, **options)


@pytest.mark.vulkan
@pytest.mark.parametrize("size", [384, 512])
def test_wide_heads_on_vulkan(size):
    arrays = operands([40, 19], 4, 16, (2, 1), size, weft.f16)
    cases.check(paged_attention, "vulkan", *arrays, q_ends=np.int32([1, 4]))


@pytest.mark.cuda
@pytest.mark.parametrize("size", [64, 128, 256, 512])
@pytest.mark.parametrize("stored", [weft.bf16, weft.f8e4m3], ids=str)
def test_every_tile_class(size, stored):
    for counts in [1, 1, 1, 1], [7, 8, 8, 1], [1, 300, 0, 2]:
        q, k, v, *rest = operands([3000, 900, 17, 260], sum(counts), 16, (8, 2), size, weft.bf16)
        k, v = (x.astype(cases.to_numpy(stored)) for x in (k, v))
        ends = {"q_ends": np.cumsum(counts)} if max(counts) > 1 else {}
        cases.check(paged_attention, "cuda", q, k, v, *rest, **ends)


def test_the_same_kernels_serve_a_growing_cache(quick_device, compilations):
    q, k, v, table, lengths = operands([400, 300])
    there = [weft.to_device(x, quick_device) for x in (q, k, v, table)]
    counts = []
    for now in np.int32([[0, 1], [399, 2], lengths]):
        first, again = (
            paged_attention(*there, weft.to_device(now, quick_device)) for _ in range(2)
        )
        cases.assert_close(first.numpy(), None, cases.exact_paged(q, k, v, table, now))
        assert first.numpy().tobytes() == again.numpy().tobytes()
        counts.append(len(compilations))
    assert counts[0] == counts[-1]


@fake_cuda.pytestmark
def test_decoding_splits_its_keys_without_a_wait():
    fake_cuda.run("""
        def array(*shape, dtype=np.float16):
            return GpuArray(np.zeros(shape, dtype), 50)

        q, pages, lengths = array(3, 8, 64), array(4, 16, 2, 64), array(3, dtype=np.int32)
        for most_pages in 4096, 64, 2:
            weft.ops.paged_attention(q, pages, pages, array(3, most_pages, dtype=np.int32), lengths)
        take_log()
        # A wait would now never end.
        fake.fakeHang()
        for most_pages, launches in (4096, 3), (64, 2), (2, 1):
            table = array(3, most_pages, dtype=np.int32)
            weft.ops.paged_attention(q, pages, pages, table, lengths)
            assert take_log() == ["early launch on 50"] * launches
        os._exit(0)
    """)


def test_bad_numbers_on_the_device_are_safe(quick_device):
    q, k, v, table, _ = operands([300, 40, 9], tokens=40)
    k, v = np.nan_to_num(k), np.nan_to_num(v)
    table[0, 3], ends = len(k), np.int64([1, 39, 40])

    def run(lengths, ends):
        there = [weft.to_device(x, quick_device) for x in (q, k, v, table, lengths, ends)]
        return paged_attention(*there[:5], q_ends=there[5]).numpy()

    # A length is clamped, and a page that doesn't exist holds zeros.
    expected = cases.exact_paged(q, k, v, table, [table.shape[1] * 16, 100, 0], ends)
    cases.assert_close(run(np.int64([2**40, 100, -7]), ends), None, expected)
    expected = cases.exact_paged(q, k, v, table, [300, 40, 9], [0, 40, 40])
    cases.assert_close(run(np.int64([300, 40, 9]), np.int64([-3, 2**40, 2**41])), None, expected)


def test_ends_may_stay_on_the_host(quick_device):
    arrays = operands([50, 9], tokens=12)
    there = [weft.to_device(x, quick_device) for x in arrays]
    found = paged_attention(*there, q_ends=[11, 12]).numpy()
    cases.assert_close(found, None, cases.exact_paged(*arrays, [11, 12]))


def test_any_strides(quick_device):
    q, k, v, table, lengths = operands([200, 70], tokens=21)
    # Keys and values alternate in one array, whose pages are head-major.
    both = np.stack([k, v], 1).transpose(0, 1, 3, 2, 4).copy().transpose(0, 1, 3, 2, 4)
    arrays = (np.asfortranarray(q), both[:, 0], both[:, 1], np.asfortranarray(table), lengths)
    whole = np.full((21, 4, 9), np.nan, np.float32)
    out = whole[..., 1:]
    assert paged_attention(*arrays, q_ends=[1, 21], out=out, device=quick_device) is out
    cases.assert_close(out, None, cases.exact_paged(*arrays, [1, 21]))
    assert np.isnan(whole[..., 0]).all()


def test_an_empty_batch(quick_device):
    q, k, v, table, lengths = operands([5], tokens=2)
    empty = (k, v, table[:0], lengths[:0])
    assert paged_attention(q[:0], *empty, device=quick_device).shape == (0, 4, 8)
    assert (paged_attention(q, *empty, q_ends=[], device=quick_device) == 0).all()


@pytest.mark.parametrize("ends", [{}, {"q_ends": np.int32([1, 2])}], ids=["decoding", "mixed"])
def test_it_compiles_ahead(ends):
    arrays = operands([50, 9])
    options = ends | {"scale": 0.5, "k_scale": 2.0, "v_scale": np.float32([1, 3])}
    compiled = weft.compile(paged_attention, *arrays, **options)
    assert compiled.parameters == ("q", "k", "v", "block_table", "kv_lengths", *options, "out")
    out = np.empty_like(arrays[0])
    compiled(*arrays, *options.values(), out, device="cpu")
    cases.assert_close(out, None, cases.exact_paged(*arrays, **options))
    with pytest.raises(ValueError, match="page size must be 16"):
        compiled(*operands([50, 9], page_size=8), *options.values(), out, device="cpu")
    types = [weft.ArrayType(x.dtype, x.ndim) for x in arrays]
    with pytest.raises(TypeError, match="pass 'page_size'"):
        weft.compile(paged_attention, *types, head_dim=8)


def test_precompiling_leaves_nothing_to_load(monkeypatch):
    options = {"window": 200, "k_scale": 0.5, "return_lse": True, "device": "cpu"}
    weft.precompile(paged_attention, *operands([5], page_size=7), q_ends=[1], **options)
    monkeypatch.setattr(weft.CompiledKernel, "_load", lambda *_: pytest.fail("it loaded a kernel"))
    for lengths, ends in [([5], [1]), ([300], [4]), ([300, 40], [1, 30])]:
        arrays = operands(lengths, ends[-1], page_size=7)
        cases.check(
            paged_attention, "cpu", *arrays, q_ends=ends, window=200, k_scale=0.5, return_lse=True
        )


NAMES = ("q", "k_pages", "v_pages", "block_table", "kv_lengths")
Q, K, V, TABLE, LENGTHS = ARRAYS = operands([20, 9])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": Q[None]}, r"'q' must have the shape \[tokens"),
        ({"q": Q[:1]}, "'q' has shape .* without 'q_ends'"),
        ({"q": Q[:, :3]}, "the 2 heads of 'k_pages' don't divide the 3"),
        ({"k_pages": K[..., :4]}, "'k_pages' has shape .* head size"),
        ({"k_pages": K[:, :0]}, "'k_pages' has shape .* at least one key"),
        ({"k_pages": K.astype(np.float16)}, "'k_pages' holds f16; expected f32, f8e4m3 or f8e5m2"),
        ({"v_pages": V[1:]}, "'v_pages' has shape"),
        ({"block_table": TABLE[0]}, "'block_table' must have the shape"),
        ({"block_table": TABLE.astype(np.float32)}, "'block_table' holds f32"),
        ({"block_table": 0 * TABLE + 6}, r"'block_table' holds 6 at \[0, 0\], but .* 6 pages"),
        ({"kv_lengths": None}, "argument 'kv_lengths'"),
        ({"kv_lengths": LENGTHS[:1]}, "'kv_lengths' has shape"),
        ({"kv_lengths": np.int32([49, 0])}, "'kv_lengths' holds 49; expected 0 to 48"),
        ({"q_ends": [2]}, "'q_ends' has shape"),
        ({"q_ends": [2, 1]}, "'q_ends' must not decrease"),
        ({"q_ends": [1, 3]}, "'q_ends' reaches 3"),
        ({"k_scale": np.inf}, "'k_scale' must be finite"),
        ({"v_scale": np.ones(3, np.float32)}, "'v_scale' has shape"),
        ({"window": -1}, "paged_attention: argument 'window'"),
    ],
)
def test_a_bad_argument_is_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        paged_attention(**dict(zip(NAMES, ARRAYS, strict=True)) | changes, device="cpu")
