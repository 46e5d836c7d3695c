"""`datetime64` and `timedelta64` against NumPy."""

import datetime
import operator
import pickle

import numpy as np
import pytest
from language_support import explanation, pairs

import lanewise
from lanewise import cuda, types
from lanewise.errors import TypingError

NAT = -(2**63)
TICKS = np.array([NAT, -100_003, -61, -7, -1, 0, 1, 2, 60, 86_401])
SECOND, START = np.timedelta64(1, "s"), np.datetime64("2020-02-28")


def agrees(function, *columns):
    """Check the types and the values that a kernel gets for each row against NumPy's on whole columns."""
    with np.errstate(all="ignore"):
        expected = function(*columns)
    outs = tuple(np.zeros_like(each) for each in expected)

    @cuda.jit
    def kernel(outs, columns):
        i = cuda.grid(1)
        if i < len(outs[0]):
            for out, result in zip(outs, function(*[column[i] for column in columns]), strict=True):
                assert type(result) is out.dtype.type
                out[i] = result

    kernel.forall(len(columns[0]))(outs, columns)
    for place, (got, wanted) in enumerate(zip(outs, expected, strict=True)):
        np.testing.assert_array_equal(got, wanted, err_msg=f"result {place}")


def comparisons(x, y):
    extremes = np.minimum(x, y), np.maximum(x, y), np.fmin(x, y), np.fmax(x, y)
    return x == y, x != y, x < y, x <= y, x > y, x >= y, np.isnat(x), np.isfinite(x), *extremes


@pytest.mark.parametrize(("left", "right"), [("10ms", "15ms"), ("Y", "M")])
def test_durations(left, right):
    def function(x, y):
        return x + y, x - y, x / y, x // y, x % y, -x, abs(x), np.sign(x), *divmod(x, y), *comparisons(x, y)

    x, y = pairs(TICKS)
    agrees(function, x.view(f"m8[{left}]"), y.view(f"m8[{right}]"))


def test_durations_with_numbers():
    def function(t, n, x):
        return t * n, n * t, t / n, t // n, t + n, n - t, t < n, t * x, x * t, t / x, t // x

    t, n = pairs(TICKS, np.array([-7, -2, 0, 1, 3, 5, 60], np.int32))
    agrees(function, t.view("m8[s]"), n, np.resize([-2.5, 0, 0.3, np.nan, np.inf, 1e9, 4], len(n)))


def test_a_duration_that_a_float_takes_out_of_range_is_nat():
    """NumPy's own answer depends on the processor."""

    @cuda.jit
    def kernel(t):
        t[0], t[1] = t[0] * 1e300, t[1] / 1e-300

    kernel[1, 1](t := np.array([7, -7], "m8[s]"))
    assert np.isnat(t).all()


@pytest.mark.parametrize(("left", "right"), [("M", "h"), ("Y", "W")])
def test_dates(left, right):
    def function(x, y, span):
        return x - y, x + span, span + x, x - span, x + 1, y - START, *comparisons(x, y)

    x, y = pairs(TICKS)
    agrees(function, x.view(f"M8[{left}]"), y.view(f"M8[{right}]"), y.view(f"m8[{right}]"))


def test_the_calendar(rng):
    def function(day):
        month = day.astype("M8[M]")
        others = day.astype("M8[Y]"), day.astype("M8[W]"), day.astype("M8[3M]"), day.astype("M8[ms]")
        return month, month.astype("M8[D]"), day.view(np.int64), day.astype(np.int32), *others

    days = np.concatenate([np.arange(-146_097, 1), rng.integers(-(2**31), 2**31, 1000), [NAT]])
    agrees(function, days.view("M8[D]"))


def test_arguments_constants_and_memory():
    log = np.zeros(32, [("id", "i1"), ("at", "M8[s]"), ("waits", "m8[ms]", 2)])
    holidays = np.array(["2020-03-01", "2020-12-25"], "M8[D]")

    @cuda.jit
    def kernel(log, step, until):
        t = cuda.threadIdx.x
        shared, own = cuda.shared.array(32, "M8[h]"), cuda.local.array(2, log.waits.dtype)
        shared[t] = START + t * step
        own[:] = np.timedelta64(t, "m")
        own += SECOND
        cuda.syncthreads()
        log[t].at = min(shared[31 - t], holidays[0], until) if t else np.datetime64("NaT")
        total = 0
        for each in own:
            total += each
        log[t].waits[0], log[t].waits[1] = total, cuda.shfl_xor_sync(0xFFFFFFFF, own.max(), 1)

    t = np.arange(32)
    for hours in (2, 3, 4, 5):  # from the third launch on, a shortcut is tried
        kernel[1, 32](log, step := np.timedelta64(hours, "h"), np.datetime64("2021", "Y"))
        assert np.isnat(log["at"][0])
        np.testing.assert_array_equal(log["at"][1:], np.minimum(START + (31 - t) * step, holidays[0])[1:])
    np.testing.assert_array_equal(log["waits"].T, [(120 * t + 2) * SECOND, (60 * (t ^ 1) + 1) * SECOND])


def test_reductions_and_loops_over_arrays():
    @cuda.jit
    def kernel(a, b, out, places):
        out[:] = a.sum(), a.mean(), a.min(), a.max(), max(a), b.min()
        places[:3] = a.argmin(), a.argmax(), b.argmax()
        np.isnat(b, places[3:])

    a, b = np.array([5, -8, 9, -20], "m8[s]"), np.array([1, NAT, 3], "m8[s]")
    kernel[1, 1](a, b, out := np.zeros(6, "m8[s]"), places := np.zeros(6, int))
    np.testing.assert_array_equal(out, [a.sum(), a.mean(), a.min(), a.max(), max(a), b.min()])
    assert places.tolist() == [3, 2, 1, 0, 1, 0]


def test_structs():
    @cuda.struct
    class Visit:
        at: types.NPDatetime("s")
        stay: np.dtype("m8[m]")

    @cuda.jit
    def extend(visits, first):
        visits[0] = first
        visits[0].at += first.stay

    extend[1, 1](visits := np.zeros(1, Visit.dtype), Visit(START, np.timedelta64(2, "h")))
    assert visits.tolist() == [(datetime.datetime(2020, 2, 28, 2), datetime.timedelta(hours=2))]


def test_print(capfd):
    @cuda.jit
    def kernel(a, span):
        print(a[0], a[1], span, f"{a[0] + span}!", np.datetime64("NaT"), np.timedelta64(3))

    kernel[1, 1](np.array(["1969-07-20", "NaT"], "M8[D]"), np.timedelta64(90, "m"))
    cuda.synchronize()
    assert capfd.readouterr().out == "1969-07-20 NaT 90 minutes 1969-07-20T01:30! NaT 3 generic time units\n"


def test_signatures():
    @cuda.jit("void(NPDatetime('s')[:], NPDatetime('s'), NPTimedelta('s'))")
    def kernel(out, start, span):
        out[0] = start + span

    kernel[1, 1](out := np.zeros(1, "M8[s]"), np.datetime64("2020-03"), np.timedelta64(1, "h"))
    assert out[0] == np.datetime64("2020-03-01T01")
    for span in (np.timedelta64(1500, "ms"), 5):
        with pytest.raises(TypingError, match="is declared for"):
            kernel[1, 1](out, START, span)
    assert lanewise.typeof(START) == types.NPDatetime("D") != types.NPTimedelta("D")
    assert isinstance(lanewise.typeof(SECOND), types.NPTimedelta)


def test_ufuncs():
    date, span = types.NPDatetime("s"), types.NPTimedelta("s")
    declared = lanewise.vectorize([span(date, date)])(lambda start, end: end - start)
    inferred = lanewise.vectorize(lambda start, end: end - start)
    ends = np.array(["2020-03-01", "NaT"], "M8[D]")
    for function, dtype in ((declared, "m8[s]"), (inferred, "m8[D]")):
        got = function(START, cuda.to_device(ends)).copy_to_host()
        np.testing.assert_array_equal(got, (ends - START).astype(dtype), strict=True)


def test_device_arrays():
    host = (START + np.arange(12)[::-1]).reshape(3, 4)
    device = cuda.to_device(host)
    device[0, 0] = host[0, 0] = np.datetime64("NaT")
    device[:, 1] = host[:, 1] = "1999-12-31"
    assert device[2, 3] == START
    assert device.__cuda_array_interface__["typestr"] == "<M8[D]"
    for got, wanted in (
        (pickle.loads(pickle.dumps(device)), host),
        (cuda.from_cuda_array_interface(device.__cuda_array_interface__, device), host),
        (device.T[::2], host.T[::2]),
        (device.view(np.int64).view("m8[D]"), host.view("m8[D]")),
        (cuda.sort(device.ravel()), np.sort(host.ravel())),
        (cuda.scan(np.diff(host[2]), operator.add), np.diff(host[2]).cumsum()),
    ):
        np.testing.assert_array_equal(got.copy_to_host(), wanted, strict=True)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a: START + START, "cannot apply `\\+` to `datetime64\\[D\\]`"),
        (lambda a: SECOND + np.timedelta64(1, "M"), "no common unit"),
        (lambda a: np.timedelta64(1, "Y"), "no fixed length"),
        (lambda a: START, "cannot convert `datetime64"),
        (lambda a: START == "2020-02-28", "convert it with `np.datetime64`"),
        (lambda a: float(SECOND), "divide a duration"),
        (lambda a: np.datetime64("now"), "pass it as an argument"),
        (lambda a: np.datetime64("soon"), "soon"),
        (lambda a: np.timedelta64(1, len(a)), "must be a constant"),
        (lambda a: np.timedelta64(1.5, "s"), "cannot convert `float64`"),
    ],
)
def test_refusals(function, words):
    @cuda.jit
    def kernel(a):
        a[0] = function(a)

    with pytest.raises(TypingError, match=words) as caught:
        kernel[1, 1](np.zeros(1, "m8[s]"))
    assert caught.value.span


def test_pythons_own_dates_are_refused():
    with pytest.raises(TypingError) as caught:
        cuda.jit(lambda when: None)[1, 1](datetime.date(2020, 1, 1))
    assert "np.datetime64" in explanation(caught.value)
