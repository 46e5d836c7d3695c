"""What editors and type checkers see."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from wine import IS_WINE

ROOT = Path(__file__).parents[2]

PROGRAM = """\
from typing import assert_type

import numpy as np

from lanewise import cuda, vec
from lanewise.cuda import boolx3, float32x2, float32x2x3, float32x3, float32x3x2, uint8x4

v = cuda.float3(1, 2, 3)
assert_type(v.xy, float32x2)
assert_type(v.b, np.float32)
assert_type(2 * v.zyx / v - 1, float32x3)
assert_type(v @ v, np.float32)
assert_type(v < 1, boolx3)
assert_type(vec.normalize(float32x3.splat(1)), float32x3)
assert_type(vec.length(v), np.float32)
assert_type(vec.saturate(v.xyzz, uint8x4) + 1, uint8x4)
assert_type(float32x2x3.identity() @ v, float32x2)
assert_type(float32x2x3.identity().T, float32x3x2)
assert_type(float32x3.length, int)
q = cuda.float32quat.from_rotvec(v)
assert_type((q * vec.inverse(q)).conjugate() @ v, float32x3)
assert_type(vec.polar(q.to_matrix())[0], cuda.float32x3x3)
assert_type(vec.cross(v.xy, v.yz), np.float32)
assert_type(cuda.int32x6x6.splat(1)[0].s5, np.int32)


@cuda.struct
class Particle:
    position: float32x3
    mass: float = 1


assert_type(Particle(v, mass=2).position.xy, float32x2)
Particle(v).weight  # wrong
Particle(v, weight=2)  # wrong
q.to_euler()  # wrong
np.zeros(3, float32x3.dtype)
np.sqrt(v)
v.xy = v.yx
v.x = 1
v.w  # wrong
v.xg  # wrong
v.length  # wrong
v & 1  # wrong
cuda.float32x8.splat(0).x  # wrong
"""


def test_the_stub_is_current():
    generator = runpy.run_path(str(ROOT / "tools/vector_stubs.py"))
    is_current = generator["STUB"].read_text(encoding="utf-8") == generator["stub"]()
    assert is_current, "run `python tools/vector_stubs.py`"


@pytest.mark.skipif(IS_WINE, reason="mypy's parser needs bcryptprimitives.dll, which Wine 8 lacks")
def test_mypy_knows_every_field_and_swizzle(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--cache-dir=cache", "program.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300).stdout
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program.py:(\d+): error", report))) == wrong, report
