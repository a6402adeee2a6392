"""`moe` in a program."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..._dtypes import DType, i32
from ..._programs.compiled import CompiledProgram
from ..._programs.conditions import require, require_shape
from ..._programs.operations import Host, Operation
from ..._programs.program import Program
from ..._programs.values import TracedArray, TracedWeight
from ..._weights.parts import FRAGMENT
from .. import _moe_checks as checks
from .. import _moe_kernels as kernels
from .._moe_checks import CALLER, FORMS, NAMES
from .._moe_launch import choose_span, list_counts
from . import products
from .autocast import autocast
from .operands import add, as_array, make_result, peek_shapes


@dataclass(eq=False)
class Mixture(Operation):
    # By the names of the operator's arguments.
    arrays: dict[str, Any]
    gate: kernels.Gate
    activations: DType | None

    def list_written(self) -> list[TracedArray]:
        return [self.arrays["out"]]

    def lower(self, host: Host) -> None:
        x, gate_up, down, ids, factors, gate_up_bias, down_bias, out = map(self.arrays.get, NAMES)
        assert x is not None and gate_up is not None and down is not None and ids is not None
        (rows, top_k), (experts, width, columns) = ids.shape, down.shape
        choices, counts = rows * top_k, list_counts(host.target)
        ends, sources = host.allocate([experts], i32), host.allocate([choices], i32)
        places = host.allocate(ids.shape, i32)
        for number in host.choose(rows > 2 * counts[0] if counts[1:] else 0, len(counts)):
            host.launch(kernels.route, ids, ends, sources, places, count=counts[number])

        method = products.find_method(
            host, gate_up, x.dtype, self.activations, is_grouped=True, is_paired=True
        )
        left, scales = products.round_activations(host, x, method.rounding)
        kernel, parts, order = products.bind_weight(kernels.gate_experts, gate_up)
        hidden = host.allocate((choices, width), x.dtype)
        for tile in products.choose_tile(host, method, choices, gate_up, experts):
            for slots in products.choose_slots(host, ends, choices, tile.rows):
                operands = (left, *parts, order, scales, slots, sources, gate_up_bias, hidden)
                for care in products.choose_masking(host, gate_up, tile, method.care):
                    for is_ragged in host.choose(width % FRAGMENT != 0, 2, general=1):
                        options = {"alignment": 1 if is_ragged else FRAGMENT, "care": care}
                        host.launch(kernel, *operands, tile=tile, gate=self.gate, **options)

        unweighted = host.allocate((choices, columns), x.dtype)
        products.GroupedProduct(hidden, down, ends, down_bias, self.activations, unweighted).lower(
            host
        )
        host.launch(
            kernels.combine, unweighted, places, factors, out, span=choose_span(host.target)
        )


def trace_moe(
    x: object,
    gate_up: object,
    down: object,
    expert_ids: object,
    expert_weights: object,
    *,
    gate: object = None,
    gate_up_bias: object = None,
    down_bias: object = None,
    activations: object = None,
    out: object = None,
) -> TracedArray:
    x, gate_up, down = autocast((x, gate_up, down), out)
    given = (x, gate_up, down, expert_ids, expert_weights, gate_up_bias, down_bias)
    arrays: dict[str, Any] = {
        name: (products.as_weight if name in ("gate_up", "down") else as_array)(CALLER, name, value)
        for name, value in zip(NAMES, given, strict=False)
        if value is not None or name in checks.REQUIRED
    }
    checks.check_ranks({name: len(array.shape) for name, array in arrays.items()})
    types = {name: None if isinstance(a, TracedWeight) else a.dtype for name, a in arrays.items()}
    rounded = checks.check_types(types, activations)
    if shapes := peek_shapes(arrays):
        checks.result_shape(shapes)
    (rows, k), (experts, h, n) = arrays["x"].shape, arrays["down"].shape
    top_k = arrays["expert_ids"].shape[1]
    extents = {"rows": rows, "K": k, "E": experts, "H": h, "2 * H": 2 * h, "N": n, "top_k": top_k}
    for name, array in arrays.items():
        message = f"{CALLER}: argument '{name}' has shape {{}}; expected {{}}"
        require_shape(array.shape, [extents[dim] for dim in FORMS[name]], message)
    require(rows * top_k < 2**31, f"{CALLER}: the rows make 2^31 choices or more")
    result = make_result(CALLER, (rows, n), arrays["x"].dtype, out)
    add(Mixture(arrays | {"out": result}, checks.check_gate(gate), rounded))
    return result


def export_moe(operands: Iterable[Any], gate: kernels.Gate, activations: object) -> CompiledProgram:
    """`operands` are arrays' types, packed weights or None, in the order of `NAMES`."""

    def moe(
        x: Any,
        gate_up: Any,
        down: Any,
        expert_ids: Any,
        expert_weights: Any,
        gate_up_bias: Any,
        down_bias: Any,
    ) -> TracedArray:
        biases = {"gate_up_bias": gate_up_bias, "down_bias": down_bias}
        required = (x, gate_up, down, expert_ids, expert_weights)
        return trace_moe(*required, gate=gate, activations=activations, **biases)

    return Program(moe)._compile(*operands)
