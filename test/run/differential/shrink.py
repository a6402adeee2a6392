"""Makes a failing kernel smaller, one edit at a time, while it fails in the same way."""

from dataclasses import replace

from .ir import NAME, Statement, dense_argument, join, walk


def edit(body, change):
    """`change` gives the statements that take the place of one, innermost first."""
    return tuple(
        new
        for old in body
        for new in change(
            replace(
                old, parts=tuple(p if isinstance(p, str) else edit(p, change) for p in old.parts)
            )
        )
    )


def rename(body, old, new):
    def substitute(part):
        if not isinstance(part, str):
            return part
        return NAME.sub(lambda name: new if name[0] == old else name[0], part)

    return edit(body, lambda s: [replace(s, parts=tuple(map(substitute, s.parts)))])


def is_atomic(statement):
    return statement.parts[0].startswith("tile.atomic")


def prune(kernel):
    """Drops what nothing uses."""
    while True:
        used = {name for statement in walk(kernel.body) for name in statement.mentions()}

        def keep(s, used=used):
            return [s] * (not s.results or is_atomic(s) or any(x.name in used for x in s.results))

        body = edit(kernel.body, keep)
        if body == kernel.body:
            return kernel.without_unused_arguments()
        kernel = replace(kernel, body=body)


def access(kernel, value, role):
    """A new dense argument for `value`, a statement that defines zero, and the subscripted name."""
    name, type_ = f"%{role}{value.name[1:]}", value.type
    argument = dense_argument(name, (kernel.tiles, *type_.shape), type_.element)
    zero = Statement((replace(value, name=f"{name}_0", type=None),), ("arith.constant 0 : index",))
    place = f"{name}[{join(['%tile', *[f'{name}_0'] * len(type_.shape)])}]"
    return argument, zero, place


def is_storable(value):
    return value.type is not None and value.type.element not in ("index", "i1")


def store_instead(kernel, value):
    """Keeps only what leads to `value`, and stores that."""
    argument, zero, place = access(kernel, value, "out")
    store = Statement((), (f"tile.store {value}, {place} : {value.type}, {argument.type}",))
    body = []
    for statement in kernel.body:
        body += [statement] * bool(statement.results)
        if value in statement.results:
            break
    arguments = (*(a for a in kernel.arguments if a.name != argument.name), argument)
    return replace(kernel, arguments=arguments, body=(*body, zero, store))


def first_trip(kernel, loop):
    """The body of a loop with one carried value takes its place."""
    head, body, tail = loop.parts
    counter, first, _, _, carried, initial = NAME.findall(head)
    body = rename(rename(body, counter, first), carried, initial)
    inlined = edit(kernel.body, lambda s: body if s.results == loop.results else [s])
    return replace(kernel, body=rename(inlined, loop.results[0].name, NAME.search(tail)[0]))


def simplify(kernel, statement, value):
    """Kernels in which `value` is something simpler."""
    types = {x.name: x.type for s in walk(kernel.body) for x in s.results}
    inner = {x.name for s in walk([statement]) for x in s.results}
    for name in dict.fromkeys(statement.mentions()):
        if value.type and types.get(name) == value.type and name not in inner:
            yield replace(kernel, body=rename(kernel.body, value.name, name))
    if value.type is None or len(statement.results) > 1 or "constant" in statement.parts[0]:
        return

    if statement.parts[0].startswith("scf.for"):
        yield first_trip(kernel, statement)

    def instead(*new):
        return edit(kernel.body, lambda s: new if value in s.results else [s])

    if not value.type.shape and value.type.element == "index":
        yield replace(kernel, body=instead(Statement((value,), ("arith.constant 0 : index",))))
    argument, zero, place = access(kernel, value, "in")
    if is_storable(value) and argument not in kernel.arguments:
        load = Statement((value,), (f"tile.load {place} : {argument.type} -> {value.type}",))
        yield replace(kernel, arguments=(*kernel.arguments, argument), body=instead(zero, load))


def propose(kernel):
    """Pairs of a name for an edit and its result, the boldest first."""
    for effect in [s for s in walk(kernel.body) if not s.results or is_atomic(s)]:
        text = effect.parts[0]
        yield text, replace(kernel, body=edit(kernel.body, lambda s, e=effect: [s] * (s != e)))
    for statement in kernel.body:
        for value in statement.results:
            if is_storable(value) and value.type.shape and "constant" not in statement.parts[0]:
                yield value.name, store_instead(kernel, value)
    for statement in reversed(list(walk(kernel.body))):
        for value in statement.results:
            for number, simpler in enumerate(simplify(kernel, statement, value)):
                yield (value.name, number), simpler


def shrink(kernel, still_fails):
    """Tries each edit once, so that the time is linear in the kernel's size."""
    kernel, tried = kernel.without_unused_arguments(), set()
    while True:
        for name, candidate in propose(kernel):
            if name in tried:
                continue
            tried.add(name)
            candidate = prune(candidate)
            if candidate != kernel and still_fails(candidate):
                kernel = candidate
                break
        else:
            return kernel
