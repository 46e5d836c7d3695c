"""The instructions that read and write memory."""

from __future__ import annotations

import numpy as np
from gpu.ptx.decoding import DTYPES, is_float, opcode, unsigned
from gpu.ptx.memory import WINDOW_SIZE, WINDOWS, BrokenRule, Fault
from gpu.ptx.parser import Address, Symbol
from gpu.ptx.rounding import flush, narrow, widen

_SPACES = ("global", "shared", "shared::cta", "local", "const", "param", "param::entry", "param::func")
_ORDERINGS = ("volatile", "relaxed", "acquire", "release", "acq_rel", "sc")
_SCOPES = ("cta", "gpu", "sys", "gl")
_EVERY = slice(None)


def _space(code):
    return (code.take(*_SPACES) or "generic").partition("::")[0]


def _pieces(batch, space, addresses, threads, size):
    """Yield (space, region, which threads, offsets) for each region that the addresses fall in."""
    lowest, highest = int(addresses.min()), int(addresses.max())
    found, start = space, 0
    if space == "generic":
        windows = (pair for pair in WINDOWS.items() if 0 <= lowest - pair[1] < WINDOW_SIZE)
        found, start = next(windows, ("global", 0))
    if found == "global":
        region = batch.memory.find(lowest, size)
        if region is None or region.owner not in (None, batch.owner):
            raise Fault("CUDA_ERROR_ILLEGAL_ADDRESS", f"no allocation holds {size} bytes at {lowest:#x}")
        start, end, copies = region.start, region.end, 0
    else:
        region, extent, stride, owners = batch.spaces[found]
        end, copies = start + extent, owners[threads] * stride
        if lowest + size > end:
            raise Fault("CUDA_ERROR_ILLEGAL_ADDRESS", f"{lowest - start:#x} is outside {found} memory")
    offsets = (addresses - start).astype(np.intp) + copies
    if highest + size <= end:
        yield found, region, _EVERY, offsets
        return
    inside = addresses <= end - size
    yield found, region, np.flatnonzero(inside), offsets[inside]
    rest = np.flatnonzero(~inside)
    for found, region, which, offsets in _pieces(batch, space, addresses[rest], threads[rest], size):
        yield found, region, rest[which], offsets


def _locator(code, operand, space, size):
    if not isinstance(operand, Address):
        raise code.unknown()
    if isinstance(operand.base, Symbol) and code.symbols[operand.base.name][0] != space:
        raise code.unknown()
    read = code.reader(operand.base, f"u{getattr(operand.base, 'bits', None) or 64}")

    def locate(frame):
        threads, base = frame.threads, read(frame)
        addresses = base + base.dtype.type(operand.offset % (1 << 8 * base.itemsize))
        addresses = np.broadcast_to(addresses.astype(np.uint64, copy=False), threads.shape)
        if size > 1 and (addresses & size - 1).any():
            raise Fault("CUDA_ERROR_MISALIGNED_ADDRESS", code.text)
        return _pieces(frame.batch, space, addresses, threads, size)

    return locate


def _note(frame, space, region, offsets, size, use):
    """Keep the rules on writing: none to constants, and none to what the same launch reads with `.nc`."""
    if use == "written" and space in ("const", "arguments"):
        raise Fault("CUDA_ERROR_INVALID_ADDRESS_SPACE", f"a write to {space} memory")
    if space == "global" and (uses := frame.batch.uses) is not None:
        touched = offsets[:, None] + np.arange(size)
        other = uses.get((region, "cached" if use == "written" else "written"))
        if other is not None and other[touched].any():
            raise BrokenRule("a kernel writes memory that it reads with ld.global.nc")
        if (region, use) not in uses:
            uses[region, use] = np.zeros(len(region.data), bool)
        uses[region, use][touched] = True


@opcode("ld", "st")
def _transfer(code):
    loads, space, cached = code.name == "ld", _space(code), code.take("nc")
    code.take(*_ORDERINGS), code.take(*_SCOPES), code.take("ca", "cg", "cs", "lu", "cv", "wb", "wt")
    count = int((code.take("v2", "v4", "v8") or "v1")[1:])
    registers, address = code.operands if loads else code.operands[::-1]
    registers = registers if isinstance(registers, tuple) else (registers,)
    if len(registers) != count:
        raise code.unknown()
    if space == "param":
        space = code.symbols[address.base.name][0] if isinstance(address.base, Symbol) else "arguments"
    dtype = DTYPES[code.type]
    size = count * dtype.itemsize
    locate = _locator(code, address, space, size)
    movers = [(code.writer if loads else code.reader)(register, code.type) for register in registers]

    def load(frame):
        values = np.empty((count, len(frame.threads)), dtype)
        for found, region, which, offsets in locate(frame):
            if cached:
                _note(frame, found, region, offsets, size, "cached")
            for place in range(count):
                values[place, which] = region.elements(dtype)[offsets + place * dtype.itemsize]
        for write, row in zip(movers, values, strict=True):
            write(frame, row)

    def store(frame):
        values = [np.broadcast_to(read(frame), frame.threads.shape) for read in movers]
        for found, region, which, offsets in locate(frame):
            _note(frame, found, region, offsets, size, "written")
            for place, row in enumerate(values):
                region.elements(dtype)[offsets + place * dtype.itemsize] = row[which]

    return load if loads else store


_UPDATES = {
    "add": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}


def _float_sum(type, flushes):
    if flushes:
        return lambda old, value: flush(flush(old, type) + flush(value, type), type)
    return lambda old, value: narrow(widen(old, type) + widen(value, type), type)


def _in_turn(elements, offsets, operands, update):
    """Apply `update` for each thread, as if one at a time, and return what each found."""
    olds, pending = np.empty(len(offsets), elements.dtype), np.arange(len(offsets))
    # Most threads in a contended compare-and-swap change nothing, and those can all go at once.
    for _ in range(2):
        olds[pending] = old = elements[offsets[pending]]
        new = update(old, *(values[pending] for values in operands))
        changes = unsigned(new) != unsigned(old)
        pending, new = pending[changes], new[changes]
        places, first = np.unique(offsets[pending], return_index=True)
        elements[places] = new[first]
        pending = np.delete(pending, first)
        if not len(pending):
            return olds
    pending = pending[np.argsort(offsets[pending], kind="stable")]
    turns = np.arange(len(pending)) - np.searchsorted(offsets[pending], offsets[pending])
    for group in np.split(pending[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1]):
        olds[group] = old = elements[offsets[group]]
        elements[offsets[group]] = update(old, *(values[group] for values in operands))
    return olds


@opcode("atom", "red")
def _atomic(code):
    space, name, type = _space(code), code.need(*_UPDATES), code.type
    code.take(*_ORDERINGS), code.take(*_SCOPES), code.take("noftz")
    if type.endswith("x2") or (is_float(type) and name != "add"):
        raise code.unknown()
    target, address, *sources = code.operands if code.name == "atom" else [Symbol("_"), *code.operands]
    dtype = DTYPES[type]
    locate, write = _locator(code, address, space, dtype.itemsize), code.writer(target, type)
    reads = [code.reader(source, type) for source in sources]

    def atomic(frame):
        operands = [np.broadcast_to(read(frame), frame.threads.shape) for read in reads]
        olds = np.empty(len(frame.threads), dtype)
        for found, region, which, offsets in locate(frame):
            if found not in ("global", "shared"):
                raise Fault("CUDA_ERROR_INVALID_ADDRESS_SPACE", f"an atomic on {found} memory")
            _note(frame, found, region, offsets, dtype.itemsize, "written")
            flushes = type == "f32" and found == "global"
            update = _float_sum(type, flushes) if is_float(type) else _UPDATES[name]
            olds[which] = _in_turn(region.elements(dtype), offsets, [row[which] for row in operands], update)
        write(frame, olds)

    return atomic


@opcode("cvta")
def _convert_address(code):
    inward, space = code.take("to"), _space(code)
    if space == "param":
        raise code.unknown()
    window = WINDOWS.get(space, 0)
    return code.compute(lambda address: address - window if inward else address + window)


@opcode("isspacep")
def _test_address(code):
    space = _space(code)

    def test(address):
        inside = {name: address - start < WINDOW_SIZE for name, start in WINDOWS.items()}
        return inside[space] if space in inside else ~(inside["shared"] | inside["local"])

    return code.compute(test, "pred", ["u64"])


@opcode("membar", "fence", "nanosleep")
def _fence(code):
    code.take(*_ORDERINGS), code.take(*_SCOPES)
    return lambda frame: None  # every access here is seen at once by all
