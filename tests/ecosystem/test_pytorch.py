"""Real PyTorch tensors, in and out. `make torch` installs it."""

import gc

import ml_dtypes
import numpy as np
import pytest

import lanewise
from lanewise import cuda
from lanewise.errors import TypingError


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch: run `make torch`")


@cuda.jit
def double(a):
    i, j = cuda.grid(2)
    a[i, j] += a[i, j]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "uint8", "int64", "complex64"])
def test_a_strided_tensor_is_changed_in_place(torch, name):
    tensor = torch.arange(24).reshape(4, 6).to(getattr(torch, name))
    expected = tensor.clone()
    expected.T[1::2, 1:] *= 2
    double[1, (3, 3)](tensor.T[1::2, 1:])
    assert torch.equal(tensor, expected)


def test_a_tensor_from_before_dlpack_had_versions_is_writable(torch):
    class Older(torch.Tensor):
        def __dlpack__(self, stream=None):
            return super().__dlpack__()

    tensor = torch.ones(1, 1)
    double[1, (1, 1)](tensor.as_subclass(Older))
    assert tensor.item() == 2


def test_views_share_the_tensor_and_keep_it_alive(torch):
    tensor = torch.ones(2, 2, 4, dtype=torch.bfloat16)
    vectors, device = cuda.as_vectors(tensor), cuda.as_cuda_array(tensor)
    assert vectors.ctypes.data == device.device_ctypes_pointer.value == tensor.data_ptr()
    del tensor
    gc.collect()
    double[1, (2, 2)](vectors)
    assert (device.copy_to_host() == 2).all()
    device[0] = torch.full((2, 4), 5, dtype=torch.bfloat16)
    assert (cuda.as_scalars(vectors)[0] == 5).all()


def test_empty_and_expanded_tensors(torch):
    assert cuda.as_cuda_array(torch.ones(0, 3)).shape == (0, 3)
    assert cuda.to_device(torch.arange(2).expand(2, 2)).copy_to_host().tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.int32])
def test_pytorch_takes_a_device_array(torch, dtype):
    device = cuda.to_device(np.arange(6, dtype=dtype).reshape(2, 3))
    tensor = torch.from_dlpack(device[:, ::2])
    assert str(tensor.dtype) == f"torch.{np.dtype(dtype)}"
    device[1, 2] = 9
    del device
    assert tensor.tolist() == [[0, 2], [3, 9]]


def test_a_reversed_view_is_kept_from_pytorch(torch):
    device = cuda.to_device(np.arange(3))
    with pytest.raises(BufferError, match=r"copy\(\)"):
        torch.from_dlpack(device[::-1])
    assert torch.from_dlpack(device[::-1].copy()).tolist() == [2, 1, 0]
    assert torch.from_dlpack(device[::-1][:1]).tolist() == [2]


def freed(ones):
    ones.untyped_storage().resize_(0)
    return ones


UNUSABLE = {
    r"requires gradients.*detach\(\)": lambda ones, torch: torch.nn.Parameter(ones),
    r"conjugated.*resolve_conj\(\)": lambda ones, torch: (ones * 1j).conj(),
    r"negated.*resolve_neg\(\)": lambda ones, torch: (ones * 1j).conj().imag,
    r"does not share.*to_dense\(\)": lambda ones, torch: ones.to_sparse(),
    "does not share.*meta": lambda ones, torch: ones.to("meta"),
    "float8_e4m3fn.*float32": lambda ones, torch: ones.to(torch.float8_e4m3fn),
    "has no memory": lambda ones, torch: freed(ones),
    "no memory": lambda ones, torch: freed(ones[1:]),
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_an_unusable_tensor_is_refused_with_the_fix(torch, message):
    with pytest.raises(TypingError, match=f"(?s)argument `a`.*{message}"):
        double[1, (1, 1)](UNUSABLE[message](torch.ones(2, 2), torch))


def test_the_example(torch, example, capsys):
    names = example("torch_operation.py")
    points = torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(names["normalize"](points), torch.nn.functional.normalize(points))
    names["main"]()  # which runs `gradcheck`
    assert "the loss fell to 0.0000" in capsys.readouterr().out


def test_pytorch_takes_an_array_of_the_cpu_device_whose_interface_the_program_still_reads(torch):
    with lanewise.device("cpu"):
        a = cuda.to_device(np.arange(4.0))
    tensor = torch.as_tensor(a)
    assert tensor.tolist() == torch.tensor(a).tolist() == [0, 1, 2, 3]
    assert hasattr(a, "__cuda_array_interface__")
    assert a.__cuda_array_interface__["data"][0] == tensor.data_ptr()
