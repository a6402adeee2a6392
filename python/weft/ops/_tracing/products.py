"""`matmul` and `grouped_matmul` in a program."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._dtypes import DType, f32, i32
from ..._programs import sizes
from ..._programs.conditions import get_scope, require, require_shape
from ..._programs.operations import Host, Operation, check_operand
from ..._programs.sizes import Extent
from ..._programs.values import TracedArray, TracedWeight
from ..._weights.in_kernels import make_kernel
from ..._weights.packed_weight import PackedWeight
from ..._weights.parts import FRAGMENT
from .. import _matmul_checks as checks
from .. import _matmul_kernels as kernels
from .. import _matmul_slots as slots
from .._matmul_checks import GROUPED
from .._matmul_method import Method, choose_method, has_gaps
from .._matmul_rounding import Rounding, check_activations, round_rows
from .._matmul_sums import Care
from .._matmul_tiles import ProductTile
from .autocast import autocast
from .exporting import choose_matrices
from .fused_kernels import Epilogue, fused_matmul
from .operands import add, as_array, as_matrices, as_optional_array, make_result, peek_shapes

Weight = TracedArray | TracedWeight


def choose_tile(
    host: Host, method: Method, rows: Extent, b: Weight, count: Extent = 1
) -> Iterator[ProductTile]:
    """`count` is that of the experts, or else of the batch."""
    extents = [count_depth(b), b.shape[-1]]
    if host.is_general:
        # Any tile is right for any weight, and a model's weights are those of its example.
        extents = [get_scope().peek(extent) or extent for extent in extents]
    tiles = method.chooser.tiles
    choice = method.chooser.choose(rows, extents[0], extents[1], count, sizes.SM_COUNT)
    return (tiles[number] for number in host.choose(choice, len(tiles)))


def find_method(
    host: Host, b: Weight, element: DType, activations: DType | None, **kind: Any
) -> Method:
    weight = b if isinstance(b, TracedWeight) else None
    return choose_method(weight, element, activations, host.target, is_open=host.is_general, **kind)


def count_depth(b: Weight) -> Extent:
    """The rows that it stores."""
    depth: Extent = b._depth if isinstance(b, TracedWeight) else b.shape[-2]
    return depth


def choose_masking(host: Host, b: Weight, tile: ProductTile, care: Care) -> Iterator[Care]:
    """As `bind_kernel`, a product masks only if the tile leaves padding."""
    if care is not Care.MASK or (isinstance(b, TracedWeight) and has_gaps(b)):
        yield Care.NONE if tile.scales_sums else care
        return
    for pads in host.choose(count_depth(b) % tile.depth != 0, 2, general=1):
        yield Care.MASK if pads else Care.NONE


def bind_weight(function: Any, b: Weight) -> tuple[Any, Sequence[Any], TracedArray | None]:
    """The kernel, what it takes for `weight`, and the permutation."""
    if isinstance(b, TracedWeight):
        return make_kernel(function, b.encoding, b.constant), b._arguments, b._permutation
    return make_kernel(function, None, False), [b], None


def round_activations(
    host: Host, a: TracedArray, rounding: Rounding | None
) -> tuple[TracedArray, TracedArray | None]:
    """As `apply_rounding`."""
    if rounding is None:
        return a, None
    *leading, k = a.shape
    if rounding.stored is rounding.dtype:
        k = sizes.ceil_divide(k, FRAGMENT) * FRAGMENT
    rounded, scales = host.allocate((*leading, k), rounding.stored), host.allocate(leading, f32)
    host.launch(round_rows, a, rounded, scales, rounding=rounding)
    return rounded, scales


class Pointwise(NamedTuple):
    """Work that a product does on its sums."""

    epilogue: Epilogue
    # What the epilogue knows as `second`, `x` and `y`.
    second: "Extent | None"
    others: tuple[Any, Any]


@dataclass(eq=False)
class SplitNorm:
    """An RMS norm that the products on both sides of it compute."""

    first: "Product"
    gains: TracedArray
    eps: Any
    scaled: TracedArray

    def count_columns(self, host: Host) -> int:
        """Of the first product's result, for each of a row's squares."""
        return math.gcd(*(tile.columns for tile in self.first.find_method(host).chooser.tiles))

    def find_squares(self, host: Host, rows: TracedArray) -> TracedArray:
        """Those of some whole rows of `scaled`."""
        *leading, width = self.scaled.shape
        parts = sizes.ceil_divide(width, self.count_columns(host))
        squares, _ = host.reuse(["squares", self.scaled.storage.number], (*leading, parts), f32)
        whole, origin, (*axes, last) = rows.window
        window = type(rows.window)(
            (*whole[:-1], parts), origin, (*axes, last._replace(extent=parts))
        )
        return TracedArray(squares.storage, window)


@dataclass(eq=False)
class Product(Operation):
    a: TracedArray
    b: Weight
    bias: TracedArray | None
    activations: DType | None
    # With `pointwise`, the result of that.
    out: TracedArray
    pointwise: Pointwise | None = None
    # The norm whose result is `a`, and that of `out`.
    norm_before: SplitNorm | None = None
    norm_after: SplitNorm | None = None

    def list_written(self) -> list[TracedArray | None]:
        return [self.out, self.norm_after.scaled if self.norm_after else None]

    def list_used(self) -> list[Any]:
        after = [self.norm_after.gains, self.norm_after.scaled] if self.norm_after else []
        return [self.a, self.b, self.bias, self.out, self.pointwise, *after]

    def find_method(self, host: Host) -> Method:
        is_paired = bool(self.pointwise and self.pointwise.second is not None)
        kind = {"is_paired": is_paired, "rank": self.a.ndim}
        return find_method(host, self.b, self.a.dtype, self.activations, **kind)

    def lower(self, host: Host) -> None:
        rounding, care, _ = method = self.find_method(host)
        rows, depth = math.prod(self.a.shape[:-1]), count_depth(self.b)
        a, row_scales = round_activations(host, self.a, rounding)
        is_fused = self.pointwise or self.norm_before
        kernel, parts, order = bind_weight(fused_matmul if is_fused else kernels.matmul, self.b)
        masks = care in (Care.MASK, Care.WIDEN)
        needs_gaps = isinstance(self.b, TracedWeight) and has_gaps(self.b) and masks
        if order is not None and a.ndim == 2 and not needs_gaps and not self.norm_before:
            permuted = host.allocate((rows, depth), a.dtype)
            host.launch(kernels.permute_columns, a, order, permuted)
            a, order = permuted, None
        operands = (a, *parts, order, row_scales, self.bias)
        rest = self._list_fused_operands(host) if is_fused else {"out": self.out}
        *batch, height = a.shape[:-1]
        for tile in choose_tile(host, method, height, self.b, math.prod(batch)):
            for taken in choose_masking(host, self.b, tile, care):
                for options in self._choose_alignment(host) if is_fused else [{}]:
                    host.launch(kernel, *operands, **rest, **options, tile=tile, care=taken)

    def _choose_alignment(self, host: Host) -> Iterator[dict[str, bool]]:
        second = self.pointwise.second if self.pointwise else None
        for is_ragged in host.choose(
            (0 if second is None else second) % FRAGMENT != 0, 2, general=1
        ):
            yield {"is_aligned": not is_ragged}

    def _list_fused_operands(self, host: Host) -> dict[str, Any]:
        epilogue, second, (x, y) = self.pointwise or (None, None, (None, None))
        before, after = self.norm_before, self.norm_after
        scaled = after.scaled.merge_axes(after.scaled.ndim - 1) if after else None
        return {
            "depth": count_depth(self.b),
            "columns": self.b.shape[-1],
            "squares_of_a": before and before.find_squares(host, self.a),
            "eps": before and before.eps,
            "second": second,
            "x": x,
            "y": y,
            "gains": after and after.gains,
            "out": self.out,
            "scaled": scaled,
            "squares": None
            if after is None or scaled is None
            else after.find_squares(host, scaled),
            "epilogue": epilogue,
            "square_columns": after.count_columns(host) if after else 0,
        }


def _needs_table(experts: Extent, rows: Extent) -> Extent:
    return sizes.all_of(experts > slots._FEW_EXPERTS, rows <= slots._MOST_I32)


def choose_slots(host: Host, ends: TracedArray, rows: Extent, height: int) -> Iterator[TracedArray]:
    """`ends`, or in its place a table of the experts' tiles."""
    (experts,) = ends.shape
    for is_listed in host.choose(_needs_table(experts, rows), 2, general=0):
        if not is_listed:
            yield ends
            continue
        count = rows // height + sizes.minimum(experts, rows) + 1
        table, is_new = host.reuse(["slots", ends, rows, height], (count, 3), i32)
        if is_new:
            host.launch(slots.list_slots, ends, table, rows, height)
        yield table


@dataclass(eq=False)
class GroupedProduct(Operation):
    a: TracedArray
    b: Weight
    ends: TracedArray
    bias: TracedArray | None
    activations: DType | None
    out: TracedArray

    def list_written(self) -> list[TracedArray]:
        return [self.out]

    def lower(self, host: Host) -> None:
        method = find_method(host, self.b, self.a.dtype, self.activations, is_grouped=True)
        rounding, care, _ = method
        a, row_scales = round_activations(host, self.a, rounding)
        kernel, parts, order = bind_weight(kernels.grouped_matmul, self.b)
        for tile in choose_tile(host, method, a.shape[0], self.b, self.b.shape[0]):
            for ends in choose_slots(host, self.ends, a.shape[0], tile.rows):
                for taken in choose_masking(host, self.b, tile, care):
                    operands = (a, *parts, order, row_scales, ends, self.bias, self.out)
                    host.launch(kernel, *operands, tile=tile, care=taken)


def _rebuild_weight(model: PackedWeight, parts: Sequence[Any], given: dict[str, Any]) -> Weight:
    """Any weight of the model's kind. Where its parts don't show its shape, the others do."""
    arrays: list[Any] = [*parts, given.get("permutation")]
    order = given.get("permutation")
    k = given["a"].shape[-1] if order is None else model.shape[-2]
    shape = (*parts[0].shape[:-2], k, given["out"].shape[-1])
    weight = TracedWeight(model, dict(zip(model._names, arrays, strict=False)), shape)
    if order is not None:
        weight._depth = order.shape[-1]
    return weight


def lower_exported_product(
    model: PackedWeight | None, activations: DType | None, host: Host, given: dict[str, Any]
) -> None:
    """`given` has `a`, and then the weight's parts or the plain `b`."""
    a, *parts = list(given.values())[: 1 + (len(model._arguments) if model else 1)]
    b = _rebuild_weight(model, parts, given) if model else parts[0]
    if "permutation" not in given:
        require(a.shape[-1] == b.shape[-2], "b needs a row for each column of a")
    if (ends := given.get("ends")) is not None:
        require_shape(ends.shape, b.shape[:1], "'ends' has shape {}; expected {}")
        GroupedProduct(a, b, ends, given.get("bias"), activations, given["out"]).lower(host)
        return
    for rows, out in choose_matrices(host, a, given["out"], b.shape[-1]):
        Product(rows, b, given.get("bias"), activations, out).lower(host)


def as_weight(caller: str, name: str, value: object) -> Weight:
    found = check_operand(caller, name, value)
    return found if isinstance(found, TracedWeight) else as_array(caller, name, found)


def _check(
    caller: str, arrays: dict[str, Any], out_dtype: object, activations: object, out: object
) -> tuple[DType | None, TracedArray]:
    """Gives the type that activations are rounded to, and the result."""
    a, b, ends, bias = arrays.values()
    checks.check_ranks(
        caller, **{n: None if x is None else len(x.shape) for n, x in arrays.items()}
    )
    if shapes := peek_shapes(arrays):
        checks.result_shape(
            caller, shapes["a"], shapes["b"], shapes.get("ends"), shapes.get("bias")
        )
    is_packed = isinstance(b, TracedWeight)
    types = [None if x is None or isinstance(x, TracedWeight) else x.dtype for x in (b, ends, bias)]
    dtype = checks.result_dtype(caller, a.dtype, types[0], types[1], types[2], out_dtype)
    # Rounding and act-order hide these from the kernel.
    require(a.shape[-1] == b.shape[-2], f"{caller}: b needs a row for each column of a")
    if ends is not None:
        require_shape(ends.shape, b.shape[:1], f"{caller}: 'ends' has shape {{}}; expected {{}}")
    result = make_result(caller, (*a.shape[:-1], b.shape[-1]), dtype, out)
    return check_activations(caller, activations, is_packed), result


def trace_matmul(
    a: object,
    b: object,
    *,
    bias: object = None,
    out_dtype: object = None,
    activations: object = None,
    out: object = None,
) -> TracedArray:
    caller = "matmul"
    a, b = autocast((a, b), out, out_dtype)
    left, right = as_array(caller, "a", a), as_weight(caller, "b", b)
    offsets = as_optional_array(caller, "bias", bias)
    arrays = {"a": left, "b": right, "ends": None, "bias": offsets}
    rounded, result = _check(caller, arrays, out_dtype, activations, out)
    rows, target = as_matrices(left, result)
    add(Product(rows, right, offsets, rounded, target))
    return result


def trace_grouped_matmul(
    a: object,
    b: object,
    ends: object,
    *,
    bias: object = None,
    out_dtype: object = None,
    activations: object = None,
    out: object = None,
) -> TracedArray:
    a, b = autocast((a, b), out, out_dtype)
    left, right = as_array(GROUPED, "a", a), as_weight(GROUPED, "b", b)
    limits, offsets = as_array(GROUPED, "ends", ends), as_optional_array(GROUPED, "bias", bias)
    arrays = {"a": left, "b": right, "ends": limits, "bias": offsets}
    rounded, result = _check(GROUPED, arrays, out_dtype, activations, out)
    add(GroupedProduct(left, right, limits, offsets, rounded, result))
    return result
