"""Build the packages, and try them as a user would: installed outside the checkout.

    python tools/check_packages.py [--only CHECK] [--folder FOLDER] [PYTHON ...]

It needs git and a package registry. The git URL installs the last commit, and the rest the working tree.
"""

import argparse
import os
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSIONS = [line.rpartition(" ")[2] for line in PROJECT["classifiers"] if "Python :: 3." in line]

DATA_FILES = (
    "py.typed",
    "cuda/_vector_types.pyi",
    "_backends/cpu/abi/pool.ll",
    "_runtime/launch/shortcuts.ll",
    "_examples/raytrace.py",
)
TORCH = "torch==2.13.0"
TEST_TOOLS = ("pytest", "hypothesis", "mpmath", "pillow", "cuda-pathfinder", "nvidia-cuda-nvcc")

# The tests that lean most on NumPy's and ml_dtypes' rules, and on both of LLVM's back ends.
LOWEST_TESTS = (
    "tests/accuracy/test_halves.py",
    "tests/cpu/test_machine_code.py",
    "tests/ecosystem/test_other_arrays.py",
    "tests/gpu/test_code.py",
    "--deselect=tests/gpu/test_code.py::test_cuda_c_can_call_a_compiled_function",  # needs NVRTC
    "tests/gpu/test_device.py",
    "tests/host",
    "tests/language/test_result_types.py",
    "tests/vectors/test_arrays.py",
    "tests/vectors/test_host.py",
    "tests/vectors/test_stored.py",
    "tests/vectors/test_types.py",
)

GRADIENT = """
import importlib.metadata
import math

import numpy as np

import lanewise
from lanewise import cuda, diff

@cuda.jit
def waves(x, out):
    i = cuda.grid(1)
    if i < len(x):
        cuda.atomic.add(out, 0, x[i] * math.sin(x[i]))

def total(x):
    out = cuda.to_device(np.zeros(1))
    waves.forall(len(x))(x, out)
    return out

x = np.linspace(0, 3, 1000)
(gradient,) = diff.vjp(total, x)[1](1)
assert np.allclose(gradient, np.sin(x) + x * np.cos(x))
assert lanewise.__version__ == importlib.metadata.version("lanewise")
"""

NUMBA_PROGRAM = """
import numpy as np
from numba import cuda, float32

@cuda.jit
def block_sums(a, sums):
    tile = cuda.shared.array(64, float32)
    t, half = cuda.threadIdx.x, 32
    tile[t] = a[cuda.grid(1)]
    while half:
        cuda.syncthreads()
        if t < half:
            tile[t] += tile[t + half]
        half //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = tile[0]

a, sums = np.arange(640, dtype=np.float32), cuda.device_array(10, np.float32)
block_sums[10, 64](cuda.to_device(a), sums)
assert (sums.copy_to_host() == a.reshape(10, 64).sum(axis=1)).all()
"""

# Numba and lanewise share one llvmlite, and PyTorch brings a thread pool of its own.
NEIGHBOURS = """
import numba, torch
from lanewise import cuda

@numba.njit
def cube(x):
    return x * x * x

@cuda.jit
def cubes(a):
    a[cuda.threadIdx.x] = cube(a[cuda.threadIdx.x])

tensor = torch.arange(4.0)
assert cube(2) == 8
cubes[1, 4](tensor)
assert tensor.tolist() == [0, 1, 8, 27] and cube(0.5) == 0.125
"""


class CheckError(Exception):
    """A package is not as it should be."""


def run(*command, folder):
    """Return what a command prints. The caller's settings must not lead it back to the checkout."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("LANEWISE_")}
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        settings.pop(name, None)
    words = list(map(str, command))
    with tempfile.TemporaryDirectory() as cache:
        settings |= {"LANEWISE_CACHE_DIR": cache, "LANEWISE_DEVICE": "cpu"}
        result = subprocess.run(words, cwd=folder, env=settings, text=True, capture_output=True)
    if result.returncode:
        raise CheckError(f"`{' '.join(words)}` failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


class Environment:
    """A virtual environment. One that an earlier run left in the folder is used again."""

    def __init__(self, python, folder, purpose):
        self.version = run(python, "-c", "import sys; print(*sys.version_info[:2], sep='.')", folder=folder)
        self.folder = folder / f"{purpose}-{self.version}"
        self.programs = self.folder / ("Scripts" if os.name == "nt" else "bin")
        if not self.folder.exists():
            run(python, "-m", "venv", self.folder, folder=folder)

    def python(self, *arguments, folder=None):
        return run(self.programs / "python", *arguments, folder=folder or self.folder)

    def install(self, *requirements):
        self.python("-m", "pip", "uninstall", "--yes", "lanewise")
        self.python("-m", "pip", "install", "--no-compile", *requirements)

    def versions(self, *names):
        installed = dict(
            line.split("==") for line in self.python("-m", "pip", "list", "--format=freeze").split()
        )
        return ", ".join(f"{name} {installed[name]}" for name in names if name in installed)

    def script(self, text, *runner):
        """Run a program in an empty folder, with Python or with another of the environment's commands."""
        command, *arguments = runner or ["python"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "program.py").write_text(text, encoding="utf-8")
            run(self.programs / command, *arguments, "program.py", folder=folder)

    def demo(self):
        with tempfile.TemporaryDirectory() as folder:
            output = run(self.programs / "lanewise", "demo", "--width=64", "--samples=2", folder=folder)
            picture = Path(folder, "raytrace.png")
            if not picture.exists() or struct.unpack(">II", picture.read_bytes()[16:24]) != (64, 36):
                raise CheckError("the demo drew no picture of 64 x 36 pixels")
        if str(self.folder) not in output:
            raise CheckError(f"the demo did not come from {self.folder}:\n{output}")


def build(python, folder):
    """Return the wheel and the sdist. The wheel is made from the sdist, which shows that to be whole."""
    environment, target = Environment(python, folder, "build"), folder / "dist"
    environment.install("build")
    shutil.rmtree(target, ignore_errors=True)
    environment.python("-m", "build", "--outdir", target, ROOT)
    (wheel,), (sdist,) = target.glob("*.whl"), target.glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    if missing := [name for name in DATA_FILES if f"lanewise/{name}" not in names]:
        raise CheckError(f"the wheel lacks {', '.join(missing)}")
    if stray := [name for name in names if not name.startswith(("lanewise/", "lanewise-"))]:
        raise CheckError(f"the wheel has files outside the package: {', '.join(stray)}")
    report(f"built {wheel.name} and {sdist.name}")
    return wheel, sdist


def check_installs(pythons, folder, wheel, sdist):
    """Each kind of package must run the demo, a gradient and an unchanged Numba program."""
    for python in pythons:
        environment = Environment(python, folder, "install")
        for kind, source in {"wheel": wheel, "sdist": sdist, "git URL": f"git+{ROOT.as_uri()}"}.items():
            environment.install(source)
            environment.demo()
            environment.script(GRADIENT)
            environment.script(NUMBA_PROGRAM, "lanewise", "run")
            version = environment.versions("lanewise")
            report(f"Python {environment.version}: {version} from the {kind} runs all three programs")


def check_lowest(pythons, folder, wheel, sdist):
    environment = Environment(pythons[0], folder, "lowest")
    requirements = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["cuda"]
    pins = [requirement.replace(">=", "==", 1) for requirement in requirements]
    environment.install(wheel, *TEST_TOOLS, *pins)
    with tempfile.TemporaryDirectory() as unpacked:
        with tarfile.open(sdist) as archive:
            archive.extractall(unpacked, filter="data")
        (tree,) = Path(unpacked).iterdir()
        output = environment.python("-m", "pytest", "--quiet", "--tb=short", *LOWEST_TESTS, folder=tree)
    versions = environment.versions(*(pin.partition("==")[0] for pin in pins))
    report(f"Python {environment.version}, {versions}: {output.splitlines()[-1]}")


def check_neighbours(pythons, folder, wheel, sdist):
    environment = Environment(pythons[0], folder, "neighbours")
    # Given all three at once, pip could settle a conflict by choosing an old Numba.
    environment.install("--upgrade", "numba", TORCH)
    environment.install(wheel)
    environment.python("-m", "pip", "check")
    environment.script(NEIGHBOURS)
    environment.demo()
    report(f"Python {environment.version}: works beside {environment.versions('numba', 'llvmlite', 'torch')}")


CHECKS = {"installs": check_installs, "lowest": check_lowest, "neighbours": check_neighbours}


def report(text):
    print(text, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    defaults = [f"python{version}" for version in VERSIONS]
    parser.add_argument("pythons", nargs="*", metavar="PYTHON", help=f"oldest first; or {' '.join(defaults)}")
    parser.add_argument("--only", choices=CHECKS, action="append", help="skip the other checks")
    parser.add_argument("--folder", type=Path, help="keep the environments here, for the next run")
    options = parser.parse_args()
    found = {name: shutil.which(name) for name in options.pythons or defaults}
    if missing := [name for name, path in found.items() if path is None]:
        parser.error(f"cannot find {', '.join(missing)}; name the interpreters to use as arguments")
    pythons = list(map(os.path.abspath, found.values()))

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.folder or temporary).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            packages = build(pythons[0], folder)
            for name in options.only or CHECKS:
                CHECKS[name](pythons, folder, *packages)
        except CheckError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
