"""Both modes agree with differences on random kernels."""

import pytest
from fuzz.gradients import judge
from fuzz.smooth import generate


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.sampled(2)
def test_random_kernels(seed):
    assert judge(str(generate(seed).tree), seed) is None
