"""Classes and constants from a C header, as a compiler reads it."""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal

from packed._markers import ByteOrder
from packed._records.byte_order import annotation_in_order

if TYPE_CHECKING:
    from packed._c.headers.c_declarations import Declarations

_Order = Literal["little", "big", "native"]


def include(
    header: str | os.PathLike[str],
    flags: Iterable[str | os.PathLike[str]] = (),
    byteorder: _Order | None = None,
    bitfields: Literal["keep", "mirror"] | None = None,
) -> Namespace:
    """The structs, unions, enums, typedefs and integer macros of a header and of all it includes.

    `flags` are the C compiler's, such as `["-I", "include", "-DWIDE"]`. With `byteorder`, each
    class is as `packed.with_byteorder` gives it. `bitfields` then says what becomes of those that
    the header does not place by byte order itself: "keep" leaves them in the bits that this
    machine's compiler gives them, and "mirror" fills each byte from its other end.
    """
    name = os.fsdecode(header)
    if not name or any(character in name for character in '"\r\n\0'):
        raise ValueError(f"{name!r} cannot be the name of a header: include takes a file's name")
    if isinstance(flags, str | bytes):
        raise TypeError('flags is a list of arguments, such as ["-I", "include"]')
    if byteorder is not None:
        ByteOrder(byteorder)
    if bitfields not in (None, "keep", "mirror"):
        raise ValueError(f'bitfields is "keep" or "mirror", not {bitfields!r}')
    from packed._c.headers.c_declarations import Declarations
    from packed._c.headers.libclang import Header

    parsed = Header(name, list(map(os.fsdecode, flags)))
    return Namespace(name, Declarations(parsed, bitfields), byteorder)


class Namespace:
    """A header's names as attributes. A tag that another name hides is `names["struct tag"]`."""

    # Its own attributes are mangled, so that they hide none of C's.
    def __init__(self, header: str, declarations: Declarations, order: _Order | None) -> None:
        self.__header = header
        self.__declarations = declarations
        self.__order = order
        self.__lock = RLock()  # libclang's objects are for one thread at a time

    def __getitem__(self, name: str) -> Any:
        declarations = self.__declarations
        if name in declarations.integers:
            with self.__lock:
                return declarations.integer(name)
        for key in (name, f"struct {name}", f"union {name}", f"enum {name}"):
            if key in declarations.types:
                with self.__lock:
                    found = declarations.translate(key)
                return found if self.__order is None else annotation_in_order(found, self.__order)
        if name in declarations.macros:
            raise KeyError(f"the macro {name} of {self.__header} is not an integer constant")
        raise KeyError(f"{self.__header} has no type or integer constant named {name}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_Namespace__"):
            raise AttributeError(name)
        try:
            value = self.__dict__[name] = self[name]
        except KeyError as error:
            raise AttributeError(error.args[0], name=name, obj=self) from None
        return value

    def __dir__(self) -> list[str]:
        types = (key.split()[-1] for key in self.__declarations.types)
        return list({*types, *self.__declarations.integers})

    def __iter__(self) -> Iterator[str]:
        """Every name, with tags spelt as in `struct tag`."""
        return iter(self.__declarations.types | self.__declarations.integers)

    def __repr__(self) -> str:
        return f"<the names of {self.__header}>"
