"""A PyTorch operation from a kernel, with no backward to write. It scales each row to length 1.

`python examples/torch_operation.py` checks the gradient and fits a direction. It needs PyTorch.
"""

import torch

from lanewise import cuda, diff, vec


@cuda.jit
def scale_rows(points):
    i = cuda.grid(1)
    if i < len(points):
        points[i] = vec.normalize(points[i])


@diff.torch_function
def normalize(points):
    scale_rows.forall(len(points))(cuda.as_vectors(points))  # a copy, so the tensor stays as it is
    return points


def main():
    torch.manual_seed(0)
    torch.autograd.gradcheck(normalize, torch.randn(4, 3, dtype=torch.float64, requires_grad=True))

    goal = torch.tensor([0.6, 0.0, 0.8])
    points = torch.randn(100, 3, requires_grad=True)
    for _ in range(200):
        loss = (normalize(points) - goal).square().sum()
        (gradient,) = torch.autograd.grad(loss, points)
        with torch.no_grad():
            points -= 0.2 * gradient
    print(f"the gradient checks out, and the loss fell to {loss.item():.4f}")


if __name__ == "__main__":
    main()
