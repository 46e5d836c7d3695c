"""The same work with structs and quaternions, and written out in scalars. The two take turns."""

import json

import numpy as np
from lanewise import cuda, float32
from lanewise.cuda import float32quat, float32x3

from .shared import least_ms

COUNT, TRIPS = 2**17, 20


@cuda.struct
class Particle:
    position: float32x3
    velocity: float32x3
    mass: float32

    def spring(self, dt):
        self.velocity -= self.position * (dt / self.mass)
        self.position += self.velocity * dt


@cuda.jit
def elements(a, dt):
    i = cuda.grid(1)
    if i < len(a):
        a[i].spring(dt)


@cuda.jit
def variables(a, dt):
    i = cuda.grid(1)
    if i < len(a):
        p = a[i]
        for _ in range(TRIPS):
            p.spring(dt)
        a[i] = p


def springs(trips, stores_all):
    @cuda.jit
    def kernel(a, dt):
        i = cuda.grid(1)
        if i < len(a):
            x, y, z, u, v, w, mass = a[i, 0], a[i, 1], a[i, 2], a[i, 3], a[i, 4], a[i, 5], a[i, 6]
            for _ in range(trips):
                pull = dt / mass
                u, v, w = u - x * pull, v - y * pull, w - z * pull
                x, y, z = x + u * dt, y + v * dt, z + w * dt
            a[i, 0], a[i, 1], a[i, 2], a[i, 3], a[i, 4], a[i, 5] = x, y, z, u, v, w
            if stores_all:
                a[i, 6] = mass

    return kernel


@cuda.jit
def turns(a, dt):
    i = cuda.grid(1)
    if i < len(a):
        q, v = float32quat(a[i, :4]), float32x3(a[i, 4:7])
        for _ in range(TRIPS):
            q = q * float32quat(v * dt, 1)
            v = q @ v
        a[i, :4], a[i, 4:7] = q, v


@cuda.jit
def scalar_turns(a, dt):
    i = cuda.grid(1)
    if i < len(a):
        x, y, z, w, u, v, t = a[i, 0], a[i, 1], a[i, 2], a[i, 3], a[i, 4], a[i, 5], a[i, 6]
        for _ in range(TRIPS):
            p, q, r = u * dt, v * dt, t * dt
            x, y, z, w = (
                w * p + x + y * r - z * q,
                w * q + y + z * p - x * r,
                w * r + z + x * q - y * p,
                w - x * p - y * q - z * r,
            )
            p, q, r = y * t - z * v, z * u - x * t, x * v - y * u
            p, q, r = p + p, q + q, r + r
            u, v, t = u + w * p + y * r - z * q, v + w * q + z * p - x * r, t + w * r + x * q - y * p
        a[i, 0], a[i, 1], a[i, 2], a[i, 3], a[i, 4], a[i, 5], a[i, 6] = x, y, z, w, u, v, t


def ratio(kernel, twin, view):
    rows = np.random.default_rng(0).uniform(0.5, 1, (COUNT, 7)).astype(np.float32)
    rows[:, :4] /= np.linalg.norm(rows[:, :4], axis=1, keepdims=True)
    a, dt, times, results = rows.copy(), np.float32(1e-3), ([], []), [None, None]
    launches = (kernel.forall(COUNT), view(a)), (twin.forall(COUNT), a)
    for _ in range(200):
        for side, (launch, array) in enumerate(launches):
            a[:] = rows
            times[side].append(least_ms(lambda launch=launch, array=array: launch(array, dt), rounds=1))
            results[side] = a.copy()
    np.testing.assert_allclose(*results, atol=1e-2)
    return min(times[0]) / min(times[1])


def main():
    def as_structs(a):
        return a.view(Particle.dtype)[:, 0]

    pairs = {
        "A method on elements": (elements, springs(1, False), as_structs),
        "A method on a variable, in a loop": (variables, springs(TRIPS, True), as_structs),
        "Quaternions": (turns, scalar_turns, np.asarray),
    }
    print(json.dumps({name: ratio(*parts) for name, parts in pairs.items()}))


if __name__ == "__main__":
    main()
