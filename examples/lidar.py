"""Statistics of a LAS point cloud, read in place: python examples/lidar.py FILE"""

import argparse
import sys
from collections import Counter
from typing import Annotated

from packed import Array, Bits, Length, PackedObject, f64, i32, sizeof, u8, u16, u32, u64

GROUND = 2


class Header(PackedObject, byteorder="little"):
    identity: Annotated[bytes, Length(24)]
    version: Annotated[Array[u8], Length(2)]
    provenance: Annotated[bytes, Length(70)]
    data_offset: u32
    extra_records: u32
    point_format: u8
    point_size: u16
    count: u32
    count_by_return: Annotated[Array[u32], Length(5)]
    scale: Annotated[Array[f64], Length(3)]
    origin: Annotated[Array[f64], Length(3)]


class Header14(Header):
    """From LAS 1.4 on, `count` may be zero, and this is the one to trust."""

    bounds: Annotated[Array[f64], Length(6)]
    more_offsets: Annotated[bytes, Length(20)]
    long_count: u64


class Point(PackedObject, byteorder="little"):
    x: i32
    y: i32
    z: i32
    intensity: u16


class NarrowPoint(Point):
    """The start of a point in formats 0 to 5."""

    return_number: Annotated[u8, Bits(3)]
    number_of_returns: Annotated[u8, Bits(3)]
    scan_direction: Annotated[bool, Bits(1)]
    edge: Annotated[bool, Bits(1)]
    classification: Annotated[u8, Bits(5)]


class WidePoint(Point):
    """The start of a point in formats 6 to 10."""

    return_number: Annotated[u8, Bits(4)]
    number_of_returns: Annotated[u8, Bits(4)]
    flags: u8
    classification: u8


def first_record(cls, path: str):
    with Array[cls].map_file(path, count=1) as records:
        return records.load(0)


def report(path: str) -> None:
    with open(path, "rb") as file:
        if file.read(4) != b"LASF":
            raise ValueError(f"{path} is not a LAS file: it does not start with LASF")
    header = first_record(Header, path)
    if header.point_format > 10 or header.point_size < 20:
        raise ValueError(f"{path} is not in one of the uncompressed point formats 0 to 10")
    count = header.count
    if list(header.version) >= [1, 4]:
        count = first_record(Header14, path).long_count or count
    start = NarrowPoint if header.point_format <= 5 else WidePoint

    class FilePoint(start):  # as long as this file's points are
        rest: Annotated[bytes, Length(header.point_size - sizeof(start))]

    with Array[FilePoint].map_file(path, offset=header.data_offset, count=count) as points:
        returns = Counter(point.return_number for point in points)
        last = sum(point.return_number == point.number_of_returns for point in points)
        ground = [point.z for point in points if point.classification == GROUND]
        print(f"points: {len(points)}")
        print(f"sum of X: {sum(point.x for point in points)}")
    print(f"return numbers: {dict(sorted(returns.items()))}")
    print(f"last returns: {last}")
    if ground:
        height = sum(ground) / len(ground) * header.scale[2] + header.origin[2]
        print(f"mean height of the ground: {height:.6f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print statistics of a LAS point cloud.")
    parser.add_argument("file", help="an uncompressed .las file")
    try:
        report(parser.parse_args().file)
    except (OSError, ValueError) as error:
        sys.exit(f"lidar: {error}")
