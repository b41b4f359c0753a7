"""Comparing what two runs of a program leave behind: the objects, their sharing and counts."""

import collections
import gc
import sys

import numpy

from packed import Array, Handle, HashMap, PackedObject, Pile, Pool
from packed._core import Field, TypeInfo

_VALUES = (int, float, complex, str, bytes, tuple, frozenset, range, type(None), type)
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


class Odd:
    """Is mixed into a built-in class, for a value that acts like one but shows a guess wrong."""

    __slots__ = ()

    def __repr__(self):
        return f"odd {super().__repr__()}"


def slots_of(value):
    """The name and the content of each that is set."""
    names = (name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ()))
    return [(name, getattr(value, name)) for name in names if hasattr(value, name)]


def _parts(value):
    if isinstance(value, dict | HashMap | Pool):
        return [part for item in value.items() for part in item]
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, PackedObject):
        return [getattr(value, name) for name in value.__match_args__]
    if isinstance(value, Array | Pile):
        return list(value)
    if isinstance(value, numpy.ndarray | numpy.generic):
        return [str(value.dtype), repr(value.tolist())]
    named = [] if callable(value) else getattr(value, "__dict__", {}).items()
    return [part for item in (*slots_of(value), *named) for part in item]


def _describe(value, seen):
    if isinstance(value, _VALUES) and not isinstance(value, tuple | frozenset):
        return repr(value)
    if isinstance(value, Handle):  # whose bits differ from run to run
        return f"handle {seen.setdefault(value, (len(seen), None))[0]}"
    if not isinstance(value, _VALUES):
        if id(value) in seen:
            return f"#{seen[id(value)][0]}"
        seen[id(value)] = len(seen), value
    return type(value).__name__, *(_describe(part, seen) for part in _parts(value))


def _reachable(root):
    found, pending = {}, [root]
    while pending:
        if id(value := pending.pop()) not in found:
            found[id(value)] = value
            pending += _referents(value)
    return list(found.values())


def _referents(value):
    held = _parts(value) if isinstance(value, dict) else gc.get_referents(value)
    return [each for each in held if not callable(each) and not isinstance(each, TypeInfo | Field)]


def originals(arguments):
    """Every object among the arguments, but for those that the interpreter shares."""
    return [
        each
        for each in _reachable(arguments)
        if not isinstance(each, (*_VALUES, Handle))
        or isinstance(each, Odd)
        or (type(each) is float or (type(each) is str and not each.isascii() and len(each) > 1))
    ]


def snapshot(root, given):
    """Plain data that is equal for two runs only if they left the same objects, shared alike.

    It has the count of each mutable object and each of those `given`, less the references that
    the others hold, since a number or a tuple may be one object in one run and two in the other.
    """
    seen = {}
    description = _describe((root, given), seen)
    counted = [*(value for _, value in seen.values() if value is not None), *given]
    del seen
    holders = _reachable((root, given, counted))
    held = collections.Counter(id(part) for each in holders for part in _referents(each))
    del holders
    return description, [sys.getrefcount(each) - held[id(each)] for each in counted]


def drift(run, watched=()):
    """What each further run changes for good: a watched object's count, or the blocks in use."""

    def measure():
        _clear_caches()  # that of types keeps thousands of attribute names
        while gc.collect():  # which also empties the free lists, and merges the counts of threads
            pass
        return [sys.getallocatedblocks(), *map(sys.getrefcount, watched)]

    changed = range(1 + len(watched))
    for repeats in 4, 20, 200, 200:  # caches settle, but a leak goes on
        before = measure()
        for _ in range(repeats):
            run()
        after = measure()
        changed = [at for at in changed if abs(after[at] - before[at]) >= repeats]
        if not changed:
            break
    return [["blocks", *watched][at] for at in changed]
