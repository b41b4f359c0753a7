"""The types in which our numbers go to Numba's own functions and collections.

Those know only Numba's types, so each value is converted to what Numba alone would have made of it,
and raises if an integer does not fit.
"""

import operator
from collections.abc import Iterator
from typing import Any

from numba import prange
from numba.core import types

from packed._jit.ops.numbers.conversions import plain, with_items
from packed._jit.ops.takeover import is_numeric
from packed._jit.types.base import WIDE, Blend, Either, Merging, is_number, unite
from packed._jit.types.members import as_member, is_member
from packed._jit.types.wholes import is_whole

Kinds = tuple[Any, ...]

COLLECTIONS = types.List | types.Set | types.DictType | types.ListType
_SUBSCRIPTS = (operator.getitem, operator.setitem, operator.delitem)
_OPENS_ITS_FIRST = (*_SUBSCRIPTS, "getiter", len, operator.contains)
_ITERATING = ("getiter", enumerate, zip, iter, sum)
# These take a value of any type as it is.
_INDIFFERENT = (print, isinstance, hasattr, getattr, type)


def opened(kind: Any) -> Any:
    return kind.type if isinstance(kind, types.Optional) else kind


def listed(kind: Any, is_exact: bool) -> Any:
    """The type of a list's items, for such a value. A list of floats stays compact and quick."""
    if isinstance(kind, types.BaseTuple):
        return with_items(kind, [listed(item, is_exact) for item in kind])
    if is_member(kind):
        return as_member(kind)
    return kind if kind == WIDE or (is_exact and isinstance(opened(kind), Blend)) else plain(kind)


def held(kind: Any, is_exact: bool) -> Any:
    """One of Numba's collections, with items of a type that it can work on."""
    if isinstance(kind, types.List) and listed(kind.dtype, is_exact) != kind.dtype:
        is_numbas = isinstance(kind.dtype, types.EnumMember)
        return kind if is_numbas else types.List(listed(kind.dtype, is_exact), kind.reflected)
    if isinstance(kind, types.Set) and plain(kind.dtype) != kind.dtype and not kind.reflected:
        return types.Set(plain(kind.dtype))
    if isinstance(kind, types.DictType):
        parts = kind.key_type, kind.value_type
        wanted = tuple(k if type(k) is types.IntEnumMember else plain(k) for k in parts)
        return kind if wanted == parts else types.DictType(*wanted)
    return kind


def grown(context: Any, items: Any, added: Any, is_exact: bool) -> Any:
    """A list's type once a value has been added. Numba would make floats of mixed signs."""
    if not items.is_precise():
        return types.List(listed(types.unliteral(added), is_exact))
    is_settled = items.reflected or (items.dtype == types.int64 and added in (WIDE, types.uint64))
    if is_settled or not (is_number(items.dtype) and is_number(added)):
        return items
    kind = listed(Merging(context).unify_pairs(items.dtype, added), is_exact)
    return items if kind == items.dtype else types.List(kind)


def started_dict(method: Any, args: Kinds) -> Any:
    """The type of a `{}` whose first use is `get(key, default)` or `setdefault`; else None."""
    owner = getattr(method, "this", None)
    if not isinstance(owner, types.DictType) or owner.is_precise() or len(args) != 2:
        return None
    key, value = (types.unliteral(plain(kind)) for kind in args)
    tells = method.typing_key[1] in ("get", "setdefault") and value != types.none
    return types.DictType(key, value) if tells and value.is_precise() else None


def stored(owner: Any, kind: Any, is_exact: bool) -> Any:
    """The type in which a value goes into a collection or an array, or is looked up there."""
    if isinstance(owner, types.Array):
        is_checked = is_exact and is_whole(kind) and isinstance(owner.dtype, types.Integer)
        is_ours = plain(kind) != kind and is_numeric(kind) and is_number(owner.dtype)
        is_direct = is_checked or is_ours
        return owner.dtype if is_direct else plain(kind)
    parts = [getattr(owner, name, None) for name in ("key_type", "value_type")]
    parts = parts if isinstance(owner, types.DictType) else [getattr(owner, "dtype", None)]
    if is_member(kind):
        cls = kind.instance_class
        same = [part for part in parts if getattr(part, "instance_class", None) is cls]
        return same[0] if same else kind.dtype
    if kind in (WIDE, types.uint64) and WIDE not in parts:
        integers = {part for part in parts if isinstance(part, types.Integer)}
        if len(integers) == 1 or (integers and types.uint64 not in integers):
            return types.uint64 if types.uint64 in integers else types.int64
    return listed(kind, is_exact) if isinstance(owner, types.List) else plain(kind)


def _as_index(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return with_items(kind, list(map(_as_index, kind)))
    is_open = isinstance(kind, types.Optional | Either) and is_numeric(kind)
    return types.int64 if is_open else plain(kind)


def _uniform(kind: Any) -> Any:
    """A loop needs a tuple's items to have one type."""
    is_mixed = isinstance(kind, types.Tuple) and len(kind) > 1 and all(map(is_number, kind))
    return types.UniTuple(types.unliteral(unite(kind)), len(kind)) if is_mixed else kind


def _bounds(function: Any, args: Kinds) -> Kinds:
    kinds = tuple(map(plain if function is slice else _as_index, args))
    is_natural = all(k == types.uint64 or getattr(k, "literal_value", -1) >= 0 for k in kinds)
    if function is range and is_natural and types.uint64 in kinds:
        return (types.uint64,) * len(kinds)
    return tuple(types.int64 if kind == types.uint64 else kind for kind in kinds)


def _for_numpy(kind: Any) -> Any:
    """NumPy only reads a list, so it can be given a copy."""
    if isinstance(kind, types.List) and _for_numpy(kind.dtype) != kind.dtype:
        return types.List(_for_numpy(kind.dtype))
    return plain(kind)


def _simplified(function: Any, args: Kinds) -> Kinds:
    """An integer takes the sign of the arrays that it is used with, as in NumPy."""
    arrays = [
        kind.dtype
        for kind in args
        if isinstance(kind, types.Array | COLLECTIONS) and hasattr(kind, "dtype")
    ]
    signs = [kind.signed for kind in arrays if isinstance(kind, types.Integer)]
    whole = (types.int64 if signs[0] else types.uint64) if signs else None
    simple = (
        _for_numpy if function is set or getattr(function, "__module__", "") == "numpy" else plain
    )
    return tuple(whole if whole and k in (WIDE, types.uint64) else simple(k) for k in args)


def _joined(function: Any, receiver: Any, args: Kinds, is_exact: bool) -> Kinds:
    """For two lists of different numbers that are joined, of which Numba might make floats."""
    lists = args if receiver is None else (receiver, *args)
    is_extended = function is operator.iadd or getattr(function, "typing_key", 0) == "list.extend"
    if not (is_extended or function is operator.add) or len(lists) != 2:
        return ()
    if not all(isinstance(kind, types.List) and is_number(kind.dtype) for kind in lists):
        return ()
    items = [kind.dtype for kind in lists]
    if items[0] == items[1] or (is_extended and not all(map(is_whole, items))):
        return ()
    item = items[0] if is_extended else listed(unite(items), is_exact)
    return tuple(kind if kind.dtype == item else types.List(item) for kind in args)


def candidates(function: Any, receiver: Any, args: Kinds, is_exact: bool) -> Iterator[Kinds]:
    """The types to try a call with, the one that changes least first."""
    if function in _OPENS_ITS_FIRST:
        args = (opened(args[0]), *args[1:])
    owner = receiver if receiver is not None else next(iter(args), None)
    if function in _INDIFFERENT:
        yield args
    elif function in (range, prange, slice):
        yield _bounds(function, args)
    elif isinstance(function, types.NumberClass) and len(args) == 1 and is_numeric(args[0]):
        is_ours = plain(args[0]) != args[0] or isinstance(args[0], Either | types.Optional)
        yield (function.instance_type,) if is_ours else args
    elif joined := _joined(function, receiver, args, is_exact):
        yield joined
    elif function in _SUBSCRIPTS and not isinstance(owner, types.DictType):
        yield (owner, _as_index(args[1]), *(stored(owner, kind, is_exact) for kind in args[2:]))
        yield (_uniform(owner), _as_index(args[1]), *args[2:])
    elif isinstance(owner, COLLECTIONS) and (receiver is not None or function in _SUBSCRIPTS):
        yield tuple(stored(owner, kind, is_exact) for kind in args)
        yield tuple(map(plain, args))
    else:
        simple = _simplified(function, args)
        pairs = zip(args, simple, strict=True)
        yield tuple(given if isinstance(given, types.BaseTuple) else kind for given, kind in pairs)
        if function in _ITERATING:
            yield tuple(map(_uniform, args))
        yield simple
        yield tuple(plain(_uniform(opened(kind))) for kind in args)
        yield tuple(types.int64 if kind == types.uint64 else kind for kind in simple)


def wraps(function: Any, receiver: Any, args: Kinds) -> bool:
    """An array's element wraps as a field does, and a key that wraps is still found again."""
    if isinstance(function, types.NumberClass):
        return True
    owner = receiver if receiver is not None else opened(args[0])
    is_store = function is operator.setitem and isinstance(owner, types.Array)
    return is_store or isinstance(owner, types.DictType | types.Set)
