"""Whatever PyTorch records of a call, for gradients or as a program, is right or is refused."""

import numpy as np
import pytest
from kernels import copy

import weft
from weft import ops

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")

MATRIX, VECTOR, HEADS = (16, 16), (16,), (1, 1, 2, 16)
# Each operator, and the shapes of its operands of floats.
CALLS = {
    "fma": (lambda a, c, **more: ops.fma(a, 2.0, c, **more), {"a": MATRIX, "c": VECTOR}),
    "softmax": (ops.softmax, {"x": MATRIX}),
    "rms_norm": (ops.rms_norm, {"x": MATRIX, "weight": VECTOR}),
    "matmul": (ops.matmul, {"a": MATRIX, "b": MATRIX, "bias": VECTOR}),
    "grouped": (
        lambda a, b, **more: ops.grouped_matmul(a, b, np.int32([16]), **more),
        {"a": MATRIX, "b": (1, *MATRIX)},
    ),
    "attention": (ops.attention, {"q": HEADS, "k": HEADS, "v": HEADS}),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def place(request):
    return request.param


def operands(name, place="cpu", seed=0):
    random = torch.Generator().manual_seed(seed)
    return {n: torch.randn(s, generator=random).to(place) for n, s in CALLS[name][1].items()}


@pytest.mark.parametrize("name", CALLS)
def test_a_numpy_operand_never_drops_a_gradient(name):
    call, tensors = CALLS[name][0], operands(name)
    expected = call(**tensors, device="cpu")
    arrays = {n: tensor.numpy() for n, tensor in tensors.items()}
    arrays["out"] = np.empty_like(expected.numpy())
    for trained, tensor in tensors.items():
        mixed = arrays | {trained: tensor.clone().requires_grad_()}
        with pytest.raises(TypeError, match=r"'out' is a ndarray.*no_grad"):
            call(**mixed, device="cpu")
        with torch.no_grad():
            np.testing.assert_array_equal(call(**mixed, device="cpu"), expected.numpy())


def test_a_gradient_that_does_not_exist_is_refused(place):
    a = torch.ones(MATRIX, device=place)
    parts = weft.quantize(a, bits=4, group_size=16).tensors()
    parts["scales"].requires_grad_()
    weight = weft.PackedWeight.from_tensors(parts)
    for result in (
        ops.matmul(a, weight, device=place),
        ops.grouped_matmul(a.clone().requires_grad_(), a[None], np.int32([16]), device=place),
    ):
        torch.testing.assert_close(result, 16 * a)
        with pytest.raises(NotImplementedError, match="no gradient"):
            result.sum().backward()
    with pytest.raises(TypeError, match="'a' is a ndarray"):
        ops.matmul(np.ones(MATRIX, np.float32), weight, device=place)
    with pytest.raises(TypeError, match="'eps' must be a number"):
        ops.rms_norm(a.requires_grad_(), a[0], a[0, 0], device=place)


class Subclass(torch.Tensor):
    pass


def test_autograd_notices_every_write(place):
    x = torch.ones(MATRIX, device=place)
    writes = [
        lambda out: copy(x, out, device=place),
        lambda out: copy(x, out.as_subclass(Subclass), device=place),
        lambda out: copy(
            x.to(torch.uint8)[:1],
            weft.PackedArray(out.view(torch.uint8)[0, :16], (1, 16), weft.u8),
            device=place,
        ),
        lambda out: ops.softmax(x[None], out=out[None], device=place),
        lambda out: ops.fma(x, 2.0, 1.0, out=out, device=place),
    ]
    if place == "cpu":
        writes.append(lambda out: ops.softmax(x.numpy(), out=out, device=place))
    for write in writes:
        saved = x.clone()
        loss = (x.clone().requires_grad_() * saved).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    assert x._version == 0
    with torch.inference_mode():
        out = torch.zeros_like(x)
    copy(x, out, device=place)
    assert torch.equal(out, x)


@pytest.mark.parametrize("name", CALLS)
def test_a_traced_operator_runs_again(name, place):
    call, shapes = CALLS[name]

    def model(*tensors):
        return call(**dict(zip(shapes, tensors, strict=True)), device=place)

    first, second = (tuple(operands(name, place, seed).values()) for seed in (0, 1))
    traced = torch.jit.trace(model, first, check_trace=False)
    assert torch.equal(traced(*second), model(*second))


def test_a_traced_kernel_is_refused(place):
    from torch.fx.experimental.proxy_tensor import make_fx

    def model(x):
        out = torch.empty_like(x)
        copy(x, out, device=place)
        return out

    x = torch.ones(MATRIX, device=place)
    for trace in (lambda: torch.jit.trace(model, x), lambda: make_fx(model)(x)):
        with pytest.raises(RuntimeError, match=r"'copy'.* tracing.*custom_op"):
            trace()
    assert torch.equal(model(x), x)
    graph = make_fx(lambda x: ops.softmax(x, device=place))(x.tril())
    assert torch.equal(graph(x), x / 16)


@pytest.mark.parametrize("name", CALLS)
def test_tangents_are_refused(name):
    call, tensors = CALLS[name][0], operands(name)
    expected = call(**tensors, device="cpu")
    with forward_ad.dual_level():
        assert torch.equal(call(**tensors, device="cpu"), expected)
        for moving, tensor in tensors.items():
            dual = forward_ad.make_dual(tensor, torch.ones_like(tensor))
            with pytest.raises(NotImplementedError, match="forward-mode"):
                call(**tensors | {moving: dual}, device="cpu")


def test_tangents_are_refused_by_the_custom_ops():
    import weft.ops.torch  # noqa: F401

    x = torch.ones(2, 2)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda x: torch.ops.weft.softmax(x, "cpu"), (x,), (x,))


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_a_view_with_no_memory_is_refused(place):
    x, out = torch.ones(3, 4, 4, device=place), torch.zeros(4, 4, device=place)
    copy(x[1], out, device=place)
    message = "argument 'x': it has no memory"
    with pytest.raises(ValueError, match=message):
        torch.func.functionalize(lambda x: copy(x[1], out, device=place))(x)
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(3, 4, 4)[1]
    views = [fake, x[1], x[1].as_subclass(Subclass)]
    x.untyped_storage().resize_(0)
    for view in views:
        with pytest.raises(ValueError, match=message):
            copy(view, out, device=place)


def test_the_gradients_of_fma_are_rounded_once(place):
    for dtype, count in [(torch.float16, 70000), (torch.bfloat16, 257)]:
        b, c = (torch.ones(1, device=place, requires_grad=True) for _ in range(2))
        x = torch.ones(count, dtype=dtype, device=place)
        ops.fma(x, b, c, device=place).float().sum().backward()
        assert b.grad.item() == c.grad.item() == count


@pytest.mark.parametrize(
    ("a_type", "b_type", "value", "gradient"),
    [
        (torch.float16, torch.float16, 2**-10, 2**17),
        (torch.float8_e4m3fn, torch.float8_e4m3fn, 64, 2**-12),
        (torch.float8_e4m3fn, torch.float8_e5m2, 64, 2**-12),
    ],
    ids=str,
)
def test_a_products_gradient_need_not_fit_its_operands(a_type, b_type, value, gradient, place):
    a, b = (
        torch.full((2, 2), value, device=place).to(t).requires_grad_() for t in (a_type, b_type)
    )
    result = ops.matmul(a, b, out_dtype=torch.float32, device=place)
    for found in torch.autograd.grad(result, (a, b), torch.full_like(result, gradient)):
        assert (found.float() == 2 * value * gradient).all()


def test_a_narrow_bias_sums_a_wide_gradient(place):
    a, bias = torch.ones(2, 2, device=place), torch.ones(2, device=place).half().requires_grad_()
    gradient = torch.tensor([[1e5] * 2, [3 - 1e5] * 2], device=place)
    ops.matmul(a, a, bias=bias, device=place).backward(gradient)
    assert bias.grad.tolist() == [3, 3]
