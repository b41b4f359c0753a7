"""Words of memory from which compiled code reads what may change between calls.

An array is always read through one. Any other value is compiled in as a constant until it is seen
to change. Code finds a slot by a symbol, whose name is the same in the next process.
"""

import ctypes
import hashlib
import struct
from types import CellType, CodeType
from typing import Any

import numba
import numpy
from llvmlite import binding, ir
from numba.core import cgutils, errors, types
from numba.extending import intrinsic

from packed import _core
from packed._jit.codegen.emit import BRIDGE, POINTER, VOID, WORD, Code, Value, alias_tag
from packed._jit.numba_compat import UNCACHEABLE

# Plain njit would load such code without making its slots, so it must not cache it.
PREFIX = f"{UNCACHEABLE}.packed.slot."

# The address of a dict, class or cell, and a name in it.
Place = tuple[int, str]

_names: set[str] = set()
_slots: dict[tuple[object, Any], "Slot"] = {}
_replaced_copies: list[Any] = []
# The places whose values have changed, each with its owner and latest slot.
changing: dict[Place, tuple[object, "Slot | None"]] = {}
# Those of them that some code has as constants all the same.
pinned: set[Place] = set()
# The slot of each array and other object that is always read through one, by its address.
shared: dict[int, "Slot"] = {}
# All the code that the `packed.jit` function being compiled may reach.
surveyed: set[CodeType] = set()


@intrinsic
def _copy_to_heap(typing: Any, value: Any) -> Any:
    kind = types.MemInfoPointer(types.voidptr)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = args[0].type.as_pointer()
        drop = ir.Function(builder.module, ir.FunctionType(VOID, [POINTER, WORD, POINTER]), "drop")
        drop.linkage, inner = "internal", ir.IRBuilder(drop.append_basic_block())
        context.nrt.decref(inner, value, inner.load(inner.bitcast(drop.args[0], pointer)))
        inner.ret_void()
        size = WORD(context.get_abi_sizeof(args[0].type))
        copy = context.nrt.meminfo_alloc_dtor(builder, size, drop)
        context.nrt.incref(builder, value, args[0])
        builder.store(args[0], builder.bitcast(context.nrt.meminfo_data(builder, copy), pointer))
        return copy

    return kind(value), generate


@numba.njit
def _copy(value: Any) -> Any:
    """Of its compiled form, which for an array is only the shape and the address."""
    return _copy_to_heap(value)


def _is_data(value: object) -> bool:
    """Not bools and enums: there are few of them, and branches are pruned on them."""
    if isinstance(value, tuple):
        return all(isinstance(item, bool) or _is_data(item) for item in value)
    if isinstance(value, _core.Record) and (info := _core.class_info(type(value))):
        return info.frozen and not info.holds_pointers and info.ordinary is None
    return type(value) in (int, float, complex, str) or isinstance(value, numpy.number)


def type_in_slot(value: object) -> Any:
    """None if the value cannot be kept in one."""
    if not _is_data(value) and not isinstance(value, numpy.ndarray):
        return None
    try:
        kind = numba.typeof(value)
    except (ValueError, errors.NumbaError):
        return None
    if type(kind) is types.Array:
        return kind.copy(readonly=True)
    return None if isinstance(value, numpy.ndarray) else kind


def is_word(value: object) -> bool:
    """Whether a number is kept in the slot itself, where csrc/bridge/watches.c updates it."""
    return isinstance(value, float) or (type(value) is int and -(2**63) <= value < 2**63)


def _geometry(value: Any) -> object:
    is_array = isinstance(value, numpy.ndarray)
    return is_array and (value.ctypes.data, value.shape, value.strides, value.dtype)


class Slot:
    """Holds a number, the address of a copy, or with no `kind` the address of an object."""

    def __init__(self, description: str, kind: Any) -> None:
        self.kind = kind
        self.name = PREFIX + hashlib.sha256(f"{description} {kind}".encode()).hexdigest()[:16]
        while self.name in _names:
            self.name += "_"
        _names.add(self.name)
        self._word = ctypes.c_int64()
        self.address = ctypes.addressof(self._word)
        binding.add_symbol(self.name, self.address)
        self.value: object = None
        self._geometry: object = None
        self.copy = CellType(None)  # by which one function finds that another has filled it

    def fill(self, value: Any) -> None:
        if self.kind is None:
            self._word.value = id(value)
        elif self.kind in (types.int64, types.float64):
            code = "d" if self.kind == types.float64 else "q"
            (self._word.value,) = struct.unpack("q", struct.pack(code, value))
        elif value is not self.value or _geometry(value) != self._geometry:
            _replaced_copies.append(self.copy.cell_contents)
            copy = self.copy.cell_contents = _copy(value)
            self._word.value, self._geometry = copy.data, _geometry(value)
            if BRIDGE["Watches"].readers() == 0:
                _replaced_copies.clear()
        self.value = value

    def read(self, code: Code) -> Value:
        """A borrowed value."""
        module, builder = code.builder.module, code.builder
        if self.name not in module.globals:
            cgutils.add_global_variable(module, WORD, self.name)

        def load(pointer: Any, kind: Any) -> Any:
            loaded = builder.load(builder.bitcast(pointer, kind.as_pointer()))
            loaded.set_metadata("tbaa", alias_tag(module, "header"))
            return loaded

        if self.kind is None:
            return Value(types.voidptr, load(module.globals[self.name], POINTER))
        native = code.context.get_value_type(self.kind)
        if self.kind in (types.int64, types.float64):
            return Value(self.kind, load(module.globals[self.name], native))
        copy, size = load(module.globals[self.name], POINTER), code.context.get_abi_sizeof(native)
        copy.set_metadata("dereferenceable", module.add_metadata([WORD(size)]))
        copy.set_metadata("align", module.add_metadata([WORD(8)]))
        return Value(self.kind, load(copy, native))


def filled(key: object, description: str, kind: Any, value: object) -> Slot:
    if (key, kind) not in _slots:
        _slots[key, kind] = Slot(description, kind)
    _slots[key, kind].fill(value)
    return _slots[key, kind]


def slot_at(owner: object, name: str, value: object) -> Slot | None:
    """Where the value of a global or attribute is to be read from, unless it is a constant."""
    place = (id(owner), name)
    slot = changing[place][1] if place in changing and place not in pinned else None
    return slot if slot is not None and slot.value is value else None


def note_constant(name: str, value: object) -> None:
    """Of a global or attribute that is compiled in, so that a change to it has to recompile."""
    for place, (_, slot) in changing.items() if surveyed else ():
        if place[1] == name and slot is not None and slot.value is value:
            pinned.add(place)
