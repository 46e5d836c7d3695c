"""Taichi's side, on the CPU. Its snow starts from the example's flakes, and must follow them."""

import json

import numpy as np
import taichi as ti
from lanewise import cuda
from taichi.math import mat2, vec2, vec3

from .shared import PARTICLES, SNOW_STEPS, WARM_STEPS, least_ms, matrices, snow, svd_error

ti.init(ti.cpu, offline_cache=False, fast_math=False)
CELLS, STEP, GRAVITY, SHEAR, BULK, HARDENING, LEAST_STRETCH, MOST_STRETCH = (
    snow()[name]
    for name in "CELLS STEP GRAVITY SHEAR BULK HARDENING LEAST_STRETCH MOST_STRETCH".split()  # noqa: SIM905
)
Flake = ti.types.struct(position=vec2, velocity=vec2, flow=mat2, strain=mat2, packing=ti.f32)
flakes, nodes, velocities = Flake.field(shape=PARTICLES), vec3.field(shape=(CELLS,) * 2), vec2.field(shape=(CELLS,) * 2)
Field = ti.template()


@ti.kernel
def decompose(a: Field, u: Field, s: Field, v: Field):
    for i in a:
        left, values, right = ti.svd(a[i])
        u[i], s[i], v[i] = left, vec3(values[0, 0], values[1, 1], values[2, 2]), right


@ti.func
def neighbours(position):
    first = ti.floor(position * CELLS - 0.5)
    way = position * CELLS - first
    return int(first), way, ti.Matrix.rows([0.5 * (1.5 - way) ** 2, 0.75 - (way - 1) ** 2, 0.5 * (way - 0.5) ** 2])


@ti.kernel
def step():
    for p in flakes:
        flow = flakes[p].flow
        u, values, v = ti.svd(flakes[p].strain + STEP * flow @ flakes[p].strain)
        kept = ti.math.clamp(vec2(values[0, 0], values[1, 1]), LEAST_STRETCH, MOST_STRETCH)
        volume = kept.x * kept.y
        packing = ti.math.clamp(flakes[p].packing * values[0, 0] * values[1, 1] / volume, 0.8, 20)
        flakes[p].packing, flakes[p].strain = packing, u @ mat2(kept.x, 0, 0, kept.y) @ v.transpose()
        principal = (2 * SHEAR * (kept - 1) * kept + BULK * (volume - 1) * volume) * ti.exp(HARDENING * (1 - packing))
        push = (flow - 4 * STEP * CELLS**2 * u @ mat2(principal.x, 0, 0, principal.y) @ u.transpose()) / CELLS
        first, way, weights = neighbours(flakes[p].position)
        for i, j in ti.static(ti.ndrange(3, 3)):
            share = vec3(flakes[p].velocity + push @ (vec2(i, j) - way), 1) * (weights[i, 0] * weights[j, 1])
            nodes[first.x + i, first.y + j] += share
    for cell in ti.grouped(nodes):
        velocity = nodes[cell].xy / max(nodes[cell].z, 1e-20) - vec2(0, STEP * GRAVITY)
        into_wall = ((cell < 3) & (velocity < 0)) | ((cell > CELLS - 4) & (velocity > 0))
        nodes[cell], velocities[cell] = vec3(0), vec2(0) if into_wall.any() else velocity
    for p in flakes:
        first, way, weights = neighbours(flakes[p].position)
        velocity, flow = vec2(0), mat2(0)
        for i, j in ti.static(ti.ndrange(3, 3)):
            share = velocities[first.x + i, first.y + j] * (weights[i, 0] * weights[j, 1])
            velocity += share
            flow += share.outer_product(vec2(i, j) - way)
        flakes[p].velocity, flakes[p].flow = velocity, 4 * CELLS * flow
        flakes[p].position = flakes[p].position + STEP * velocity


def advance(steps):
    for _ in range(steps):
        step()
    ti.sync()


def main():
    state = snow()["start"](PARTICLES)
    snow()["advance"](*state, WARM_STEPS)
    ours = state[0].copy_to_host()
    flakes.from_numpy({name: cuda.as_scalars(ours[name]).copy() for name in ours.dtype.names})
    advance(SNOW_STEPS)
    snow()["advance"](*state, SNOW_STEPS)
    assert abs(flakes.position.to_numpy() - cuda.as_scalars(state[0].copy_to_host()["position"])).max() < 1e-4
    snow_step = least_ms(lambda: advance(SNOW_STEPS), rounds=6) / SNOW_STEPS

    a = matrices()
    fields = [kind.field(shape=len(a)) for kind in (ti.math.mat3, ti.math.mat3, vec3, ti.math.mat3)]
    fields[0].from_numpy(a)
    svd = least_ms(lambda: (decompose(*fields), ti.sync()), rounds=4)
    u, s, v = (np.asarray(each.to_numpy()) for each in fields[1:])
    print(json.dumps({"svd": svd, "svd error": svd_error(a, u, s, v.mT), "snow": snow_step}))


if __name__ == "__main__":
    main()
