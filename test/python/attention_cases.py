"""An f64 reference for both attention operators, and random calls of them."""

import numpy as np

import weft

# Of the mean of |v| under the weights. 16-bit types round the weights, and then the result.
TOLERANCES = {weft.f16: 2**-9, weft.bf16: 2**-6, weft.f32: 2e-5}
LSE_TOLERANCE = 2e-5
# The relative error of tanh on CUDA, where the operands have 16 bits.
FAST_TANH = 2**-11


def to_numpy(dtype):
    return weft._dtypes.to_numpy(dtype)


def exact_head(q, k, v, *, causal, scale, window=None, softcap=None, mask=None, sink=None):
    """The result, the same for |v|, the log-sum-exp, and each row's largest |score|."""
    q, k, v = (x.astype(float) for x in (q, k, v))
    scores = q @ k.T * (q.shape[1] ** -0.5 if scale is None else scale)
    if softcap is not None:
        scores = softcap * np.tanh(scores / softcap)
    behind = np.arange(len(k) - len(q), len(k))[:, None] - np.arange(len(k))
    seen = (behind >= 0 if causal else True) & (np.abs(behind) < (window or np.inf))
    if mask is not None:
        seen &= mask if mask.dtype == bool else mask != -np.inf
    largest = np.abs(scores).max(1, where=seen, initial=0)
    if mask is not None and mask.dtype != bool:
        scores = scores + mask.astype(float)
    sinks = np.full((len(q), 1), -np.inf if sink is None else float(sink))
    scores = np.hstack([np.where(seen, scores, -np.inf), sinks])
    v = np.vstack([np.where(seen.any(0)[:, None], v, 0), np.zeros(v.shape[1])])
    top = scores.max(1, keepdims=True, initial=np.finfo(float).min)
    weights = np.exp(scores - top)
    total = weights.sum(1, keepdims=True)
    with np.errstate(divide="ignore"):
        lse = (top + np.log(total))[:, 0]
    weights /= np.maximum(total, 1)
    return weights @ v, weights @ np.abs(v), lse, largest


def _zeros(q, v):
    shape, rows = (*q.shape[:-1], v.shape[-1]), q.shape[:-1]
    return np.zeros(shape), np.zeros(shape), np.full(rows, -np.inf), np.zeros(rows)


def exact(q, k, v, causal=False, scale=None, kv_lengths=None, mask=None, sinks=None, **options):
    found = _zeros(q, v)
    if mask is not None:
        mask = np.broadcast_to(mask, (*q.shape[:3], k.shape[2]))
    for b, h in np.ndindex(q.shape[:2]):
        length = k.shape[2] if kv_lengths is None else kv_lengths[b]
        own = (b, h // (q.shape[1] // k.shape[1]), slice(length))
        options["mask"] = None if mask is None else mask[b, h, :, :length]
        options["sink"] = None if sinks is None else sinks[h]
        parts = exact_head(q[b, h], k[own], v[own], causal=causal, scale=scale, **options)
        for whole, part in zip(found, parts, strict=True):
            whole[b, h] = part
    return found


def exact_paged(q, k_pages, v_pages, block_table, kv_lengths, q_ends=None, **options):
    found = _zeros(q, v_pages)
    pages, page_size, key_heads, _ = k_pages.shape
    sinks, scale = options.pop("sinks", None), options.pop("scale", None)
    factors = [options.pop(name, 1.0) * np.ones(key_heads) for name in ("k_scale", "v_scale")]
    ends = np.arange(len(q)) + 1 if q_ends is None else q_ends
    if sinks is not None:
        found[2][:] = sinks.astype(float)
    for b, h in np.ndindex(len(block_table), q.shape[1]):
        tokens, key_head = slice(ends[b - 1] if b else 0, ends[b]), h // (q.shape[1] // key_heads)
        entry, within = np.divmod(np.arange(kv_lengths[b]), page_size)
        page = block_table[b, entry]
        is_real = (page >= 0) & (page < pages)
        k, v = (
            np.where(is_real[:, None], x[page * is_real, within, key_head].astype(float), 0)
            * factor[key_head]
            for x, factor in zip((k_pages, v_pages), factors, strict=True)
        )
        sink = None if sinks is None else sinks[h]
        parts = exact_head(q[tokens, h], k, v, causal=True, scale=scale, sink=sink, **options)
        for whole, part in zip(found, parts, strict=True):
            whole[tokens, h] = part
    return found


def assert_close(result, lse, expected, has_fast_tanh=False):
    wanted, magnitude, wanted_lse, largest = expected
    # An error in the scores moves a weight, and the total, by as much in proportion.
    drift = FAST_TANH * largest * has_fast_tanh
    tolerance = TOLERANCES[weft._dtypes.as_dtype(result.dtype)] + 2 * drift[..., None]
    assert result.shape == wanted.shape
    # A sink can take a result below f16's normal numbers, where rounding has this absolute error.
    subnormal = 2**-25 * (result.dtype == np.float16) * ((magnitude > 0) & (magnitude < 2**-14))
    assert (np.abs(result.astype(float) - wanted) <= tolerance * magnitude + subnormal).all()
    if lse is not None:
        assert lse.dtype == np.float32 and lse.shape == wanted_lse.shape
        is_empty = wanted_lse == -np.inf
        assert (lse[is_empty] == -np.inf).all()
        bound = LSE_TOLERANCE * (1 + np.abs(wanted_lse)) + drift
        assert (np.abs(lse[~is_empty] - wanted_lse[~is_empty]) <= bound[~is_empty]).all()


def check(operator, device, *arrays, return_lse=False, **options):
    found = operator(*arrays, return_lse=return_lse, device=device, **options)
    result, lse = found if return_lse else (found, None)
    assert result.dtype == arrays[0].dtype
    reference = exact if operator is weft.ops.attention else exact_paged
    is_fast = device == "cuda" and "softcap" in options and result.itemsize == 2
    assert_close(result, lse, reference(*arrays, **options), is_fast)


def _pick(random, *choices):
    return choices[random.integers(len(choices))]


def _draw_common(random, usual_size):
    """The type, heads, key heads, both head sizes, and the options that both operators take.

    With a `usual_size` of head, a call takes the tiles of real models.
    """
    key_heads = _pick(random, 1, 2)
    heads, size = key_heads * _pick(random, 1, 2, 3), _pick(random, 8, 24, 40)
    options = {
        "scale": _pick(random, 0.3, -0.2),
        "window": _pick(random, 1, 7, 40, 150),
        "softcap": _pick(random, 0.7, 30.0),
        "sinks": random.normal(2, 2, heads).astype(np.float32),
        "return_lse": True,
    }
    options = {name: value for name, value in options.items() if random.random() < 0.5}
    dtype = to_numpy(_pick(random, weft.f32, weft.f32, weft.f16, weft.bf16))
    if usual_size:
        dtype = to_numpy(_pick(random, weft.f16, weft.bf16))
        return dtype, heads, key_heads, usual_size, usual_size, options
    return dtype, heads, key_heads, size, _pick(random, size, 16, 48), options


def _first_seen(length, count, options):
    return max(length - count - options.get("window", length) + 1, 0) if count else length


def draw_contiguous(seed, usual_size=None):
    """Arrays and options. Whatever part of the cache no query sees holds NaN."""
    random = np.random.default_rng(seed)
    dtype, heads, key_heads, size, value_size, options = _draw_common(random, usual_size)
    # Even seeds decode, with enough keys to split.
    batch, count = _pick(random, 1, 3), int(random.integers(*((17, 70) if seed % 2 else (1, 5))))
    count = count if seed % 4 else 1
    keys = int(random.integers(*((1, 140) if seed % 2 else (260, 330))))
    keys *= 5 if usual_size else 1
    q = random.normal(size=(batch, heads, count, size)).astype(dtype)
    k, v = (
        random.normal(size=(batch, key_heads, keys, n)).astype(dtype) for n in (size, value_size)
    )
    options["causal"] = _pick(random, False, True)
    lengths = np.full(batch, keys)
    if random.random() < 0.6:
        lengths = options["kv_lengths"] = random.integers(0, keys + 1, batch, np.int32)
    for b, length in enumerate(lengths):
        for unused in (
            slice(length, None),
            slice(_first_seen(length, count, options) * ("window" in options)),
        ):
            k[b, :, unused] = v[b, :, unused] = np.nan
    padding = (batch, 1, 1, keys)
    shape = _pick(
        random, None, None, padding, (count, keys), (heads, 1, keys), (*q.shape[:3], keys)
    )
    if shape:
        mask, is_added = random.random(shape) < 0.7, _pick(random, False, True)
        added = np.where(mask, random.normal(size=shape), -np.inf)
        options["mask"] = added.astype(_pick(random, dtype, np.float32)) if is_added else mask
        if shape is padding:
            v[np.broadcast_to(~mask[:, :, 0], v.shape[:3])] = np.nan
    return (q, k, v), options


def make_pages(random, lengths, firsts, page_size, key_heads, sizes, dtype):
    """Shuffled pages and their table. All but the keys from `firsts` to `lengths` is garbage."""
    most = -(-max(lengths) // page_size) + 1
    table = random.permutation(len(lengths) * most).reshape(-1, most).astype(np.int32)
    caches = [np.full((table.size, page_size, key_heads, size), np.nan) for size in sizes]
    for row, first, length in zip(table, firsts, lengths, strict=True):
        entry, within = np.divmod(np.arange(first, length), page_size)
        for cache in caches:
            cache[row[entry], within] = random.normal(size=(len(entry), *cache.shape[2:]))
        for unused in np.setdiff1d(np.arange(most), entry):
            row[unused] = _pick(random, row[unused], -1, 2**31 - 1, -(2**31))
    return *(cache.astype(dtype) for cache in caches), table, np.array(lengths, np.int32)


def draw_paged(seed, usual_size=None):
    """Odd seeds mix prefill with decoding."""
    random = np.random.default_rng([seed, 1])
    dtype, heads, key_heads, size, value_size, options = _draw_common(random, usual_size)
    counts = [1] * _pick(random, 1, 4)
    if seed % 2:
        counts = random.permutation([1, 0, 2, int(random.integers(17, 70)), 1]).tolist()
        options["q_ends"] = np.cumsum(counts, dtype=np.int32)
    longest = 1500 if usual_size else 300
    lengths = [_pick(random, 0, count, *random.integers(count, longest, 4)) for count in counts]
    firsts = [
        _first_seen(n, c, options) * ("window" in options)
        for n, c in zip(lengths, counts, strict=True)
    ]
    stored = _pick(random, dtype, dtype, to_numpy(weft.f8e4m3), to_numpy(weft.f8e5m2))
    if stored != dtype:
        for name in "k_scale", "v_scale":
            by_head = random.uniform(0.5, 2, key_heads).astype(np.float32)
            options[name] = _pick(random, 0.75, -by_head, by_head[:1].reshape(()))
    page_size = _pick(random, 1, 5, 16, 128)
    cache = make_pages(random, lengths, firsts, page_size, key_heads, (size, value_size), stored)
    q = random.normal(size=(sum(counts) + 3 * (seed % 2), heads, size)).astype(dtype)
    return (q, *cache), options
