"""The particles and the ray tracer as whole-array NumPy operations, on a row per axis."""

import numpy as np

from examples.particles import noise
from examples.ray_tracer import NEAR, Floor


def simulate(steps, births, dt):
    """Returns the survivors' heights. Rows 0 to 2 are position, 3 to 5 velocity, and 6 life."""
    state, count = np.empty((7, steps * births)), 0
    for step in range(steps):
        seed = 4 * np.arange(step * births, (step + 1) * births)
        born = state[:, count : count + births]
        born[:3] = 0
        born[3:] = 2 * noise(seed + np.arange(4)[:, None]) + [[-1], [4], [-1], [1]]
        count += births
        position, velocity, life = state[:3, :count], state[3:6, :count], state[6, :count]
        velocity[1] += -9.81 * dt
        position += velocity * dt
        velocity[:, np.flatnonzero((position[1] < 0) & (velocity[1] < 0))] *= [[0.8], [-0.8], [0.8]]
        life -= dt
        dead = np.flatnonzero(life <= 0)
        count -= len(dead)
        state[:, dead[dead < count]] = state[:, count + np.flatnonzero(life[count:] > 0)]
    return state[1, :count]


def _vector(*axes):
    return np.array(axes)[:, None]


def _of(v):
    return _vector(v.x, v.y, v.z)


def _dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _nearest(shapes, origin, direction):
    index, least = np.full(origin.shape[1], -1), np.full(origin.shape[1], np.inf)
    for i, shape in enumerate(shapes):
        if isinstance(shape, Floor):
            distance = np.where(direction[1] < 0, (shape.height - origin[1]) / direction[1], np.inf)
        else:
            offset = _of(shape.centre) - origin
            along = _dot(offset, direction)
            square = along * along - _dot(offset, offset) + shape.radius**2
            distance = np.where(square > 0, along - np.sqrt(np.abs(square)), np.inf)
        closer = (distance > NEAR) & (distance < least)
        index[closer], least[closer] = i, distance[closer]
    return index, least


def _surface(shape, point):
    if isinstance(shape, Floor):
        odd = (np.floor(point[0]) + np.floor(point[2])).astype(int) & 1
        return _vector(0, 1, 0), np.where(odd, _of(shape.dark), _of(shape.light)), 0.2
    return (point - _of(shape.centre)) / shape.radius, _of(shape.colour), shape.shine


@np.errstate(divide="ignore", invalid="ignore")
def render(shapes, image):
    height, width, _ = image.shape
    pixel = np.arange(height * width)
    row, column = np.divmod(pixel, width)
    x, y = (column + 0.5) / width - 0.5, (0.5 * height - row) / width - 0.17
    aim, sun = np.stack([x, y, np.full_like(x, 0.9)]), _vector(-0.6, 0.8, -0.5)
    direction, sun = aim / np.sqrt(_dot(aim, aim)), sun / np.sqrt(_dot(sun, sun))
    origin = np.broadcast_to(_vector(0, 2.2, -7), aim.shape)
    colour, weight = np.zeros_like(aim), np.ones_like(x)
    for _ in range(4):
        index, distance = _nearest(shapes, origin, direction)
        missed, hit = np.flatnonzero(index < 0), np.flatnonzero(index >= 0)
        sky = _vector(0.7, 0.8, 1) - _vector(0.6, 0.5, 0.2) * direction[1, missed]
        colour[:, pixel[missed]] += sky * weight[missed]
        pixel, weight, index, direction = (
            pixel[hit],
            weight[hit],
            index[hit],
            direction.take(hit, 1),
        )
        origin = origin.take(hit, 1) + direction * distance[hit]
        normal, paint, shine = np.empty_like(origin), np.empty_like(origin), np.empty_like(weight)
        for i, shape in enumerate(shapes):
            own = np.flatnonzero(index == i)
            normal[:, own], paint[:, own], shine[own] = _surface(shape, origin.take(own, 1))
        light = np.maximum(_dot(normal, sun), 0) * (_nearest(shapes, origin, sun)[0] < 0)
        colour[:, pixel] += paint * (weight * (1 - shine) * (0.15 + 0.85 * light))
        weight = weight * shine
        direction = direction - normal * (2 * _dot(direction, normal))
    image[:] = (255 * np.sqrt(np.minimum(colour, 1))).T.reshape(image.shape)
