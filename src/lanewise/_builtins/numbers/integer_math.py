"""The `math` module on integers, in the kernel language. Results wrap at 64 bits."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from lanewise._language.builder import KernelBuilder
from lanewise._language.items import Item, Scalar
from lanewise._language.promotion import widened
from lanewise._language.registry import DECLINED, convert, rule
from lanewise._language.weak_typing import (
    MATH,
)


def gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return abs(a)


def lcm(a: int, b: int) -> int:
    return abs(a // gcd(a, b) * b)  # in a kernel, `0 // 0` is 0


def isqrt(n: int) -> int:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))
    return root - 1 if root and type(n)(root) > n // type(n)(root) else root


def perm(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("the arguments must be nonnegative")
    product = int(k <= n)
    for taken in range(k * product):
        product *= n - taken
    return product


def factorial(n: int) -> int:
    return perm(n, n)


def comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("the arguments must be nonnegative")
    ways = int(k <= n)
    for taken in range(min(k, n - k) * ways):
        shared = gcd(ways, taken + 1)  # dividing first, so that only a result too large can wrap
        ways = ways // shared * ((n - taken) // ((taken + 1) // shared))
    return ways


def _expand(function: Callable[..., int], build: KernelBuilder, *operands: Item) -> Item:
    types = [
        operand.type for operand in operands if isinstance(operand, Scalar) and not operand.type.is_float
    ]
    if not len(types) == len(operands) == function.__code__.co_argcount:
        return DECLINED
    type = widened(*types)
    return convert(
        build, build.expand(function, *(convert(build, operand, type) for operand in operands)), type
    )


for _function in (gcd, lcm, isqrt, perm, factorial, comb):
    rule(getattr(math, _function.__name__), weak=MATH)(partial(_expand, _function))
