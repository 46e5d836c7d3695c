"""Operations for PyTorch and JAX."""

import itertools

import numpy as np
import pytest
from gradients.support import gradient, randoms, zeros

from lanewise import cuda, diff, errors

A, B = randoms(5), randoms(5, seed=1)
SEEDS = itertools.count()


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


def test_pytorch_finds_tensors_in_containers_and_frees_the_tape():
    torch = pytest.importorskip("torch")
    operation = diff.torch_function(lambda pair, order: function(*pair, order)[0])
    a, b = (torch.tensor(each, requires_grad=True) for each in (A, B))
    loss = operation([a, b], torch.arange(5)).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    np.testing.assert_allclose(b.grad, 4 * A**2 * B)
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


def drifting(a):
    return function(a, cuda.to_device(np.random.default_rng(next(SEEDS)).random(5, a.dtype)), np.arange(5))[0]


def test_pytorch_refuses_a_second_run_that_differs_and_forward_mode():
    torch = pytest.importorskip("torch")
    operation, a = diff.torch_function(drifting, lambda a: a), torch.tensor(A, requires_grad=True)
    with pytest.raises(RuntimeError, match="another output"):
        operation(a).sum().backward()
    duals = torch.autograd.forward_ad
    with duals.dual_level(), pytest.raises(errors.UnsupportedError, match="no forward mode"):
        operation(duals.make_dual(a.detach(), a.detach()))


def test_jax_refuses_a_second_run_that_differs():
    jax = pytest.importorskip("jax")
    with pytest.raises(Exception, match="another output"):
        jax.grad(lambda a: diff.jax_function(drifting, lambda a: a)(a).sum())(A).block_until_ready()
