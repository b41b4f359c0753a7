"""examples/order_book.py on objects. They get a dict, which beats a table written in Python."""

import struct

import numba
import numpy as np
from numba.experimental import jitclass

from examples.order_book import ADDITIONS, DELETE, REDUCTIONS, REPLACE, SIZES


def _program(order_class, sizes, read_add, read_delete, read_reduce, read_replace):
    def replay(orders, data):
        at, unknown, end = 0, 0, len(data)
        while at + 13 <= end:
            kind = data[at + 2]
            size, length = sizes[kind], data[at] << 8 | data[at + 1]
            if size == 0 or (length and length != size) or at + 2 + size > end:
                break
            if kind in ADDITIONS:
                locate, ref, side, shares, price = read_add(data, at)
                if shares:
                    orders[ref] = order_class(ref, shares, price, locate, side == 66)
            elif kind == DELETE:
                if orders.pop(read_delete(data, at)[0], None) is None:
                    unknown += 1
            elif kind in REDUCTIONS:
                ref, shares = read_reduce(data, at)
                order = orders.get(ref)
                if order is None:
                    unknown += 1
                elif order.shares > shares:
                    order.shares -= shares
                else:
                    del orders[ref]
            elif kind == REPLACE:
                old, ref, shares, price = read_replace(data, at)
                order = orders.pop(old, None)
                if order is None:
                    unknown += 1
                elif shares:
                    orders[ref] = order_class(ref, shares, price, order.locate, order.buying)
            at += 2 + size
        return len(orders), sum([order.shares for order in orders.values()]), unknown

    return replay


class Order:
    __slots__ = "buying", "locate", "price", "ref", "shares"

    def __init__(self, ref, shares, price, locate, buying):
        self.ref = ref
        self.shares = shares
        self.price = price
        self.locate = locate
        self.buying = buying


_FORMATS = ">3xH8xQBI8xI", ">13xQ", ">13xQI", ">13xQQII"
_on_slots = _program(Order, SIZES.tolist(), *[struct.Struct(f).unpack_from for f in _FORMATS])


def replay_on_slots(data: bytes):
    return _on_slots({}, data)


@jitclass
class JitOrder:
    ref: int
    shares: int
    price: int
    locate: int
    buying: bool
    __init__ = Order.__init__


@numba.njit(inline="always")
def _number(data, at, size):
    value = 0
    for i in range(size):
        value = value << 8 | data[np.uint64(at + i)]
    return value


@numba.njit
def _read_add(data, at):
    ref, shares, price = (
        _number(data, at + 13, 8),
        _number(data, at + 22, 4),
        _number(data, at + 34, 4),
    )
    return _number(data, at + 3, 2), ref, data[at + 21], shares, price


@numba.njit
def _read_delete(data, at):
    return (_number(data, at + 13, 8),)


@numba.njit
def _read_reduce(data, at):
    return _number(data, at + 13, 8), _number(data, at + 21, 4)


@numba.njit
def _read_replace(data, at):
    old, new = _number(data, at + 13, 8), _number(data, at + 21, 8)
    return old, new, _number(data, at + 29, 4), _number(data, at + 33, 4)


_on_jitclass = numba.njit(
    _program(JitOrder, SIZES, _read_add, _read_delete, _read_reduce, _read_replace)
)


def replay_on_jitclass(data: np.ndarray):
    return _on_jitclass(
        numba.typed.Dict.empty(numba.int64, JitOrder.class_type.instance_type), data
    )
