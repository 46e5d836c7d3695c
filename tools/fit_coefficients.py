"""Fits the polynomials of the CPU's math functions, and rewrites the module that holds them.

Each is the shortest polynomial whose weighted error, with its coefficients rounded, is under a tolerance.
Run `python tools/fit_coefficients.py`; it needs mpmath.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).parents[1] / "src/lanewise/_backends/cpu/mathlib/coefficients.py"
DIGITS = {32: 24, 64: 53}
NODES = 120
TANH_LIMIT = 0.75
ERF_LIMIT = {32: 4, 64: 6}  # from here on, erf rounds to one

mp.mp.prec = 400


@dataclass
class Fit:
    """Asks for `P` such that `whole(x)` is close to `known(x) + factor(x) * P(variable(x))`."""

    name: str
    formula: str
    whole: Callable
    known: Callable
    factor: Callable
    interval: tuple
    tolerances: dict  # for each width, the power of two that bounds the error
    variable: Callable = lambda x: x
    size: Callable | None = None  # what the error is relative to, if not `whole`


def odd_series(name, function, limit, tolerances):
    formula = f"{function.__name__}(x) = x + x**3 * P(x**2)"
    return Fit(name, formula, function, lambda x: x, cube, (0, limit), tolerances, square)


def square(x):
    return x**2


def cube(x):
    return x**3


def log_of_ratio(s):
    return 2 * mp.atanh(s)


def log_erfc_fit(width, tolerance):
    # The error counts as it shows in `1 - erfc`, but must stay small where erfc all but vanishes.
    floor = mp.mpf(2) ** (tolerance + 8)
    return Fit(
        "LOG_ERFC",
        "log(erfc(1 + x)) = P(x)",
        lambda x: mp.log(mp.erfc(1 + x)),
        lambda x: 0,
        lambda x: 1,
        (0, ERF_LIMIT[width] - 1),
        {width: tolerance},
        size=lambda x: 1 / (mp.erfc(1 + x) + floor),
    )


def fits():
    half_ln2, octant = 0.3467, 0.7855  # with a little room, as are the bounds below
    around_zero, mantissa, ratio = (-half_ln2, half_ln2), (-0.293, 0.4143), (0, 0.1716)
    exp = "exp(x) = 1 + x + x**2 * P(x)", mp.exp, lambda x: 1 + x, square, around_zero
    exp2 = "2**x = 1 + x * P(x)", lambda x: 2**x, lambda x: 1, lambda x: x, (-0.5, 0.5)
    return [
        Fit("EXP", *exp, {32: -26, 64: -56}),
        Fit("EXPM1", *exp, {32: -29, 64: -59}),
        Fit("EXP2", *exp2, {32: -26, 64: -55}),
        Fit("POWER_EXP2", *exp2, {64: -28}),
        odd_series("TANH", mp.tanh, TANH_LIMIT, {32: -26, 64: -56}),
        Fit(
            "ERF",
            "erf(x) = x + x * P(x**2)",
            mp.erf,
            lambda x: x,
            lambda x: x,
            (0, 1),
            {32: -25, 64: -55},
            square,
        ),
        log_erfc_fit(32, -26),
        log_erfc_fit(64, -55),
        Fit("LOG", "log(1 + x) = x + x**2 * P(x)", mp.log1p, lambda x: x, square, mantissa, {32: -26}),
        Fit(
            "ATANH",
            "2 * atanh(x) = 2 * x + x**3 * P(x**2)",
            log_of_ratio,
            lambda x: 2 * x,
            cube,
            ratio,
            {64: -57},
            square,
        ),
        Fit(
            "LONG_ATANH",
            "2 * atanh(x) = 2 * x + 2/3 * x**3 + x**5 * P(x**2)",
            log_of_ratio,
            lambda x: 2 * x + 2 * x**3 / 3,
            lambda x: x**5,
            ratio,
            {64: -66},
            square,
        ),
        Fit(
            "POWER_LOG2",
            "2 * atanh(x) / log(2) = x * P(x**2)",
            lambda x: log_of_ratio(x) / mp.ln2,
            lambda x: 0,
            lambda x: x,
            ratio,
            {64: -35},
            square,
        ),
        Fit(
            "CBRT",
            "cbrt(1 + x) = P(x)",
            lambda x: mp.cbrt(1 + x),
            lambda x: 0,
            lambda x: 1,
            mantissa,
            {32: -10, 64: -20},
        ),
        odd_series("SIN", mp.sin, octant, {32: -26, 64: -56}),
        Fit(
            "COS",
            "cos(x) = 1 - x**2 / 2 + x**4 * P(x**2)",
            mp.cos,
            lambda x: 1 - x**2 / 2,
            lambda x: x**4,
            (0, octant),
            {32: -26, 64: -56},
            square,
        ),
        odd_series("TAN", mp.tan, octant, {32: -25, 64: -56}),
        odd_series("ASIN", mp.asin, 0.5, {32: -27, 64: -56}),
        odd_series("ATAN", mp.atan, 1, {32: -25, 64: -57}),
    ]


def samples(fit, count):
    """Return rows (variable, weight, wanted) at Chebyshev's nodes; the error is `weight * P - wanted`."""
    low, high = map(mp.mpf, fit.interval)
    rows = []
    for node in range(count):
        x = low + (high - low) * (1 + mp.cos(mp.pi * (node + 0.5) / count)) / 2
        size = abs((fit.size or fit.whole)(x))
        rows.append((fit.variable(x), fit.factor(x) / size, (fit.whole(x) - fit.known(x)) / size))
    return rows


def errors(rows, coefficients):
    return [
        abs(weight * mp.fsum(c * x**k for k, c in enumerate(coefficients)) - wanted)
        for x, weight, wanted in rows
    ]


def least_squares(rows, emphasis, length):
    """Return a function that completes some first coefficients to the best polynomial."""
    pairs = list(zip(rows, emphasis, strict=True))
    moments = [mp.fsum(e * weight**2 * x**k for (x, weight, _), e in pairs) for k in range(2 * length)]
    targets = [mp.fsum(e * weight * wanted * x**k for (x, weight, wanted), e in pairs) for k in range(length)]

    def complete(first):
        free = range(len(first), length)
        matrix = mp.matrix([[moments[i + j] for j in free] for i in free])
        right = [targets[i] - mp.fsum(moments[i + j] * c for j, c in enumerate(first)) for i in free]
        return [*first, *mp.lu_solve(matrix, right)]

    return complete


def best_polynomial(rows, length, digits):
    # Lawson's method: least squares tend to the least greatest error as the worst nodes gain weight.
    emphasis = [1] * len(rows)
    for _ in range(6):
        missed = errors(rows, least_squares(rows, emphasis, length)([]))
        worst = max(missed)
        emphasis = [e * error / worst for e, error in zip(emphasis, missed, strict=True)]
    # Rounding one coefficient at a time lets the later ones make up for it.
    complete, rounded = least_squares(rows, emphasis, length), []
    while len(rounded) < length:
        rounded.append(mp.fadd(complete(rounded)[len(rounded)], 0, prec=digits))
    return rounded


def shortest_polynomial(fit, width):
    rows, checks = samples(fit, NODES), samples(fit, 4 * NODES)
    for length in range(2, 30):
        if max(errors(rows, least_squares(rows, [1] * NODES, length)([]))) > 2.0 ** (
            fit.tolerances[width] + 2
        ):
            continue
        coefficients = best_polynomial(rows, length, DIGITS[width])
        if max(errors(checks, coefficients)) < 2.0 ** fit.tolerances[width]:
            return coefficients
    raise ArithmeticError(f"no polynomial is close enough for {fit.name} in float{width}")


def main():
    tables = {}
    for fit in fits():
        lines = tables.setdefault(fit.name, ["", f"# {fit.formula}", f"{fit.name} = {{"])
        for width, tolerance in fit.tolerances.items():
            lines.append(f"    {width}: (  # to within 2**{tolerance}")
            lines += [f"        {float(coefficient)!r}," for coefficient in shortest_polynomial(fit, width)]
            lines.append("    ),")
    lines = [
        '"""Polynomials for each float width, lowest power first. Written by tools/fit_coefficients.py."""',
        "",
        f"TANH_LIMIT = {TANH_LIMIT}",
        f"ERF_LIMIT = {ERF_LIMIT}",
        *(line for table in tables.values() for line in (*table, "}")),
    ]
    TARGET.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
