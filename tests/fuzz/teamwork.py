"""The patterns in which the threads of a block, a warp or the whole grid work together."""

from fuzz.tree import node
from fuzz.waits import Waits

# Each of these leaves a result in `tile`, whose `size` cells all threads have just written.
_ON_A_TILE = {
    "halving": """\
step = {half}
while step > 0:
    if t < step and t + step < {size}:
        tile[t] = {type}(tile[t] - tile[t + step])
    cuda.syncthreads()
    step {halve}""",
    "doubling": """\
step = 1
while step < {size}:
    if t % (2 * step) == 0 and t + step < {size}:
        tile[t] = {type}(tile[t] - tile[t + step])
    cuda.syncthreads()
    step *= 2""",
    "up-sweep": """\
step = 1
while step < {size}:
    at = (t + 1) * 2 * step - 1
    if at < {size}:
        tile[at] = {type}(tile[at] - tile[at - step])
    cuda.syncthreads()
    step <<= 1""",
    "scan": """\
step = 1
while step < {size}:
    earlier = tile[t - step] if t >= step else {type}(0)
    cuda.syncthreads()
    tile[t] = {type}(tile[t] - earlier)
    cuda.syncthreads()
    step *= 2""",
    "lattice": """\
held = {type}(1)
for step in range({size} - 1, 0, -({size} // 3 + 1)):
    if t < step:
        held = {type}(tile[t + 1] - held)
    cuda.syncthreads()
    if t < step:
        tile[t] = held
    cuda.syncthreads()
tile[t] = {type}(tile[t] + held)""",
    "swapping": """\
held, other = tile[t], {type}(2)
for step in range({stages}):
    if t > step * 9:
        held, other = other, {type}(held - tile[t - 1])
    cuda.syncthreads()
    tile[t] = other if t != step else held
    cuda.syncthreads()""",
    "scattered": """\
for step in range({stages}):
    held = {type}(tile[(t * t + step) % {size}] - tile[t * 7 % {size}])
    cuda.syncthreads()
    tile[(t + step) % {size}] = held
    cuda.syncthreads()""",
    "masked butterfly": """\
step = 16
while step > 0:
    at = (t - (t & step - 1)) * 2 + (t & step - 1)
    if at + step < {size}:
        tile[at], tile[at + step] = {type}(tile[at] + tile[at + step]), {type}(tile[at] - tile[at + step])
    cuda.syncthreads()
    step {halve}""",
    "bitonic": """\
step = {run} // 2
while step > 0:
    partner = t ^ step
    if t < partner < {size} and (tile[t] > tile[partner]) == (t & {run} == 0):
        tile[t], tile[partner] = tile[partner], tile[t]
    cuda.syncthreads()
    step {halve}""",
    "butterfly": """\
for stage in range({stages}):
    step = 1 << stage
    at = 2 * step * (t // step) + t % step
    if at + step < {size}:
        tile[at], tile[at + step] = {type}(tile[at] + tile[at + step]), {type}(tile[at] - tile[at + step])
    cuda.syncthreads()""",
}
_HALO = """\
{s} = cuda.shared.array({threads} + 2 * {radius}, {type})
at = b * {threads} + t
{s}[t + {radius}] = {source}[at] if at < {n} else {type}(0)
if t < {radius}:
    {s}[t] = {source}[min(max(at - {radius}, 0), {n} - 1)]
    {s}[t + {threads} + {radius}] = {source}[(at + {threads}) % {n}]
cuda.syncthreads()
if at < {n}:
    {target}[at] = {s}[t] - {s}[t + {radius}] + {s}[t + 2 * {radius}]"""
_HALO_OF_A_TILE = """\
{place}
{s} = cuda.shared.array(({rows} + 2, {columns} + 2), {type})
for at in range(t, ({rows} + 2) * ({columns} + 2), {threads}):
    down, across = at // ({columns} + 2), at % ({columns} + 2)
    above = min(max(top + down - 1, 0), {h} - 1)
    {s}[down, across] = {source}[above, min(max(left + across - 1, 0), {w} - 1)]
cuda.syncthreads()
if left + tx < {w} and top + ty < {h}:
    {target}[top + ty, left + tx] = {s}[ty, tx + 1] + {s}[ty + 1, tx] - {s}[ty + 2, tx + 2]"""
_TRANSPOSE = """\
{place}
{s} = cuda.shared.array(({rows}, {columns} + {padding}), {type})
if left + tx < {w} and top + ty < {h}:
    {s}[ty, tx] = {source}[top + ty, left + tx]
cuda.syncthreads()
across, down = t // {rows}, t % {rows}
if left + across < {w} and top + down < {h}:
    {target}.T[left + across, top + down] = {s}[down, across]"""
_COLUMNS = """\
{place}
{s} = cuda.shared.array(({columns}, {rows} + 4 + {padding}), {type})
for at in range(ty, {rows} + 4, {rows}):
    {s}[tx, at] = {source}[(top + at) % {h}, min(left + tx, {w} - 1)]
cuda.syncthreads()
if left + tx < {w} and top + ty < {h}:
    {s}_sum = {s}[ty % {columns}, tx % {rows}] - {s}[{columns} - 1 - tx, ty]
    for at in range(5):
        {s}_sum = {type}({s}[tx, ty + at] - {s}_sum)
    {target}[top + ty, left + tx] = {s}_sum"""
_PRODUCT = """\
{place}
{s}, {s}b = cuda.shared.array(({rows}, {columns}), {type}), cuda.shared.array(({rows}, {columns}), {type})
{s}_sum = {type}(0)
for stage in range({stages}):
    {s}[ty, tx] = {source}[top + ty, (tx + stage) % {w}] if top + ty < {h} else {type}(0)
    {s}b[ty, tx] = {source}[(ty + stage) % {h}, left + tx] if left + tx < {w} else {type}(0)
    cuda.syncthreads()
    for step in range(min({rows}, {columns}, 4)):
        {s}_sum = {type}({s}_sum + {s}[ty, step] * {s}b[step, tx])
    cuda.syncthreads()
if left + tx < {w} and top + ty < {h}:
    {target}[top + ty, left + tx] = {s}_sum"""
_INSIDE_THE_RIM = """\
{place}
{s}, {s}b = cuda.shared.array(({rows}, {columns}), {type}), cuda.shared.array(3, {type})
{s}[ty, tx] = {source}[min(top + ty, {h} - 1), min(left + tx, {w} - 1)]
if t < 3:
    {s}b[t] = {s}[ty, tx]
cuda.syncthreads()
if {padding} < tx < {columns} - {radius} and left + tx < {w} and top + ty < {h}:
    {target}[top + ty, left + tx] = {s}[ty, tx - 1] - {s}[ty, tx + 1] + {s}b[tx * tx % min({threads}, 3)]"""
_WAVEFRONT = """\
{s} = cuda.shared.array(({side} + 1, {side} + 1), {type})
for at in range(t, {side} + 1, {threads}):
    {s}[0, at] = {s}[at, 0] = {source}[(b + at) % {n}]
cuda.syncthreads()
for stage in range({side}):
    if t <= stage:
        across, down = t + 1, stage - t + 1
        {s}[down, across] = {s}[down - 1, across - 1] + {s}[down, across - 1] - {s}[down - 1, across] * 2
    cuda.syncthreads()
if t < {side} and b * {threads} + t < {n}:
    {target}[b * {threads} + t] = {s}[{side} - t, t + 1]"""
_HISTOGRAM = """\
{s} = cuda.shared.array({bins}, int32)
for at in range(t, {bins}, {threads}):
    {s}[at] = 0
cuda.syncthreads()
if g < {n}:
    cuda.atomic.add({s}, int64({source}[g]) % {bins}, 1)
cuda.syncthreads()
for at in range(t, {bins}, {threads}):
    cuda.atomic.add({counts}, at, {s}[at])"""
_STRIDED_SUM = """\
{s} = {type}(0)
for at in range(g, {long}, {stride}):
    {s} = {type}({line}[at] - {s})
cuda.syncthreads()
if g < {n}:
    {target}[g] = {s}"""
_WARP_SUM = """\
{s} = {source}[g] if g < {n} else {type}(0)
step = 16
while step > 0:
    {s} = {type}({s} + cuda.{shuffle}(0xFFFFFFFF, {s}, step))
    step //= 2
if cuda.laneid % {spacing} == 0 and g < {n}:
    {target}[g] = {s}"""
_LAST_TO_FINISH = """\
cuda.atomic.add({counts}, 1 + g % ({bins} - 1), g)
cuda.threadfence()
if cuda.atomic.add({counts}, 0, 1) == {all} - 1:
    cuda.threadfence()
    {target}[0] = {counts}[1]"""
_SIGNAL = """\
if t == {sender}:
    {flags}[b, 1] = int32({source}[b % {n}])
    cuda.{fence}()
    cuda.atomic.exch({flags}, (b, 0), 1)
while {look} == 0:
    {rest}
cuda.{fence}()
if g < {n}:
    {target}[g] = {flags}[b, 1]"""
_RELAY = """\
{s} = {cells}[b, 0]
{s}_held = {s}[t + 1]
cuda.syncthreads()
{s}[t] = {type}({s}[t] - {s}_held)
cuda.syncthreads()
{cells}[b, 1, t] = {s}[t + 1]"""
_ALONG_ROWS = """\
for at in range({cells}.shape[2]):
    {cells}[b, t, at] = {type}(t - at)
    cuda.syncthreads()
    {copies}[b, t, at] = {cells}[b, (t + 1) % {threads}, at]"""
_AFTER_THE_GRID = """\
cuda.atomic.add({counts}, g % {bins}, g)
cuda.cg.this_grid().sync()
if g < {n}:
    {target}[g] = {counts}[(g + 1) % {bins}]"""


class Teamwork(Waits):
    def on_a_tile(self, scope):
        """Return a reduction, scan or network on `tile`. Threads that have ended just leave their cells."""
        world, rng, threads = self.world, self.rng, self.world.block_threads
        steps = rng.choice(list(_ON_A_TILE.values())).format(
            type=self.tile.type,
            size=rng.choice([threads, " * ".join(f"cuda.blockDim.{axis}" for axis in world.axes)]),
            half=self.size(1 << max((threads - 1).bit_length() - 1, 0)),
            halve=rng.choice(["//= 2", ">>= 1"]),
            run=self.size(rng.choice([2, 8, 32, 64])),
            stages=self.size(rng.randint(1, 5)),
        )
        target = world.array("out", self.tile.type, (world.threads,))
        ending = rng.choice([f"if t == 0:\n    {target}[b] = tile[0]", *[f"{target}[g] = tile[t]"] * 3])
        text = f"tile[t] = {{}}\ncuda.syncthreads()\n{steps}\n{ending}\ncuda.syncthreads()"
        if rng.random() < 0.4:  # a barrier orders global memory too
            rows = world.array("out", self.tile.type, (world.blocks, threads))
            text = text.replace("tile[", f"{rows}[b, ")
        return node(
            text,
            rng.choice(
                [node(f"{self.source(self.tile.type, (world.threads,))}[g]"), self.typed(scope, "int8", 1)]
            ),
        )

    def opening(self):
        """Return a pattern that needs every thread, for the start of a kernel."""
        world, rng, threads = self.world, self.rng, self.world.block_threads
        on_lines = [_HALO, _HALO, _WAVEFRONT, _HISTOGRAM, _LAST_TO_FINISH]
        on_lines += [_WARP_SUM] * 2 * (threads % 32 == 0) + [_AFTER_THE_GRID] * (world.blocks <= 40)
        on_lines += [_SIGNAL, _STRIDED_SUM] + [_RELAY, _ALONG_ROWS] * (2 if threads <= 32 else 1)
        on_tiles = [_HALO_OF_A_TILE, _HALO_OF_A_TILE, _TRANSPOSE, _COLUMNS, _PRODUCT, _INSIDE_THE_RIM]
        template = rng.choice([*on_lines, *on_tiles * min(len(world.block), 2)])
        type = (
            rng.choice(["int32", "int64", "float32", "float64"])
            if template is _WARP_SUM
            else self.usual_type()
        )
        if len(world.block) == 2:
            (columns, rows), extents = world.block, world.extents
            place = "tx, ty = cuda.threadIdx.x, cuda.threadIdx.y\nleft, top = x - tx, y - ty"
        else:
            columns = rng.choice([side for side in range(1, 33) if threads % side == 0][-3:])
            rows, extents = threads // columns, (columns * world.blocks, threads // columns)
            place = f"tx, ty = t % {columns}, t // {columns}\nleft, top = b * {columns}, 0"
        w, h, n = (max(extent - rng.choice([0, 0, 1, 3]), 1) for extent in (*extents, world.threads))
        shape, bins = (n,) if template in on_lines else (h, w), rng.choice([2, 10, 64])
        layout = rng.choice(["C", "F"]) if template is _TRANSPOSE else None
        flags = world.array("flags", "int32", (world.blocks, 2), "C", "zero")
        long = rng.randint(1, 6 * world.threads)
        cells = (world.blocks, 2, threads + 1) if template is _RELAY else (world.blocks, threads, 20)
        text = template.format(
            **{
                "type": type,
                "place": place,
                "rows": rows,
                "columns": columns,
                "threads": threads,
                "bins": bins,
            },
            **{name: self.size(value) for name, value in (("w", w), ("h", h), ("n", n))},
            s=world.name("s"),
            source=world.array("a", type, shape),
            target=world.array("out", type, shape, layout),
            counts=world.array("tally", "int32", (bins,), "C", "zero"),
            cells=world.array("out", type, cells),
            copies=world.array("out", type, cells),
            all=world.threads,
            long=self.size(long),
            line=self.source(type, (long,)),
            stride=world.grid_stride(),
            flags=flags,
            sender=rng.choice([0, threads - 1]),
            fence=rng.choice(["threadfence", "threadfence_block"]),
            look=rng.choice([f"cuda.atomic.add({flags}, (b, 0), 0)", f"cuda.ldcv({flags}, (b, 0))"]),
            rest=rng.choice(["pass", "cuda.nanosleep(20)"]),
            radius=min(rng.randint(1, 3), threads),
            padding=rng.randint(0, 1),
            stages=self.size(2),
            side=min(threads, rng.choice([4, 8, 12])),
            spacing=rng.choice([1, 32]),
            shuffle=rng.choice(["shfl_down_sync", "shfl_xor_sync"]),
        )
        return node(text)
