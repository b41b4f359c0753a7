"""PackedObject, the base of record classes."""

from __future__ import annotations

from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any, Literal, Self

from packed import _core
from packed._formats.pickles.pickling import RecordPickling
from packed._records.comparing import equal_fields, info_of_record
from packed._records.constructor import GeneratedInit
from packed._records.display import show_value
from packed._records.functions import replace
from packed._records.metaclass import PackedMeta


class PackedObject(RecordPickling, _core.Record, metaclass=PackedMeta):
    """A class whose annotated fields are stored as in a C struct.

    Options go in the class statement: `layout` ("dense" or "c"), `pack`, `byteorder` and `union`,
    and as for a dataclass `frozen`, `eq`, `order` and `kw_only`.
    """

    def __init_subclass__(
        cls,
        *,
        layout: Literal["dense", "c"] = "dense",
        pack: int | None = None,
        byteorder: Literal["native", "little", "big"] = "native",
        union: bool = False,
        frozen: bool = False,
        eq: bool = True,
        order: bool = False,
        kw_only: bool = False,
        **keywords: Any,
    ) -> None:
        # The metaclass takes the options; they are named here for type checkers.
        super().__init_subclass__(**keywords)

    if not TYPE_CHECKING:
        __init__ = GeneratedInit()
        __eq__ = equal_fields

    @recursive_repr()
    def __repr__(self) -> str:
        info = info_of_record(self)
        fields = (field for field in info.fields if info.members.by_name[field.name].repr)
        shown = ", ".join(f"{field.name}={_show(self, field)}" for field in fields)
        return f"{type(self).__name__}({shown})"

    def __bytes__(self) -> bytes:
        return _core.record_bytes(self)

    def __replace__(self, /, **changes: Any) -> Self:
        return replace(self, **changes)


def _show(record: object, field: _core.Field) -> str:
    try:
        return show_value(getattr(record, field.name), field.info)
    except ValueError:
        if not info_of_record(record).is_union:
            raise
        return "<unreadable>"  # the bytes are another member's
