"""Kernels, vectors and device arrays on a cluster of processes."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda
from lanewise.cuda import float32x2, float32x3, float32x3x3
from lanewise.errors import TypingError


def transformer():
    """Made here so that it travels by value: the workers cannot import this file."""

    @cuda.jit
    def transform(source, target, matrix, shift):
        i = cuda.grid(1)
        if i < len(source):
            target[i] = matrix @ source[i] + shift

    def on_chunk(chunk, matrix, shift):
        target = np.empty_like(chunk)
        transform.forall(len(chunk))(chunk, target, matrix, shift)
        return target

    return on_chunk


def test_map_blocks_with_a_vector_and_a_matrix_as_arguments(client, rng):
    import dask.array as da

    points, matrix = rng.integers(-9, 9, (100, 3)).astype(np.float32), rng.integers(-9, 9, (3, 3))
    chunks = da.from_array(cuda.as_vectors(points), chunks=30)
    moved = chunks.map_blocks(transformer(), float32x3x3(matrix), float32x3(1, 2, 3), dtype=chunks.dtype)
    assert_array_equal(cuda.as_scalars(moved.compute(scheduler=client)), points @ matrix.T + (1, 2, 3))


@pytest.mark.parametrize("boundary", ["periodic", "reflect"])
def test_map_overlap_sees_across_chunks(client, rng, boundary):
    import dask.array as da

    @cuda.jit
    def differences(source, target):
        i = cuda.grid(1)
        if 0 < i < len(source) - 1:
            target[i] = source[i + 1] - source[i - 1]

    def on_chunk(chunk):
        differences.forall(len(chunk))(chunk, target := np.zeros_like(chunk))
        return target

    points = rng.random((100, 2), np.float32)
    chunks = da.from_array(cuda.as_vectors(points), chunks=30)
    result = chunks.map_overlap(on_chunk, depth=1, boundary=boundary, dtype=float32x2.dtype)
    padded = np.pad(points, [(1, 1), (0, 0)], "wrap" if boundary == "periodic" else "symmetric")
    assert_array_equal(cuda.as_scalars(result.compute(scheduler=client)), padded[2:] - padded[:-2])


def test_values_keep_their_types_there_and_back(client):
    values = [float32x3(1, 2, 3), float32x3x3.identity(), cuda.to_device(np.ones(2, float32x2.dtype))]
    for value in values:
        for sent in (value, client.scatter([value], hash=False)[0]):
            process, back = client.submit(lambda x: (os.getpid(), x), sent, pure=False).result()
            assert process != os.getpid()
            assert type(back) is type(value)
            assert_array_equal(np.asarray(back), np.asarray(value), strict=True)


def test_a_mistake_comes_back_with_its_line(client):
    @cuda.jit
    def wrong(a):
        a[0] = float32x2(1, 2).z

    with pytest.raises(TypingError, match=r"a\[0\] = float32x2\(1, 2\).z"):
        client.submit(lambda: wrong[1, 1](np.zeros(1))).result()


def test_workers_launch_on_one_thread(client):
    def limit(kernel):
        import threadpoolctl

        (pool,) = threadpoolctl.ThreadpoolController().select(user_api="lanewise").info()
        return pool["num_threads"]

    assert list(client.run(limit, cuda.jit(lambda: None)).values()) == [1, 1]


def test_a_dask_array_is_no_argument_but_can_be_copied():
    da = pytest.importorskip("dask.array")

    @cuda.jit
    def clear(a):
        a[0] = 0

    with pytest.raises(TypingError, match="map_blocks"):
        clear[1, 1](da.ones(2))
    assert cuda.to_device(da.ones(2)).copy_to_host().tolist() == [1, 1]


def test_the_example(client, example, capsys):
    example("dask_blur.py")["main"](client.scheduler.address)  # which compares with NumPy
    assert capsys.readouterr().out == "6 chunks agree with NumPy\n"
