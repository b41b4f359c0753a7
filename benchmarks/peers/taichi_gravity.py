"""benchmarks/compiled/gravity.py in Taichi, on one thread, with a column for each number."""

import os

import numpy as np

os.environ["TI_SKIP_VERSION_CHECK"] = "ON"  # or it would go to the network

import taichi as ti


def prepare(positions, masses):
    """What does the work, and what then gives its answer."""
    real, count = ti.f64 if masses.dtype == np.float64 else ti.f32, len(masses)
    ti.init(ti.cpu, default_fp=real, cpu_max_num_threads=1, fast_math=True, offline_cache=False)
    position, acceleration = (ti.Vector.field(3, real, count, layout=ti.Layout.SOA) for _ in "pa")
    mass = ti.field(real, count)
    position.from_numpy(positions)
    mass.from_numpy(masses)

    @ti.kernel
    def gravity():
        for i in range(count):
            total = ti.Vector([0.0, 0.0, 0.0])
            for j in range(count):
                gap = position[j] - position[i]
                square = gap.dot(gap) + 0.01
                total += gap * (mass[j] / (square * ti.sqrt(square)))
            acceleration[i] = total

    return gravity, lambda _: np.abs(acceleration.to_numpy()[:, 0]).sum(dtype=float)
