"""Records that point at one another through a pool."""

from typing import Annotated

from packed import Array, Handle, Inline, PackedObject, Pool, Ref, i32, text


class Hunter(PackedObject):
    hp: i32
    prey: Handle["Hunter"] | None = None


class Den(PackedObject):
    name: text
    note: Ref[object] = None
    cubs: Annotated[Array[Handle[Hunter]], Inline(1)] = ()


def hunters():
    """Five, with 6, 2, 3, 5 and 7 hp. Each hunts the one made before it, which may be gone."""
    pack, last = Pool[Hunter](), None
    for hp in range(1, 7):
        last = pack.add(Hunter(hp, last))
    pack.keep(lambda each: each.hp != 4)
    del pack[pack.handles()[0]]
    pack.add(Hunter(7))
    return pack
