"""Parquet's INT96 times, which wrap if read as nanoseconds outside the years that those span."""

from __future__ import annotations

from typing import Any

from packed._formats.arrow.arrow_types import pa


def needs_coarse_reading(file: Any) -> bool:
    return any(leaf.physical_type == "INT96" for leaf in file.schema)


def in_fitting_units(table: Any, coarse_table: Any) -> Any:
    """A table or batch with INT96 in a unit that holds its times, given it in microseconds too."""
    for position, (field, coarse) in enumerate(
        zip(table.schema, coarse_table.columns, strict=True)
    ):
        try:
            coarse.cast(field.type)
        except pa.ArrowInvalid:  # out of the range of nanoseconds
            # Wrapping the microseconds gives the wrapped nanoseconds, unless those had more digits.
            if not coarse.cast(field.type, safe=False).equals(table.column(position)):
                raise OverflowError(
                    f"the column {field.name!r} has both nanoseconds and times outside the years "
                    "1677 to 2262, and no 64-bit time holds both"
                ) from None
            table = table.set_column(position, field.with_type(coarse.type), coarse)
    return table
