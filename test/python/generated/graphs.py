"""Functions of linalg and tensor ops on matrices, with static or dynamic extents.

Elements are i32, which wraps alike in any order, or f32 with sums that are checked to a tolerance.
"""

import random
from dataclasses import dataclass

import numpy as np

import weft

EXTENTS = (1, 2, 6, 16, 20, 35, 64)
MAX_EXTENT = 150
# A large score would magnify its own rounding.
MAX_SCORE = 20
# Of attention's queries and keys.
LENGTHS = (20, 65, 129, 150)
EACH = "affine_map<(i, j) -> (i, j)>"
# With NumPy's function, the names for f32 and for i32.
BINARY = [
    (np.add, "addf", "addi"),
    (np.subtract, "subf", "subi"),
    (np.maximum, "maximumf", "maxsi"),
]
COMPARISONS = [
    ("slt", np.less),
    ("sle", np.less_equal),
    ("sgt", np.greater),
    ("sge", np.greater_equal),
]


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    array: np.ndarray

    @property
    def element(self) -> str:
        return self.type[-4:-1]


class Writer(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.is_static, self.is_float = self.random() < 0.5, self.random() < 0.5
        self.element = "f32" if self.is_float else "i32"
        self.lines: list[str] = []
        self.arguments: list[Tensor] = []
        self.tensors = [self.argument(self.choice(EXTENTS), self.choice(EXTENTS))]

    def spell_type(self, shape: tuple[int, ...], element: str = "") -> str:
        extents = "".join(f"{n if self.is_static else '?'}x" for n in shape)
        return f"tensor<{extents}{element or self.element}>"

    def emit(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def define(self, text: str, array: np.ndarray) -> Tensor:
        """`text` has a `$` where the result's type goes."""
        type_ = self.spell_type(array.shape)
        return Tensor(self.emit(text.replace("$", type_)), type_, array)

    def argument(self, *shape: int) -> Tensor:
        numbers = np.random.default_rng(self.getrandbits(32))
        if self.is_float:
            array = np.float32(numbers.normal(size=shape) / shape[0] ** 0.25).astype(np.float64)
        else:
            array = numbers.integers(-9, 10, shape, np.int32)
        self.arguments.append(Tensor(f"%a{len(self.arguments)}", self.spell_type(shape), array))
        return self.arguments[-1]

    def number(self, number: int) -> str:
        return self.emit(f"arith.constant {number}{'.0' * self.is_float} : {self.element}")

    def size(self, number: int) -> str:
        """As an operand of a slice or a reshape, whose result's type must agree with it."""
        return str(number) if self.is_static else self.emit(f"arith.constant {number} : index")

    def empty(self, *dims: tuple[Tensor, int]) -> Tensor:
        """With the extents of those tensors' dimensions."""
        sizes = [
            self.emit(f"tensor.dim {x.name}, {self.size(dim)} : {x.type}")
            for x, dim in dims
            if not self.is_static
        ]
        array = np.zeros([x.array.shape[dim] for x, dim in dims])
        return self.define(f"tensor.empty({', '.join(sizes)}) : $", array)

    def filled(self, number: int, *dims: tuple[Tensor, int]) -> Tensor:
        scalar, out = self.number(number), self.empty(*dims)
        text = f"linalg.fill ins({scalar} : {self.element}) outs({out.name} : $) -> $"
        return self.define(text, out.array)

    def operand(self) -> Tensor:
        return self.choice(self.tensors[-2:] if self.random() < 0.7 else self.tensors)

    def shaped(self, *shape: int) -> Tensor:
        known = [x for x in self.tensors if x.array.shape == shape]
        return self.choice(known) if known and self.random() < 0.7 else self.argument(*shape)

    def apply(self, a: Tensor, b: Tensor, subscripts: str, body: str, array: np.ndarray) -> Tensor:
        """`body` makes `%z` from `%x` and `%y`, the elements of the two."""
        out, element = self.empty((a, 0), (a, 1)), self.element
        text = f"""linalg.generic {{
            indexing_maps = [{EACH}, affine_map<(i, j) -> ({subscripts})>, {EACH}],
            iterator_types = ["parallel", "parallel"]}}
            ins({a.name}, {b.name} : {a.type}, {b.type}) outs({out.name} : $) {{
          ^bb0(%x: {element}, %y: {b.element}, %unused: {element}):
            {body}
            linalg.yield %z : {element}
          }} -> $"""
        return self.define(text, array)

    def combine(self, a: Tensor, b: Tensor, subscripts: str, spread: np.ndarray) -> Tensor:
        function, *names = self.choice(BINARY)
        body = f"%z = arith.{names[not self.is_float]} %x, %y : {self.element}"
        return self.apply(a, b, subscripts, body, function(a.array, spread))

    def pointwise(self, a: Tensor) -> Tensor:
        if self.random() < 0.5:
            return self.combine(a, b := self.shaped(*a.array.shape), "i, j", b.array)
        return self.combine(a, b := self.shaped(*a.array.shape[::-1]), "j, i", b.array.T)

    def reduce(self, a: Tensor, axis: int, start: int, op: tuple) -> Tensor:
        function, *names = op
        out = self.filled(start, (a, 1 - axis))
        text = (
            f"linalg.reduce {{ arith.{names[not self.is_float]} }} ins({a.name} : {a.type}) "
            f"outs({out.name} : $) dimensions = [{axis}]"
        )
        return self.define(text, function.reduce(a.array, axis, a.array.dtype, initial=start))

    def reduce_and_spread(self, a: Tensor) -> Tensor:
        axis, start = self.randint(0, 1), self.randint(-2, 2)
        reduced = self.reduce(a, axis, start, self.choice(BINARY[::2]))
        return self.combine(a, reduced, "ji"[axis], np.expand_dims(reduced.array, axis))

    def product(self, a: Tensor) -> Tensor:
        k = a.array.shape[1]
        known = [x for x in self.tensors if len(x.array) == k]
        b = self.choice([*known, self.argument(k, self.choice(EXTENTS))])
        if not self.is_float and self.random() < 0.4:
            a, b = self.quantize(a), self.quantize(b)
        return self.multiply(a, b)

    def quantize(self, a: Tensor) -> Tensor:
        """Its low bytes, less a zero point for each row or for each column."""
        axis = self.randint(0, 1)
        zeros = self.argument(a.array.shape[1 - axis])
        body = """%byte = arith.trunci %x : i32 to i8
            %code = arith.extsi %byte : i8 to i32
            %z = arith.subi %code, %y : i32"""
        array = a.array.astype(np.int8) - np.expand_dims(zeros.array, axis)
        return self.apply(a, zeros, "ji"[axis], body, array)

    def multiply(self, a: Tensor, b: Tensor) -> Tensor:
        if self.random() < 0.3:
            out = self.shaped(len(a.array), b.array.shape[1])
        else:
            out = self.filled(0, (a, 0), (b, 1))
        text = (
            f"linalg.matmul ins({a.name}, {b.name} : {a.type}, {b.type}) outs({out.name} : $) -> $"
        )
        return self.define(text, a.array @ b.array + out.array.astype(a.array.dtype))

    def softmax(self, a: Tensor) -> Tensor:
        if not self.is_float or abs(a.array).max() > MAX_SCORE:
            return self.product(a)
        return self.weigh(a, self.choice([0, 1, 1]))

    def weigh(self, a: Tensor, axis: int) -> Tensor:
        """A product with its softmax, which is one op or is spelled out."""
        weights = np.exp(a.array)
        weights /= weights.sum(axis, keepdims=True)
        if self.random() < 0.3:
            out = self.empty((a, 0), (a, 1))
            text = f"linalg.softmax dimension({axis}) ins({a.name} : $) outs({out.name} : $) -> $"
            return self.product(self.define(text, weights))
        top = self.reduce(a, axis, -MAX_SCORE, BINARY[2])
        body = """%rest = arith.subf %x, %y : f32
            %z = math.exp %rest : f32"""
        a = self.apply(a, top, "ji"[axis], body, np.exp(a.array - np.expand_dims(top.array, axis)))
        total = self.reduce(a, axis, 0, BINARY[0])
        return self.product(
            self.apply(a, total, "ji"[axis], "%z = arith.divf %x, %y : f32", weights)
        )

    def hide(self, scores: Tensor) -> Tensor:
        """Scales them, and masks the keys past a diagonal. Each row keeps one."""
        rows, keys = np.indices(scores.array.shape)
        name, test = self.choice(COMPARISONS)
        # Whole tiles are skipped, so the diagonal passes near their corners.
        shift = self.choice([0, 1, 1, 2, 33])
        if test(0, 1):
            shift += not test(0, 0)
        else:
            shift = min(keys.max() - rows.max(), -shift) - (not test(0, 0))
        op, factor = self.choice([("mulf", 0.5), ("divf", 2.0)])
        body = f"""%i = linalg.index 0 : index
            %j = linalg.index 1 : index
            %shift = arith.constant {shift} : index
            %diagonal = arith.addi %i, %shift : index
            %seen = arith.cmpi {name}, %j, %diagonal : index
            %factor = arith.constant {factor} : f32
            %scaled = arith.{op} %x, %factor : f32
            %hidden = arith.constant 0xFF800000 : f32
            %z = arith.select %seen, %scaled, %hidden : f32"""
        array = np.where(test(keys, rows + shift), scores.array / 2, -np.inf)
        return self.apply(scores, scores, "i, j", body, array)

    def attention(self, a: Tensor) -> Tensor:
        if not self.is_float:
            return self.product(a)
        width = a.array.shape[1]
        queries = a if self.random() < 0.3 else self.argument(self.choice(LENGTHS), width)
        scores = self.multiply(queries, self.argument(width, self.choice(LENGTHS)))
        return scores if abs(scores.array).max() > MAX_SCORE else self.weigh(self.hide(scores), 1)

    def center(self, a: Tensor) -> Tensor:
        """Subtracts each row's mean, which it takes in f64 as PyTorch's exports do."""
        if not self.is_float:
            return self.reduce_and_spread(a)
        rows, count = a.array.shape
        sums = self.spell_type((rows,), "f64")
        zero = self.emit("arith.constant 0.0 : f64")
        out = self.emit(f"tensor.empty({'' if self.is_static else self.size(rows)}) : {sums}")
        out = self.emit(f"linalg.fill ins({zero} : f64) outs({out} : {sums}) -> {sums}")
        total = self.emit(f"""linalg.reduce ins({a.name} : {a.type}) outs({out} : {sums})
            dimensions = [1] (%x: f32, %sum: f64) {{
            %wide = arith.extf %x : f32 to f64
            %z = arith.addf %wide, %sum : f64
            linalg.yield %z : f64
          }}""")
        body = f"""%count = arith.constant {count}.0 : f64
            %mean = arith.divf %y, %count : f64
            %wide = arith.extf %x : f32 to f64
            %rest = arith.subf %wide, %mean : f64
            %z = arith.truncf %rest : f64 to f32"""
        array = a.array - a.array.mean(1, keepdims=True)
        return self.apply(a, Tensor(total, sums, a.array.sum(1)), "i", body, array)

    def sort(self, a: Tensor) -> Tensor:
        """Along one axis, or all its elements, which takes several rounds of merging."""
        x = self.flatten(a) if self.random() < 0.7 else a
        axis, element = self.randrange(x.array.ndim), self.element
        text = f"""tm_tensor.sort dimension({axis}) outs({x.name} : $) {{
          ^bb0(%x: {element}, %y: {element}):
            %first = arith.{"cmpf olt" if self.is_float else "cmpi sle"}, %x, %y : {element}
            tm_tensor.yield %first : i1
          }} -> $"""
        result = self.define(text, np.sort(x.array, axis))
        return result if x is a else self.fold(result, len(a.array))

    def transpose(self, a: Tensor) -> Tensor:
        out = self.empty((a, 1), (a, 0))
        text = (
            f"linalg.transpose ins({a.name} : {a.type}) outs({out.name} : $) permutation = [1, 0]"
        )
        return self.define(text, a.array.T)

    def window(self, a: Tensor) -> tuple[tuple[slice, ...], str]:
        """A random slice, for NumPy and for MLIR."""
        key = tuple(slice(self.randrange(n), None, self.choice([1, 1, 2])) for n in a.array.shape)
        sizes = ", ".join(map(self.size, a.array[key].shape))
        return key, f"{[part.start for part in key]} [{sizes}] {[part.step for part in key]}"

    def extract(self, a: Tensor) -> Tensor:
        key, window = self.window(a)
        return self.define(f"tensor.extract_slice {a.name}{window} : {a.type} to $", a.array[key])

    def insert(self, a: Tensor) -> Tensor:
        (key, window), array = self.window(a), a.array.copy()
        part = self.shaped(*array[key].shape)
        array[key] = part.array
        text = f"tensor.insert_slice {part.name} into {a.name}{window} : {part.type} into $"
        return self.define(text, array)

    def insert_many(self, a: Tensor) -> Tensor:
        """So many that the later ones write in place, unless what they overwrite is still read."""
        for _ in range(self.randint(4, 6)):
            a = self.insert(a)
        if self.random() < 0.5:
            self.tensors.append(a)
        return self.insert(a)

    def pad(self, a: Tensor) -> Tensor:
        low, high = ([self.randint(0, 3) for _ in range(2)] for _ in range(2))
        fill = self.randint(-2, 2)
        text = f"""tensor.pad {a.name} low{low} high{high} {{
          ^bb0(%i: index, %j: index):
            tensor.yield {self.number(fill)} : {self.element}
          }} : {a.type} to $"""
        return self.define(
            text, np.pad(a.array, list(zip(low, high, strict=True)), constant_values=fill)
        )

    def concatenate(self, a: Tensor) -> Tensor:
        axis, b = self.randint(0, 1), self.shaped(*a.array.shape)
        text = f"tensor.concat dim({axis}) {a.name}, {b.name} : ({a.type}, {b.type}) -> $"
        return self.define(text, np.concatenate([a.array, b.array], axis))

    def flatten(self, a: Tensor) -> Tensor:
        text = f"tensor.collapse_shape {a.name} [[0, 1]] : {a.type} into $"
        return self.define(text, a.array.ravel())

    def fold(self, flat: Tensor, rows: int) -> Tensor:
        sizes = f"[{self.size(rows)}, {self.size(flat.array.size // rows)}]"
        text = f"tensor.expand_shape {flat.name} [[0, 1]] output_shape {sizes} : {flat.type} into $"
        return self.define(text, flat.array.reshape(rows, -1))

    def reshape(self, a: Tensor) -> Tensor:
        rows = self.choice([n for n in range(1, MAX_EXTENT + 1) if a.array.size % n == 0])
        return self.fold(self.flatten(a), rows)

    def write(self) -> tuple[str, list[Tensor]]:
        """The function, and its results."""
        steps = [self.pointwise, self.product] * 2 + [self.reduce_and_spread, self.softmax]
        steps += [
            self.attention,
            self.center,
            self.sort,
            self.transpose,
            self.extract,
            self.insert,
            self.insert_many,
            self.pad,
            self.concatenate,
            self.reshape,
        ]
        for _ in range(self.randint(3, 8)):
            result = self.choice(steps)(self.operand())
            if max(result.array.shape) <= MAX_EXTENT:
                self.tensors.append(result)
        results = [self.tensors[-1], self.choice(self.tensors)]
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        types = ", ".join(x.type for x in results)
        lines = [*self.lines, f"return {', '.join(x.name for x in results)} : {types}"]
        body = "\n  ".join(lines)
        return f"func.func @generated({arguments}) -> ({types}) {{\n  {body}\n}}\n", results


def check(seed: int, device: str) -> None:
    writer = Writer(seed)
    text, results = writer.write()
    dtype = np.float32 if writer.is_float else np.int32
    found = [np.full(x.array.shape, -99, dtype) for x in results]
    weft.compile(text)(*(x.array.astype(dtype) for x in writer.arguments), *found, device=device)
    # A result may be the small difference of large tensors.
    tolerance = 1e-4 * max(abs(x.array).max() for x in writer.tensors) if writer.is_float else 0
    for result, answer in zip(found, results, strict=True):
        np.testing.assert_allclose(result, answer.array, rtol=0, atol=tolerance, err_msg=text)
