"""lanewise's side."""

import json

import numpy as np
from lanewise import cuda

from .shared import PARTICLES, SNOW_STEPS, WARM_STEPS, check_solutions, least_ms, matrices, snow, svd_error


@cuda.jit
def decompose(a, u, s, vh):
    i = cuda.grid(1)
    if i < len(a):
        u[i], s[i], vh[i] = np.linalg.svd(a[i])


@cuda.jit
def both(small, large, s, x):
    i = cuda.grid(1)
    if i < len(small):
        s[i], x[i] = np.linalg.svd(small[i])[1], np.linalg.solve(large[i], cuda.float32x6.splat(1))


def main():
    small, large, s, x = matrices(256), matrices(256, 6), np.zeros((256, 3), "f"), np.zeros((256, 6), "f")
    first = least_ms(lambda: both.forall(256)(cuda.as_matrices(small), cuda.as_matrices(large), s, x), rounds=1)
    check_solutions(large, x)

    a = matrices()
    u, s, vh = np.zeros_like(a), np.zeros(a.shape[:2], "f"), np.zeros_like(a)
    views = cuda.as_matrices(a), cuda.as_matrices(u), cuda.as_vectors(s), cuda.as_matrices(vh)
    svd = least_ms(lambda: decompose.forall(len(a))(*views))

    state = snow()["start"](PARTICLES)
    snow()["advance"](*state, WARM_STEPS)
    step = least_ms(lambda: snow()["advance"](*state, SNOW_STEPS)) / SNOW_STEPS
    print(json.dumps({"first launch": first, "svd": svd, "svd error": svd_error(a, u, s, vh), "snow": step}))


if __name__ == "__main__":
    main()
