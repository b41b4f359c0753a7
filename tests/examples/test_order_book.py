import random
import struct

import numpy as np
import pytest

from tests.examples.example_programs import load_example, output_of, refusal_of

order_book = load_example("order_book")


def message(kind, layout, *fields, framed=True):
    body = struct.pack(f">cH8x{layout}", kind.encode(), 7, *fields)
    return struct.pack(">H", len(body) if framed else 0) + body


def session(count, framed):
    """Messages, the orders that they leave, and how many name an order that is not there."""
    dice, orders, unknown, data = random.Random(1), {}, 0, b""
    refs = [dice.getrandbits(64) for _ in range(1500)]
    for _ in range(count):
        kind, (ref, new) = dice.choice("AAFECXDUS"), dice.sample(refs, 2)
        shares, price, side = dice.randint(1, 9), dice.getrandbits(32), dice.choice([b"B", b"S"])
        unknown += kind in "ECXDU" and ref not in orders
        if kind in "AF":
            layout = "QcI8sI" if kind == "A" else "QcI8sI4x"
            fields = ref, side, shares, b"ABC     ", price
            orders[ref] = [shares, price, side == b"B"]
        elif kind in "ECX":
            layout, fields = {"E": "QI8x", "C": "QI13x", "X": "QI"}[kind], (ref, shares)
            if ref in orders:
                orders[ref][0] -= shares
                if orders[ref][0] <= 0:
                    del orders[ref]
        elif kind == "D":
            layout, fields = "Q", (ref,)
            orders.pop(ref, None)
        elif kind == "U":
            layout, fields = "QQII", (ref, new, shares, price)
            if ref in orders:
                orders[new] = [shares, price, orders.pop(ref)[2]]
        else:
            layout, fields = "x", ()
        data += message(kind, layout, *fields, framed=framed)
    return data, orders, unknown


@pytest.mark.parametrize("replay", [order_book.replay, order_book.replay.py_func])
@pytest.mark.parametrize("framed", [True, False])
def test_the_book_matches_a_dict(replay, framed):
    data, orders, unknown = session(6000, framed)
    book = order_book.Book()
    assert replay(book, np.frombuffer(bytearray(data), np.uint8)) == (6000, len(data))
    assert {ref: [o.shares, o.price, o.buying] for ref, o in book.orders.items()} == orders
    assert book.unknown == unknown


@pytest.mark.parametrize("count", [1, 500])
def test_the_summary(tmp_path, count):
    data, orders, unknown = session(count, True)
    (tmp_path / "day").write_bytes(data)
    assert output_of(order_book, tmp_path / "day") == [
        f"{count} messages, {unknown} of them about unknown orders",
        f"{len(orders)} live orders for {sum(order[0] for order in orders.values()):,} shares",
    ]


def test_generated_messages_replay_to_their_end():
    data = np.frombuffer(bytearray(order_book.generate(300)), np.uint8)
    assert order_book.replay(order_book.Book(), data) == (300, len(data))


DELETION = message("D", "Q", 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "No such file"),
        (b"", "does not start with"),
        (b"A list of words is not a list of orders, however long it is.", "does not start with"),
        (DELETION + DELETION[:-1], "message 2, at byte 21, is truncated"),
        (DELETION + DELETION[:3], "message 2, at byte 21, is truncated"),
        (DELETION + message("?", "Q", 1), "not ITCH 5.0"),
        (DELETION + message("D", "QQ", 1, 1), "not ITCH 5.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_in_one_line(tmp_path, data, cause):
    if data is not None:
        (tmp_path / "day").write_bytes(data)
    assert cause in refusal_of(order_book, tmp_path / "day")
