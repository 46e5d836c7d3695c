"""A PyTorch operation with its own gradient: it scales each row of three numbers to length 1.

`python examples/torch_operation.py` checks the gradient and fits a direction. It needs PyTorch.
The kernels work in the tensors' own memory.
"""

import torch

from lanewise import cuda, vec


@cuda.jit
def normalize_forward(points, directions):
    i = cuda.grid(1)
    if i < len(points):
        directions[i] = vec.normalize(points[i])


@cuda.jit
def normalize_backward(points, incoming, outgoing):
    i = cuda.grid(1)
    if i < len(points):
        direction = vec.normalize(points[i])
        outgoing[i] = (incoming[i] - direction * (direction @ incoming[i])) / vec.length(points[i])


def launch(kernel, *inputs):
    """Run a kernel over tensors of shape (n, 3), and return a new one that it has filled."""
    inputs = [tensor.detach().contiguous() for tensor in inputs]
    output = torch.empty_like(inputs[0])
    stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream) if output.is_cuda else 0
    kernel.forall(len(output), stream=stream)(*map(cuda.as_vectors, (*inputs, output)))
    return output


class Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, points):
        ctx.save_for_backward(points)
        return launch(normalize_forward, points)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, incoming):
        return launch(normalize_backward, *ctx.saved_tensors, incoming)


def main():
    torch.manual_seed(0)
    torch.autograd.gradcheck(Normalize.apply, torch.randn(4, 3, dtype=torch.float64, requires_grad=True))

    goal = torch.tensor([0.6, 0.0, 0.8])
    points = torch.randn(100, 3, requires_grad=True)
    for _ in range(200):
        loss = (Normalize.apply(points) - goal).square().sum()
        (gradient,) = torch.autograd.grad(loss, points)
        with torch.no_grad():
            points -= 0.2 * gradient
    print(f"the gradient checks out, and the loss fell to {loss.item():.4f}")


if __name__ == "__main__":
    main()
