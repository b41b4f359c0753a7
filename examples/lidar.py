"""Statistics of a LAS point cloud, read in place: python examples/lidar.py FILE"""

import argparse
import sys
from collections import Counter
from typing import Annotated

from packed import Array, Bits, Length, PackedObject, f64, i32, sizeof, u8, u16, u32

GROUND = 2


class Header(PackedObject, byteorder="little"):
    provenance: Annotated[bytes, Length(96)]
    data_offset: u32
    extra_records: u32
    point_format: u8
    point_size: u16
    count: u32
    count_by_return: Annotated[Array[u32], Length(5)]
    scale: Annotated[Array[f64], Length(3)]
    origin: Annotated[Array[f64], Length(3)]


class Point(PackedObject, byteorder="little"):
    """The start of a point in formats 0 to 5."""

    x: i32
    y: i32
    z: i32
    intensity: u16
    return_number: Annotated[u8, Bits(3)]
    number_of_returns: Annotated[u8, Bits(3)]
    scan_direction: Annotated[bool, Bits(1)]
    edge: Annotated[bool, Bits(1)]
    classification: Annotated[u8, Bits(5)]


def report(path: str) -> None:
    with open(path, "rb") as file:
        if file.read(4) != b"LASF":
            raise ValueError(f"{path} is not a LAS file: it does not start with LASF")
    with Array[Header].map_file(path, count=1) as headers:
        header = headers.load(0)
    if header.point_format > 5 or header.point_size < 20:
        raise ValueError(f"{path} is not in one of the uncompressed point formats 0 to 5")

    class FilePoint(Point):  # as long as this file's points are
        rest: Annotated[bytes, Length(header.point_size - sizeof(Point))]

    with Array[FilePoint].map_file(path, offset=header.data_offset, count=header.count) as points:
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
