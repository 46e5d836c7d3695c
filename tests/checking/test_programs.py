"""Programs as people write them run clean, and each race that is planted in one is found."""

import pytest
from checking.programs import PROGRAMS

from lanewise import cuda
from lanewise._backends.cpu import settings
from lanewise.errors import RaceError


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.sampled(3)
def test_only_the_planted_races_are_reported(program):
    kernel, missed = cuda.jit(program.body), []
    with settings.overridden(verify=False):
        assert program.run(kernel, bug=0) == program.answer
    for number, bug in enumerate(program.bugs, 1):
        try:
            program.run(kernel, number)
        except RaceError:
            continue
        missed.append(bug)
    assert not missed
