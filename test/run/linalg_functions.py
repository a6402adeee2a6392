"""Writes functions of linalg ops, with dimensions named by letters as in `einsum`."""

import itertools
import re
from dataclasses import dataclass, replace

import numpy as np
from harness import DTYPES, small_integers


@dataclass(frozen=True)
class Value:
    name: str
    dims: str
    element: str
    type: str
    array: np.ndarray = None
    # Affine expressions of the letters, if not the dimensions themselves.
    subscripts: str = None

    def at(self, subscripts):
        return replace(self, subscripts=subscripts)


def listed(values):
    return f"{', '.join(v.name for v in values)} : {', '.join(v.type for v in values)}"


class Function:
    """Extents are `?` unless `static` is set. `s` is always static, and `u` is a static 1."""

    def __init__(self, name, static):
        self.name, self.static = name, static
        self.sizes = {"u": 1}
        self.extents = {}
        self.arguments, self.results, self.lines = [], [], []
        self.numbers = itertools.count()

    def shape(self, dims):
        return tuple(self.sizes[d] for d in dims)

    def is_static(self, dim):
        return self.static or dim in "us"

    def value(self, dims, element, kind="tensor"):
        extents = [str(self.sizes[d]) if self.is_static(d) else "?" for d in dims]
        type_ = f"{kind}<{'x'.join([*extents, element])}>"
        return Value(f"%v{next(self.numbers)}", dims, element, type_)

    def input(self, dims, element="f32", array=None, kind="tensor"):
        if array is None:
            array = small_integers(self.shape(dims), element, seed=len(self.arguments))
        value = replace(self.value(dims, element, kind), array=np.asarray(array, DTYPES[element]))
        self.arguments.append(value)
        for position, dim in enumerate(dims):
            number = self.scalar(f"arith.constant {position} : index")
            extent = self.scalar(f"{kind}.dim {value.name}, {number} : {value.type}")
            self.extents.setdefault(dim, extent)
        return value

    def scalar(self, text):
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def extent(self, dim):
        if self.is_static(dim):
            return str(self.sizes[dim])
        return self.extents.get(dim) or self.scalar(f"arith.constant {self.sizes[dim]} : index")

    def define(self, dims, element, text, kind="tensor"):
        """`text` ends where the result's type goes."""
        value = self.value(dims, element, kind)
        self.lines.append(f"{value.name} = {text} {value.type}")
        return value

    def empty(self, dims, element="f32", kind="tensor"):
        sizes = ", ".join(self.extent(d) for d in dims if not self.is_static(d))
        op = "tensor.empty" if kind == "tensor" else "memref.alloc"
        return self.define(dims, element, f"{op}({sizes}) :", kind)

    def fill(self, dims, element="f32", number=None, kind="tensor"):
        number = number or ("0.0" if "f" in element else "0")
        scalar = Value(self.scalar(f"arith.constant {number} : {element}"), "", element, element)
        return self.op("linalg.fill", [scalar], self.empty(dims, element, kind))

    def op(self, head, ins, *outs, tail="", arrow=True):
        text = f"{head} {f'ins({listed(ins)})' if ins else ''} outs({listed(outs)}) {tail}"
        results = outs
        if outs[0].type.startswith("tensor"):
            results = [self.value(out.dims, out.element) for out in outs]
            types = ", ".join(result.type for result in results)
            types = f"({types})" if len(outs) > 1 else types
            text = f"{', '.join(r.name for r in results)} = {text} {f'-> {types}' * arrow}"
        self.lines.append(text)
        return results if len(results) > 1 else results[0]

    def generic(self, ins, outs, *body):
        """The body takes %a, %b, ... for the operands, and ends with what it yields."""
        outs = outs if isinstance(outs, list) else [outs]
        operands = [*ins, *outs]
        subscripts = [v.subscripts or ", ".join(v.dims) for v in operands]
        subscripts = [re.sub(r"\bu\b", "0", text) for text in subscripts]
        loops = list(dict.fromkeys(re.findall(r"\b[a-z]\b", " ".join(subscripts[::-1]))))
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({text})>" for text in subscripts)
        kinds = ", ".join('"parallel"' if d in outs[0].dims else '"reduction"' for d in loops)
        head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        block = ", ".join(f"%{chr(97 + i)}: {v.element}" for i, v in enumerate(operands))
        lines = "\n".join(body[:-1])
        lines = re.sub(r"linalg.index (\w)", lambda m: f"linalg.index {loops.index(m[1])}", lines)
        end = f"linalg.yield {body[-1]} : {', '.join(out.element for out in outs)}"
        return self.op(head, ins, *outs, tail=f"{{\n^bb0({block}):\n{lines}\n{end}\n}}")

    def map(self, op, *ins, dims=None):
        element = ins[0].element
        operands = ", ".join(["%a", "%b"][: len(ins)])
        out = self.empty(ins[0].dims if dims is None else dims, element)
        return self.generic(ins, out, f"%r = {op} {operands} : {element}", "%r")

    def reduce(self, op, source, init):
        return self.generic([source], init, f"%r = {op} %a, %b : {init.element}", "%r")

    def returns(self, *values):
        self.results = values

    def text(self):
        arguments = ", ".join(f"{v.name}: {v.type}" for v in self.arguments)
        types = ", ".join(v.type for v in self.results)
        end = f"return {listed(self.results) if self.results else ''}"
        body = "\n".join([*self.lines, end])
        return f"func.func @{self.name}({arguments}) -> ({types}) {{\n{body}\n}}\n"

    def outputs(self):
        """The memrefs, and then the results."""
        return [*(v for v in self.arguments if v.type.startswith("memref")), *self.results]
