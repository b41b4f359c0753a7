"""pickle, copy and deepcopy.

Pickles are kept for ever, and name the functions here that `_stored_names.py` lists. Never rename
those or change what they accept: add a format instead.

Plain data travels as bytes beside a description of its layout. Pointers never travel as bytes.
"""

from __future__ import annotations

import copy
import enum
import operator
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, Self, SupportsIndex

from packed import _core
from packed._columns.stored_layout import as_payload, damaged, describe, format_of
from packed._core import TypeInfo
from packed._formats.pickles.links import (
    Memo,
    Reduced,
    State,
    copying,
    pickling,
    settle,
    walk_of,
    within,
)
from packed._formats.pool_slots import POOL_FORMAT, Slots, adopt
from packed._schema.defaults import default_values
from packed._schema.registry import bare_array

FORMATS = 1, 2  # see _columns/stored_layout.py
_ATOMS = frozenset({type(None), bool, int, float, str, bytes})


def _reduce(value: Any, protocol: SupportsIndex, as_copy: Callable[[Any, int], Any]) -> Any:
    """Chooses between a link and a copy."""
    if not _core.is_part(value):
        return as_copy(value, operator.index(protocol))
    if link := pickling.link_to(value):
        return link.__reduce__()
    is_alone = not pickling.states
    reduced = as_copy(value, operator.index(protocol))
    if not is_alone or isinstance(reduced, str):
        return reduced
    return pickling.note_copy(value), (reduced[0], *reduced[1]), *reduced[2:]


def _deepcopy(value: Any, memo: Memo, as_copy: Callable[[Any, Memo], Any]) -> Any:
    """Chooses between a link and a copy."""
    if _core.is_part(value):
        walk = walk_of(memo)
        if link := walk.link_to(value):
            return copy.deepcopy(link, memo)
        if not walk.states:
            memo[walk] = walk.note_copy(value)
    return as_copy(value, memo)


def _reduce_by_hook(value: Any) -> str | Reduced:
    return within(
        State(source=_core.storage_of(value), is_rebuilt_by_hook=True), value.__reduce__()
    )


def _deep_state(values: Any, memo: Memo, state: State | None) -> Any:
    if state is None:
        return copy.deepcopy(values, memo)
    with copying(memo, state) as walk:
        return copy.deepcopy(walk.with_links(values, state), memo)


class RecordPickling:
    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | Reduced:
        return _reduce(self, protocol, _reduce_record)  # type: ignore[no-any-return]

    def __copy__(self) -> Self:
        return _core.copy_record(self)

    def __deepcopy__(self, memo: Memo) -> Self:
        return _deepcopy(self, memo, _deepcopy_record)  # type: ignore[no-any-return]


def _reduce_record(record: Any, protocol: int) -> str | Reduced:
    cls = type(record)
    info = _record_info(cls)
    if info.ordinary is not None:
        reduced = _core.copy_record(record).__reduce_ex__(protocol)
        # Indirectly, because pickle refuses a __newobj__ call for any class but the view's.
        return within(State(), (operator.call, (reduced[0], *reduced[1]), *reduced[2:]))
    if overrides(cls, "__reduce__"):
        return _reduce_by_hook(_free_standing(record))
    if not (info.holds_pointers or _has_state_hooks(cls)):
        return rebuild_record, (format_of(info), cls, describe(info), _core.record_bytes(record))
    values, state = _record_state(record, info)
    values, head = pickling.with_links(values, state), (format_of(info), cls)
    if info.frozen:
        # Whole from the start, as a tuple is: it may be hashed before a cycle closes.
        return within(state, (record_from_fields, (*head, values)))
    return within(state, (record_from_fields, head, values, None, None, restore_record))


def _deepcopy_record(record: Any, memo: Memo) -> Any:
    cls = type(record)
    info = _record_info(cls)
    if info.ordinary is not None:
        # One real instance per view, so that a cycle back to the view ends.
        real = memo.setdefault((id(record), "real"), _core.copy_record(record))
        return _deep_state(real, memo, State())
    if not (info.holds_refs or _has_state_hooks(cls)):
        return _core.copy_record(record)
    twin = _core.blank(info)
    if not info.frozen:
        memo[id(record)] = twin
    values, state = _record_state(record, info)
    restore_record(twin, _deep_state(values, memo, state))
    return memo.setdefault(id(record), twin)


def _free_standing(record: Any) -> Any:
    return _core.copy_record(record) if _core.is_view(record) else record


def _record_info(cls: type) -> TypeInfo:
    info = _core.class_info(cls)
    if info is None:
        raise damaged(f"{cls!r} is not a record class")
    return info


def overrides(cls: type, method: str) -> bool:
    return getattr(cls, method) is not getattr(object, method)


def _has_state_hooks(cls: Any) -> bool:
    return overrides(cls, "__getstate__") or hasattr(cls, "__setstate__")


def _record_state(record: Any, info: TypeInfo) -> tuple[Any, State | None]:
    """The values to pickle, and how to treat the parts among them unless there can be none."""
    if overrides(type(record), "__getstate__"):
        source = _free_standing(record)
        return source.__getstate__(), State(source=source)
    fields = [field for field in info.fields if not field.info.is_lock]
    values = {field.name: _kept(field.info, getattr(record, field.name)) for field in fields}
    if _ATOMS.issuperset(map(type, values.values())):
        return values, None
    inline = [id(values[field.name]) for field in fields if not field.info.is_reference]
    return values, State(frozenset(inline))


class _Kept:
    """Pickles one value as a container would, and comes back as the value."""

    def __init__(self, info: TypeInfo, value: Any) -> None:
        tag = info.tag_for(type(value)) if info.fields else None
        self._info = info if tag is None else info.fields[tag].info
        self._data = memoryview(bare_array(self._info)([value])).tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        info = self._info
        return rebuild_value, (format_of(info), info, describe(info), self._data)


def _kept(info: TypeInfo, value: Any) -> Any:
    """The value, wrapped if pickling it alone would change it.

    Python would pickle an enum's member by its value, and may drop a datetime's fold.
    """
    if format_of(info) == 1 or not (
        isinstance(value, enum.Enum) or (isinstance(value, datetime) and value.fold)
    ):
        return value
    return _Kept(info, value)


def _check_version(version: object) -> None:
    if version not in FORMATS:
        raise damaged(f"it has format {version!r}, and this release of packed reads 1 and 2")


def rebuild_record(version: int, cls: type, layout: str, data: bytes) -> Any:
    _check_version(version)
    info = _record_info(cls)
    if layout == describe(info) and not info.holds_pointers:
        return _core.from_bytes(info, data)
    return rebuild_value(version, info, layout, data)


def rebuild_value(version: int, info: TypeInfo, layout: str, data: bytes) -> Any:
    """One value of any type, from its bytes in that layout."""
    columns = ((0, len(data)),)
    return rebuild_container(version, bare_array(info), layout, 1, columns, (data,)).load(0)


def record_from_fields(version: int, cls: type, *state: Any) -> Any:
    """Rebuilds a record. Without a state it is blank, and `restore_record` follows."""
    _check_version(version)
    record = _core.blank(_record_info(cls))
    if state:
        restore_record(record, *state)
    return record


def restore_record(record: Any, state: Any) -> None:
    if hasattr(type(record), "__setstate__"):
        record.__setstate__(state)
    else:
        _restore_fields(record, state)
    settle(record)


def _restore_fields(record: Any, state: Any) -> None:
    info = _record_info(type(record))
    if not isinstance(state, dict):
        raise damaged(f"the state of {info.name} is not a dict of fields")
    for field in info.fields:
        if field.name not in state and not field.info.is_lock:
            state = _with_fields_names(state, info)
        if field.name in state:
            values: list[Any] | None = [state[field.name]]
        else:
            values = default_values(info, field, 1, f"{info.name}.{field.name}")
        if values and not field.info.is_lock:
            _core.store_field(record, field.name, values[0], True)


def _with_fields_names(state: dict[Any, Any], info: TypeInfo) -> dict[str, Any]:
    from packed._columns.spellings import respelt

    given = [(str(name), value) for name, value in state.items()]
    return dict(respelt(given, [field.name for field in info.fields], info.name))


class ContainerPickling:
    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | Reduced:
        return _reduce(self, protocol, _reduce_container)  # type: ignore[no-any-return]

    def __copy__(self: Any) -> Any:
        twin = _copy_of(self._copy_class(), self)
        if type(twin) is not self._root_class:  # only a subclass has attributes
            restore_container(twin, (None, self.__getstate__()))
        return twin

    def __deepcopy__(self, memo: Memo) -> Any:
        return _deepcopy(self, memo, _deepcopy_container)


def _reduce_container(container: Any, protocol: int) -> str | Reduced:
    if overrides(type(container), "__reduce__"):
        return _reduce_by_hook(container)
    _refuse_shared(container)
    cls, info, out_of_band = container._copy_class(), container._info, protocol >= 5
    attributes, state = container.__getstate__(), State()
    if info.holds_pointers:
        values = pickling.with_links((_contents(container, out_of_band), attributes), state)
        head = empty_container, (format_of(info), cls)
        return within(state, (*head, values, None, None, restore_container))
    columns = container._family.parts(info)
    stamp = container._stamp()
    buffers = tuple(as_payload(container._region(*part, False), out_of_band) for part in columns)
    _require_unchanged(container, stamp)
    arguments = format_of(info), cls, describe(info), stamp[1], columns, buffers
    if attributes is None and not out_of_band:
        return rebuild_container, arguments
    extras = None if attributes is None else pickling.with_links((None, attributes), state)
    # pickle asks for the items to append once it has copied the buffers.
    check = _no_items(container, stamp) if out_of_band else None
    return within(state, (rebuild_container, arguments, extras, check, None, restore_container))


def _refuse_shared(container: Any) -> None:
    """Raises for a container in shared memory.

    A name would hold no data in a checkpoint, and a copy would lose the writes of a worker.
    """
    whole = container._window[0] if container._role == "slice" else container
    if whole._role == "root" and getattr(whole._backing, "is_segment", False):
        len(container)  # raises if closed
        raise TypeError(
            f"this {type(container).__name__} is in shared memory, so only multiprocessing can "
            "send it: pickle its copy() to keep the records, or pass its name to attach"
        )


def _deepcopy_container(container: Any, memo: Memo) -> Any:
    deep = container._info.holds_refs
    twin = memo[id(container)] = _copy_of(container._copy_class(), () if deep else container)
    values = _contents(container, False) if deep else None, container.__getstate__()
    restore_container(twin, _deep_state(values, memo, State()))
    return twin


def _require_unchanged(container: Any, stamp: tuple[int, int]) -> None:
    if container._stamp() != stamp:  # another thread did it, and the columns may not match
        raise _core.StaleViewError(f"{type(container).__name__} changed while it was being pickled")


def _no_items(container: Any, stamp: tuple[int, int]) -> Iterator[Any]:
    _require_unchanged(container, stamp)
    yield from ()


def _copy_of(cls: Any, rows: Any) -> Any:
    """A new container of these rows. Runs no constructor that a subclass may have."""
    container: Any = _core.Container.__new__(cls)
    _core.Container.extend(container, rows)
    return container


def _contents(container: Any, out_of_band: bool) -> tuple[Any, ...]:
    from packed._formats.pickles.state import state_of

    return state_of(container, out_of_band)


def empty_container(version: int, cls: Any) -> Any:
    _check_version(version)
    if not (isinstance(cls, type) and issubclass(cls, _core.Container)):
        raise damaged(f"{cls!r} is not a container class")
    return _copy_of(cls, ())


def rebuild_container(
    version: int,
    cls: Any,
    layout: str,
    count: int,
    columns: tuple[tuple[int, int], ...],
    buffers: tuple[Any, ...],
) -> Any:
    """Rebuilds a container from buffers, each with one (offset, size) range of every row."""
    container = empty_container(version, cls)
    info = container._info
    sizes = [memoryview(buffer).nbytes for buffer in buffers]
    if count < 0 or sizes != [count * size for _, size in columns]:
        raise damaged(f"buffers of {sizes} bytes do not hold {count} rows")
    same_columns = columns == cls._family.parts(info)
    if same_columns and layout == describe(info) and not info.holds_pointers:
        _core.Container.extend(container, cls._root_class._over(buffers, count, True))
    else:
        from packed._formats.pickles.state import restore_rows

        restore_rows(container, layout, count, columns, buffers)
    return container


def restore_container(container: Any, state: tuple[Any, Any]) -> None:
    """Fills a container that has been rebuilt.

    The state is the contents, unless they are there already, and a subclass's attributes.
    """
    contents, attributes = state
    if contents is not None:
        from packed._formats.pickles.state import restore_state

        restore_state(container, contents)
    settle(container)
    if attributes is None:
        return
    if hasattr(container, "__setstate__"):
        container.__setstate__(attributes)
        return
    # As object.__getstate__ gives them: a __dict__, or that and the slots.
    for group in attributes if isinstance(attributes, tuple) else (attributes,):
        for name, value in dict(group or {}).items():
            object.__setattr__(container, name, value)


class TablePickling:
    """A HashMap or HashSet travels as its entries, in order, and is indexed again on arrival."""

    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | Reduced:
        return _reduce(self, protocol, _reduce_table)  # type: ignore[no-any-return]

    def __copy__(self: Any) -> Any:
        twin = self._copy()
        restore_container(twin, (None, _attributes(self)))
        return twin

    def __deepcopy__(self, memo: Memo) -> Any:
        return _deepcopy(self, memo, _deepcopy_table)


def _reduce_table(table: Any, protocol: int) -> str | Reduced:
    if overrides(type(table), "__reduce__"):
        return _reduce_by_hook(table)
    state, head = State(), (empty_table, (format_of(table._layout), type(table)))
    values = _contents(table._entries(), protocol >= 5), _attributes(table)
    return within(state, (*head, pickling.with_links(values, state), None, None, restore_table))


def _deepcopy_table(table: Any, memo: Memo) -> Any:
    twin = memo[id(table)] = table._blank()
    deep = table._layout.holds_refs
    _core.Table.copy_from(twin, () if deep else table)
    values = _contents(table._entries(), False) if deep else None, _attributes(table)
    restore_table(twin, _deep_state(values, memo, State()))
    return twin


def _attributes(table: Any) -> Any:
    """The attributes that an instance of a subclass has, or None."""
    return None if type(table) is table._layout.cls else table.__getstate__()


def empty_table(version: int, cls: Any) -> Any:
    _check_version(version)
    if not (isinstance(cls, type) and issubclass(cls, _core.Table)):
        raise damaged(f"{cls!r} is not a HashMap or HashSet class")
    return _core.Table.__new__(cls)


def restore_table(table: Any, state: tuple[Any, Any]) -> None:
    contents, attributes = state
    if contents is not None:
        entries = table._entries_class()()
        restore_container(entries, (contents, None))
        table._absorb(entries)
    restore_container(table, (None, attributes))


class PoolPickling:
    """A pool travels as the pile of its rows, which links lead into, and then its slots."""

    __slots__ = ()

    def __reduce_ex__(self: Any, protocol: SupportsIndex) -> str | Reduced:
        if overrides(type(self), "__reduce__"):
            return self.__reduce__()  # type: ignore[no-any-return]
        state = State()
        values = self._rows, _SlotsOf(self), pickling.with_links(self.__getstate__(), state)
        head = empty_pool, (POOL_FORMAT, type(self))
        return within(state, (*head, values, None, None, restore_pool))

    def __copy__(self: Any) -> Any:
        twin, slots = _core.Pool.__new__(type(self)), _SlotsOf(self)
        adopt(twin, self._rows.copy(), slots.read())
        restore_container(twin, (None, self.__getstate__()))
        return twin

    def __deepcopy__(self: Any, memo: Memo) -> Any:
        twin, slots = _core.Pool.__new__(type(self)), _SlotsOf(self)
        memo[id(self)] = twin
        adopt(twin, copy.deepcopy(self._rows, memo), slots.read())
        restore_container(twin, (None, _deep_state(self.__getstate__(), memo, State())))
        return twin


class _SlotsOf:
    """Made before a pool's rows are copied and read after, so that the two are known to match."""

    def __init__(self, pool: _core.Pool[Any]) -> None:
        self._pool, self._stamp = pool, pool._rows._stamp()

    def read(self) -> Slots:
        slots = Slots(*self._pool._slots())
        _require_unchanged(self._pool._rows, self._stamp)
        return slots

    def __reduce__(self) -> Reduced:
        return tuple, (tuple(self.read().little_endian()),)


def empty_pool(version: int, cls: Any) -> Any:
    if version != POOL_FORMAT:
        raise damaged(f"it holds a pool of format {version!r}, and this release of packed reads 1")
    if not (isinstance(cls, type) and issubclass(cls, _core.Pool)):
        raise damaged(f"{cls!r} is not a Pool class")
    return _core.Pool.__new__(cls)


def restore_pool(pool: Any, state: tuple[Any, tuple[int, bytes, bytes], Any]) -> None:
    rows, slots, attributes = state
    if type(rows) is not pool._rows_class():
        raise damaged(f"a {type(pool).__name__} cannot hold the rows of a {type(rows).__name__}")
    try:
        adopt(pool, rows, Slots(*slots).little_endian())
    except (ValueError, OverflowError) as error:
        raise damaged(str(error)) from None
    restore_container(pool, (None, attributes))
