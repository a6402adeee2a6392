"""Ops that move elements within tiles."""

import math

from .builder import LEAVES, PRODUCERS, register
from .ir import INDEX, join


def with_extent(shape, dim, extent):
    return (*shape[:dim], extent, *shape[dim + 1 :])


def draw_start(b, shape):
    return join(
        b.index() if b.chance(0.3) else b.constant(INDEX, b.choice([0, n // 2, b.randrange(n)]))
        for n in shape
    )


@register(LEAVES, 0.7)
def iota(b, type_, exact):
    if type_.is_float or type_.bits == 1 or not type_.shape:
        return None
    return b.emit(type_, f"tile.iota along {b.randrange(len(type_.shape))} : {type_}", exact=True)


@register(PRODUCERS, 3)
def broadcast(b, type_, exact):
    if not type_.shape:
        return None
    x = b.make(type_.shaped(b.broadcastable(type_.shape)), exact)
    if not x.type.shape and b.chance(0.5):
        return b.emit(type_, f"tensor.splat {x} : {type_}", exact=x.exact)
    return b.emit(type_, f"tile.broadcast {x} : {x.type} -> {type_}", exact=x.exact)


@register(PRODUCERS, 2)
def transpose(b, type_, exact):
    rank = len(type_.shape)
    if rank < 2:
        return None
    order = [1, 0] if rank == 2 else b.sample(range(rank), rank)
    x = b.make(type_.shaped(type_.shape[order.index(dim)] for dim in range(rank)), exact)
    return b.emit(type_, f"tile.transpose {x} order {order} : {x.type} -> {type_}", exact=x.exact)


@register(PRODUCERS, 1.5)
def reshape(b, type_, exact):
    if not type_.shape:
        return None
    shape = [math.prod(type_.shape)]
    for _ in range(b.randint(0, 2)):
        part = b.divisor(shape[0])
        shape[:1] = [shape[0] // part, part]
    x = b.make(type_.shaped(shape), exact)
    return b.emit(type_, f"tile.reshape {x} : {x.type} -> {type_}", exact=x.exact)


@register(PRODUCERS, 1.5)
def slice_(b, type_, exact):
    shape = type_.shape
    if not shape or (len(shape) < 3 and b.chance(0.3)):
        shape = (b.extent(shape), *shape)
    else:
        dim = b.randrange(len(shape))
        shape = with_extent(shape, dim, b.extent(with_extent(shape, dim, 1)))
    x = b.make(type_.shaped(shape), exact)
    text = f"tile.slice {x}[{draw_start(b, shape)}] : {x.type} -> {type_}"
    return b.emit(type_, text, exact=x.exact)


@register(PRODUCERS, 1)
def insert(b, type_, exact):
    if not type_.shape:
        return None
    kept = type_.shape[b.choice([0, 0, b.randint(0, len(type_.shape))]) :]
    part = b.make(type_.shaped(b.choice([n, b.divisor(n), b.randint(1, n)]) for n in kept), exact)
    whole = b.make(type_, exact)
    text = f"tile.insert {part}, {whole}[{draw_start(b, type_.shape)}] : {part.type}, {type_}"
    return b.emit(type_, text, exact=part.exact and whole.exact)


@register(PRODUCERS, 1)
def concat(b, type_, exact):
    dims = [dim for dim, extent in enumerate(type_.shape) if extent > 1]
    if not dims:
        return None
    dim = b.choice(dims)
    total = type_.shape[dim]
    first = b.choice([total // 2, b.randrange(1, total)])
    shapes = [with_extent(type_.shape, dim, extent) for extent in (first, total - first)]
    parts = [b.make(type_.shaped(shape), exact) for shape in shapes]
    text = f"tile.concat {join(parts)} along {dim} : {join(x.type for x in parts)} -> {type_}"
    return b.emit(type_, text, exact=all(x.exact for x in parts))
