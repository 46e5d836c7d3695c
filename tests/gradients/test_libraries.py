"""Operations for PyTorch and JAX."""

import numpy as np
import pytest
from gradients.support import gradient, randoms, zeros

from lanewise import cuda, diff, errors

A, B = randoms(5), randoms(5, seed=1)


@cuda.jit
def kernel(a, b, order, out):
    i = cuda.grid(1)
    a[i] *= b[order[i]]
    out[i] = a[i] * a[i]


def function(a, b, order):
    kernel[1, len(a)](a, b, order, out := zeros(len(a), dtype=a.dtype))
    return out, a


@pytest.mark.parametrize("like", [None, lambda a, b, order: (a, a)])
def test_pytorch(like):
    torch = pytest.importorskip("torch")
    operation, order = diff.torch_function(function, like), torch.tensor([1, 0, 4, 4, 2])
    a, b = (torch.tensor(each, requires_grad=True) for each in (A, B))
    assert torch.autograd.gradcheck(operation, (a, b, order))
    assert torch.autograd.gradcheck(operation, (a.detach(), b, order))
    assert (a.detach().numpy() == A).all()

    def loss(a, b):
        return operation(a, b, order)[0].sum()

    if like:
        loss = torch.compile(loss, backend="aot_eager", fullgraph=True)
    (found,) = torch.autograd.grad(loss(a, b), a)
    np.testing.assert_allclose(found, 2 * A * B[order] ** 2)
    if not like:
        with pytest.raises(errors.UnsupportedError, match="second derivative"):
            torch.autograd.grad(loss(a, b), a, create_graph=True)


def test_jax():
    jax = pytest.importorskip("jax")
    order = np.array([1, 0, 4, 4, 2], np.int32)
    operation = diff.jax_function(function, like=lambda a, b, order: (a, a))
    expected = gradient(lambda b, a: function(a, b, order)[0], B, A)
    slopes = jax.jit(jax.vmap(jax.grad(lambda a, b: operation(a, b, order)[0].sum(), 1), (None, 0)))
    np.testing.assert_allclose(slopes(A, np.stack([B, 2 * B])), [expected, 2 * expected], rtol=1e-5)
    with jax.enable_x64():
        np.testing.assert_allclose(slopes(A, B[None]), [expected], rtol=1e-13)
