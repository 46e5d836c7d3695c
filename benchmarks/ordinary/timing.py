"""Runs the two sides of a case, checks that they agree, and times them in turns."""

import contextlib
import os
import time
from typing import NamedTuple
from unittest import mock

import numpy as np
from lanewise import cuda


class WrongAnswer(Exception):
    """The two sides disagree, or the case checks nothing."""


class Times(NamedTuple):
    """Seconds. The first run includes compiling, and the other two are the least over the rounds."""

    first: float
    lanewise: float
    njit: float


def seconds(function, arguments, clock=time.perf_counter, prepare=lambda: None):
    """Return how long one call takes, without its preparation."""
    time.sleep(0.02)  # lets the other side's threads stop spinning
    prepare()
    start = clock()
    function(*arguments)
    cuda.synchronize()
    return clock() - start


def place(case, copy):
    """Return one side's own inputs and outputs."""
    inputs = [copy(each) if isinstance(each, np.ndarray) else each for each in case.inputs]
    return inputs, [copy(each) for each in case.outputs]


def check(case, ours, theirs):
    """Raise `WrongAnswer` unless the twin changed every output, and lanewise's outputs agree with the twin's."""
    for index, (initial, expected) in enumerate(zip(case.outputs, theirs, strict=True)):
        if np.array_equal(initial, expected):
            raise WrongAnswer(f"output {index} never changed, so it checks nothing")
    for index, (got, expected) in enumerate(zip(case.canonical(*ours), case.canonical(*theirs), strict=True)):
        if case.tolerance:
            expected = expected.astype(np.result_type(expected, np.float32))
            size = np.abs(expected)
            agree = np.abs(got - expected) <= case.tolerance * (size + size.mean())  # false for a NaN
        else:
            agree = got == expected
        if not agree.all():
            raise WrongAnswer(f"output {index} differs in {np.count_nonzero(~agree)} of {agree.size} elements")


def measure(case, rounds, clock):
    """Check the answers of the first run and of the last. Return the times, or `None` if there are no rounds."""
    device_inputs, device_outputs = place(case, cuda.to_device)
    host_inputs, host_outputs = place(case, np.copy)

    def restore_device():
        for output, initial in zip(device_outputs, case.outputs, strict=True):
            output.copy_to_device(initial)

    def restore_host():
        for output, initial in zip(host_outputs, case.outputs, strict=True):
            output[...] = initial

    def run_both():
        ours = seconds(case.gpu, device_inputs + device_outputs, clock, restore_device)
        return ours, seconds(case.cpu, host_inputs + host_outputs, clock, restore_host)

    def check_both():
        check(case, [each.copy_to_host() for each in device_outputs], host_outputs)

    first, _ = run_both()
    check_both()
    if not rounds:
        return None
    ours, theirs = np.min([run_both() for _ in range(rounds)], axis=0)
    check_both()  # repeated launches take a shorter way than the first
    return Times(first, ours, theirs)


def checking():
    return mock.patch.dict(os.environ, LANEWISE_CHECK="1")


def covering():
    """Return what makes a context in which coverage.py measures the kernels, and the Python that launches them."""
    import coverage

    return coverage.Coverage(data_file=None, branch=True, include="*/benchmarks/ordinary/*").collect


def measure_mode(make, rounds, mode, clock):
    """Return the least time of a normal run, and of one in the context `mode()`. `make` returns the case."""

    def runner(context):
        case = make()  # with kernels of its own, since each reads the setting when it is first launched
        inputs, outputs = place(case, cuda.to_device)

        def restore():
            for output, initial in zip(outputs, case.outputs, strict=True):
                output.copy_to_device(initial)

        def run():
            with context():
                return seconds(case.gpu, inputs + outputs, clock, restore)

        return case, outputs, run

    (case, expected, normal), (_, found, checked) = runner(contextlib.nullcontext), runner(mode)
    times = np.min([(normal(), checked()) for _ in range(1 + rounds)], axis=0)
    check(case, *([each.copy_to_host() for each in outputs] for outputs in (found, expected)))
    return times
