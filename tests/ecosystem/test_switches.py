"""`--cupy`, `--torch` and `--no-boundscheck`."""

import importlib.util

import numpy as np
import pytest

from lanewise import cuda, float32

RUN = ("-m", "lanewise", "run")


def test_a_program_on_cupy(python):
    program = """
        import cupy as cp
        import numpy as np
        import pytest
        from cupyx import profiler
        from cupyx.scipy import ndimage, sparse
        from cupyx.scipy.sparse.linalg import LinearOperator, cg
        from numba import cuda

        @cuda.jit
        def square(a):
            a[cuda.grid(2)] **= 2

        host = np.arange(6.0).reshape(2, 3)
        with cp.cuda.Device(0), cp.cuda.Stream() as stream:
            a = cp.asarray(host)
            square[1, (3, 2)](a.T)
            stream.synchronize()
        assert host[1, 2] == 5 and np.array_equal(a.get(), host**2)
        assert isinstance(a.sum(), cp.ndarray) and not isinstance(a, np.ndarray)
        assert cp.get_array_module(a) is cp and cp.get_array_module(host) is np
        assert float(cp.linalg.norm(cp.sqrt(a))) == pytest.approx(55**0.5)
        assert ndimage.maximum_filter(a, 3)[0].get().tolist() == [16, 25, 25]
        assert cp.random.rand(2, dtype=cp.float32).dtype == np.float32
        matrix = sparse.csr_matrix(a[:, :2]) + sparse.eye(2)
        assert isinstance(matrix, sparse.spmatrix) and isinstance(matrix.data, cp.ndarray)
        assert (cp.ones(2) @ matrix).get().tolist() == [10, 18] and matrix.get()[1, 0] == 9
        doubling = LinearOperator((2, 2), lambda x: cp.asarray(2 * x.get()), dtype=float)
        assert cg(doubling, cp.ones(2))[0].get().tolist() == [0.5, 0.5]

        assert (cp.linalg.solve(cp.stack([cp.eye(2)] * 2), a[:, :2]) == a[:, :2]).all().item()
        with profiler.time_range("name"):
            assert cp.memoize()(lambda n: cp.c_[a[0, :n], a[1, :n]])(1).get().tolist() == [[0, 9]]

        on_device = cuda.to_device(host)
        cp.asarray(on_device)[0] += 10
        assert on_device.copy_to_host()[0].tolist() == [10, 11, 12]
        cp.get_default_memory_pool().free_all_blocks()
        with pytest.raises(TypeError, match="get"):
            np.asarray(a)
        kernel = cp.RawKernel("...", "name")
        with pytest.raises(Exception, match="CUDA C"):
            kernel((1,), (1,), ())
        print("done")
    """
    assert python(program, *RUN, "--cupy", "program.py") == "done\n"


def test_a_program_on_torchs_gpu(python):
    pytest.importorskip("torch")
    program = """
        import copy
        import torch
        from numba import cuda

        @cuda.jit
        def multiply(a, b, out):
            i = cuda.grid(1)
            out[i] = a[i] * b[i]

        def product(a, b):
            assert a.is_cuda and b.is_cuda
            out = torch.empty(len(a), device=a.device)
            multiply[1, len(a)](*(cuda.as_cuda_array(each.detach()) for each in (a, b, out)))
            return out

        class Square(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return product(x, x)

            @staticmethod
            def backward(context, slope):
                return 2 * product(slope.contiguous(), *context.saved_tensors)

        def test_training():
            layer = torch.nn.Linear(1, 3).to("cuda")
            assert layer.weight.device == torch.device("cuda:0") and not torch.ones(1).is_cuda
            before = layer(torch.zeros(1).cuda())
            Square.apply(before).sum().backward()
            assert layer.bias.grad.is_cuda and torch.equal(layer.bias.grad, 2 * before)
            torch.optim.Adam(layer.parameters()).step()
            assert layer.bias.is_cuda and not layer.bias.cpu().is_cuda

        def test_other_ways_to_the_gpu(tmp_path):
            x, generator = torch.cuda.FloatTensor([1, 2]), torch.Generator(device="cuda")
            torch.save([x, x.cpu()], path := tmp_path / "saved.pt")
            assert [each.is_cuda for each in torch.load(path)] == [True, False]
            assert x.type() == "torch.cuda.FloatTensor" and isinstance(x, torch.cuda.FloatTensor)
            made = [torch.load(path, "cuda")[1], copy.deepcopy(x), x.new_tensor([1])]
            made += [x.type(torch.cuda.LongTensor), torch.rand(1, device="cuda", generator=generator)]
            made += [torch.nn.DataParallel(torch.nn.Identity())(x), torch.ones(1).type_as(x)]
            torch.set_default_device("cuda")
            assert all(each.is_cuda for each in (*made, torch.ones(1)))
            assert not torch.load(path, "cpu")[0].is_cuda and not torch.ones(1, device="cpu").is_cuda
            ones = torch.ones(2, device="cuda")
            cuda.MemoryPointer(cuda.current_context(), ones.data_ptr(), 4).memset(0)
            assert ones.tolist() == [0, 1]
    """
    assert "2 passed" in python(program, "-m", "pytest", "--lanewise-torch", "program.py")


def test_past_an_array_loads_give_zero_and_stores_do_nothing(monkeypatch):
    monkeypatch.setenv("LANEWISE_BOUNDSCHECK", "0")

    @cuda.jit
    def kernel(a, grid, out):
        i = cuda.grid(1)
        tile = cuda.shared.array(4, float32)
        tile[i] = 5
        cuda.syncthreads()
        out[i] = a[i] + tile[i] + grid[0, i]
        a[i] = -1
        cuda.atomic.add(a, i + 10**12, 1)

    memory, out = np.arange(1.0, 9), np.zeros(8)
    kernel[1, 8](memory[:3], np.full((2, 3), 100), out)
    assert out.tolist() == [106, 107, 108, 105, 100, 100, 0, 0]
    assert memory.tolist() == [-1, -1, -1, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("switch", "program"),
    [
        ("--cupy", "import cupy"),
        (
            "--no-boundscheck",
            "import numpy\nfrom numba import cuda\n@cuda.jit\ndef f(a): a[9] = 0\nf[1, 1](numpy.zeros(2))",
        ),
    ],
)
def test_an_error_names_its_switch(python, switch, program):
    if switch == "--cupy" and importlib.util.find_spec("cupy"):
        pytest.skip("CuPy is installed")
    assert f"`lanewise run {switch}`" in python(program, *RUN, "program.py", status=1)
