"""Declares types to cffi, lends their memory to C, and views C's memory."""

from __future__ import annotations

from operator import index
from typing import Any, SupportsIndex, TypeVar, overload
from weakref import WeakKeyDictionary

from packed._c.c_source import (
    Declarations,
    has_foreign_order,
    is_dense,
    is_struct,
    packing,
    scalar_name,
)
from packed._c.cffi_types import is_aggregate, number_kind, plain_ffi, size_of
from packed._c.layout_check import refuse_foreign_order, require_match
from packed._containers.buffer_view import view
from packed._containers.sequences import Array, Pile
from packed._core import AssignmentError, Container, LayoutError, TypeInfo, class_info
from packed._records.annotations import info_of
from packed._schema.memo import per_type
from packed._schema.paths import require_bytes

_T = TypeVar("_T")


def declare(ffi: Any, cls: Any, ctype: Any = None) -> Any:
    """Declares a class, and those it holds, to `ffi` under their own names; returns its C type.

    A name that `ffi` knows already is compared with the class instead. `ctype`, such as
    "struct timespec", says which existing C type the class stands for in this `ffi`.
    """
    info = info_of(cls)
    return _remember(ffi, info, _c_type(ffi, info, ctype))


def pointer(ffi: Any, source: Any, ctype: Any = None, *, const: bool = False) -> Any:
    """A typed pointer to a record, or to the first element of an `Array`.

    While the pointer lives, so does the storage, and it cannot grow, move or close. Read-only
    storage needs `const=True`, the promise that C only reads. `ctype` is as in `declare`.
    """
    info = source._info if isinstance(source, Container) else class_info(type(source))
    if info is None:
        raise TypeError(f"pointer takes a record or an Array, not {type(source).__name__}")
    if isinstance(source, Pile):
        raise TypeError(f"a Pile has no rows to point at: copy it with Array[{info.name}](pile)")
    target = _c_type(ffi, info, ctype)
    with memoryview(source) as probe:
        if probe.readonly and not const:
            raise AssignmentError(
                f"this {info.name} is read-only, and C could write through a pointer: "
                "pass const=True if C only reads it"
            )
        if not probe.c_contiguous:
            raise ValueError("C cannot step through a slice with gaps: pass its copy()")
    address = ffi.from_buffer(ffi.getctype(target, "*"), memoryview(source))
    alignment = ffi.alignof(target)
    if int(ffi.cast("uintptr_t", address)) % alignment:
        ffi.release(address)
        raise ValueError(
            f"C expects {target.cname} at a multiple of {alignment} bytes, "
            f"and this {info.name} is not at one: pass a copy"
        )
    return address


@overload
def wrap(cls: type[_T], cdata: Any, count: SupportsIndex) -> Array[_T]: ...
@overload
def wrap(cls: type[_T], cdata: Any, count: None = None) -> _T: ...
def wrap(cls: Any, cdata: Any, count: SupportsIndex | None = None) -> Any:
    """A view of the record that `cdata` points at or, with `count`, an `Array` of that many.

    The view keeps `cdata` alive, and so memory from `ffi.new` or `ffi.gc`. A pointer to void or
    to bytes is taken on trust; any other C type must match the class.
    """
    info = info_of(cls)
    require_bytes(info)
    ffi = plain_ffi()
    if not isinstance(cdata, ffi.CData):
        raise TypeError(f"wrap takes cffi data, not {type(cdata).__name__}: see packed.view")
    length = 1 if count is None else index(count)
    if length < 0:
        raise ValueError(f"count must not be negative, and is {length}")

    ctype = ffi.typeof(cdata)
    if is_aggregate(ctype):
        # The address alone would not keep the struct alive; its destructor's default does.
        target, size = ctype, ffi.sizeof(cdata)
        address = ffi.gc(ffi.addressof(cdata), lambda _, struct=cdata: None)
    elif ctype.kind in ("pointer", "array"):
        target, address = ctype.item, cdata
        is_bounded = ctype.kind == "array" or type(cdata) is type(ffi.new("char *"))
        size = len(ffi.buffer(cdata)) if is_bounded else length * info.size
    else:
        raise TypeError(f"wrap takes a pointer, an array or a struct, not {ctype.cname}")
    if not _is_raw_memory(target):
        require_match(info, target)
    if length and address == ffi.NULL:
        raise ValueError(f"cannot view a NULL pointer as {info.name}")
    memory = ffi.buffer(address, size) if size else bytearray()
    if count is None:
        return view(cls, memory)
    return Array[cls].from_buffer(memory, count=length)


def _is_raw_memory(target: Any) -> bool:
    if target.kind == "void":
        return True
    return number_kind(target) in ("char", "int", "uint") and size_of(target) == 1


def _c_type(ffi: Any, info: TypeInfo, ctype: Any) -> Any:
    """The verified C type of `info` in `ffi`, declared first if it must be."""
    is_given = ctype is not None
    if not is_given and (known := _recall(ffi, info)) is not None:
        return known
    require_bytes(info)
    if is_given:
        ctype = ffi.typeof(ctype) if isinstance(ctype, str) else ctype
        if ctype.kind == "pointer" and is_struct(info):
            ctype = ctype.item
    elif is_struct(info):
        ctype = _declare_structs(ffi, info)
    else:
        ctype = ffi.typeof(_unnamed_type(ffi, info))
    if not is_struct(info) and has_foreign_order(info):
        refuse_foreign_order(info.name)
    require_match(info, ctype)
    return ctype if is_given else _remember(ffi, info, ctype)


@per_type
def _c_types(info: TypeInfo) -> WeakKeyDictionary[Any, Any]:
    """The type as each FFI declares it."""
    return WeakKeyDictionary()


def _remember(ffi: Any, info: TypeInfo, ctype: Any) -> Any:
    if _is_editable(ffi):  # the others take no weak references
        _c_types(info)[ffi] = ctype
    return ctype


def _recall(ffi: Any, info: TypeInfo) -> Any:
    return _c_types(info).get(ffi) if _is_editable(ffi) else None


def _is_editable(ffi: Any) -> bool:
    """Whether `ffi` takes more declarations, as that of a compiled module does not."""
    return hasattr(ffi, "cdef")


def _unnamed_type(ffi: Any, info: TypeInfo) -> str:
    if info.element is not None:
        element = _c_type(ffi, info.element, None)
        return str(ffi.getctype(element, f"[{info.length}]"))
    return scalar_name(info) + (f"[{info.size}]" if info.kind in ("bytes", "text") else "")


def _declare_structs(ffi: Any, root: TypeInfo) -> Any:
    declarations = Declarations([root], for_cffi=True)
    tables = ffi.list_types()
    found = {info: _existing(ffi, info, name, tables) for info, name in declarations.names.items()}
    if found[root] is not None:
        return found[root]
    if not _is_editable(ffi):
        raise LayoutError(
            f"this compiled ffi has no type named {declarations.names[root]}: "
            "name the C type, or put it in the module's cdef"
        )
    # A declaration cannot be taken back, so all are tried on a scratch FFI first.
    scratch = type(plain_ffi())()
    for info, ctype in found.items():
        if ctype is None:
            _refuse_inexpressible(info)
        else:
            require_match(info, ctype)
    for target in (scratch, ffi):
        for info, ctype in found.items():
            if ctype is not None and target is ffi:
                declarations.names[info] = ctype.cname
            else:
                _declare_struct(target, info, declarations)
    return ffi.typeof(declarations.names[root])


def _declare_struct(ffi: Any, info: TypeInfo, declarations: Declarations) -> None:
    import cffi

    try:
        ffi.cdef(declarations.struct(info), pack=packing(info) or None)
        ctype = ffi.typeof(declarations.names[info])
        require_match(info, ctype)
    except (LayoutError, NotImplementedError, cffi.FFIError, cffi.CDefError) as error:
        raise LayoutError(f"cffi cannot express {info.name}: {error}") from None


def _existing(ffi: Any, info: TypeInfo, name: str, tables: tuple[list[str], ...]) -> Any:
    """The complete C type that `ffi` has under a class's name, as a typedef or a tag, or None."""
    if (known := _recall(ffi, info)) is not None:
        return known
    for prefix, names in zip(("", "struct ", "union "), tables, strict=True):
        for spelling in dict.fromkeys((name, info.name)):
            if spelling in names:
                ctype = ffi.typeof(prefix + spelling)
                if not is_aggregate(ctype) or ctype.fields is not None:
                    return ctype
    return None


def _refuse_inexpressible(info: TypeInfo) -> None:
    for field in info.fields:
        label = f"{info.name}.{field.name}"
        if has_foreign_order(field.info, field.bit_width):
            refuse_foreign_order(label)
        if field.bit_width and is_dense(info):
            raise LayoutError(
                f'{label} is a dense bitfield, which cffi cannot express: use layout="c", '
                "or pass the bytes with ffi.from_buffer"
            )
