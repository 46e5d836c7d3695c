"""Random kernels on the stand-in, or on a real GPU under `make test-gpu`. `make fuzz` runs thousands."""

import itertools

import pytest
from fuzz.comparison import compare, configurations
from fuzz.generator import generate
from gpu import toolkit

toolkit.require()

COUNT = 200 if toolkit.is_on_hardware() else 4
CASES = ((seed, choice) for seed in itertools.count(30) for choice in configurations(seed) if "sm" in choice)


@pytest.mark.parametrize(("seed", "choice"), list(itertools.islice(CASES, COUNT)))
def test_ptx_agrees_with_the_interpreter(gpu, seed, choice):
    assert compare(str(generate(seed)), [choice | {"sm": None}]) is None
