"""fma, softmax, rms_norm, attention and the autotuner on PyTorch's tensors."""

import pytest

import weft

torch = pytest.importorskip("torch")
functional = torch.nn.functional
PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def normal(*shape, place):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(place)


def device_for(place):
    """Host tensors stay off Vulkan, which would only add compilations."""
    return "cpu" if place == "cpu" else None


@pytest.mark.parametrize("place", PLACES)
def test_gradients_of_the_row_operators(place):
    x, weight = (normal(*shape, place=place).requires_grad_() for shape in [(2, 3, 9), (9,)])
    device, gradient = device_for(place), normal(3, 2, 9, place=place).transpose(0, 1) + 1
    ours = weft.ops.softmax(weft.ops.rms_norm(x, weight, 0.25, device=device), device=device)
    theirs = functional.rms_norm(x, (9,), weight, 0.25).softmax(-1)
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(result, (x, weight), gradient) for result in (ours, theirs))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("place", PLACES)
def test_gradients_of_fma(place):
    a, b = (normal(*shape, place=place).requires_grad_() for shape in [(4, 1), (2, 1, 5)])
    device, gradient = device_for(place), normal(2, 4, 5, place=place)
    ours = weft.ops.fma(0.5, weft.ops.fma(a, b, 3, device=device), a, device=device)
    theirs = 0.5 * (a * b + 3) + a
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(x, (a, b), gradient) for x in (ours, theirs)))


@pytest.mark.parametrize("place", PLACES)
def test_torch_compile(place):
    device = device_for(place)

    # Inductor needs a C++ compiler for host tensors.
    @torch.compile(fullgraph=True, backend="inductor" if place == "cuda" else "aot_eager")
    def layer(x, weight, lengths, out):
        q = weft.ops.rms_norm(x, weight, device=device).transpose(1, 2)
        mixed = weft.ops.attention(q, q, q, causal=True, kv_lengths=lengths, device=device)
        weft.ops.softmax(mixed, out=out, device=device)
        return weft.ops.fma(mixed, 1.5, out, device=device)

    for length in (6, 9):
        x, weight = normal(1, length, 2, 16, place=place), normal(16, place=place)
        out = x.new_empty(1, 2, length, 16)
        result = layer(x, weight, torch.tensor([length], device=place, dtype=torch.int32), out)
        q = functional.rms_norm(x, (16,), weight, 1e-6).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(q, q, q, is_causal=True)
        torch.testing.assert_close(out, mixed.softmax(-1))
        torch.testing.assert_close(result, mixed * 1.5 + out)


@weft.kernel(in_place={"out": "x"})
def double(x, out, *, BLOCK):
    for i in weft.tiles(x.shape[0], BLOCK):
        out.store(i, 2 * x.load(i, BLOCK))


@pytest.mark.parametrize("place", PLACES)
def test_tuning_in_place_on_a_view(place, tmp_path):
    whole = torch.ones(600, device=place)
    tuned = weft.autotune({"BLOCK": [64, 256]}, folder=tmp_path)(double)
    tuned(whole[::2], whole[::2], device=device_for(place))
    assert whole.tolist() == [2, 1] * 300


@pytest.mark.cuda
def test_warm_operators_run_in_a_graph():
    x, weight = normal(1, 2, 200, 64, place="cuda").half(), normal(64, place="cuda")

    def layer():
        q = weft.ops.rms_norm(x, weight)
        return weft.ops.softmax(weft.ops.attention(q, x, x, causal=True))

    layer()
    graph = torch.cuda.CUDAGraph()
    # Capturing fails if anything synchronizes.
    with torch.cuda.graph(graph):
        result = layer()
    x.neg_().add_(1)
    graph.replay()
    assert torch.equal(result, layer())
