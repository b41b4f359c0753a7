"""Short loops as users write them. peers/kernels/kernels.c has each in C, under the same name."""

import math

from packed import PackedObject, f32, f64, i32, u8


class Body(PackedObject):
    x: f64
    y: f64
    z: f64
    speed: f64
    mass: f64
    result: f64


class Sample(PackedObject):
    x: f32
    y: f32
    result: f32


class Pixel(PackedObject):
    red: u8
    green: u8
    blue: u8
    grey: u8


class Order(PackedObject):
    price: f64
    discount: f64 | None
    total: f64
    quantity: i32
    lots: i32


def accelerate(bodies):
    for body in bodies:
        body.result = body.x / body.mass + body.y


def spring(bodies):
    for body in bodies:
        body.result = -3.0 * (body.x - 1.0) - 0.1 * body.speed


def normalise(bodies):
    for body in bodies:
        body.result = body.x / math.sqrt(body.x * body.x + body.y * body.y)


def clamp(bodies):
    for body in bodies:
        body.result = min(max(body.x, 0.25), 0.75)


def bounce(bodies):
    for body in bodies:
        if body.y < 0.5:
            body.result = -body.speed
        else:
            body.result = body.speed


def differences(bodies):
    for i in range(1, len(bodies) - 1):
        bodies[i].result = (bodies[i + 1].x - bodies[i - 1].x) / 2


def count_inside(bodies):
    count = 0
    for body in bodies:
        if body.x * body.x + body.y * body.y < 1.0:
            count += 1
    return count


def kinetic_energy(bodies):
    total = 0.0
    for body in bodies:
        total += 0.5 * body.mass * body.speed * body.speed
    return total


def potential(bodies):
    total = 0.0
    for body in bodies:
        total -= body.mass / math.sqrt(body.x * body.x + body.y * body.y + body.z * body.z)
    return total


def nearest(bodies):
    best, least = 0, math.inf
    for i in range(len(bodies)):
        distance = (bodies[i].x - 0.5) ** 2 + (bodies[i].y - 0.5) ** 2
        if distance < least:
            best, least = i, distance
    return best


def decay(bodies):
    for body in bodies:
        body.result = body.mass * math.exp(-body.x)


def wave(bodies):
    for body in bodies:
        body.result = math.sin(body.x) + math.log(body.mass)


def ratio(samples):
    for sample in samples:
        sample.result = sample.x / (sample.x + sample.y)


def length(samples):
    for sample in samples:
        sample.result = math.sqrt(sample.x * sample.x + sample.y * sample.y) * 0.3


def greyscale(pixels):
    for pixel in pixels:
        pixel.grey = (77 * pixel.red + 150 * pixel.green + 29 * pixel.blue) >> 8


def average(pixels):
    for pixel in pixels:
        pixel.grey = (pixel.red + pixel.green + pixel.blue) // 3


def brighten(pixels):
    for pixel in pixels:
        pixel.grey = min(pixel.red + 40, 255)


def histogram(pixels, counts):
    counts[:] = 0
    for pixel in pixels:
        counts[pixel.red] += 1
    return counts[7]


def odd_lots(orders):
    for order in orders:
        order.lots = order.quantity % 100


def largest(orders):
    most = 0
    for order in orders:
        most = max(most, order.quantity)
    return most


def discounted(orders):
    for order in orders:
        if order.discount is None:
            order.total = order.price
        else:
            order.total = order.price * (1.0 - order.discount)


def count_missing(orders):
    count = 0
    for order in orders:
        if order.discount is None:
            count += 1
    return count


def tick(orders):
    for order in orders:
        order.lots += 1


def total_quantity(orders):
    total = 0
    for order in orders:
        total += order.quantity
    return total


def sum_of_squares(orders):
    total = 0
    for order in orders:
        total += order.quantity**2
    return total


def fingerprint(pixels):
    state = 0xCBF29CE484222325
    for pixel in pixels:
        state = ((state ^ pixel.red) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
    return state >> 44


def scatter(orders):
    for order in orders:
        order.lots = (order.quantity * 2654435761 & 0xFFFFFFFF) >> 12


def square(bodies):
    for body in bodies:
        body.result = body.x**2 + body.y**2


def cents(orders):
    for order in orders:
        order.lots = int(order.price * 100.0)


def blend(samples):
    for sample in samples:
        sample.result = sample.x + (sample.y - sample.x) * 0.25


FAST, FLOAT32 = {"fastmath": True}, {"float32": True}
# Each with its class of record and its options.
KERNELS = [
    *[(each, Body, {}) for each in (accelerate, spring, normalise, clamp, bounce, differences)],
    *[(each, Body, {}) for each in (count_inside, kinetic_energy, potential, nearest)],
    *[(each, Body, FAST) for each in (decay, wave)],
    *[(each, Sample, FLOAT32) for each in (ratio, length)],
    *[(each, Pixel, {}) for each in (greyscale, average, brighten, histogram)],
    *[(each, Order, {}) for each in (odd_lots, largest, discounted, count_missing)],
    *[(each, Order, {}) for each in (tick, total_quantity, sum_of_squares, scatter, cents)],
    (fingerprint, Pixel, {}),
    (square, Body, {}),
    (blend, Sample, {}),
]
