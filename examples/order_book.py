"""Replay Nasdaq ITCH 5.0 messages into an order book, in one compiled call."""

import argparse
import random
import sys
from pathlib import Path
from typing import Annotated

import numpy as np

import packed
from packed import Bits, Encoding, HashMap, Length, PackedObject, u8, u16, u32, u64

ADD, EXECUTE, DELETE, REPLACE = b"AEDU"
ADDITIONS, REDUCTIONS = tuple(b"AF"), tuple(b"ECX")
# Some files leave each message's length at zero, so sizes go by type.
SIZES = np.zeros(256, np.int64)
SIZES[list(b"AFECXDU")] = 36, 40, 31, 36, 23, 19, 35
SIZES[list(b"SRHYLVWKJhPQBINO")] = 12, 39, 25, 20, 26, 35, 12, 28, 35, 21, 44, 40, 19, 50, 20, 48


class Message(PackedObject, byteorder="big"):
    length: u16  # of what follows
    type: u8
    locate: u16
    tracking: u16
    timestamp: Annotated[u64, Bits(48)]


class Add(Message):
    ref: u64
    side: Annotated[str, Length(1)]
    shares: u32
    stock: Annotated[str, Length(8), Encoding("ascii", pad=" ")]
    price: u32


class Reduce(Message):
    ref: u64
    shares: u32


class Delete(Message):
    ref: u64


class Replace(Message):
    old: u64
    new: u64
    shares: u32
    price: u32


HEADER_SIZE = packed.sizeof(Message)


class Order(PackedObject, layout="c"):
    shares: u32
    price: u32
    locate: u16
    buying: bool


class Book(PackedObject):
    orders: HashMap[u64, Order]
    unknown: int

    def add(self, ref, order):
        if order.shares:
            self.orders.store(ref, order)

    def reduce(self, ref, shares):
        order = self.orders.get(ref)
        if order is None:
            self.unknown += 1
        elif order.shares > shares:
            order.shares -= shares
        else:
            del self.orders[ref]

    def delete(self, ref):
        """Gives the order, or None if there is no such order."""
        order = self.orders.pop(ref, None)
        self.unknown += order is None
        return order

    def replace(self, old, new, shares, price):
        order = self.delete(old)
        if order is not None:
            self.add(new, Order(shares, price, order.locate, order.buying))

    def shares(self):
        return sum(order.shares for order in self.orders.values())


@packed.jit
def replay(book, data):
    """Applies messages until one is cut short or foreign. Returns their count and their bytes."""
    count = at = 0
    while at + HEADER_SIZE <= len(data):
        message = packed.view(Message, data, at)
        kind, size = message.type, SIZES[message.type]
        if size == 0 or (message.length and message.length != size) or at + 2 + size > len(data):
            break
        if kind in ADDITIONS:
            add = packed.view(Add, data, at)
            book.add(add.ref, Order(add.shares, add.price, add.locate, add.side == "B"))
        elif kind == DELETE:
            book.delete(packed.view(Delete, data, at).ref)
        elif kind in REDUCTIONS:
            reduce = packed.view(Reduce, data, at)
            book.reduce(reduce.ref, reduce.shares)
        elif kind == REPLACE:
            replace = packed.view(Replace, data, at)
            book.replace(replace.old, replace.new, replace.shares, replace.price)
        count += 1
        at += 2 + size
    return count, at


def generate(count: int) -> bytes:
    """A repeatable session of adds, deletions, executions and replacements."""
    dice, refs, data = random.Random(0), [], bytearray()
    for ref in range(1, count + 1):
        kind = dice.choices([ADD, DELETE, EXECUTE, REPLACE], [50, 35, 10, 5])[0] if refs else ADD
        head = int(SIZES[kind]), kind, 1, 0, 1000 * ref
        shares, price = 100 * dice.randint(1, 9), dice.randint(990_000, 1_010_000)
        if kind == ADD:
            message = Add(*head, ref, dice.choice("BS"), shares, "DEMO", price)
        elif kind == EXECUTE:
            message = Reduce(*head, dice.choice(refs), 100)
        else:
            old = refs.pop(dice.randrange(len(refs)))
            message = Delete(*head, old) if kind == DELETE else Replace(*head, old, ref, 100, price)
        if kind in (ADD, REPLACE):
            refs.append(ref)
        data += bytes(message).ljust(2 + message.length, b"\0")
    return bytes(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="default: generated messages")
    path = parser.parse_args().file
    try:
        data = np.fromfile(path, np.uint8) if path else np.frombuffer(generate(100_000), np.uint8)
    except OSError as error:
        sys.exit(f"{path}: {error.strerror}")
    book = Book()
    count, end = replay(book, data)
    if count == 0:
        sys.exit(f"{path}: does not start with a whole ITCH 5.0 message")
    if end < len(data):
        sys.exit(f"{path}: message {count + 1:,}, at byte {end:,}, is truncated or not ITCH 5.0")
    print(f"{count:,} messages, {book.unknown:,} of them about unknown orders")
    print(f"{len(book.orders):,} live orders for {book.shares():,} shares")


if __name__ == "__main__":
    main()
