"""The types of a HashMap or HashSet, and of the views of its keys, values and items."""

from collections.abc import Callable
from typing import Any

from numba.core import types

from packed._core import StaleViewError
from packed._jit.codegen.emit import POINTER, WORD, Code, Value
from packed._jit.types.base import Iterated
from packed._jit.types.indexes import Index
from packed._jit.types.leaves import Slot
from packed._jit.types.positions import Held, Item, address, list_epoch
from packed._jit.types.views import Positioned, read

_STALE = "this view is stale: a key was removed since it was made, so look its key up again"
# By the name of a method, special or not. ops/table_algebra.py fills these in.
MAP_METHODS: dict[str, Callable[..., Any]] = {}
SET_METHODS: dict[str, Callable[..., Any]] = {}
VIEW_METHODS: dict[str, Callable[..., Any]] = {}


class Steady(Held):
    """An argument that is a table of its own, whose header never moves."""

    def address(self, code: Code, position: Value) -> Any:
        return code.get(position, "base")


class Entry(Item):
    """Within an entry. A table has none inline, so its block needs no test."""

    def address(self, code: Code, position: Value) -> Any:
        assert self.info.element is not None
        header = address(code, code.part(position, "parent"))
        current = code.compare(list_epoch(code, header), "==", code.get(position, "epoch"))
        code.require(current, StaleViewError, _STALE)
        start = code.multiply(code.get(position, "index"), self.info.element.size)
        offset = code.add(start, code.get(position, "offset"))
        return code.at(code.header(header, "list.heap", POINTER), offset)


class Walked(Iterated):
    """Steps through the entries of a table. The index of a step counts the gaps too."""

    @property
    def disturbed(self) -> str:
        return f"{self} changed size during iteration: loop over a list() or a copy()"

    @property
    def methods(self) -> dict[str, Callable[..., Any]]:
        raise NotImplementedError

    def special(self, code: Code, name: str, this: Value, *args: Value) -> Value | None:
        method = self.methods.get(f"__{name}__")
        return method and method(code, this, *args)

    def walk(self, code: Code, this: Value) -> tuple[Value, str, bool]:
        """The table, which of "keys", "values" and "items" is wanted, and whether backwards."""
        raise NotImplementedError

    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        """The second number changes with every insertion and removal."""
        header = header_of(code, self.walk(code, this)[0])
        length, epoch = code.header(header, "list.length"), list_epoch(code, header)
        return length, code.builder.or_(code.builder.shl(length, WORD(32)), epoch)

    def _position(self, code: Code, this: Value, index: Any) -> Any:
        if not self.walk(code, this)[2]:
            return index
        return code.builder.sub(code.add(self.measure(code, this)[0], -1), index)

    def skip_gaps(self, code: Code, this: Value, index: Any) -> Any:
        builder, (table, _, backwards) = code.builder, self.walk(code, this)
        length, places = self.measure(code, this)[0], Index(code, header_of(code, table))
        if not backwards:
            first = places.get("first")
            index = builder.select(code.compare(index, "<", first), first, index)
        step = code.variable(index)
        loop, inside, end = map(builder.append_basic_block, ("gaps", "entry", "entry.found"))
        builder.branch(loop)
        builder.position_at_end(loop)
        index = builder.load(step)
        builder.cbranch(code.compare(index, "<", length), inside, end)
        builder.position_at_end(inside)
        builder.store(code.add(index, 1), step)
        builder.cbranch(places.is_gap(self._position(code, this, index)), loop, end)
        builder.position_at_end(end)
        return index

    def read_item(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        table, what, _ = self.walk(code, this)
        position = self._position(code, this, index)
        columns = {"keys": [0], "values": [1], "items": [0, 1]}[what]
        parts = [read(code, *part_of(code, table, position, column)) for column in columns]
        return parts[0] if len(parts) == 1 else pair_of(code, parts)


class Table(Positioned, Walked):
    @property
    def is_map(self) -> bool:
        return len(self.entry.fields) > 1

    @property
    def methods(self) -> dict[str, Callable[..., Any]]:
        return MAP_METHODS if self.is_map else SET_METHODS

    @property
    def entry(self) -> Any:
        return self.info.element

    def slot(self, column: int) -> Slot:
        """Of the key, for 0, or of the value."""
        return Slot.of(self.entry, self.entry.fields[column])

    def walk(self, code: Code, this: Value) -> tuple[Value, str, bool]:
        return this, "keys", False


class TableView(Walked):
    """What `keys()`, `values()` and `items()` give, or `reversed` of one of those."""

    table: Any
    what: str
    backwards: bool

    def describe(self) -> str:
        return f"the {self.what} of {self.table}"

    def members(self) -> dict[str, Any]:
        return {"table": self.table}

    @property
    def methods(self) -> dict[str, Callable[..., Any]]:
        return VIEW_METHODS

    def walk(self, code: Code, this: Value) -> tuple[Value, str, bool]:
        return code.part(this, "table"), self.what, self.backwards


def header_of(code: Code, table: Value) -> Any:
    return address(code, code.part(table, "position"))


def part_of(code: Code, table: Value, position: Any, column: int) -> tuple[Slot, Value]:
    """The slot and the place of an entry's key, for column 0, or of its value."""
    kind, parent = table.type, code.part(table, "position")
    place = code.make(
        Entry(kind.info_key, parent.type),
        parent=parent,
        index=position,
        epoch=list_epoch(code, address(code, parent)),
        offset=kind.entry.fields[column].offset,
    )
    return kind.slot(column), place


def pair_of(code: Code, parts: list[Value]) -> Value:
    kind = types.BaseTuple.from_types([part.type for part in parts])
    pair = code.context.make_tuple(code.builder, kind, [part.ll for part in parts])
    return Value(kind, pair, parts[0].origin | parts[1].origin)
