"""The instructions that compute a register from other registers."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np
from gpu.ptx.decoding import DTYPES, STORAGE, is_float, opcode, unsigned
from gpu.ptx.parser import Literal, Register
from gpu.ptx.rounding import TO_WHOLE, flush, fma64, integer_parts, narrow, odd_sum, widen

_CARRY = Register("carry", 1)


def _width(type):
    return 8 * DTYPES[type].itemsize


def _saturate(values):
    return np.where(values > 0, np.minimum(values, 1), 0.0)


def _each_half(function, type="f16"):
    def packed(*operands):
        bits, whole = _width(type), operands[0].dtype
        low, high = (
            unsigned(
                function(*((values >> shift).astype(STORAGE[bits]).view(DTYPES[type]) for values in operands))
            )
            for shift in (0, bits)
        )
        return high.astype(whole) << bits | low

    return packed


def _floating(code, function, mode="rn"):
    """Return the step for a function that works in float64."""
    flushes, saturates = code.take("ftz"), code.take("sat")
    whole = code.types[0]
    type = whole.removesuffix("x2")
    # In mixed precision, as `fma.f32.f16`, all operands but the last have the second type.
    sources = [code.type] * (len(code.operands) - 2) + [whole]

    def rounded(*operands):
        pairs = zip(operands, sources, strict=True)
        operands = [widen(values, source.removesuffix("x2")) for values, source in pairs]
        result = function(*(flush(values, type) for values in operands) if flushes else operands)
        result = narrow(_saturate(result) if saturates else result, type, mode)
        return narrow(flush(widen(result, type), type), type) if flushes else result

    return code.compute(rounded if type == whole else _each_half(rounded, type), whole, sources)


def _float_arithmetic(code):
    mode, name = code.take(*TO_WHOLE) or "rn", code.name
    if name in ("add", "sub", "mul") and mode == "rn":
        if code.type in ("f32", "f64") and not code.modifiers:
            return code.compute(getattr(operator, name))
        return _floating(code, getattr(operator, name))
    fma = partial(fma64, mode=mode) if code.type == "f64" else lambda a, b, c: odd_sum(a * b, c, mode)
    forms = {
        "add": lambda a, b: fma(a, 1.0, b),
        "sub": lambda a, b: fma(a, 1.0, -b),
        "mul": lambda a, b: fma(a, b, np.copysign(0, a * b)),
    }
    return _floating(code, forms.get(name, fma), mode)


def _high_product(a, b):
    if a.itemsize < 8:
        wide = np.int64 if a.dtype.kind == "i" else np.uint64
        return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)
    x, y = unsigned(a), unsigned(b)
    (x1, x0), (y1, y0) = divmod(x, 2**32), divmod(y, 2**32)
    middle = x1 * y0 + (x0 * y0 >> 32)
    high = x1 * y1 + (middle >> 32) + (x0 * y1 + (middle & 0xFFFFFFFF) >> 32)
    return (high - y * (a < 0) - x * (b < 0)).view(a.dtype)


@opcode("add", "sub", "mul", "mad", "fma", "addc", "subc", "madc")
def _add_or_multiply(code):
    if is_float(code.type):
        return _float_arithmetic(code)
    name, type, result = code.name[:3], code.type, code.type
    sources = [type, type]
    if name in ("mul", "mad"):
        part = code.need("lo", "hi", "wide")
        result = f"{type[0]}{2 * _width(type)}" if part == "wide" else type
        product = _high_product if part == "hi" else partial(np.multiply, dtype=DTYPES[result])
        if name == "mul":
            return code.compute(product, result)
        sources.append(result)
    combine = operator.sub if name == "sub" else operator.add
    terms = (lambda a, b, c: (product(a, b), c)) if name == "mad" else (lambda a, b: (a, b))
    carries_in, carries_out = code.name.endswith("c"), code.take("cc")
    if not (carries_in or carries_out):
        return code.compute(lambda *operands: combine(*terms(*operands)), result, sources)
    reads = [code.reader(*pair) for pair in zip(code.operands[1:], sources, strict=True)]
    get_carry = code.reader(_CARRY if carries_in else Literal(0), "pred")
    set_carry, write = code.writer(_CARRY, "pred"), code.writer(code.operands[0], result)

    def with_carry(frame):
        a, b = map(unsigned, terms(*[read(frame) for read in reads]))
        first = combine(a, b)
        total = combine(first, get_carry(frame).astype(a.dtype))
        if carries_out:
            set_carry(frame, (a < b) | (total > first) if name == "sub" else (first < a) | (total < first))
        write(frame, total)

    return with_carry


@opcode("div", "rem")
def _divide(code):
    if is_float(code.type):
        code.need("rn", "approx", "full")
        return _floating(code, operator.truediv)

    def divide(a, b):
        remainder = np.fmod(a, b)
        result = remainder if code.name == "rem" else (a - remainder) // b
        return np.where(b == 0, 0x5A5A, result)  # unspecified

    return code.compute(divide)


_FUNCTIONS = {
    "sqrt": np.sqrt,
    "rcp": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}


@opcode(*_FUNCTIONS)
def _function(code):
    function = _FUNCTIONS[code.name]
    if code.need("rn", "approx") == "approx" and code.type == "f64" and "ftz" in code.modifiers:
        # These seeds for Newton's method read and write only the upper 32 bits.
        def upper(x):
            return (x.view(np.uint64) >> 32 << 32).view(np.float64)

        return _floating(code, lambda x: upper(function(upper(x))))
    return _floating(code, function)


@opcode("neg", "abs")
def _sign(code):
    function = getattr(operator, code.name)
    return _floating(code, function) if is_float(code.type) else code.compute(function)


@opcode("copysign")
def _copysign(code):
    return code.compute(lambda sign, size: np.copysign(size, sign))


@opcode("min", "max")
def _extreme(code):
    least = code.name == "min"
    passing_nan = np.minimum if least else np.maximum
    if not is_float(code.type):
        if code.take("relu"):
            return code.compute(lambda a, b: np.maximum(passing_nan(a, b), 0))
        return code.compute(passing_nan)
    keeps_nan = code.take("NaN")

    def choose(a, b):
        result = np.where(a == b, np.where(np.signbit(a) == least, a, b), passing_nan(a, b))
        return result if keeps_nan else np.where(a != a, b, np.where(b != b, a, result))

    return _floating(code, choose)


_LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert}


@opcode(*_LOGIC)
def _logic(code):
    return code.compute(_LOGIC[code.name])


@opcode("shl", "shr")
def _shift(code):
    # NumPy, like PTX, gives 0 or the sign from the type's width on.
    shift = np.left_shift if code.name == "shl" else np.right_shift
    return code.compute(lambda a, n: shift(a, np.minimum(n, 64).astype(a.dtype)), sources=[code.type, "u32"])


@opcode("shf")
def _funnel_shift(code):
    left, clamps = code.need("l", "r") == "l", code.need("clamp", "wrap") == "clamp"

    def shift(low, high, count):
        count = np.minimum(count, 32) if clamps else count & 31
        both = high.astype(np.uint64) << 32 | low
        return both << count >> 32 if left else both >> count

    return code.compute(shift)


def _bit_length(a):
    for distance in (1, 2, 4, 8, 16, 32):
        a = a | a >> distance
    return np.bitwise_count(a).astype(np.int32)


@opcode("popc", "clz")
def _count(code):
    if code.name == "popc":
        return code.compute(np.bitwise_count, "u32")
    return code.compute(lambda a: _width(code.type) - _bit_length(a), "u32")


@opcode("bfind")
def _find_bit(code):
    as_shift = code.take("shiftamt")

    def find(a):
        place = _bit_length(np.where(a < 0, ~a, a)) - 1
        return np.where(place < 0, -1, _width(code.type) - 1 - place) if as_shift else place

    return code.compute(find, "u32")


@opcode("brev")
def _reverse(code):
    def reverse(a):
        bits = np.unpackbits(a.byteswap().view(np.uint8), bitorder="little")
        return np.packbits(bits, bitorder="big").view(a.dtype)

    return code.compute(reverse)


@opcode("bfe")
def _extract(code):
    width = _width(code.type)

    def extract(a, start, length):
        start, length = (np.minimum(n & 0xFF, width).astype(a.dtype) for n in (start, length))
        return np.where(length == 0, 0, a >> start << width - length >> width - length)

    return code.compute(extract, sources=[code.type, "u32", "u32"])


@opcode("bfi")
def _insert(code):
    def insert(field, into, start, length):
        start, length = ((n & 0xFF).astype(into.dtype) for n in (start, length))
        mask = (1 << length) - 1 << start
        return into & ~mask | field << start & mask

    return code.compute(insert, sources=[code.type, code.type, "u32", "u32"])


@opcode("prmt")
def _permute(code):
    def permute(a, b, selectors):
        both, result = b.astype(np.uint64) << 32 | a, 0
        for place in range(4):
            selector = selectors >> 4 * place
            byte = both >> 8 * (selector & 7) & 0xFF
            result = result | np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * place
        return result

    return code.compute(permute)


@opcode("selp")
def _select(code):
    return code.compute(lambda a, b, which: np.where(which, a, b), sources=[code.type, code.type, "pred"])


_ORDERED = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")}
_COMPARISONS = {
    **_ORDERED,
    **{"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge},
    "ne": lambda a, b: (a < b) | (a > b),
    "neu": operator.ne,
    **{
        f"{name}u": lambda a, b, test=test: test(a, b) | (a != a) | (b != b)
        for name, test in _ORDERED.items()
    },
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}


@opcode("setp")
def _compare(code):
    test, type = _COMPARISONS[code.need(*_COMPARISONS)], code.type.removesuffix("x2")
    flushes = code.take("ftz")

    def compare(*operands):
        operands = [widen(values, type) for values in operands]
        return test(*(flush(values, type) for values in operands) if flushes else operands)

    if type == code.type:
        return code.compute(compare if is_float(type) else test, "pred")
    left, right = (code.reader(operand, code.type) for operand in code.operands[1:])
    writes = [code.writer(operand, "pred") for operand in code.operands[0]]

    def compare_halves(frame):
        both = _each_half(compare)(left(frame), right(frame))
        for place, write in enumerate(writes):
            write(frame, both >> 16 * place & 1)

    return compare_halves


@opcode("testp")
def _classify(code):
    tests = {"finite": np.isfinite, "infinite": np.isinf, "notanumber": np.isnan}
    return code.compute(tests[code.need(*tests)], "pred")


@opcode("mov")
def _move(code):
    target, source = code.operands
    parts = next((operand for operand in code.operands if isinstance(operand, tuple)), None)
    if parts is None:
        return code.compute(lambda a: a)
    bits = _width(code.type) // len(parts)
    if parts is source:
        code.operands = [target, *parts]
        dtype = DTYPES[code.type]
        return code.compute(
            lambda *values: sum(part.astype(dtype) << bits * place for place, part in enumerate(values)),
            sources=[f"b{bits}"] * len(parts),
        )
    read, writes = code.reader(source, code.type), [code.writer(part, f"b{bits}") for part in parts]

    def unpack(frame):
        for place, write in enumerate(writes):
            write(frame, read(frame) >> bits * place)

    return unpack


def _to_integer(values, type):
    """Saturate whole numbers."""
    dtype = DTYPES[type]
    limits = np.iinfo(dtype)
    result = np.maximum(values, limits.min).astype(dtype)
    return np.where(values >= float(limits.max), dtype.type(limits.max), result)


@opcode("cvt")
def _convert(code):
    target, source = code.types
    flushes, saturates = code.take("ftz"), code.take("sat")
    whole = code.take("rni", "rzi", "rmi", "rpi")
    mode = code.take(*TO_WHOLE) or "rn"
    half = target.removesuffix("x2")
    if not is_float(source) and not is_float(target):
        limits = np.iinfo(DTYPES[target])
        return code.compute(lambda a: np.clip(a, limits.min, limits.max) if saturates else a, target)

    def convert(a):
        if not is_float(source):
            high, low = integer_parts(a)
            if target == "f64":
                return high + low if mode == "rn" else np.where(a == 0, 0, fma64(high, 1.0, low, mode))
            return narrow(odd_sum(high, low), target, mode)
        values = widen(a, source)
        values = flush(values, source) if flushes and source == "f32" else values
        values = TO_WHOLE[whole[:2]](values) if whole else values
        if not is_float(target):
            # NaN gives zero, but the top bit alone when either side has 64 bits.
            top = 1 << _width(target) - 1 if source == "f64" or _width(target) == 64 else 0
            return np.where(
                values != values, np.array(top).astype(DTYPES[target]), _to_integer(values, target)
            )
        result = narrow(_saturate(values) if saturates else values, half, mode)
        return flush(result, "f32") if flushes and target == "f32" else result

    if half != target:
        return code.compute(lambda high, low: convert(high).astype(np.uint32) << 16 | convert(low), target)
    return code.compute(convert, target)
