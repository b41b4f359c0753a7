"""The types of NumPy's arrays, and of the views of them that compiled code keeps in registers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce
from types import SimpleNamespace
from typing import NoReturn, Self

import numpy as np

from packed._columns.checked.array import CheckedArray
from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.ir import markers
from packed._compiler.ops.arrays.strided import Item, Layout, Strided, layout_of
from packed._compiler.ops.storage.places import locate

DType = np.dtype[np.generic]
Axes = tuple[int, ...]
MOST_DIMENSIONS = 32
BLOCK = ty.Object(bytes)  # the memory of a new array, which nothing but its views can reach
# The offsets in PyArrayObject and PyArray_Descr, which are part of NumPy 2's ABI.
_HEAD = object.__basicsize__
_HEADER = ir.Access(ir.Region.SHAPE, ir.STEADY)
_DATA, _NDIM, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (_HEAD + 8 * n for n in (0, 1, 2, 3, 5, 6))
_LETTERS = _HEAD + 8  # the dtype's kind, char and byteorder
_WRITEABLE = 0x400
_IS_KNOWN_ABI = np.__version__.startswith("2.")
# A subclass is read natively if it has none of its own of these.
_NATIVE = (
    *("__getitem__", "__setitem__", "__len__", "__iter__", "__reversed__", "__getattribute__"),
    *("shape", "strides", "size", "ndim", "dtype", "itemsize", "nbytes"),
)


def item_of(dtype: DType) -> Item | None:
    """None for a type that is left to NumPy."""
    if dtype.char not in "?bhilqBHILQfd" or dtype.fields is not None:
        return None
    return Item(dtype.kind, dtype.itemsize, dtype.isnative == (sys.byteorder == "big"))


class Array(Strided):
    """`letters` are the kind, char and byteorder of its dtype."""

    exact: type
    letters: str

    @property
    def dtype(self) -> DType:
        dtype = np.dtype(self.letters[1])
        return dtype if self.letters[2] in "=|" else dtype.newbyteorder(self.letters[2])  # type: ignore[arg-type]

    @property
    def is_standard(self) -> bool:
        """Whether it is NumPy's class or a column's. Any other may have its own ideas."""
        return self.exact in (np.ndarray, CheckedArray)

    def reboxed(self) -> ArrayObject:
        return ArrayObject(self.item, self.ndim, self.is_dense, self.exact, self.letters)

    def __str__(self) -> str:
        gaps = "" if self.is_dense else ", strided"
        return f"{self.exact.__name__}[{self.dtype}, {self.ndim}d{gaps}]"


def form_of(array: Value) -> Array:
    return array.type_as(Array)


class ArrayObject(Array):
    """An array object. Python code can resize or reshape it, so each use reads its header."""

    kinds = ("ref",)
    family = ty.family_by("exact", "letters", "ndim")

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atom

    def merged(self, other: Self) -> ty.Type:
        return replace(self, is_dense=self.is_dense and other.is_dense)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        for name in _NATIVE:
            c.assumptions.class_attribute(self.exact, name)
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        c.leave_unless(self._has_form(c, reference), otherwise)
        c.leave_unless(self._header(c, reference)[1], otherwise)
        c.do("keep", reference)
        return Value(self, reference)

    def layout(self, c: Context, value: Value) -> Layout:
        c.check(self._has_form(c, value.atom), misfit, value)
        layout, fits = self._header(c, value.atom)
        c.check(fits, misfit, value)
        return layout

    def _has_form(self, c: Context, array: ir.Atom) -> ir.Atom:
        letters = c.load("i32", c.load("ptr", array, _DTYPE, _HEADER), _LETTERS, _HEADER)
        mask, expected = (
            int.from_bytes(each + b"\0", sys.byteorder, signed=True)
            for each in (b"\xff" * 3, self.letters.encode())
        )
        return c.all_of(
            c.compare("eq", c.load("i32", array, _NDIM, _HEADER), self.ndim),
            c.compare("eq", c.binary("and", letters, mask), expected),
        )

    def _header(self, c: Context, array: ir.Atom) -> tuple[Layout, ir.Atom]:
        """The layout, and whether it is as dense as the type says, with each extent a `LENGTH`."""
        # NumPy only limits the bytes, which a stride or an extent of 0 spares it from allocating.
        longest = ty.I64.high if self.item.size == 1 else ty.LENGTH.high
        access = replace(_HEADER, bounds=(0, longest))
        extents, steps = (c.load("ptr", array, at, _HEADER) for at in (_SHAPE, _STRIDES))
        shape = [c.load("i64", extents, 8 * axis, access) for axis in range(self.ndim)]
        strides = [c.load("i64", steps, 8 * axis, _HEADER) for axis in range(self.ndim)]
        flag = c.binary("and", c.load("i32", array, _FLAGS, _HEADER), _WRITEABLE)
        tests = [c.fits(Value(ty.Int(0, longest), extent), ty.LENGTH) for extent in shape]
        if self.is_dense:  # a stride that is never taken can be anything
            is_unused = (c.compare("sle", n, int(n is shape[-1])) for n in shape)
            tests.append(c.any_of(c.compare("eq", strides[-1], self.item.size), *is_unused))
            strides[-1] = ir.word(self.item.size)
        data = c.load("ptr", array, _DATA, _HEADER)
        return Layout(data, shape, strides, c.nonzero(flag)), c.all_of(*tests)


def misfit(array: np.ndarray) -> NoReturn:
    """Raises for an array that is not as its type says."""
    if max(array.shape, default=0) > ty.LENGTH.high:
        raise OverflowError(
            "an array in compiled code has grown past 2**62 items along an axis: make it outside, "
            "and pass it in"
        )
    raise BufferError(
        "a NumPy array was given another dtype or number of dimensions while compiled code was "
        "using it: call view() or reshape(), which make a new array"
    )


def array_type(cls: type, dtype: DType, ndim: int, is_dense: bool) -> ArrayObject | None:
    item = item_of(dtype)
    if item is None or not 0 < ndim <= MOST_DIMENSIONS or not _IS_KNOWN_ABI:
        return None
    return ArrayObject(item, ndim, is_dense, cls, dtype.kind + dtype.char + dtype.byteorder)


def type_of_array(value: object) -> ArrayObject | None:
    cls = type(value)
    if not issubclass(cls, np.ndarray) or not isinstance(value, np.ndarray):
        return None
    like = next(each for each in cls.__mro__ if each in (CheckedArray, np.memmap, np.ndarray))
    is_plain = all(find_in_class(cls, name) is find_in_class(like, name) for name in _NATIVE)
    if not is_plain or (like is CheckedArray and cls is not like):
        return None
    if value.ndim == 0 or max(value.shape) > ty.LENGTH.high:
        return None
    is_dense = value.strides[-1] == value.itemsize or value.shape[-1] == 1 or value.size == 0
    return array_type(cls, value.dtype, value.ndim, is_dense)


ty.classifier(lambda value, depth: type_of_array(value))


class View(Array):
    """Part of a `base`, which is an `ArrayObject`, a fixed array in a record or a BLOCK.

    After the base's atoms come the address and size that it had, whether it was writable, an offset
    from that address, the shape and the strides. Boxing it refutes the claim that what is made at
    its `sites` never escapes, and NumPy then makes real views there.
    """

    base: ty.Type
    sites: tuple[Hashable, ...]

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return (*self.base.kinds, "ptr", "i64", "i1", *["i64"] * (1 + 2 * self.ndim))

    @property
    def family(self) -> Hashable:
        return View, self.reboxed().family, self.base.family

    def merged(self, other: Self) -> ty.Type:
        sites = tuple(dict.fromkeys((*self.sites, *other.sites)))
        is_dense = self.is_dense and other.is_dense
        return replace(self, is_dense=is_dense, base=ty.join(self.base, other.base), sites=sites)

    def convert(self, c: Context, value: Value) -> Value:
        base, rest = _taken_apart(value)
        return Value(self, *c.coerce(base, self.base).atoms, *rest)

    def box(self, c: Context, value: Value) -> ir.Atom:
        for site in self.sites:
            c.assumptions.refute("stays", site)
        return ir.address_of(None)

    def layout(self, c: Context, value: Value) -> Layout:
        base, (origin, size, is_writable, offset, *axes) = _taken_apart(value)
        data, size_now = _extent(c, base)
        is_there = c.all_of(c.compare("eq", data, origin), c.compare("eq", size_now, size))
        c.check(ir.TRUE if base.type == BLOCK else is_there, _moved)
        shape, strides = axes[: self.ndim], axes[self.ndim :]
        if self.is_dense:
            strides[-1] = ir.word(self.item.size)
        return Layout(c.offset(data, offset), shape, strides, is_writable)


def _moved() -> NoReturn:
    raise BufferError("the memory under a NumPy view has moved or been resized: take a new view")


def _taken_apart(view: Value) -> tuple[Value, tuple[ir.Atom, ...]]:
    base = view.type_as(View).base
    return Value(base, *view.atoms[: len(base.kinds)]), view.atoms[len(base.kinds) :]


def size_of(c: Context, shape: Sequence[ir.Atom]) -> ir.Atom:
    return reduce(lambda size, extent: c.binary("mul", size, extent), shape)


def is_spread(c: Context, array: Value) -> ir.Atom:
    """True only if no two of its items share a byte."""
    form, (_, shape, strides, _) = form_of(array), layout_of(c, array)
    if form.is_dense and form.ndim == 1:
        return ir.TRUE
    reach: ir.Atom = ir.word(form.item.size)
    tests = []
    for extent, stride in zip(shape[::-1], strides[::-1], strict=True):
        step = c.math("smax", stride, c.binary("sub", 0, stride))
        tests.append(c.any_of(c.compare("sge", step, reach), c.compare("sle", extent, 1)))
        reach = c.binary("add", reach, c.binary("mul", step, c.binary("sub", extent, 1)))
    return c.all_of(*tests)


def _extent(c: Context, base: Value) -> tuple[ir.Atom, ir.Atom]:
    if base.type == BLOCK:
        return c.offset(base.atom, "PyBytesObject.ob_sval"), ir.word(0)
    if not isinstance(base.type, ArrayObject):
        return locate(c, base).address(), ir.word(0)
    layout = layout_of(c, base)
    return layout.data, size_of(c, layout.shape)


def base_of(array: Value) -> Value:
    return _taken_apart(array)[0] if isinstance(array.type, View) else array


def view_of(c: Context, source: Value, form: Array, within: Layout) -> Value:
    """A view of an array or of a field. The layout's `data` is an offset from the source's."""
    base, (offset, shape, strides, is_writable) = base_of(source), within
    sites: tuple[Hashable, ...] = (c.site,)
    if isinstance(source.type, View):
        sites = tuple(dict.fromkeys((*source.type.sites, *sites)))
        origin, size, _, before, *_ = _taken_apart(source)[1]
        offset = c.binary("add", before, offset, "nsw")
    else:
        origin, size = _extent(c, base)
    made = View(form.item, len(shape), form.is_dense, form.exact, form.letters, base.type, sites)
    return Value(made, *base.atoms, origin, size, is_writable, offset, *shape, *strides)


def made_by_numpy(c: Context, form: Array, function: object, *arguments: Value | str) -> Value:
    """The array that a call gives. A subclass of someone else's may have made anything."""
    made = c.interpret(function, *arguments).atom
    expected = form.reboxed()
    return c.expect(made, expected, misfit) if form.is_standard else c.guess(made, expected)


def stand_in(c: Context, array: Value) -> Value:
    """An object for one operation that cannot keep it. It is slow, but no view escapes."""
    if not isinstance(array.type, View):
        return array
    dtype, flag = constant(array.type.dtype), boolean(layout_of(c, array).is_writable)
    return Value(ty.ANY, c.invoke(_stand_in, base_of(array), flag, dtype, *_as_words(c, array)))


def _stand_in(base: object, is_writable: bool, dtype: DType, *words: int) -> object:
    held = base if type(base) is bytes else np.asarray(base)  # which pins a record's container
    is_frozen = isinstance(held, np.ndarray) and not held.flags.writeable
    found = _over(dtype, words, is_frozen or not is_writable, held)
    return base._adopted(found) if type(base) is CheckedArray else found


def ask_numpy(c: Context, function: Callable[..., object], array: Value, *numbers: Value) -> Value:
    """What a function gives for a plain array over the same memory.

    It is given only numbers, so a loop that seldom asks can still do without the GIL.
    """
    dtype, count = form_of(array).dtype, len(numbers)

    def call(*given: int) -> object:
        return function(_over(dtype, given[count:]), *given[:count])

    found = c.invoke(markers.OnNumbers(call), *numbers, *_as_words(c, array))
    keep(c, array)
    return Value(ty.ANY, found)


def keep(c: Context, array: Value) -> None:
    """Has its memory live until here."""
    c.do("keep", *(atom for atom in array.atoms if atom.kind == "ref"))


def _as_words(c: Context, array: Value) -> list[Value]:
    """The address, the shape and the strides."""
    data, shape, strides, _ = layout_of(c, array)
    return [Value(ty.I64, each) for each in (c.emit("ptrtoint", "i64", data), *shape, *strides)]


def _over(dtype: DType, words: Axes, is_frozen: bool = False, held: object = None) -> np.ndarray:
    axes, ndim = words[1:], len(words) // 2
    interface = {"typestr": dtype.str, "shape": axes[:ndim], "strides": axes[ndim:], "version": 3}
    interface["data"] = words[0], is_frozen
    return np.asarray(SimpleNamespace(__array_interface__=interface, held=held))
