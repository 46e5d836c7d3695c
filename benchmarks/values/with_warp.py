"""Warp's side, on the CPU, where it uses one core. It has no `solve`, so elimination is written out."""

import json

import numpy as np
import warp as wp

from .shared import check_solutions, least_ms, matrices, svd_error

wp.set_module_options({"enable_backward": False})
vec6, mat66 = wp.types.vector(6, wp.float32), wp.types.matrix((6, 6), wp.float32)
Matrices, Vectors = wp.array(dtype=wp.mat33), wp.array(dtype=wp.vec3)


@wp.kernel(module="unique", enable_backward=False)
def decompose(a: Matrices, us: Matrices, ss: Vectors, vs: Matrices):
    i = wp.tid()
    u, s, v = wp.svd3(a[i])
    us[i] = u
    ss[i] = s
    vs[i] = v


@wp.kernel
def both(small: Matrices, large: wp.array(dtype=mat66), ss: Vectors, xs: wp.array(dtype=vec6)):
    t = wp.tid()
    _u, s, _v = wp.svd3(small[t])
    ss[t] = s
    m, x = large[t], vec6(1.0)
    for k in range(6):
        for i in range(k + 1, 6):
            if abs(m[i, k]) > abs(m[k, k]):
                row, entry = m[i], x[i]
                m[i] = m[k]
                x[i] = x[k]
                m[k] = row
                x[k] = entry
        for i in range(k + 1, 6):
            factor = m[i, k] / m[k, k]
            m[i] = m[i] - m[k] * factor
            x[i] = x[i] - x[k] * factor
    for step in range(6):
        for j in range(6 - step, 6):
            x[5 - step] = x[5 - step] - m[5 - step, j] * x[j]
        x[5 - step] = x[5 - step] / m[5 - step, 5 - step]
    xs[t] = x


def main():
    wp.set_device("cpu")
    large = matrices(256, 6)
    arrays = wp.array(matrices(256), wp.mat33), wp.array(large, mat66), wp.zeros(256, wp.vec3), wp.zeros(256, vec6)
    first = least_ms(lambda: wp.launch(both, 256, arrays), rounds=1)
    check_solutions(large, arrays[-1].numpy())

    a = matrices()
    arrays = [wp.array(a, wp.mat33), *(wp.zeros(len(a), kind) for kind in (wp.mat33, wp.vec3, wp.mat33))]
    svd = least_ms(lambda: wp.launch(decompose, len(a), arrays), rounds=4)
    u, s, v = (np.asarray(each.numpy()) for each in arrays[1:])
    print(json.dumps({"first launch": first, "svd": svd, "svd error": svd_error(a, u, s, v.mT)}))


if __name__ == "__main__":
    main()
