"""`map`, `filter` and `itertools`. Where C is the fastest, only the types of items are added."""

from __future__ import annotations

import itertools
from functools import partial

from packed._compiler.infer import Context, Value, constant, integer, need, rule, ty
from packed._compiler.ops.builtin_iterators import Range
from packed._compiler.ops.builtins import is_opaque
from packed._compiler.ops.collections import collection, item_type, made
from packed._compiler.stdlib import generators

_FLATTEN = itertools.chain.from_iterable  # each reading gives another object
_COMBINATIONS = itertools.combinations, itertools.combinations_with_replacement
# The generator that stands in for each, when that is given a function and then an iterable.
_APPLYING: dict[object, object] = {
    map: generators.mapped,
    filter: generators.filtered,
    itertools.takewhile: generators.take_while,
    itertools.dropwhile: generators.drop_while,
    itertools.starmap: generators.star_map,
}
_ZERO, _ONE = integer(0), integer(1)


def _need_fusing(c: Context, *given: Value) -> None:
    need(not is_opaque(*given) and c.assumptions.holds("fuses", c.site))


def _over(plain: object, at: int, c: Context, *given: Value) -> Value:
    """The generator `plain`. As the original does, this asks for an iterator at once."""
    _need_fusing(c, *given)
    return c.apply(plain, *given[:at], c.apply(generators.opened, given[at]), *given[at + 1 :])


rule.for_each(_APPLYING, ty.Type, ty.Type)(lambda cls, *given: _over(_APPLYING[cls], 1, *given))
rule(itertools.pairwise, ty.Type)(partial(_over, generators.pairwise, 0))
rule(_FLATTEN, ty.Type)(partial(_over, generators.flatten, 0))


@rule(getattr, type, str, first=True)
def flattener(c: Context, owner: type, name: str) -> Value:
    need(owner is itertools.chain and name == "from_iterable")
    return constant(_FLATTEN)


@rule(itertools.chain, ty.Type, ty.Type, ...)
def chain(c: Context, *sources: Value) -> Value:
    _need_fusing(c, *sources)
    if len(sources) == 2:
        return c.apply(generators.chain, *sources)
    return c.apply(generators.flatten, ty.Tuple.of(map(c.shared, sources)))


@rule(itertools.accumulate, ty.Type, ty.Type, optional=1)
def accumulate(c: Context, items: Value, *function: Value) -> Value:
    need(not is_opaque(items, *function))
    return _over(generators.accumulate, 0, c, items, *function or [Value(ty.NONE)])


@rule(itertools.count, ty.Int, ty.Int, optional=2)
def count(c: Context, start: Value = _ZERO, step: Value = _ONE) -> Value:
    _need_fusing(c, start)
    return c.apply(generators.count, start, step)


@rule(itertools.islice, ty.Type, ty.Int, ty.Int, optional=1)
def part(c: Context, items: Value, *ends: Value) -> Value:
    _need_fusing(c, items)
    need(all(end.atom.kind == "i64" for end in ends))
    are_valid = c.all_of(*(c.compare("sge", end.atom, 0) for end in ends))
    c.check(are_valid, partial(itertools.islice, ()), *ends)
    return _over(generators.part, 0, c, items, *(_ZERO, *ends)[-2:])


@rule(itertools.product, Range | ty.Tuple, ..., keywords=True)
def nested_loops(c: Context, *sources: Value, repeat: Value = _ONE) -> Value:
    need(all(isinstance(each.type, Range | ty.Tuple) for each in sources))
    need(isinstance(repeat.type, ty.Int) and repeat.known in (1, 2, 3))
    *outer, inner = sources * repeat.bounds.high
    need(len(outer) in (1, 2))
    _need_fusing(c, inner)
    return c.apply(generators.product_of_three if outer[1:] else generators.product, *outer, inner)


@rule(itertools.combinations, Range, ty.Int)
def pairs_in_range(c: Context, numbers: Value, size: Value) -> Value:
    need(size.known == 2 and numbers.parts[2].known == 1)
    _need_fusing(c, numbers)
    return c.apply(generators.pairs, *numbers.parts[:2])


def _giving(c: Context, cls: type, shape: ty.Type, *arguments: Value, **keywords: Value) -> Value:
    return made(c, cls, c.delegate(cls, *arguments, **keywords).atom, shape)


def _shape(parts: tuple[ty.Type, ...], repeats: object) -> ty.Type:
    is_short = isinstance(repeats, int) and 0 <= repeats * len(parts) <= ty.LONGEST_TUPLE
    return ty.Tuple(parts * repeats) if is_short else collection(tuple, parts[0].reboxed())  # type: ignore[operator]


@rule(itertools.product, ty.Type, ..., keywords=True)
def product(c: Context, *sources: Value, repeat: Value | None = None) -> Value:
    need(not any(map(ty.is_lazy, sources)))  # each is to be read in its turn
    shape = _shape(tuple(item_type(c, each) for each in sources), (repeat or _ONE).known)
    return _giving(c, itertools.product, shape, *sources, **({"repeat": repeat} if repeat else {}))


@rule.for_each([itertools.permutations], ty.Type)
@rule.for_each([itertools.permutations, *_COMBINATIONS], ty.Type, ty.Int)
def arranged(cls: type, c: Context, items: Value, *size: Value) -> Value:
    pool = c.apply(list, items) if ty.is_lazy(items) else items
    shape = _shape((item_type(c, pool),), size[0].known if size else None)
    return _giving(c, cls, shape, pool, *size)


@rule(itertools.cycle, ty.Type)
def cycle(c: Context, items: Value) -> Value:
    need(not ty.is_lazy(items))
    return _giving(c, itertools.cycle, item_type(c, items), items)


@rule(itertools.repeat, ty.Type, ty.Int, optional=1)
def repeat(c: Context, item: Value, *times: Value) -> Value:
    return _giving(c, itertools.repeat, item.type, item, *times)
