"""The C extension. Everything here is private except what `packed` itself exports."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import GenericAlias
from typing import (
    Any,
    ClassVar,
    Final,
    Generic,
    Literal,
    Protocol,
    Self,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    final,
    overload,
    type_check_only,
)

from _typeshed import ReadableBuffer, WriteableBuffer, structseq
from typing_extensions import disjoint_base

from packed._schema.logical.base import Logical

_T = TypeVar("_T")
_K = TypeVar("_K")
_D = TypeVar("_D")
_V = TypeVar("_V")
_C = TypeVar("_C")
_Number = TypeVar("_Number", int, float)
_Kind: TypeAlias = Literal[
    "int", "uint", "float", "bool", "bytes", "text", "blob", "lock", "ref", "none",
    "record", "array", "list", "variant",
]  # fmt: skip

class LayoutError(TypeError): ...
class AssignmentError(AttributeError, TypeError): ...
class StaleViewError(RuntimeError): ...
class PackedWarning(UserWarning): ...

@final
class Field(structseq[Any], tuple[str, TypeInfo, int, int, int, int, bool, int, int]):
    """A record's field or a variant's member. See csrc/core/layout.h for the two forms."""

    __match_args__: Final = (
        "name",
        "info",
        "offset",
        "size",
        "bit_offset",
        "bit_width",
        "final",
        "column",
        "column_offset",
    )
    name: str
    info: TypeInfo
    offset: int
    size: int  # of a bitfield: just the bytes that hold its bits
    bit_offset: int  # from the low bit of the first byte; from the high bit if info.big_endian
    bit_width: int  # 0 unless a bitfield
    final: bool
    column: int
    column_offset: int

@final
class TypeInfo:
    """The one description of a type's layout. Equal declarations share one object."""

    kind: _Kind  # how it is stored
    keys: (
        Literal["bytes", "value", "host"] | None
    )  # of a "list" that is a table: what tells them apart
    logical: Logical | None  # what it means, where that is more than the storage says
    name: str  # "u32", "Point", "f32[3]", "Circle | Rect"
    size: int
    align: int
    big_endian: bool
    holds_refs: bool
    holds_lists: bool
    holds_blobs: bool
    holds_pointers: bool  # any of those three, so that its bytes are not all there is to it
    holds_finals: bool
    holds_locks: bool
    is_union: bool
    frozen: bool
    fields: tuple[Field, ...]  # a record's, inherited ones first; a variant's members by tag
    columns: tuple[tuple[int, int], ...]  # (offset, size) in the row of each column of a pile
    element: TypeInfo | None
    length: int  # of a fixed array; a list's inline capacity
    cls: Any  # a record's class; the container class of an array or list field
    ordinary: Any  # the ordinary class that `cls` makes views for, or None
    pad: bytes
    is_terminated: bool
    is_number: bool  # it reads as the stored number, or as an enum that equals it
    is_strict: bool  # a number that takes only values of the very class that it reads as
    stores_number: bool
    stores_whole: bool  # an integer or bool
    stores_integer: bool  # signed or unsigned, but not a bool
    stores_string: bool  # bytes, text or a blob
    is_value: bool  # it has no parts, and reads as one Python object
    has_fields: bool  # a record, a union or a variant
    has_elements: bool  # a fixed array, a list or a table
    has_parts: bool  # fields or elements
    stores_signed: bool  # an integer that can be negative
    stores_float: bool
    is_record: bool  # or a union
    is_variant: bool
    has_none_member: bool  # a variant that can be None, whose tag is then 0
    is_none: bool  # that member
    is_fixed_array: bool
    is_list: bool  # or a table
    is_reference: bool
    is_lock: bool
    is_opaque: bool  # fixed bytes or a union, which tables hold as just their bytes
    is_splittable: bool  # a record that is no union, so that each field can have its own column
    reads_as_view: bool  # a mutable record, array, list or lock
    has_views: bool  # that, or a variant with such a member
    address: int  # of the pk_type
    # The Python layer sets these. A record's:
    options: dict[str, Any]
    members: Any  # a `Members`
    defaults: dict[str, Any]
    factories: dict[str, Callable[[], Any]]
    view_class: Any  # `Array[T]`, once `packed.view` has been used
    spell: Callable[[], Any]  # of any other type: gives its annotation
    memo: dict[object, Any]  # see `per_type`
    def used_bits(self, bit_offset: int = 0, bit_width: int = 0, /) -> bytes:
        """A mask over one value, clear for padding, locks and the bits of other fields."""
    def tag_for(self, cls: type, /) -> int | None:
        """Which member of a variant takes instances of `cls`."""

def join_optionals(rows: Any, offset: int, flags: Any, values: Any, /) -> None:
    """Writes each row of `X | None` from its flag and its value. All are arrays of bytes."""

def split_optionals(rows: Any, offset: int, flags: Any, values: Any, /) -> None:
    """Copies each row's tag and value out, as the reverse of `join_optionals`."""

def widen_decimals(counts: ReadableBuffer, wide: WriteableBuffer, /) -> bool:
    """Writes 64-bit counts as 128-bit ones, and tells whether each has at most 18 digits."""

def narrow_decimals(wide: ReadableBuffer, counts: WriteableBuffer, /) -> bool:
    """The reverse of `widen_decimals`, from integers of any of Arrow's widths."""

def fill_string_array(
    api: object, dtype: Any, address: int, itemsize: int, offsets: Any, data: Any, indices: Any, /
) -> None:
    """Stores UTF-8 strings in a new NumPy array of `StringDType`, which has room for them."""

def leaf_info(
    kind: str,
    name: str,
    size: int,
    big_endian: bool,
    pad: bytes,
    is_terminated: bool,
    logical: Logical | None,
    is_strict: bool = False,
    /,
) -> TypeInfo: ...
def sequence_info(
    kind: str, name: str, element: TypeInfo, length: int, cls: type, /
) -> TypeInfo: ...
def table_info(name: str, entry: TypeInfo, by_host: bool, cls: type, /) -> TypeInfo: ...
def variant_info(
    name: str, members: tuple[tuple[str, TypeInfo, int, bool], ...], max_align: int, /
) -> TypeInfo: ...
def record_info(
    name: str,
    base: TypeInfo | None,
    fields: tuple[tuple[str, TypeInfo, int, bool], ...],
    max_align: int,
    is_union: bool,
    frozen: bool,
    is_dense: bool = True,
    /,
) -> TypeInfo: ...
def install(
    cls: type,
    info: TypeInfo,
    ordinary: type | None,
    defaults: dict[str, Any],
    factories: dict[str, Callable[[], Any]],
    positional: tuple[str, ...],
    /,
) -> None: ...
def tune(cls: type, has_post_init: bool, has_quick_init: bool, /) -> None: ...
def initialise(record: object, own: int, args: tuple[Any, ...], named: dict[str, Any], /) -> None:
    """Stores a constructor's arguments, and resets the others among the first `own` fields."""

def discard_pages(memory: WriteableBuffer, /) -> None:
    """Gives the buffer's whole pages back to the system. What they then hold is undefined."""

def all_within(values: Any, low: int, high: int, /) -> bool:
    """For a vector of native integers, and bounds that its type holds."""

def any_overflows(first: Any, sign: str, second: Any, /) -> bool:
    """Whether "+", "-" or "*" wraps for any pair from two such vectors of one type."""

def gather_strs(values: list[Any], valid: Any, /) -> tuple[Any, Any] | None:
    """The offsets and bytes of plain `str`s, and a flag cleared for each None. Else None."""

def gather_string_array(api: object, array: Any, /) -> tuple[Any, Any] | None:
    """The offsets and bytes of a vector of `StringDType`, or None if an item is missing."""

def mark_strs(container: Any, offset: int, field: Field, wanted: str, marks: Any, /) -> bool:
    """Marks the references that equal `wanted`. False unless each is a plain `str` or None."""

def multiply_into(results: Any, first: Any, second: Any, /) -> bool:
    """Writes the products of two such vectors to new memory, and tells whether they all fit."""

def add_in_place(target: Any, subtracts: bool, other: Any, /) -> bool:
    """For a vector of integers and an `int` or a like vector. If False, nothing has changed."""

def all_below_power(values: Any, power: int, /) -> bool:
    """Whether the magnitude of each of a vector of native `float32` is below `2**power`."""

def exact_dot(first: Any, second: Any, /) -> int:
    """Of like vectors of 8-bit or 16-bit integers."""

def exact_sum(values: Any, /) -> tuple[int, int]:
    """The upper and lower 64 bits of the sum of a vector of 64-bit integers."""

def is_part(value: object, /) -> bool:
    """Whether it is a view, a slice, or the container of a field."""

def storage_of(part: object, /) -> object:
    """The container, map or free-standing record that a part lies in."""

def place_of(part: object, /) -> tuple[TypeInfo, Any, tuple[Any, ...], int] | None:
    """Of a view or field: its type, its owner, any index or key there, and an offset within it."""

def repoint(part: object, target: object, /) -> bool:
    """Makes a part that nothing uses yet name the place of another. False if they are unlike."""

def is_view(record: object, /) -> bool: ...
def class_info(cls: Any, /) -> TypeInfo | None:
    """The information of a record class, or None for anything else."""

def blank(info: TypeInfo, /) -> Any:
    """A free-standing all-zero record; no constructor runs."""

def from_bytes(info: TypeInfo, data: ReadableBuffer, /) -> Any:
    """A free-standing copy of one value's row form."""

def try_view(cls: type[_T], buffer: object, offset: object, /) -> _T | None:
    """`packed.view` in the usual case; None leaves the call to Python."""

def copy_record(record: _T, /) -> _T:
    """A free-standing copy; of a view of an ordinary class, a real instance."""

def store(record: object, path: str, value: object, /) -> None:
    """Copies a value into a field of any kind, such as a nested record or a variant."""

def store_field(record: object, name: str, value: object, force: bool, /) -> None:
    """Copies a value into a field. `force` overrides Final and frozen, for rebuilding records."""

def same(first: object, second: object, /) -> bool: ...
def record_bytes(record: object, /) -> bytes: ...
def asdict(record: object, /) -> dict[str, Any]:
    """The fields by name: nested records as dicts, arrays as lists, references as they are."""

def astuple(record: object, /) -> tuple[Any, ...]:
    """The fields in order: nested records as tuples, arrays as lists, references as they are."""

def replace(record: _T, /, **changes: Any) -> _T:
    """A new record like this one, but for the given fields."""

def compare_records(first: object, second: object, operator: int, /) -> Any:
    """The generated comparison. Operators are numbered as in C, from 0 for `<`."""

def tune_comparisons(
    cls: type,
    compared: bytes,
    ordered: bytes,
    generated: int,
    methods: tuple[object, ...],
    mixins_end: int,
    has_read_hook: bool,
    hashes_fields: bool,
    /,
) -> None:
    """The bytes have a flag for each field, and `generated` a bit for each of the six `methods`."""

def record_hash(record: object, /) -> int: ...
def atomic_add(record: object, field: str, amount: _Number, /) -> _Number: ...
def compare_exchange(record: object, field: str, old: _T, new: _T, /) -> _T: ...

runtime: dict[str, Any]

@final
class IRVariable:
    __match_args__ = ("kind",)
    kind: str
    def __new__(cls, kind: str, /) -> Self: ...

@final
class IRLiteral:
    __match_args__ = ("kind", "value")
    kind: str
    @property
    def value(self) -> int | float: ...
    def __new__(cls, kind: str, value: float, /) -> Self: ...

def push_handled(error: BaseException, /) -> BaseException | None: ...
def pop_handled(previous: BaseException | None, /) -> None: ...

@final
class Lock:
    def acquire(self, blocking: bool = True, timeout: float | None = None) -> bool: ...
    def release(self) -> None: ...
    def locked(self) -> bool: ...
    def __enter__(self) -> bool: ...
    def __exit__(self, *exception: object) -> None: ...

@disjoint_base
class RecordMeta(type): ...

@final
class FieldDescriptor:
    def __new__(cls, name: str, index: int, /) -> Self: ...
    def __get__(self, record: object, owner: type | None = None, /) -> Any: ...
    def __set__(self, record: object, value: object, /) -> None: ...
    def __delete__(self, record: object, /) -> None: ...

@type_check_only
class _ArrowSource(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...

class Record:
    def __init__(self, *args: Any, **kwargs: Any) -> None: ...
    def copy_from(self, value: Self, /) -> None: ...
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...
    else:
        @type_check_only
        def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Region:
    """Exports a byte range of every element as uint8 of shape (count, size), while it lives."""

    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...
    else:
        @type_check_only
        def __buffer__(self, flags: int, /) -> memoryview: ...

@disjoint_base
class MappedFile:
    """The pages of an array over a file. It takes over the descriptor."""

    name: str
    descriptor: int  # -1 once closed
    offset: int
    writable: bool
    appends: bool
    torn: int  # bytes after the last row, which the next append overwrites
    def __new__(
        cls, name: str, descriptor: int, offset: int, writable: bool, appends: bool, /
    ) -> Self: ...
    def show(self, array: Container[Any], rows: int, known: int, /) -> int:
        """Gives the array, last `known` to have so many rows, this many; returns the change."""
    def flush_pages(self, array: Container[Any], /) -> None: ...
    def fill_holes(self, size: int, /) -> None:
        """Gives disk blocks to so many bytes from `offset` on, where the file system can."""
    def close(self) -> None:
        """Only once the array is closed."""

@disjoint_base
class Container(Generic[_T]):
    """Subclasses give `_element` (a TypeInfo) and `_family`.

    An `offset` is always within the element's row form, whichever form is stored. Indices and
    orders are contiguous buffers of int64; masks are buffers of one byte per element.
    """

    _info: TypeInfo  # of the elements
    _family: ClassVar[Any]
    _role: Literal["root", "fixed", "list", "slice"]
    _readonly: bool
    _backing: Any  # of a root; None unless the Python layer sets it
    _window: tuple[Any, int, int, int]  # what a slice was cut from, start, step, count
    def __init__(
        self, rows: Iterable[Any] | _ArrowSource = (), /, *, rename: Mapping[str, str] | None = None
    ) -> None: ...
    def __class_getitem__(cls, element: Any, /) -> GenericAlias: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_T]: ...
    def __reversed__(self) -> Iterator[_T]: ...
    def __contains__(self, value: object, /) -> bool: ...
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> _T: ...
    @overload
    def __getitem__(self, index: slice, /) -> Self: ...
    @overload
    def __getitem__(self, path: str, /) -> Any: ...
    def __setitem__(self, index: SupportsIndex | str, value: Any, /) -> None: ...
    def __delitem__(self, index: SupportsIndex | slice, /) -> None: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def capacity(self) -> int: ...
    def append(self, value: _T, /) -> None: ...
    def emplace(self, *args: Any, **kwargs: Any) -> _T: ...
    def extend(
        self, rows: Iterable[Any] | _ArrowSource, /, *, rename: Mapping[str, str] | None = None
    ) -> None: ...
    def insert(self, index: SupportsIndex, value: _T, /) -> None: ...
    def reserve(self, capacity: SupportsIndex, /) -> None: ...
    def resize(self, length: SupportsIndex, /) -> None: ...
    def shrink_to_fit(self) -> None: ...
    def compact(self) -> None: ...
    def pop(self, index: SupportsIndex = -1, /) -> _T: ...
    def clear(self) -> None: ...
    def swap_remove(self, index: SupportsIndex, /) -> None: ...
    def swap(self, first: SupportsIndex, second: SupportsIndex, /) -> None: ...
    def reverse(self) -> None: ...
    def heappush(self, row: _T, /) -> None: ...
    def heappop(self) -> _T: ...
    def heapify(self) -> None: ...
    def load(self, index: SupportsIndex, /, into: _T | None = None) -> _T: ...
    def store(self, index: SupportsIndex, value: _T, /) -> None: ...
    def copy_from(self, other: Iterable[Any], /) -> None: ...
    def cursor(self, index: SupportsIndex = 0, /) -> _T: ...
    def seek(self, cursor: _T, index: SupportsIndex, /) -> None: ...
    def __eq__(self, other: object, /) -> bool: ...
    def _stamp(self) -> tuple[int, int]:
        """Epoch and length; operations that are given one refuse to act if it is out of date."""
    def _equals(self, other: object, /) -> bool: ...
    def _find(self, value: object, start: int, stop: int, /) -> int: ...
    def _count(self, value: object, /) -> int: ...
    def _bisect(self, value: object, name: str | None, after_equals: bool, /) -> int | None:
        """By a field that sorts as it is stored. None if the value has no stored form."""
    def _store_plain(self, name: str, values: object, /) -> bool:
        """Stores a column if that needs no conversion. If False, nothing has changed."""
    def _order_records(self, reverse: bool, /) -> bytearray | None:
        """The order by the generated `<`, or None if Python has to find it."""
    def _take(self, cls: type[_C], indices: ReadableBuffer, /) -> _C: ...
    def _filter(self, cls: type[_C], mask: ReadableBuffer, stamp: tuple[int, int], /) -> _C: ...
    def _keep(self, mask: ReadableBuffer, stamp: tuple[int, int], /) -> None: ...
    def _permute(self, order: ReadableBuffer, stamp: tuple[int, int], /) -> None: ...
    def _identity(self, seed: int | None = None, /) -> bytearray:
        """The indices in order or, given a seed, shuffled."""
    def _order_by(
        self,
        order: WriteableBuffer,
        offset: int,
        field: Field,
        reverse: bool,
        tag: int | None = None,
        /,
    ) -> None:
        """Sorts `order` stably by the number or string `field`, which lies at `offset`.

        If it is optional, `tag` is the offset of its tag.
        """
    def _region(
        self, offset: int, size: int, writable: bool, format: bytes | None = None, /
    ) -> Region:
        """The range must lie in one column and hold no pointers. Finality is not checked."""
    def _values(self, offset: int, field: Field, /) -> list[Any]:
        """Copies of the number, bitfield, text, bytes or reference `field` of every element."""
    def _set_values(self, offset: int, field: Field, label: str, values: Sequence[Any], /) -> None:
        """The reverse of `_values`: checks all, then stores all. Finality is not checked."""
    def _strings(self, offset: int, field: Field, /) -> tuple[Any, Any]:
        """The offsets and bytes of a string `field`, as NumPy arrays."""
    def _mark_strings(self, offset: int, field: Field, stored: bytes, /) -> Any:
        """Which values are these bytes, as NumPy's booleans. None if no value could be."""
    def _is_ascii(self, offset: int, field: Field, /) -> bool: ...
    def _row_bytes(self) -> bytes: ...
    def _fill_strings(self, offset: int, field: Field, offsets: Any, data: Any, /) -> int:
        """The reverse, for a field that is zero. Stops at a misfit; gives the number stored."""
    def _trade(self, offset: int, values: Container[Any], /) -> None:
        """Exchanges the field at `offset`, which holds no lists, with the rows of `values`."""
    def _flatten(self, offset: int, cls: type[_C], /) -> tuple[bytearray, _C]:
        """The int64 lengths of the lists at `offset`, and a copy of all their elements."""
    def _unflatten(self, offset: int, lengths: ReadableBuffer, elements: Container[Any], /) -> None:
        """The reverse of `_flatten`, for lists that are empty."""
    @classmethod
    def _over(
        cls, buffers: tuple[ReadableBuffer, ...], count: int, readonly: bool, offset: int = 0, /
    ) -> Self:
        """A fixed-length container over contiguous buffers: the rows, or each of info.columns."""
    def _close(self) -> None:
        """Lets go of the buffers given to `_over`; BufferError while exported or pinned."""

class Rows(Container[_T]):
    """A container with the buffer protocol."""

    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...
    else:
        @type_check_only
        def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Handle(Generic[_T]):
    def __new__(cls, bits: SupportsIndex, /) -> Self: ...
    def __class_getitem__(cls, element: Any, /) -> GenericAlias: ...
    @property
    def bits(self) -> int: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def __lt__(self, other: Self, /) -> bool: ...
    def __le__(self, other: Self, /) -> bool: ...
    def __gt__(self, other: Self, /) -> bool: ...
    def __ge__(self, other: Self, /) -> bool: ...

@disjoint_base
class Pool(Generic[_T]):
    """It is blank until `_adopt` gives it rows, which nothing else may then resize or reorder."""

    _rows: Any
    def __class_getitem__(cls, element: Any, /) -> GenericAlias: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_T]: ...
    def __contains__(self, handle: Handle[_T] | None, /) -> bool: ...
    @overload
    def __getitem__(self, handle: Handle[_T], /) -> _T: ...
    @overload
    def __getitem__(self, path: str, /) -> Any: ...
    @overload
    def __setitem__(self, handle: Handle[_T], value: _T, /) -> None: ...
    @overload
    def __setitem__(self, path: str, values: Any, /) -> None: ...
    def __delitem__(self, handle: Handle[_T], /) -> None: ...
    def add(self, value: _T | tuple[Any, ...] | dict[str, Any], /) -> Handle[_T]: ...
    @overload
    def get(self, handle: Handle[_T] | None, default: None = None, /) -> _T | None: ...
    @overload
    def get(self, handle: Handle[_T] | None, default: _D, /) -> _T | _D: ...
    @overload
    def pop(self, handle: Handle[_T], /) -> _T: ...
    @overload
    def pop(self, handle: Handle[_T] | None, default: _D, /) -> _T | _D: ...
    def load(self, handle: Handle[_T], /) -> _T: ...
    def store(self, handle: Handle[_T], value: _T, /) -> None: ...
    def clear(self) -> None: ...
    def reserve(self, capacity: SupportsIndex, /) -> None: ...
    def shrink_to_fit(self) -> None: ...
    def _adopt(
        self, rows: Container[_T], key: int, handles: bytes, vacancies: bytes, leap: int, /
    ) -> None: ...
    def _slots(self) -> tuple[int, Any, Any]:
        """The key, the handles and the vacancies, as `_adopt` takes them."""
    def _extend(self, rows: Iterable[Any], cls: Any, /) -> Any: ...
    def _handles(self, cls: Any, /) -> Any: ...
    def _items(self) -> Iterator[tuple[Handle[_T], _T]]: ...
    def _keep(self, mask: Any, stamp: tuple[int, int], /) -> None: ...
    def _permute(self, order: Any, stamp: tuple[int, int], /) -> None: ...
    def _index_bytes(self) -> tuple[int, int]:
        """Those in use, and those allocated."""

@final
class ColumnPlan:
    """Under a path in an element type's `memo`, it reads and stores that column.

    The tag of an optional field lies `tag_distance` before `field`, which is its member.
    `model` has the column's class and dtype. `bounds` limit the stored numbers that it takes.
    """

    def __new__(
        cls,
        numpy_api: object,
        container: Container[Any],
        offset: int,
        field: Field,
        tag_distance: int,
        is_final: bool,
        form: str,
        model: object,
        item_size: int,
        bounds: tuple[int, int] | None,
        /,
    ) -> Self: ...
    def copy(self, container: Container[Any], path: str, /) -> Any:
        """The column, however long, or None if it is not for this plan to copy."""

@disjoint_base
class Table(Generic[_K]):
    """Subclasses give `_layout`, a TypeInfo from `table_info`, and `_stand_in`."""

    def __class_getitem__(cls, arguments: Any, /) -> GenericAlias: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_K]: ...
    def __reversed__(self) -> Iterator[_K]: ...
    def __contains__(self, key: object, /) -> bool: ...
    def clear(self) -> None: ...
    def copy_from(self, other: Iterable[Any], /) -> None: ...
    def _copy(self) -> Self:
        """Of the same class, without a subclass's attributes."""
    def _head(self, count: SupportsIndex, /) -> Self: ...
    def _merge(self, other: Iterable[Any], /) -> None:
        """Stores all of `other`, or nothing."""
    def _copy_entries(self, cls: type[_C], /) -> _C: ...
    @type_check_only
    def _entries(self) -> Any: ...
    def _absorb(self, entries: Container[Any], /) -> None:
        """The reverse of `_copy_entries`, for a new table. A repeated key raises."""
    def _position(self, key: object, /) -> int:
        """Rises in the order of insertion; -1 if absent."""
    def _equals(self, other: object, /) -> bool:
        """NotImplemented unless both are of one type, whose keys and values C compares."""
    def _owned_bytes(self) -> int: ...
    def _stands_alone(self) -> bool: ...

class Map(Table[_K], Generic[_K, _V]):
    def __getitem__(self, key: _K, /) -> _V: ...
    def __setitem__(self, key: _K, value: _V, /) -> None: ...
    def __delitem__(self, key: _K, /) -> None: ...
    def store(self, key: _K, value: _V, /) -> None: ...
    def setdefault(self, key: _K, default: _V = ..., /) -> _V: ...
    def popitem(self) -> tuple[_K, _V]: ...
    @overload
    def get(self, key: _K, default: None = None, /) -> _V | None: ...
    @overload
    def get(self, key: _K, default: _T, /) -> _V | _T: ...
    @overload
    def pop(self, key: _K, /) -> _V: ...
    @overload
    def pop(self, key: _K, default: _T, /) -> _V | _T: ...
    def _put(self, key: _K, value: Any = ..., /) -> None:
        """Stores a row or the defaults, for a map that is being filled: Final does not apply."""
    def _put_all(self, other: object, /) -> Any:
        """`_put` for each item of a dict. NotImplemented for anything else."""
    def _put_each(self, keys: Iterable[_K], value: Any = ..., /) -> None: ...
    def _values(self, backwards: bool, /) -> Iterator[_V]: ...
    def _items(self, backwards: bool, /) -> Iterator[tuple[_K, _V]]: ...

class Set(Table[_K]):
    def add(self, key: _K, /) -> None: ...
    def discard(self, key: _K, /) -> None: ...
    def remove(self, key: _K, /) -> None: ...
    def pop(self) -> _K: ...
    def _add_all(self, keys: Iterable[Any], /) -> None:
        """For a set that is being filled: a failure stops half way."""
    # These give NotImplemented unless both sets are of one type, whose keys C compares.
    def _is_subset(self, other: object, /) -> bool: ...
    def _is_disjoint(self, other: object, /) -> bool: ...
    def _intersection(self, other: object, /) -> Self: ...
    def _difference(self, other: object, /) -> Self: ...
    # These two also do so for a subclass, and the next three for a set and itself.
    def _union(self, other: object, /) -> Self: ...
    def _symmetric_difference(self, other: object, /) -> Self: ...
    def _include(self, other: object, /) -> object: ...
    def _exclude(self, other: object, /) -> object: ...
    def _toggle(self, other: object, /) -> object: ...
