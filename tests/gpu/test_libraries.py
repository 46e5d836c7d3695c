"""Real PyTorch, CuPy and JAX arrays, and rules that only NVIDIA's driver can confirm. These need a GPU."""

import gc
import itertools
import time
import weakref

import numpy as np
import pytest
from gpu import toolkit

from lanewise import cuda, diff, vec
from lanewise.errors import CudaAPIError, DeviceError

pytestmark = pytest.mark.skipif(not toolkit.is_on_hardware(), reason="runs under `make test-gpu`")


@cuda.jit
def add(a, b):
    a[cuda.grid(1)] += b[cuda.grid(1)]


@cuda.jit
def slowly_fill(a, value):
    for _ in range(50):
        cuda.nanosleep(1_000_000)
    a[cuda.grid(1)] = value


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("stream", [0, "own"])
def test_a_launch_keeps_its_place_in_pytorchs_current_stream(torch, stream):
    stream = stream and cuda.stream()
    a, b = torch.zeros(2, 32, device="cuda")
    add[1, 32, stream](a, b), slowly_fill[1, 32, stream](b, 0), torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        b += 2
        add[1, 32, stream](a, b)
        slowly_fill[1, 32, stream](b, 5)
        assert (a + b).tolist() == [7] * 32


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_launch_keeps_its_place_in_cupys_current_stream(cupy, non_blocking):
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        a = cupy.zeros(32)
        for value in (1, 2):
            slowly_fill[1, 32, cuda.external_stream(stream.ptr)](a, value)
            add[1, 32](a, a)
            slowly_fill[1, 32](b := cupy.empty(32), 5)
            assert (a + b).tolist() == [2 * value + 5] * 32


@pytest.mark.parametrize("way", ["no stream", "named stream", "view"])
@pytest.mark.parametrize("options", [{}, {"debug": True}])
def test_pytorch_captures_launches(torch, way, options):
    kernel, graph = cuda.jit(**options)(add.py_func), torch.cuda.CUDAGraph()
    total, step = torch.zeros(32, device="cuda"), cuda.to_device(np.arange(32, dtype=np.float32))
    target = cuda.as_cuda_array(total) if way == "view" else total
    with torch.cuda.graph(graph):
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream) if "named" in way else 0
        for _ in range(4):
            kernel[1, 32, stream](target, step)
            cuda.device_array(1000)
        total *= 2
    del kernel, step
    gc.collect()
    cuda.synchronize()
    others = [cuda.to_device(np.full(32, -1, np.float32)) for _ in range(20)]
    assert not total.any()
    graph.replay(), graph.replay()
    assert total.tolist() == list(range(0, 32 * 24, 24))
    assert others[0][0] == -1


@pytest.mark.parametrize("non_blocking", [False, True])
def test_cupy_captures_launches(cupy, non_blocking):
    kernel, total, step = cuda.jit(add.py_func), cupy.zeros(32), cuda.to_device(np.arange(32.0))
    spare = cuda.device_array(1000)
    cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        for _ in range(4):
            kernel[1, 32](total, step)
        del spare
        cuda.device_array(1000)
        graph = stream.end_capture()
        graph.launch(), graph.launch()
        assert total.tolist() == list(range(0, 32 * 8, 8))


def test_a_graph_frees_our_arrays_when_it_goes(torch):
    from lanewise._runtime.memory.arrays import view_of

    total, step, graph = torch.zeros(32, device="cuda"), cuda.device_array(32), torch.cuda.CUDAGraph()
    owner = weakref.ref(view_of(step).owner)
    with torch.cuda.graph(graph):
        add[1, 32](total, step)
        with pytest.raises(DeviceError, match="CUDA graph"):
            add[1, 32](total, np.zeros(32))
    del step
    cuda.synchronize()
    assert owner()
    del graph
    for _ in range(500):  # the driver tells of it from another thread
        cuda.synchronize()
        if not owner():
            break
        time.sleep(0.01)
    assert not owner()


def test_a_grid_barrier_in_a_graph(torch):
    @cuda.jit
    def rotate(a):
        value = a[(cuda.grid(1) + 1) % len(a)]
        cuda.cg.this_grid().sync()
        a[cuda.grid(1)] = value

    a, graph = torch.arange(256, device="cuda"), torch.cuda.CUDAGraph()
    rotate[8, 32](a)
    with torch.cuda.graph(graph):
        rotate[8, 32](a)
    graph.replay(), graph.replay()
    rotate[8, 32](a)
    assert a.tolist() == np.roll(np.arange(256), -4).tolist()


def test_arrays_go_to_each_library_and_come_back(torch, cupy):
    for convert in (
        torch.from_dlpack,
        cupy.asarray,
        cupy.from_dlpack,
        lambda a: torch.as_tensor(a, device="cuda"),
    ):
        ours = cuda.device_array(32)
        slowly_fill[1, 32](ours, 3)
        add[1, 32](theirs := convert(ours), ours)
        assert theirs.tolist() == ours.copy_to_host().tolist() == [6] * 32


@cuda.jit
def measure(points, lengths):
    lengths[cuda.grid(1)] = vec.length(points[cuda.grid(1)].xyz)


def test_each_librarys_arrays_hold_vectors(torch, cupy, rng):
    points = rng.random((64, 4), np.float32)
    for convert in (cupy.asarray, lambda a: torch.as_tensor(a, device="cuda")):
        for part in (np.s_[:], np.s_[::2], np.s_[:, 1:]):  # the last is not aligned
            lengths = convert(np.zeros(len(points[part]), np.float32))
            measure[1, len(lengths)](cuda.as_vectors(convert(points)[part]), lengths)
            np.testing.assert_allclose(lengths.tolist(), np.linalg.norm(points[part][:, :3], axis=1), 1e-6)


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_gradients_flow_through_tensors_on_the_gpu(torch, has_own_stream):
    @diff.torch_function
    def lengths_of(points):
        measure[1, len(points)](
            cuda.as_vectors(points), lengths := cuda.device_array(len(points), np.float32)
        )
        return lengths

    with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
        points = (torch.rand(64, 3, device="cuda") + 1).requires_grad_()
        torch.cuda._sleep(100_000_000)
        (3 * lengths_of(2 * points)).sum().backward()
        torch.testing.assert_close(points.grad, 6 * torch.nn.functional.normalize(points.detach()))


def test_jax_arrays_are_read():
    jnp = pytest.importorskip("jax.numpy")
    add[1, 32](out := cuda.to_device(np.ones(32, np.float32)), jnp.arange(32.0))
    assert jnp.from_dlpack(out).tolist() == list(range(1, 33))


def test_a_launch_is_right_while_another_context_is_current():
    """The launch is tried as it is, so this relies on the driver to refuse it."""
    from cuda.bindings import driver

    a, one = cuda.to_device(np.zeros(32)), cuda.to_device(np.ones(32))
    for _ in range(4):
        add[1, 32](a, one)
    no_settings = [None] * (driver.CUDA_VERSION >= 13000)
    status, other = driver.cuCtxCreate(*no_settings, 0, driver.cuDeviceGet(0)[1])
    assert not status
    try:
        for stream in (0, cuda.stream()):
            add[1, 32, stream](a, one)
        assert int(driver.cuCtxGetCurrent()[1]) == int(other)
    finally:
        driver.cuCtxDestroy(other)
    assert a.copy_to_host().tolist() == [6] * 32


def test_a_kernel_that_waits_for_the_host_does_not_hold_up_a_free():
    @cuda.jit
    def wait(flag):
        while cuda.atomic.add(flag, 0, 0) == 0:
            pass

    stream, flag = cuda.stream(), cuda.mapped_array(1, np.int32)
    arrays = [make(1000) for make in (cuda.device_array, cuda.managed_array, cuda.pinned_array)]
    cuda.synchronize()
    flag[0] = 0
    wait[1, 1, stream](flag)
    (ended := cuda.event()).record(stream)
    arrays.clear()
    assert not ended.query()
    flag[0] = 1
    stream.synchronize()


def test_reused_memory_is_never_written_by_its_earlier_owner():
    streams = [0, cuda.stream(), cuda.stream()]
    for home, user, later in itertools.product(streams, repeat=3):
        slowly_fill[1, 32, user](cuda.device_array(32, stream=home), -1)
        fresh = cuda.to_device(np.ones(32), stream=later)
        cuda.synchronize()
        assert fresh.copy_to_host().tolist() == [1] * 32


def test_running_out_of_memory_leaves_the_gpu_usable():
    for count in (2**37, 2**58):
        with pytest.raises(CudaAPIError, match="OUT_OF_MEMORY"):
            cuda.device_array(count)
    assert cuda.to_device(np.ones(4))[0] == 1
