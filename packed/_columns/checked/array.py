"""The `ndarray` subclass that a column of integers, `f32`s, times or records is."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import Any, TypeVar, cast

import numpy as np

from packed._columns.checked import arithmetic, float32, time_operands, ufuncs
from packed._columns.checked.float32 import is_single
from packed._columns.checked.integer_ranges import (
    Values,
    dtype_named,
    fitting,
    is_integer,
    limits,
    selected,
)
from packed._columns.checked.python_scalars import Integer, instant, integer_class, numpy_integer
from packed._columns.checked.time_operands import PYTHON_TIMES, is_time
from packed._columns.labels import is_pandas
from packed._core import TypeInfo, add_in_place
from packed._schema.logical.times import Time, in_utc
from packed._schema.paths import fields_by_name

_F = TypeVar("_F", bound=Callable[..., Any])

_view = np.ndarray.view
# NumPy's own functions cannot work with Python's values, so for them one value is an array too.
_in_numpy = ContextVar("in_numpy", default=False)
_LABELLED = (OverflowError, ZeroDivisionError, TypeError, ValueError)

# NumPy's functions that compute or store without a ufunc or a method of ours.
PRODUCTS = (
    *(np.dot, np.vdot, np.inner, np.outer, np.tensordot),
    *(np.convolve, np.correlate, np.cross),
)
_FACTOR_NAMES = ("a", "b", "v")
# The name of the array, and the position and name of the values for it.
_STORES: dict[object, tuple[str, int, str]] = {
    np.copyto: ("dst", 1, "src"),
    np.putmask: ("a", 2, "values"),
    np.place: ("arr", 2, "vals"),
    np.insert: ("arr", 2, "values"),
}
_CALLERS = (np.apply_along_axis, np.apply_over_axes, np.piecewise)  # of the user's functions
_CHOICES = (np.where, np.choose, np.select)


def _labelled(method: _F) -> _F:
    """Names the column in errors, and keeps a traceback from holding its container in place."""

    @functools.wraps(method)
    def call(self: CheckedArray, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except BaseException as error:
            if type(error) in _LABELLED and self._label not in str(error):
                error.args = (f"{self._label}: {error}",)
            del self, args, kwargs
            error.__traceback__ = None
            raise

    return cast(_F, call)


def checked(values: Values, label: str, info: TypeInfo | None) -> Values:
    """A view of `values` that checks itself, if they are of a kind that NumPy wraps or cuts."""
    dtype = values.dtype
    if dtype.kind not in "iumM" and dtype.names is None and not is_single(dtype):
        return plain(values)  # type: ignore[no-any-return]
    if dtype.kind == "M" and info and getattr(info.logical, "zone", None) is not None:
        values = _view(plain(values), in_utc(dtype))
    array = _view(values, CheckedArray)
    array._label, array._info = label, info
    return array


def plain(value: Any) -> Any:
    return _view(value, np.ndarray) if type(value) is CheckedArray else value


def takes_ufuncs(value: object) -> bool:
    """Whether another library's object has its own way with ufuncs."""
    return hasattr(value, "__array_ufunc__") and not isinstance(value, np.ndarray | Integer)


def _through_out(name: str) -> Callable[..., Any]:
    """A method that would cast unsafely to its `out`."""

    def method(self: CheckedArray, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        result = self._adopted(getattr(plain(self), name)(*args, **kwargs))
        return result if out is None else self._copied_to(out, result)

    return _labelled(method)


def _in_place(name: str, subtracts: bool) -> Callable[..., Any]:
    """An operator that checks as it adds, where a ufunc would take a pass for each."""

    def method(self: CheckedArray, other: Any) -> Any:
        if type(other) in (int, CheckedArray, np.ndarray) and add_in_place(self, subtracts, other):
            return self
        return getattr(np.ndarray, name)(self, other)

    return _labelled(method)


def _comparison(name: str, ufunc: np.ufunc) -> Callable[..., Any]:
    """An operator that spares a column beside one value the way through `__array_ufunc__`."""
    general = getattr(np.ndarray, name)

    def method(self: CheckedArray, other: Any) -> Any:
        try:
            if (
                self.ndim == 1
                and (operand := comparable(other, self.dtype, self._info)) is not None
            ):
                return ufunc(_view(self, np.ndarray), operand)
            return general(self, other)
        finally:
            del self, other  # or a traceback would hold the container in place

    return method


def comparable(value: Any, dtype: np.dtype[Any], info: TypeInfo | None) -> Any:
    """One value in a form that NumPy compares exactly with such a column, or else None."""
    if type(value) is int:
        return value if dtype.kind in "iu" else None
    if type(value) is float:
        is_exact = dtype.char == "d" or (dtype.char == "f" and float32.holds(value))
        return value if is_exact else None
    if info is None or info.logical is None or type(value) not in info.logical.exact_classes():
        return None
    if info.is_number:
        return int(value) if dtype.kind in "iu" else None
    return time_operands.stored_time(value, info, dtype)


def _extreme(ufunc: np.ufunc, name: str) -> Callable[..., Any]:
    """A method whose result, being one of the values, needs no check."""

    def method(self: CheckedArray, *args: Any, **options: Any) -> Any:
        if args or options or self.dtype.kind not in "iuf":
            return getattr(np.ndarray, name)(self, *args, **options)
        return self._adopted(ufunc.reduce(plain(self), None))

    return _labelled(method)


class CheckedArray(np.ndarray[Any, Any]):
    """An array whose arithmetic and stores raise, before writing, where NumPy would wrap or cut.

    Times that have a zone are stored in UTC, and mix only with aware times.
    `numpy.asarray` gives a view that follows NumPy's own rules.
    """

    _label = "the column"
    _info: TypeInfo | None = None  # of the field, while the values are still of its kind

    def __array_finalize__(self, source: object) -> None:
        if type(source) is not np.ndarray:
            self._label = getattr(source, "_label", "the column")
            self._info = getattr(source, "_info", None)

    @property
    def __array_priority__(self) -> float:
        """For times, above that of pandas' single times, which know nothing of the zone."""
        return 200.0 if is_time(self.dtype) else 0.0

    @property
    def __pandas_priority__(self) -> int:
        """With a zone, above that of a DataFrame: pandas would take these times for naive ones."""
        return 5000 if self._time and self._time.zone else 0

    @property
    def _time(self) -> Time | None:
        logical = self._info and self._info.logical
        return (
            logical if isinstance(logical, Time) and logical.dtype[0] == self.dtype.kind else None
        )

    @property
    def _zone(self) -> Any:
        """The zone, if the field reads as an aware `datetime`."""
        time = self._time
        return None if time is None or time.is_numpy else time.zone

    def _adopted(self, result: Any) -> Any:
        """Something that was computed from this array, which is to go on checking."""
        kind: type = type(result)
        if kind is np.ndarray or kind is CheckedArray:
            return checked(result, self._label, self._info)
        if isinstance(result, np.integer | np.datetime64) and _in_numpy.get():
            return checked(np.asarray(result), self._label, self._info)
        if isinstance(result, np.integer) and kind is not np.timedelta64:
            return integer_class(kind)(result)
        if kind is np.datetime64 and self._zone is not None:
            return instant(result, self._zone)
        return tuple(map(self._adopted, result)) if kind is tuple else result

    def _operand(self, value: Any) -> Any:
        """A value that is to meet these times, as NumPy's times."""
        if type(value) is CheckedArray and value._time and value.dtype.kind == "M":
            if self._time and self.dtype.kind == "M":
                time_operands.require_zone(self._time, value._time.zone is not None)
            return plain(value)
        if self.dtype.kind == "m" and isinstance(value, datetime) and value.tzinfo is not None:
            return value  # NumPy adds durations to it one by one, which keeps its zone
        if self.__pandas_priority__ and is_pandas(value, "DataFrame"):
            raise TypeError("it cannot be mixed with a whole DataFrame: take one of its columns")
        if self._zone is not None and not _in_numpy.get():
            time_operands.require_utc(value, self._time)
        return time_operands.as_numpy(plain(value), self._time)

    def _storable(self, given: Any, where: object = True) -> Any:
        """`given` in a form that NumPy stores here as it is."""
        if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
            raise ValueError("it cannot hold a masked value")
        if is_time(self.dtype):
            return time_operands.storable(self._operand(given), self.dtype)
        if self.dtype.names is not None:
            return self._storable_records(given)
        if is_single(self.dtype):
            return float32.storable(plain(given), self.dtype, where)
        if not is_integer(self.dtype):
            return given
        if where is True:
            return fitting(given, self.dtype)
        fitting(selected(np.asarray(given), where), self.dtype)
        return plain(given)

    @_labelled
    def _converted(self, given: object) -> Values:
        return np.asarray(self._storable(given)).astype(self.dtype, copy=False)

    def _storable_records(self, given: Any) -> Any:
        names = self.dtype.names or ()
        if getattr(given, "dtype", None) == self.dtype and time_operands.has_zones(
            given.dtype, self.dtype
        ):
            return plain(given)
        if getattr(getattr(given, "dtype", None), "names", None) is None:
            given = np.array(given, [(name, object, self.dtype[name].shape) for name in names])
        records = self._adopted(np.zeros(given.shape, self.dtype))
        for name, source in zip(names, given.dtype.names, strict=True):
            part = np.asarray(given[source])
            records[name] = part.tolist() if part.dtype.kind == "O" else part
        return plain(records)

    def _copied_to(self, out: Values, result: object) -> Values:
        if out.shape != np.shape(plain(result)):
            raise ValueError(f"out has the shape {out.shape}, not {np.shape(plain(result))}")
        (out if type(out) is CheckedArray else self._adopted(out))[...] = result
        return out

    def _member(self, name: str) -> Values:
        field = self._info and fields_by_name(self._info).get(name)
        info = field.info if field else None
        while info is not None and info.element is not None:
            info = info.element
        return checked(plain(self)[name], f"{self._label}.{name}", info)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is str:
            return self._member(key)
        found = super().__getitem__(key)
        return found if type(found) is CheckedArray else self._adopted(found)

    @_labelled
    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is str:
            self._member(key)[...] = value
        elif type(value) is int and self.dtype.kind in "iu":  # which NumPy checks itself
            super().__setitem__(key, value)
        else:
            super().__setitem__(key, self._storable(value))

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1 and is_integer(self.dtype):
            return map(plain(self).item, range(len(self)))
        return super().__iter__()

    __iadd__, __isub__ = _in_place("__iadd__", False), _in_place("__isub__", True)
    __eq__, __ne__ = _comparison("__eq__", np.equal), _comparison("__ne__", np.not_equal)
    __lt__, __le__ = _comparison("__lt__", np.less), _comparison("__le__", np.less_equal)
    __gt__, __ge__ = _comparison("__gt__", np.greater), _comparison("__ge__", np.greater_equal)
    min, max = _extreme(np.minimum, "min"), _extreme(np.maximum, "max")

    @_labelled
    def sum(self, *args: Any, **options: Any) -> Any:
        if not (args or options) and self.dtype.kind in "iu" and self.dtype.itemsize == 8:
            total, (least, most) = arithmetic.total(plain(self)), limits(self.dtype)
            if least <= total <= most and not _in_numpy.get():
                return integer_class(self.dtype.type)(total)
        return super().sum(*args, **options)

    @_labelled
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and len(inputs) == 2:
            a, b = plain(inputs[0]), plain(inputs[1])
            is_in_place = len(options) == 1 and options.get("out", (None,))[0] is inputs[0]
            if not options and arithmetic.needs_no_check(ufunc, a, b) and not _in_numpy.get():
                return ufunc(a, b)
            is_product = ufunc is np.multiply and not options
            if is_product and (product := arithmetic.plain_product(a, b)) is not None:
                return checked(product, self._label, None)
            if (is_in_place or not options) and (
                arithmetic.is_plainly_safe(ufunc, a, b) or float32.is_plainly_safe(ufunc, a, b)
            ):
                result = ufunc(a, b, a) if is_in_place else ufunc(a, b)
                return inputs[0] if is_in_place else checked(result, self._label, None)
        outs = options.get("out", ())
        owner = self
        for each in inputs:
            if type(each) is CheckedArray and is_time(each.dtype) and owner.dtype.kind != "M":
                owner = each
        is_timed = is_time(owner.dtype)
        operands = list(map(owner._operand if is_timed else plain, map(numpy_integer, inputs)))
        if any(map(takes_ufuncs, (*operands, *outs))):
            return NotImplemented
        if outs:
            options["out"] = tuple(map(plain, outs))
        if "where" in options:
            options["where"] = plain(options["where"])
            if method == "__call__":  # NumPy has dropped an `out=None`, and would warn
                options.setdefault("out", (None,) * ufunc.nout)
        if method == "at" and not any(type(each) is CheckedArray for each in inputs[::2]):
            return ufunc.at(*operands)  # only the indices are a column
        if is_timed:
            result = owner._on_times(ufunc, method, operands, options)
        elif _gives_singles(operands[:1] if method == "at" else operands, options):
            result = float32.call(ufunc, method, operands, options)
        else:
            result = ufuncs.call(ufunc, method, operands, options)
        if isinstance(result, np.generic) and method == "__call__" and _in_numpy.get():
            result = np.asarray(result)  # it may have asked with `out=...`, which is not passed on
        if not outs:
            return owner._adopted(result)
        results = zip(outs, result if len(outs) > 1 else (result,), strict=True)
        given = tuple(owner._adopted(each) if out is None else out for out, each in results)
        return given if len(given) > 1 else given[0]

    def _on_times(
        self, ufunc: np.ufunc, method: str, operands: Sequence[Any], options: ufuncs.Options
    ) -> Any:
        if method == "__call__":
            operands = time_operands.in_one_unit(
                [time_operands.in_column_unit(x, self.dtype) for x in operands]
            )
        time_operands.check_ticks(ufunc, method, operands, options)
        (out, *others) = options.get("out", (None,))
        if method != "__call__" or out is None or others or not is_time(out.dtype):
            return getattr(ufunc, method)(*operands, **options)
        if all(getattr(x, "dtype", out.dtype).str[2:] == out.dtype.str[2:] for x in operands):
            return ufunc(*operands, **options)
        result, where = ufunc(*operands), options.get("where", True)
        np.copyto(out, time_operands.storable(result, out.dtype), where=where)
        return out

    @_labelled
    def __array_function__(
        self, func: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        if not all(issubclass(kind, np.ndarray) for kind in types):
            return NotImplemented
        args, kwargs = list(args), dict(kwargs)
        if func in (np.dot, np.outer) and len(args) == 3:
            kwargs["out"] = args.pop()
        if (out := kwargs.get("out")) is not None and is_integer(getattr(out, "dtype", self.dtype)):
            return self._copied_to(kwargs.pop("out"), func(*args, **{**kwargs, "out": None}))
        if func in PRODUCTS or func is np.einsum:
            if is_single(self.dtype) and out is not None:
                return self._copied_to(kwargs.pop("out"), func(*args, **{**kwargs, "out": None}))
            if is_single(self.dtype):
                operands = [plain(each) for each in (*args, *kwargs.values())]
                with np.errstate(over="ignore"):
                    found = _sum_of_products(func, args, kwargs)
                return self._adopted(float32.finite_product(found, operands))
            return self._adopted(_sum_of_products(func, args, kwargs))
        if func in _STORES:
            self._check_store(*_STORES[func], args, kwargs)
        elif is_time(self.dtype):
            args = list(map(self._argument, args))
        token = _in_numpy.set(func not in _CALLERS)
        try:
            result = super().__array_function__(func, types, tuple(args), kwargs)
        finally:
            _in_numpy.reset(token)
        if type(result) in (CheckedArray, np.ndarray) and self.ndim and not result.ndim:
            return result[()]
        if func in _CHOICES and isinstance(result, np.ndarray) and is_integer(result.dtype):
            _check_numbers([*args[1:], *kwargs.values()], result.dtype)
        elif func in (np.concatenate, np.stack) and "dtype" in kwargs and is_integer(result.dtype):
            for part in args[0]:
                fitting(part, result.dtype)
        return result if func is np.copy or kwargs.get("subok") is False else self._adopted(result)

    def _argument(self, value: Any) -> Any:
        """An argument for a NumPy function, with Python's times converted and zones checked."""
        if type(value) in (list, tuple):
            return type(value)(map(self._argument, value))
        if isinstance(value, np.ndarray) and is_time(value.dtype):
            self._operand(value)
        return self._operand(value) if isinstance(value, (*PYTHON_TIMES, np.datetime64)) else value

    def _check_store(self, array: str, position: int, name: str, args: Any, kwargs: Any) -> None:
        target = args[0] if args else kwargs[array]
        target = target if type(target) is CheckedArray else self._adopted(np.asarray(target))
        if type(target) is CheckedArray:
            holder, key = (args, position) if position < len(args) else (kwargs, name)
            stored = target._storable(holder[key], kwargs.get("where", True))
            is_same_kind = is_integer(np.asarray(stored).dtype) and is_integer(target.dtype)
            holder[key] = np.asarray(stored, target.dtype) if is_same_kind else stored

    @_labelled
    def fill(self, value: Any) -> None:
        super().fill(self._storable(value))

    @_labelled
    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        stored = self._converted(values)
        if mode == "raise":
            plain(self).take(indices)  # NumPy would store those before a bad index
        super().put(indices, stored, mode)

    @_labelled
    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        wanted, values = dtype_named(dtype), plain(self)
        if wanted.kind == "O" and self._zone is not None:
            aware = functools.partial(time_operands.in_zone, zone=self._zone)
            return np.frompyfunc(aware, 1, 1)(
                values.astype(object), out=np.empty(self.shape, object)
            )
        # pandas keeps the array that it is given, and tries a cast in order to see what is lost.
        is_trial = sys._getframe(2).f_globals.get("__name__", "").startswith("pandas.")
        if is_integer(wanted) and self.dtype.kind in "iumM" and not is_trial:
            fitting(values.astype(np.int64, copy=False) if is_time(self.dtype) else values, wanted)
        elif is_integer(wanted) and is_single(self.dtype):
            return values.astype(dtype, *args, **kwargs)  # which truncates, as `int` does
        elif is_time(wanted) and is_time(self.dtype) and not is_trial:
            time_operands.require_room(values, wanted)
        result = super().astype(dtype, *args, **kwargs)
        return result if result is self or type(result) is np.ndarray else self._adopted(result)

    def view(self, *args: Any, **kwargs: Any) -> Any:
        """With a dtype it gives the bits another meaning, and so an ordinary array."""
        result = super().view(*args, **kwargs)
        given = (*args, *kwargs.values())
        return plain(result) if given and not any(x is CheckedArray for x in given) else result

    @_labelled
    def round(self, decimals: Any = 0, out: Any = None) -> Any:
        values = plain(self)
        is_coarse = decimals < 0 and is_integer(self.dtype)
        result = arithmetic.rounded(values, decimals) if is_coarse else values.round(decimals)
        return self._adopted(result) if out is None else self._copied_to(out, result)

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, other, out=out)

    @_labelled
    def searchsorted(self, v: Any, side: Any = "left", sorter: Any = None) -> Any:
        if not is_time(self.dtype):
            return plain(self).searchsorted(v, side, sorter)
        operands = time_operands.in_one_unit(
            [plain(self), time_operands.in_column_unit(self._operand(v), self.dtype)]
        )
        return operands[0].searchsorted(operands[1], side, sorter)

    take, choose, compress = map(_through_out, ("take", "choose", "compress"))

    def tolist(self) -> Any:
        return (plain(self) if self._zone is None else self.astype(object)).tolist()

    def item(self, *args: Any) -> Any:
        value = super().item(*args)
        return value if self._zone is None else time_operands.in_zone(value, self._zone)

    @property  # type: ignore[override]
    def flat(self) -> _Flat:
        return _Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        plain(self).flat = self._converted(values)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(plain(self))

    def __str__(self) -> str:
        return str(plain(self))


class _Flat:
    """NumPy's flat iterator, with checked stores."""

    def __init__(self, array: CheckedArray) -> None:
        self.base, self._flat = array, plain(array).flat

    def __getitem__(self, key: object) -> Any:
        return self.base._adopted(self._flat[key])

    def __setitem__(self, key: object, values: object) -> None:
        self._flat[key] = self.base._converted(values)

    def __iter__(self) -> _Flat:
        return self

    def __next__(self) -> Any:
        return self.base._adopted(next(self._flat))

    def __len__(self) -> int:
        return self.base.size

    def __eq__(self, other: object) -> Any:
        return self[:] == other

    def __getattr__(self, name: str) -> Any:
        return getattr(self._flat, name)


def _gives_singles(operands: Sequence[Any], options: ufuncs.Options) -> bool:
    """Whether a ufunc may round to `float32`."""
    outs = [out for out in options.get("out", ()) if out is not None]
    if outs:
        return any(is_single(out.dtype) for out in outs)
    stated = options.get("dtype")
    if stated is not None:
        return is_single(dtype_named(stated))
    return any(type(x) is np.ndarray and is_single(x.dtype) for x in operands)


def _sum_of_products(func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    if func is not np.einsum:
        args += [kwargs.pop(name) for name in _FACTOR_NAMES if name in kwargs]
        places = range(2)
    else:
        places = range(1, len(args)) if isinstance(args[0], str) else range(0, len(args) - 1, 2)
    factors = [plain(args[place]) for place in places]
    if kwargs.get("dtype") is not None and is_integer(dtype := dtype_named(kwargs["dtype"])):
        del kwargs["dtype"]
        factors = [fitting(factor, dtype).astype(dtype) for factor in factors]
    if "out" in kwargs:
        kwargs["out"] = plain(kwargs["out"])

    def function(*factors: object) -> Any:
        args[places.start : places.stop : places.step] = factors
        return func(*args, **kwargs)

    return arithmetic.sum_of_products(func.__name__, function, factors, func is np.cross)


def _check_numbers(values: Sequence[object], dtype: np.dtype[Any]) -> None:
    """Raises unless each Python integer among the values fits `dtype`.

    Python's integers among the choices take the type of the arrays, whether they fit or not.
    """
    for value in values:
        if type(value) is int:
            fitting(value, dtype)
        elif isinstance(value, list | tuple):
            _check_numbers(value, dtype)
