"""`torch.compile(model, backend="weft")`."""

import copy
import importlib
import re
import sys
import warnings

import pytest

import weft

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("error::weft.CompileWarning")


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


@pytest.fixture
def launches(monkeypatch):
    """The parts of graphs that Weft has run."""
    kind = importlib.import_module("weft._dynamo.calls").SegmentCall
    calls, call = [], kind.__call__
    monkeypatch.setattr(kind, "__call__", lambda self, *a: calls.append(self) or call(self, *a))
    return calls


def check(model, *inputs, device="cpu", compiled=None, **options):
    """With CUDA the tensors are on the GPU; otherwise they are on the host."""
    if device == "cuda":
        model = model.cuda() if isinstance(model, nn.Module) else model
        inputs = [x.cuda() for x in inputs]
    if compiled is None:
        compiled = torch.compile(model, backend="weft", options={"device": device}, **options)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found, expected = compiled(*inputs), model(*inputs)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    return compiled, found


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 32), nn.LayerNorm(32)
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 10)

    def forward(self, ids):
        x = self.embed(ids)
        batch, length, _ = x.shape
        q, k, v = self.qkv(self.norm(x)).view(batch, length, 3, 2, 16).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(F.gelu(x + mixed.transpose(1, 2).reshape(batch, length, 32)))


def test_a_transformer_block_is_one_call_at_any_size(device, launches):
    model, compiled = Block(), None
    for shape in [(2, 9), (3, 21), (4, 5)]:
        ids = torch.randint(50, shape)
        compiled, _ = check(model, ids, device=device, compiled=compiled, dynamic=True)
    assert len(launches) == 3
    assert len(set(launches)) == 1


@pytest.mark.parametrize("batch", [1, 2])
def test_attention_between_layers_stays_in_16_bits(batch, launches):
    def model(x, w):
        q, k, v = ((x @ part).view(batch, 64, 2, 32).transpose(1, 2) for part in w)
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    x, w = torch.randn(batch, 64, 64).bfloat16(), (torch.randn(3, 64, 64) / 8).bfloat16()
    found = torch.compile(model, backend="weft", options={"device": "cpu"})(x, w)
    torch.testing.assert_close(found, model(x, w), rtol=2**-6, atol=2**-6)
    report = launches[0]._kernel.report("sm_90a", variant="fastest")
    assert re.search(r"test_torch_compile.py:\d+: product: wgmma.f32.bf16", report)
    assert "product: fma" not in report


def test_a_graph_that_makes_tensors_on_a_gpu_is_compiled_whole():
    export = importlib.import_module("weft._dynamo.exporting").export
    segments = importlib.import_module("weft._dynamo.segments")

    def hide(x):
        hidden = torch.scalar_tensor(-torch.inf, device=x.device)
        return torch.where(torch.arange(8, device=x.device) < 3, x, hidden)

    with torch._subclasses.FakeTensorMode():
        graph = torch.fx.experimental.proxy_tensor.make_fx(hide)(
            torch.empty(8, device="cuda")
        ).graph
        ops = [node for node in graph.nodes if node.op == "call_function"]
        _, names = export(segments.Segment(ops, ops[-1:]).graph, "sm_80")
    assert len(names) == 2


def test_a_convolutional_network_keeps_channels_last(device, launches):
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    x = torch.randn(2, 3, 10, 12).contiguous(memory_format=torch.channels_last)
    _, found = check(nn.Sequential(*layers).eval(), x, device=device)
    assert found.is_contiguous(memory_format=torch.channels_last)
    assert len(launches) == 1


def test_a_language_model_of_transformers(launches):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 64}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2)
    model = transformers.LlamaForCausalLM(config).eval()
    check(lambda ids: model(ids, use_cache=False).logits, torch.randint(64, (2, 7)))
    assert launches


def test_types_views_and_special_values(quick_device):
    def model(pixels, mask, x):
        scaled = torch.where(mask, pixels / 255, x[::2].reciprocal())
        return scaled.T, pixels + 100, scaled > 0.5, x[1:], scaled.to(torch.bfloat16).sum()

    pixels, x = torch.randint(256, (3, 4), dtype=torch.uint8), torch.zeros(6, 1).expand(6, 4)
    check(model, pixels, pixels % 2 == 0, x, device=quick_device)


def test_an_argument_that_is_changed_in_place():
    def step(cache, x):
        cache[1] = x * 2
        return cache.sum(0)

    cache, x = torch.ones(3, 4), torch.arange(4.0)
    found = torch.compile(step, backend="weft", options={"device": "cpu"})(cache, x)
    torch.testing.assert_close(cache[1], x * 2)
    torch.testing.assert_close(found, x * 2 + 2)


def test_what_weft_lacks_runs_in_pytorch_with_one_warning(quick_device, launches):
    def model(x):
        y = torch.lgamma(x.exp()) + torch.lgamma(x.abs() + 1)
        return torch.fft.rfft(y * 2).real.relu(), y

    with pytest.warns(weft.CompileWarning) as caught:
        check(model, torch.randn(3, 8), device=quick_device)
    (message,) = (str(w.message) for w in caught if w.category is weft.CompileWarning)
    assert message.count("aten.lgamma (") == 1
    assert "aten._fft_r2c" in message
    assert len(launches) == 3


def test_an_op_that_crashes_torch_mlir():
    with pytest.warns(weft.CompileWarning, match="aten.max_pool3d_with_indices"):
        check(lambda x: F.max_pool3d(x + 1, 2), torch.randint(9, (1, 4, 4, 4)))


def test_an_op_that_only_the_last_passes_refuse():
    with pytest.warns(weft.CompileWarning, match="math.atan"):
        compiled, _ = check(lambda x: x.T.atan().sum(1), torch.rand(3, 4).double(), dynamic=True)
    check(lambda x: x.T.atan().sum(1), torch.rand(5, 6).double(), compiled=compiled)


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_own_transformer_layers(norm_first, launches):
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, norm_first=norm_first).eval()

    def model(x, padding):
        y = layer(x, src_key_padding_mask=padding)
        return layer.self_attn(y, y, y, attn_mask=torch.ones(5, 5, dtype=torch.bool).triu(1))

    check(model, torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]]))
    assert launches


def test_random_numbers_are_pytorchs():
    def model(x):
        return torch.rand_like(x.exp()) * 2 + torch.randn(4)

    x = torch.zeros(4)
    compiled = torch.compile(model, backend="weft", options={"device": "cpu"})
    with pytest.warns(weft.CompileWarning, match="aten.rand"):
        compiled(x)
    torch.manual_seed(1)
    found = compiled(x)
    torch.manual_seed(1)
    torch.testing.assert_close(found, model(x))


def test_gradients_are_right(launches):
    model, ids = Block(), torch.randint(50, (2, 9))
    reference = copy.deepcopy(model)
    torch.compile(model, backend="weft", options={"device": "cpu"})(ids).square().sum().backward()
    reference(ids).square().sum().backward()
    for found, expected in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(found.grad, expected.grad, rtol=1e-4, atol=1e-4)
    assert launches


def test_a_warm_start_needs_no_torch_mlir(monkeypatch, launches):
    def model(x):
        return torch.lgamma(x + 3).tanh()

    with warnings.catch_warnings(action="ignore"):
        check(model, torch.rand(5))
        torch._dynamo.reset()
        monkeypatch.setitem(sys.modules, "torch_mlir", None)
        check(model, torch.rand(5))
    assert len(launches) == 4
    with pytest.raises(Exception, match="needs torch-mlir for a graph that is not in the cache"):
        check(lambda x: x.cos() * 17, torch.rand(5))


def test_a_bad_token_is_an_error():
    compiled = torch.compile(nn.Embedding(5, 4), backend="weft", options={"device": "cpu"})
    with torch.no_grad(), pytest.raises(Exception, match="index must be smaller"):
        compiled(torch.tensor([1, 5]))


def test_an_unknown_option():
    with pytest.raises(Exception, match="has no option 'target'; it takes 'device'"):
        torch.compile(torch.sin, backend="weft", options={"target": "sm_80"})(torch.ones(2))
