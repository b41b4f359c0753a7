"""The particles and the ray tracer as Numba runs them best: on structured arrays and scalars."""

import math

import numba
import numpy as np

import packed
from examples import particles, ray_tracer

PARTICLE = np.dtype([(name, "f8") for name in ("x", "y", "z", "vx", "vy", "vz", "life")])
# A floor keeps its height in `radius`, and its dark colour in `centre`.
SHAPE = np.dtype(
    [("is_sphere", "?"), ("centre", "3f8"), ("radius", "f8"), ("colour", "3f8"), ("shine", "f8")],
    align=True,
)
NEAR = ray_tracer.NEAR

noise = numba.njit(particles.noise)
contracted = numba.njit(fastmath={"contract"}, error_model="numpy")
level = contracted(ray_tracer.level)


@numba.njit
def simulate(steps, births, dt):
    rows, count = np.empty(8, PARTICLE), 0
    for step in range(steps):
        if count + births > len(rows):
            larger = np.empty(2 * (count + births), PARTICLE)
            larger[:count] = rows[:count]
            rows = larger
        for birth in range(births):
            seed, p = 4 * (step * births + birth), rows[count]
            p.x = p.y = p.z = 0.0
            p.vx, p.vy = 2 * noise(seed) - 1, 4 + 2 * noise(seed + 1)
            p.vz, p.life = 2 * noise(seed + 2) - 1, 1 + 2 * noise(seed + 3)
            count += 1
        for i in range(count):
            p = rows[i]
            p.vy += -9.81 * dt
            p.x, p.y, p.z = p.x + p.vx * dt, p.y + p.vy * dt, p.z + p.vz * dt
            if p.y < 0 and p.vy < 0:
                p.vx, p.vy, p.vz = p.vx * 0.8, -p.vy * 0.8, p.vz * 0.8
            p.life -= dt
        for i in range(count - 1, -1, -1):
            if rows[i].life <= 0:
                count -= 1
                rows[i] = rows[count]
    return rows[:count]


def scene(shapes):
    def row(shape):
        if isinstance(shape, ray_tracer.Sphere):
            centre, colour = (packed.astuple(each) for each in (shape.centre, shape.colour))
            return True, centre, shape.radius, colour, shape.shine
        return False, packed.astuple(shape.dark), shape.height, packed.astuple(shape.light), 0.2

    return np.array(list(map(row, shapes)), SHAPE)


@contracted
def unit(x, y, z):
    scale = 1 / math.sqrt(x * x + y * y + z * z)
    return x * scale, y * scale, z * scale


@contracted
def nearest(shapes, x, y, z, dx, dy, dz):
    index, least = -1, math.inf
    for i in range(len(shapes)):
        shape, distance = shapes[i], math.inf
        if shape.is_sphere:
            ox, oy, oz = shape.centre[0] - x, shape.centre[1] - y, shape.centre[2] - z
            along = ox * dx + oy * dy + oz * dz
            square = along * along - (ox * ox + oy * oy + oz * oz) + shape.radius * shape.radius
            if square > 0:
                distance = along - math.sqrt(square)
        elif dy < 0:
            distance = (shape.radius - y) / dy
        if distance != math.inf and NEAR < distance < least:
            index, least = i, distance
    return index, least


@contracted
def trace(shapes, x, y, z, dx, dy, dz, sun):
    red, green, blue, weight = 0.0, 0.0, 0.0, 1.0
    for _ in range(4):
        index, distance = nearest(shapes, x, y, z, dx, dy, dz)
        if index < 0:
            sky = (0.7 - 0.6 * dy) * weight, (0.8 - 0.5 * dy) * weight, (1.0 - 0.2 * dy) * weight
            return red + sky[0], green + sky[1], blue + sky[2]
        x, y, z, shape = x + dx * distance, y + dy * distance, z + dz * distance, shapes[index]
        centre = shape.centre[0], shape.centre[1], shape.centre[2]
        nx, ny, nz, colour = 0.0, 1.0, 0.0, (shape.colour[0], shape.colour[1], shape.colour[2])
        if shape.is_sphere:
            scale = 1 / shape.radius
            nx, ny, nz = (x - centre[0]) * scale, (y - centre[1]) * scale, (z - centre[2]) * scale
        elif (math.floor(x) + math.floor(z)) & 1:
            colour = centre
        light = nx * sun[0] + ny * sun[1] + nz * sun[2]
        if light < 0 or nearest(shapes, x, y, z, *sun)[0] >= 0:
            light = 0.0
        share = weight * (1 - shape.shine) * (0.15 + 0.85 * light)
        red, green, blue = (
            red + colour[0] * share,
            green + colour[1] * share,
            blue + colour[2] * share,
        )
        weight *= shape.shine
        twice = 2 * (dx * nx + dy * ny + dz * nz)
        dx, dy, dz = dx - nx * twice, dy - ny * twice, dz - nz * twice
    return red, green, blue


@contracted
def render(shapes, image):
    height, width, _ = image.shape
    sun = unit(-0.6, 0.8, -0.5)
    for row in range(height):
        for column in range(width):
            dx, dy, dz = unit(
                (column + 0.5) / width - 0.5, (0.5 * height - row) / width - 0.17, 0.9
            )
            colour = trace(shapes, 0.0, 2.2, -7.0, dx, dy, dz, sun)
            for channel in range(3):
                image[row, column, channel] = level(colour[channel])
