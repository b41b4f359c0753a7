"""Moving rows of every width gives what it gives on a list."""

import random
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import Array, Length, Pile


@pytest.mark.parametrize("family", [Array, Pile])
@pytest.mark.parametrize("width", [1, 3, 5, 7, 9, 15, 17, 31, 33, 64, 65, 130])
@pytest.mark.parametrize("has_text", [False, True])
def test_rows_move_whole(family, width, has_text):
    chance = random.Random(width)
    fields = {"v": Annotated[bytes, Length(width)], **({"t": packed.text} if has_text else {})}
    listed = [(chance.randbytes(width), "x" * i)[: len(fields)] for i in range(41)]
    rows = family[packed.record_class("Row", fields)](listed)
    rows.extend(Pile[type(rows[0])](rows)[::-2])
    listed += listed[::-2]
    for each in rows, listed:
        each.reverse()
        del each[3::2], each[1:20:5], each[-2::-7], each[2:4]
    mask = np.array([chance.random() < 0.6 for _ in listed])
    rows.keep(mask)
    listed = [row for row, is_kept in zip(listed, mask, strict=True) if is_kept]
    assert list(map(packed.astuple, rows.take(np.arange(len(rows))))) == listed
