"""Trace rays through an array of mixed shapes, and write the picture as a PNG file."""

import argparse
import math
import struct
import sys
import zlib
from pathlib import Path

import numpy as np

import packed
from packed import Array, PackedObject, f64

NEAR = 1e-6  # a ray must not hit the surface that it has just left


class Vec3(PackedObject, frozen=True):
    x: f64
    y: f64
    z: f64

    def __add__(self, other):
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other):
        return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor):
        return Vec3(self.x * factor, self.y * factor, self.z * factor)

    def dot(self, other):
        return self.x * other.x + self.y * other.y + self.z * other.z

    def unit(self):
        return self * (1 / math.sqrt(self.dot(self)))


class Ray(PackedObject, frozen=True):
    origin: Vec3
    direction: Vec3


class Surface(PackedObject, frozen=True):
    normal: Vec3
    colour: Vec3
    shine: f64


class Sphere(PackedObject):
    centre: Vec3
    radius: f64
    colour: Vec3
    shine: f64

    def distance(self, ray):
        offset = self.centre - ray.origin
        along = offset.dot(ray.direction)
        square = along * along - offset.dot(offset) + self.radius * self.radius
        return along - math.sqrt(square) if square > 0 else math.inf

    def surface(self, point):
        return Surface((point - self.centre) * (1 / self.radius), self.colour, self.shine)


class Floor(PackedObject):
    height: f64
    light: Vec3
    dark: Vec3

    def distance(self, ray):
        return (self.height - ray.origin.y) / ray.direction.y if ray.direction.y < 0 else math.inf

    def surface(self, point):
        odd = (math.floor(point.x) + math.floor(point.z)) & 1
        return Surface(Vec3(0.0, 1.0, 0.0), self.dark if odd else self.light, 0.2)


def nearest(shapes, ray):
    """The index of the first shape that the ray meets (or -1), and how far away it is."""
    index, least = -1, math.inf
    for i, shape in enumerate(shapes):
        distance = shape.distance(ray)
        # Most rays miss. Testing that first saves waiting for the previous shape's `least`.
        if distance != math.inf and NEAR < distance < least:
            index, least = i, distance
    return index, least


def trace(shapes, ray, sun):
    colour, weight = Vec3(0.0, 0.0, 0.0), 1.0
    for _ in range(4):
        index, distance = nearest(shapes, ray)
        if index < 0:
            return colour + (Vec3(0.7, 0.8, 1.0) - Vec3(0.6, 0.5, 0.2) * ray.direction.y) * weight
        point = ray.origin + ray.direction * distance
        surface = shapes[index].surface(point)
        light = surface.normal.dot(sun)
        if light < 0 or nearest(shapes, Ray(point, sun))[0] >= 0:
            light = 0.0
        colour = colour + surface.colour * (weight * (1 - surface.shine) * (0.15 + 0.85 * light))
        weight *= surface.shine
        ray = Ray(point, ray.direction - surface.normal * (2 * ray.direction.dot(surface.normal)))
    return colour


def level(brightness):
    return int(255 * math.sqrt(min(brightness, 1.0)))


@packed.jit(fastmath={"contract"})  # may fuse a * b + c, as C compilers do
def render(shapes, image):
    height, width, _ = image.shape
    eye, sun = Vec3(0.0, 2.2, -7.0), Vec3(-0.6, 0.8, -0.5).unit()
    for row in range(height):
        for column in range(width):
            aim = Vec3((column + 0.5) / width - 0.5, (0.5 * height - row) / width - 0.17, 0.9)
            colour = trace(shapes, Ray(eye, aim.unit()), sun)
            image[row, column, 0] = level(colour.x)
            image[row, column, 1] = level(colour.y)
            image[row, column, 2] = level(colour.z)


def scene():
    shapes = Array[Sphere | Floor]()
    shapes.append(Floor(0.0, Vec3(0.8, 0.8, 0.75), Vec3(0.12, 0.13, 0.16)))
    shapes.append(Sphere(Vec3(0.0, 1.2, 0.5), 1.2, Vec3(0.9, 0.9, 0.9), 0.8))
    for i in range(9):
        angle = math.tau * i / 9
        centre = Vec3(2.6 * math.sin(angle), 0.5, 0.5 + 2.6 * math.cos(angle))
        red, green, blue = (math.cos((angle + math.tau * k / 3) / 2) ** 4 for k in range(3))
        shapes.append(Sphere(centre, 0.5, Vec3(red, green, blue), 0.1))
    return shapes


def png(image) -> bytes:
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = image.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [b"IHDR" + header, b"IDAT" + pixels, b"IEND"])
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default="spheres.png", help="%(default)s")
    parser.add_argument("--width", type=int, default=1280, help="in pixels (default: 1280)")
    arguments = parser.parse_args()
    if not 2 <= arguments.width <= 16384:
        parser.error("--width must be from 2 to 16384")
    if arguments.file.suffix.lower() != ".png":
        parser.error("the picture's name must end in .png")
    image = np.zeros((arguments.width * 9 // 16, arguments.width, 3), np.uint8)
    render(scene(), image)
    try:
        arguments.file.write_bytes(png(image))
    except OSError as error:
        sys.exit(f"{arguments.file}: {error.strerror}")
    print(f"wrote {arguments.file}, {image.shape[1]} by {image.shape[0]} pixels")


if __name__ == "__main__":
    main()
