"""The masked array that a column of an optional field is."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from packed._columns.checked.arithmetic import EXACT, total
from packed._columns.checked.array import PRODUCTS, CheckedArray, comparable, plain, takes_ufuncs
from packed._columns.checked.integer_ranges import Values

_ARITHMETIC = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply},
    **{"floordiv": np.floor_divide, "pow": np.power},
}
_COMPARISONS = {
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    **{"gt": np.greater, "ge": np.greater_equal},
}
# Each with the value of a side that leaves the result to the other side.
_CONNECTIVES: dict[np.ufunc, bool] = {
    **dict.fromkeys((np.bitwise_and, np.logical_and), True),
    **dict.fromkeys((np.bitwise_or, np.logical_or), False),
}
_LOGIC = (*_CONNECTIVES, np.invert, np.logical_not, np.bitwise_xor, np.logical_xor)
# NumPy's functions that would count what the mask hides.
_BLIND = (
    *PRODUCTS,
    *(np.median, np.percentile, np.quantile, np.nanmedian, np.nanpercentile, np.nanquantile),
    *(np.histogram, np.histogram2d, np.histogramdd, np.histogram_bin_edges, np.bincount),
    *(np.cov, np.corrcoef, np.polyfit, np.interp, np.digitize, np.einsum, np.linalg.norm),
)
# What `numpy.ma` gives, slowly, to an array that is made from no other.
_UNMASKED = vars(np.ndarray.__new__(MaskedArray, 0))


class OptionalArray(MaskedArray[Any, Any]):
    """A masked array in which what is masked stands for None.

    `==` and `!=` give Python's answers. Other comparisons are masked where a side is, and `&` and
    `|` then follow three-valued logic. Arithmetic is checked as a `CheckedArray`'s is.
    """

    _mask: Values
    _fill_value: Any
    _hides_zeros = False  # true of a column itself, and of no array that is made from it

    def __array_finalize__(self, source: Any) -> None:
        if source is None:
            self.__dict__.update(_UNMASKED)
        else:
            super().__array_finalize__(source)

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        if (
            args
            or kwargs
            or not self._hides_zeros
            or self.ndim != 1
            or self._fill_value is not None
        ):
            return super().copy(*args, **kwargs)
        twin = np.ndarray.__new__(OptionalArray, self.shape, self.dtype)
        np.ndarray.__setitem__(twin, ..., self)
        finished(twin, self._mask.copy(), self)._hides_zeros = False
        return twin

    @property
    def __pandas_priority__(self) -> int:
        return getattr(self.data, "__pandas_priority__", 0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outs = options.pop("out", ())
        if any(map(takes_ufuncs, (*inputs, *outs))):
            return NotImplemented
        is_checked = ufunc in EXACT and self.dtype.kind in "iumM"
        is_ours = is_checked or ufunc in _LOGIC or ufunc in _COMPARISONS.values()
        if is_ours and method == "__call__" and not ufunc.signature and "where" not in options:
            result = _elementwise(ufunc, inputs, options)
            return _copied_to(outs, result) if outs else result
        # NumPy's own way keeps a mask only through an elementwise call.
        has_mask = method == "__call__" and not ufunc.signature and not is_checked
        if method != "__call__" or ufunc.signature:
            _require_present(f"{ufunc.__name__}.{method}".removesuffix(".__call__"), inputs)
        convert = _as_masked if has_mask else _data
        if outs:
            options["out"] = tuple(map(convert, outs))
        if "where" in options:
            options["where"] = _data(options["where"])
        result = getattr(ufunc, method)(*map(convert, inputs), **options)
        if len(outs) == 1:
            return outs[0]
        return result.view(OptionalArray) if type(result) is MaskedArray else result

    def __array_function__(
        self, func: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        if func is np.concatenate and len(args) < 3 and kwargs.get("out") is None:
            masks = [np.ma.getmaskarray(part) for part in args[0]]
            axis = {"axis": kwargs["axis"]} if "axis" in kwargs else {}
            values = func(list(map(_data, args[0])), *args[1:], **kwargs)
            return masked(values, func(masks, *args[1:], **axis))
        if func is np.where and any(isinstance(each, MaskedArray) for each in args[1:]):
            test = np.ma.filled(args[0], False)
            return masked(func(test, *map(_data, args[1:])), func(test, *map(_mask, args[1:])))
        if func not in _BLIND:
            return super().__array_function__(func, types, args, kwargs)
        _require_present(func.__name__, (*args, *kwargs.values()))
        if not any(isinstance(each, OptionalArray) for each in (*args, *kwargs.values())):
            _require_present(func.__name__, [self])  # it lies within an argument
            return super().__array_function__(func, types, args, kwargs)
        return func(*map(_data, args), **{name: _data(each) for name, each in kwargs.items()})

    def __setmask__(self, mask: Any, copy: bool = False) -> None:
        """Plotting hides more values in this way, which must not need the read-only mask."""
        self._hides_zeros = False
        self._mask = self._mask if self._mask.flags.writeable else self._mask.copy()
        super().__setmask__(mask, copy)

    def sum(self, *args: Any, **kwargs: Any) -> Any:
        is_direct = self._hides_zeros and self._is_whole(args, kwargs) and not self._mask.all()
        return self.data.sum(**kwargs) if is_direct else super().sum(*args, **kwargs)

    def mean(self, *args: Any, **kwargs: Any) -> Any:
        """That of a whole column of integers is its exact sum over its count."""
        is_plain = self._hides_zeros and not args and all(each is None for each in kwargs.values())
        if is_plain and self.dtype.kind in "iu" and (count := int(self.count())):
            values = plain(self.data)
            return np.float64(
                (total(values) if values.itemsize == 8 else int(values.sum())) / count
            )
        return super().mean(*args, **kwargs)

    def count(self, *args: Any, **kwargs: Any) -> Any:
        if self._hides_zeros and self._is_whole(args, kwargs):
            return np.intp(self.size - np.count_nonzero(self._mask))
        return super().count(*args, **kwargs)

    @staticmethod
    def _is_whole(args: Sequence[object], kwargs: dict[str, Any]) -> bool:
        """Whether a reduction is to give one value."""
        return not args and all(kwargs[name] is None for name in kwargs if name != "dtype")

    def min(self, *args: Any, **kwargs: Any) -> Any:
        return self._adopted(super().min(*args, **kwargs))

    def max(self, *args: Any, **kwargs: Any) -> Any:
        return self._adopted(super().max(*args, **kwargs))

    def take(self, indices: Any, *args: Any, **kwargs: Any) -> Any:
        if np.ndim(indices) or self.ndim > 1:
            return super().take(indices, *args, **kwargs)
        return super().take([indices], *args, **kwargs)[0]

    def tolist(self, fill_value: Any = None) -> Any:
        has_zone = isinstance(self.data, CheckedArray) and self.data._zone is not None
        source = MaskedArray(self.data.astype(object), self.mask) if has_zone else self
        return MaskedArray.tolist(source, fill_value)

    def _adopted(self, result: object) -> Any:
        data = self.data
        return data._adopted(result) if isinstance(data, CheckedArray) else result

    def _ordinary(self) -> MaskedArray[Any, Any]:
        return MaskedArray(plain(self.data), self.mask, fill_value=self._fill_value)

    def __reduce__(self) -> Any:
        return self._ordinary().__reduce__()

    def __repr__(self) -> str:
        return repr(self._ordinary())


def over_zeros(data: Values, mask: Values) -> OptionalArray:
    """A masked array that knows its hidden values to be zero.

    For read-only arrays, where the mask hides only zeros, which a sum need not leave out.
    """
    array = OptionalArray(data, mask)
    array._hides_zeros = data.dtype.kind in "biufm"
    return array


def finished(bare: OptionalArray, mask: Values, model: OptionalArray) -> OptionalArray:
    """Gives an array that was made from no other its mask, and all else that `model` has.

    `numpy.ma` takes ten times as long to work the same out.
    """
    bare.__dict__.update(model.__dict__, _mask=mask)
    return bare


def _require_present(name: str, values: Sequence[object]) -> None:
    if any(isinstance(each, MaskedArray) and np.ma.is_masked(each) for each in values):
        raise ValueError(
            f"NumPy's {name} would take None for a value: leave those rows out with compressed(), "
            "or give them a value with filled()"
        )


def _as_masked(value: Any) -> Any:
    return value.view(MaskedArray) if isinstance(value, OptionalArray) else value


def _data(value: Any) -> Any:
    return value.data if isinstance(value, MaskedArray) else value


def _mask(value: object) -> Any:
    return np.ma.getmaskarray(value) if isinstance(value, MaskedArray) else np.bool_(value is None)


def _elementwise(ufunc: np.ufunc, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    data, masks = list(map(_data, inputs)), list(map(_mask, inputs))
    missing = functools.reduce(operator.or_, masks)
    if ufunc is np.equal or ufunc is np.not_equal:
        same = masks[0] & masks[1]
        if not any(each is None or each is np.ma.masked for each in inputs):
            same = same | ((data[0] == data[1]) & ~missing)
        return same if ufunc is np.equal else ~same
    if ufunc in _CONNECTIVES and all(np.asarray(each).dtype == bool for each in data):
        neutral = _CONNECTIVES[ufunc]
        sides = (x | m if neutral else x & ~m for x, m in zip(data, masks, strict=True))
        truth = ufunc(*sides)
        return masked(truth, missing & (truth == neutral))
    try:
        results = ufunc(*data, **options)
    except (ArithmeticError, TypeError, ValueError):  # perhaps only for what the mask hides
        results = ufunc(*data, **options, where=~missing, out=(None,) * ufunc.nout)
        for result in results if ufunc.nout > 1 else (results,):
            np.copyto(plain(result), np.zeros((), result.dtype), where=missing)
    if ufunc.nout > 1:
        return tuple(masked(result, missing) for result in results)
    return masked(results, missing)


def masked(values: Values, missing: Values) -> Any:
    """A result that is unknown where it is `missing`. It may change `values`."""
    if not np.ndim(values):
        return np.ma.masked if missing else values
    if values.dtype == bool:  # what ignores the mask, as an index does, then selects no None
        values &= ~missing
    return OptionalArray(values, np.broadcast_to(missing, values.shape).copy())


def _copied_to(outs: Sequence[Any], result: Any) -> Any:
    results = result if len(outs) > 1 else (result,)
    for out, values in zip(outs, results, strict=True):
        if not isinstance(out, MaskedArray | None) and np.ma.is_masked(values):
            raise ValueError("an array without a mask cannot hold None: use filled() first")
    for out, values in zip(outs, results, strict=True):
        if out is not None:
            np.copyto(_data(out), _data(values), where=~_mask(values))
        if isinstance(out, MaskedArray):
            np.copyto(plain(out.data), np.zeros((), out.dtype), where=_mask(values))
            out.unshare_mask().mask = _mask(values)
    given = tuple(new if out is None else out for out, new in zip(outs, results, strict=True))
    return given if len(given) > 1 else given[0]


def _equal(column: OptionalArray, value: object) -> Any:
    """The usual case of `==`, quickly: a vector beside one value. Otherwise None."""
    operand = comparable(value, column.dtype, getattr(column, "_info", None))
    if operand is None or column.ndim != 1:
        return None
    return np.greater(np.equal(np.asarray(column), operand), column._mask)


def _operator(name: str, ufunc: np.ufunc, is_reflected: bool = False) -> Callable[..., Any]:
    """Makes an operator method that computes through the checked ufunc.

    `MaskedArray` computes past its ufuncs, and with the values that its mask hides.
    """
    is_equality = ufunc is np.equal or ufunc is np.not_equal

    def method(self: OptionalArray, other: object) -> Any:
        if is_equality and self._hides_zeros and (marks := _equal(self, other)) is not None:
            return marks if ufunc is np.equal else ~marks
        if self.__pandas_priority__ and hasattr(other, "__pandas_priority__"):
            operands = (other, self) if is_reflected else (self, other)
            return _elementwise(ufunc, operands, {})
        if takes_ufuncs(other) or (ufunc in EXACT and self.dtype.kind not in "iumM"):
            return getattr(MaskedArray, name)(self, other)
        return ufunc(other, self) if is_reflected else ufunc(self, other)

    return method


for _name, _ufunc in (_ARITHMETIC | _COMPARISONS).items():
    setattr(OptionalArray, f"__{_name}__", _operator(f"__{_name}__", _ufunc))
for _name, _ufunc in _ARITHMETIC.items():
    setattr(OptionalArray, f"__r{_name}__", _operator(f"__r{_name}__", _ufunc, True))
