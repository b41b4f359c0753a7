"""Containers in named shared memory, which other processes attach to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self, SupportsIndex


class Sharing:
    """The shared-memory methods of Array and Pile."""

    __slots__ = ()

    @classmethod
    def shared(cls, records: SupportsIndex | Iterable[Any], /, *, name: str | None = None) -> Self:
        """A container in new shared memory, of so many zero records or of copies of these.

        This process removes the name when it closes or drops the container, or exits. Those
        already attached carry on.
        """
        from packed._storage.segments import create

        return create(cls, records, name)

    @classmethod
    def attach(cls, name: str, /, *, readonly: bool = False) -> Self:
        """The container that `shared` made under this name. Its layout must be this class's."""
        from packed._storage.segments import attach

        return attach(cls, name, readonly)

    @property
    def name(self) -> str:
        """What to give to `attach`. Only a whole container in shared memory has one."""
        from packed._storage.segments import name_of

        return name_of(self)
