"""`itertools`. Where its C is the fastest, only the types of the items are added."""

from __future__ import annotations

import itertools
import operator
from functools import partial

from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, constant, integer, rule, ty
from packed._compiler.ops.builtin_iterators import Range
from packed._compiler.ops.builtins import is_opaque
from packed._compiler.ops.collections import collection, item_type, made, note
from packed._compiler.stdlib import generators

_FLATTEN = itertools.chain.from_iterable  # each reading gives another object
_COMBINATIONS = itertools.combinations, itertools.combinations_with_replacement


def _fuses(c: Context, *given: Value) -> bool:
    return not is_opaque(*given) and c.assumptions.holds("fuses", c.site)


def _over(plain: object, at: int, c: Context, *given: Value) -> Value | None:
    """The generator `plain`. As the original does, this asks for an iterator at once."""
    if not _fuses(c, *given):
        return None
    return c.apply(plain, *given[:at], c.apply(intrinsics.iterate, given[at]), *given[at + 1 :])


rule(itertools.pairwise, ty.Type)(partial(_over, generators.pairwise, 0))
rule(itertools.takewhile, ty.Type, ty.Type)(partial(_over, generators.take_while, 1))
rule(itertools.dropwhile, ty.Type, ty.Type)(partial(_over, generators.drop_while, 1))
rule(itertools.starmap, ty.Type, ty.Type)(partial(_over, generators.star_map, 1))
rule(_FLATTEN, ty.Type)(partial(_over, generators.flatten, 0))


@rule(getattr, ty.Known, ty.Known, first=True)
def flattener(c: Context, owner: Value, name: Value) -> Value | None:
    is_it = owner.known is itertools.chain and name.known == "from_iterable"
    return constant(_FLATTEN) if is_it else None


@rule(itertools.chain, ty.Type, ty.Type, ...)
def chain(c: Context, *sources: Value) -> Value | None:
    if not _fuses(c, *sources):
        return None
    if len(sources) == 2:
        return c.apply(generators.chain, *sources)
    return c.apply(generators.flatten, ty.Tuple.of(map(c.shared, sources)))


@rule(itertools.accumulate, ty.Type)
@rule(itertools.accumulate, ty.Type, ty.Type)
def accumulate(c: Context, items: Value, function: Value = Value(ty.NONE)) -> Value | None:  # noqa: B008
    if is_opaque(items, function):
        return None
    adder = constant(operator.add) if function.type == ty.NONE else function
    return _over(generators.accumulate, 0, c, items, adder)


@rule(itertools.count)
@rule(itertools.count, ty.Int)
@rule(itertools.count, ty.Int, ty.Int)
def count(c: Context, *given: Value) -> Value | None:
    start, step = (*given, *(integer(0), integer(1))[len(given) :])
    return c.apply(generators.count, start, step) if _fuses(c, start) else None


@rule(itertools.islice, ty.Type, ty.Int)
@rule(itertools.islice, ty.Type, ty.Int, ty.Int)
def part(c: Context, items: Value, *ends: Value) -> Value | None:
    if not (_fuses(c, items) and all(end.atom.kind == "i64" for end in ends)):
        return None
    atoms = [end.atom for end in ends]
    are_valid = c.all_of(*(c.compare("sge", atom, 0) for atom in atoms))
    c.check(are_valid, partial(itertools.islice, ()), *atoms)
    return _over(generators.part, 0, c, items, *(integer(0), *ends)[-2:])


@rule(itertools.product, Range | ty.Tuple, Range | ty.Tuple)
def product_of_two(c: Context, first: Value, second: Value) -> Value | None:
    return c.apply(generators.product, first, second) if _fuses(c, first) else None


def _giving(c: Context, cls: type, shape: ty.Type, *arguments: Value, **keywords: Value) -> Value:
    result = made(c, cls, c.delegate(cls, *arguments, **keywords).atom)
    note(c, result, shape)
    return result


def _shape(parts: tuple[ty.Type, ...], repeats: object) -> ty.Type:
    is_short = isinstance(repeats, int) and 0 <= repeats * len(parts) <= ty.LONGEST_TUPLE
    return ty.Tuple(parts * repeats) if is_short else collection(tuple, parts[0].reboxed())  # type: ignore[operator]


@rule(itertools.product, ty.Type, ..., keywords=True)
def product(c: Context, *sources: Value, repeat: Value | None = None) -> Value | None:
    if any(ty.is_lazy(each) for each in sources):  # each is to be read in its turn
        return None
    shape = _shape(tuple(item_type(c, each) for each in sources), (repeat or integer(1)).known)
    return _giving(c, itertools.product, shape, *sources, **({"repeat": repeat} if repeat else {}))


@rule.for_each([itertools.permutations], ty.Type)
@rule.for_each([itertools.permutations, *_COMBINATIONS], ty.Type, ty.Int)
def arranged(cls: type, c: Context, items: Value, *size: Value) -> Value:
    pool = c.apply(list, items) if ty.is_lazy(items) else items
    shape = _shape((item_type(c, pool),), size[0].known if size else None)
    return _giving(c, cls, shape, pool, *size)


@rule(itertools.cycle, ty.Type)
def cycle(c: Context, items: Value) -> Value | None:
    return None if ty.is_lazy(items) else _giving(c, itertools.cycle, item_type(c, items), items)


@rule(itertools.repeat, ty.Type)
@rule(itertools.repeat, ty.Type, ty.Int)
def repeat(c: Context, item: Value, *times: Value) -> Value:
    return _giving(c, itertools.repeat, item.type, item, *times)
