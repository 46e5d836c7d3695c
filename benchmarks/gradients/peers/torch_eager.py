"""PyTorch, eager, in float32."""

from functools import partial

import reference
import torch

from workloads import WORKLOADS

springs, nbody, resample, splat, dtw = (
    partial(reference.prepare, getattr(reference, name), torch.float32) for name in WORKLOADS
)
