"""Compares gradients with central differences of the function itself."""

import numpy as np

from lanewise import cuda, diff


def zeros(*shape, dtype=np.float64):
    return cuda.to_device(np.zeros(shape, dtype))


def randoms(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape)


def numbers(array):
    """Return a device array of float64 and of nothing else, whatever its elements are, as plain numbers."""
    return array.copy_to_host().ravel().view(np.float64)


def as_elements(floats, like):
    return floats.view(like.dtype).reshape(like.shape)


def agree(function, *arrays, tolerance=1e-6, step=1e-6, exact=1e-9):
    """Check both modes along two random directions, and return the gradients."""
    rng, before = np.random.default_rng(0), [each.copy() for each in arrays]
    output, pullback = diff.vjp(function, *arrays)
    np.testing.assert_allclose(numbers(output), numbers(function(*map(cuda.to_device, arrays))), atol=1e-12)
    seed = rng.normal(size=output.nbytes // 8)
    gradients = [numbers(each) for each in pullback(as_elements(seed, output))]
    assert any(each.any() for each in gradients)
    for _ in range(2):
        tangents = [rng.normal(size=each.shape) for each in gradients]

        def moved(by, tangents=tangents):
            pairs = zip(arrays, tangents, strict=True)
            given = [as_elements(a.ravel().view(np.float64) + by * t, a) for a, t in pairs]
            return numbers(function(*map(cuda.to_device, given)))

        slope = numbers(diff.jvp(function, arrays, list(map(as_elements, tangents, arrays)))[1])
        np.testing.assert_allclose(slope, (moved(step) - moved(-step)) / (2 * step), tolerance, tolerance)
        np.testing.assert_allclose(sum(map(np.dot, gradients, tangents)), slope @ seed, exact, exact)
    assert all((a == b).all() for a, b in zip(arrays, before, strict=True))
    return gradients


def launching(body, size=1, blocks=1, threads=1, shared_bytes=0, **options):
    """Return a function that gives a kernel its arguments and then a new array, which it returns."""
    kernel = cuda.jit(body, **options)

    def function(*arrays):
        kernel[blocks, threads, 0, shared_bytes](*arrays, out := zeros(size))
        return out

    return function


def gradient(function, *arguments, seed=1):
    return diff.vjp(function, *arguments)[1](seed)[0].copy_to_host()
