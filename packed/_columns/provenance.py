"""Who wrote a table, which decides what becomes of the values in its references."""

from __future__ import annotations

import operator
from collections.abc import Callable

from packed._columns.tree import REFUSALS

Values = list[object]


class Provenance:
    def __init__(self, *, is_saved: bool, may_be_saved: bool) -> None:
        self.is_saved = is_saved  # by this library, with notes on its references
        self.may_be_saved = may_be_saved

    def references(self, label: str, values: Values, convert: Callable[[Values], Values]) -> Values:
        """What a field takes from a column's values. `convert` gives them its declared type."""
        return convert(values)


FOREIGN = Provenance(is_saved=False, may_be_saved=False)
SAVED = Provenance(is_saved=True, may_be_saved=True)


class Unmarked(Provenance):
    """One file that format 1 may have saved, or another program: the bytes would be the same.

    Format 1 saved whatever a reference held. So a column that cannot be converted stays as it is.
    """

    def __init__(self) -> None:
        super().__init__(is_saved=False, may_be_saved=True)
        self.kept: set[str] = set()  # the labels of those columns
        # For a file that is read in parts, gives the `kept` of all of it.
        self.survey: Callable[[], set[str]] | None = None

    def references(self, label: str, values: Values, convert: Callable[[Values], Values]) -> Values:
        if label in self.kept:
            return values
        try:
            converted = convert(values)
        except REFUSALS:
            self.kept.add(label)
            return values
        if self.survey and any(map(operator.is_not, converted, values)):
            survey, self.survey = self.survey, None
            self.kept |= survey()
        return values if label in self.kept else converted
