"""Draws the results of `run.py --json FILE` as an SVG: `python benchmarks/chart.py FILE docs/performance.svg`."""

import json
import math
import sys
from pathlib import Path

SERIES = {
    "vs Python": ("over the best of Numba, Taichi and Warp", "#2a78c2"),
    "vs all": ("over the best of all, with ISPC and PoCL", "#e08a2e"),
}
TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32)
WIDTH, LEFT, TOP, ROW, BAR, OCTAVE = 720, 130, 60, 34, 12, 78


def across(ratio):
    return LEFT + OCTAVE * math.log2(ratio / TICKS[0])


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{words}</text>'


def bar(left, y, width, colour):
    return f'<rect x="{left:.0f}" y="{y}" width="{max(width, 1):.0f}" height="{BAR}" fill="{colour}"/>'


def parts(ratios):
    bottom = TOP + ROW * len(ratios)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif"'
    yield ' font-size="12"><rect width="100%" height="100%" fill="white"/>'
    for tick in TICKS:
        yield f'<path d="M{across(tick):.0f} {TOP - 6}V{bottom}" stroke="{"black" if tick == 1 else "#ddd"}"/>'
        yield text(across(tick), bottom + 18, f"{tick:g}&#215;", "middle")
    for place, (words, colour) in enumerate(SERIES.values()):
        yield bar(LEFT, 10 + 18 * place, BAR, colour) + text(LEFT + 18, 20 + 18 * place, f"lanewise's speed {words}")
    for row, (name, values) in enumerate(ratios.items()):
        yield text(LEFT - 10, TOP + ROW * row + 17, name, "end")
        for place, (column, (_, colour)) in enumerate(SERIES.items()):
            ratio, y = values[column], TOP + ROW * row + (BAR + 1) * place
            left, right = sorted((across(1), across(ratio)))
            yield bar(left, y, right - left, colour) + text(right + 4, y + 10, f"{ratio:.2f}")
    yield "</svg>"


if __name__ == "__main__":
    ratios = json.loads(Path(sys.argv[1]).read_text())["ratios"]
    del ratios["worst case"]
    Path(sys.argv[2]).write_text("\n".join(parts(ratios)) + "\n")
