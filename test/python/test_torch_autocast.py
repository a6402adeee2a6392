"""Under autocast the operators take and give the types that PyTorch's own do."""

import pytest

import weft

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])


def integers(place, *shape):
    return torch.randint(-2, 3, shape, device=place).float()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_attention_takes_mixed_types(place, dtype):
    q, k, v = (integers(place, 1, 2, 5, 32) for _ in range(3))
    with torch.autocast(place, dtype):
        result = weft.ops.attention(q, k, v.to(dtype))
        assert torch.nn.functional.scaled_dot_product_attention(q, k, v.to(dtype)).dtype == dtype
    assert result.dtype == dtype
    assert torch.equal(result, weft.ops.attention(q.to(dtype), k.to(dtype), v.to(dtype)))


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_a_linear_layer_and_its_gradients(place, compiled):
    def layer(x, w, bias):
        return weft.ops.matmul(x, w, bias=bias)

    if compiled:
        layer = torch.compile(layer, fullgraph=True, backend="aot_eager")
    x, w, bias = (integers(place, *shape).requires_grad_() for shape in [(3, 8), (8, 4), (4,)])
    with torch.autocast(place, torch.bfloat16):
        ours, theirs = layer(x.bfloat16(), w, bias), torch.addmm(bias, x.bfloat16(), w)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    gradients = [torch.autograd.grad(y.sum(), (x, w, bias)) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=0, atol=0)
    assert layer(x, w, bias).dtype == torch.float32


def test_what_keeps_its_type(place):
    x = integers(place, 16, 16)
    weight = weft.quantize(x, bits=8, group_size=16)
    with torch.autocast(place, torch.bfloat16):
        assert weft.ops.matmul(x, weight).dtype == torch.bfloat16
        assert weft.ops.grouped_matmul(x, x[None], [16]).dtype == torch.bfloat16
        assert weft.ops.matmul(x.double(), x.double()).dtype == torch.float64
        assert weft.ops.matmul(x.char(), x.char()).dtype == torch.int32
        out = weft.ops.matmul(x + 2**-10, torch.eye(16, device=place), out=torch.empty_like(x))
    assert torch.equal(out, x + 2**-10)


def test_a_program_follows_it_call_by_call(place):
    def block(x, w, v):
        q = weft.ops.matmul(x, w)
        return q, weft.ops.attention(q, x, v)

    x, w, v = (integers(place, *shape) for shape in [(1, 2, 5, 32), (32, 32), (1, 2, 5, 32)])
    program = weft.program(block)
    for is_on in (True, False, True):
        with torch.autocast(place, torch.bfloat16, enabled=is_on):
            ours, theirs = program(x, w, v), block(x, w, v)
        assert ours[0].dtype == (torch.bfloat16 if is_on else torch.float32)
        torch.testing.assert_close(ours, theirs)
