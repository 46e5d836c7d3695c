"""Run the CUDA code of three public projects on the CPU device, and compare it with their CPU code.

    pip install --editable . numba==0.68.1 torch==2.13.0 torchlpc==0.6
    pip install datashader==0.19.1 xarray-spatial==0.5.3
    python tools/public_projects.py [project ...]

The expected answers come from a process in which Numba compiles the projects' CPU code and lanewise plays no
part. The projects are unedited. Two of them keep their data in CuPy and cuDF, which need a GPU, so NumPy and
pandas stand in for those.
"""

import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import SimpleNamespace

import numpy as np

# Of the largest expected magnitude. The CUDA code adds in another order, or in another precision.
TOLERANCES = {np.dtype(np.float32): 1e-5, np.dtype(np.complex64): 1e-5}
TOLERANCE = 1e-10


def torchlpc_cases(uses_cuda):
    """Filters in shared memory whose kernels are made by `exec`, and a parallel scan."""
    import torch
    from torchlpc import core, recurrence

    def filtered(x, a, start):
        return core.lpc_cuda(x, a, start) if uses_cuda else core.LPC.apply(x, a, start)

    def scanned(x, a, start):
        if uses_cuda:
            return recurrence.RecurrenceCUDA.apply(-a[..., 0], x, start[:, 0])
        return core.LPC.apply(x, a, start)

    def operands(dtype, steps, order):
        draw = partial(torch.randn, dtype=dtype)
        return draw(5, steps), draw(5, steps, order) * 0.3 / order, draw(5, order)

    torch.manual_seed(0)
    for dtype in (torch.float32, torch.float64, torch.complex64, torch.complex128):
        for order in (
            1,
            4,
        ):  # its first stores lack a barrier, which shows once a block outgrows the SIMD lanes
            yield f"filter of order {order}, {dtype}", partial(filtered, *operands(dtype, 300, order))
        yield f"scan, {dtype}", partial(scanned, *operands(dtype, 5000, 1))


def datashader_cases(uses_cuda):
    """Kernels put together from generated text and rewritten syntax trees, with atomics and spin locks."""
    import datashader as ds
    import pandas as pd

    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(-1.1, 1.1, 3000) for name in ("x", "y", "value", "other")}
    columns["value"][::17] = np.nan
    table = sys.modules["cudf"].DataFrame if uses_cuda else pd.DataFrame
    frame, canvas = table(columns), ds.Canvas(23, 17, x_range=(-1, 1), y_range=(-1, 1))

    reductions = {
        **{name: getattr(ds, name)("value") for name in ("count", "any", "sum", "mean", "min", "max", "std")},
        "first": ds.first("value"),
        "max_n": ds.max_n("value", n=3),
        "where": ds.where(ds.min("value"), "other"),
    }
    for name, reduction in reductions.items():
        yield f"points, {name}", partial(canvas.points, frame, "x", "y", reduction)
    for glyph in ("line", "area"):
        for name in ("count", "max"):
            yield f"{glyph}, {name}", partial(getattr(canvas, glyph), frame, "x", "y", reductions[name])


def xarray_spatial_cases(uses_cuda):
    """Stencils and maps over rasters."""
    import xarray as xr
    import xrspatial
    from xrspatial import classify, convolution, focal, multispectral, utils

    if uses_cuda:  # it would take a NumPy array for a request to run on the CPU
        utils.ArrayTypeFunctionMapping.__call__ = lambda mapping, raster: mapping.cupy_func

    def raster():
        # Nearly square, since the focal mean swaps the axes of its grid and would miss columns.
        heights = rng.uniform(1, 100, (41, 43)).astype(np.float32)
        heights[5, 7] = np.nan
        places = {"lat": np.linspace(40, 40.1, 41), "lon": np.linspace(10, 10.1, 43)}
        return xr.DataArray(heights, coords=places, dims=("lat", "lon"), attrs={"res": (30, 30)})

    rng = np.random.default_rng(0)
    a, b, c = raster(), raster(), raster()
    disc = convolution.circle_kernel(1, 1, 2)
    for name in ("slope", "aspect", "curvature"):
        yield name, partial(getattr(xrspatial, name), a)
    for name in ("slope", "aspect"):
        yield f"geodesic {name}", partial(getattr(xrspatial, name), a, method="geodesic")
    for name in ("ndvi", "gci", "savi"):
        yield name, partial(getattr(multispectral, name), a, b)
    for name in ("arvi", "evi", "sipi", "ebbi"):
        yield name, partial(getattr(multispectral, name), a, b, c)
    yield "focal mean", partial(focal.mean, a)
    yield "focal statistics", partial(focal.focal_stats, b.fillna(1), disc)
    yield "convolution", partial(convolution.convolution_2d, a, disc)
    yield "reclassify", partial(classify.reclassify, a, bins=[10, 50, 100], new_values=[1, 2, 3])


PROJECTS = {
    "torchlpc": torchlpc_cases,
    "datashader": datashader_cases,
    "xarray-spatial": xarray_spatial_cases,
}


def add_module(name, **members):
    sys.modules[name] = module_from_spec(ModuleSpec(name, None))
    vars(sys.modules[name]).update(members)


def stand_in_for_gpu_libraries():
    import pandas as pd

    class Array(np.ndarray):
        def get(self):
            return np.asarray(self)

    class Series(pd.Series):
        def to_cupy(self, na_value=None):
            return self.to_numpy().view(Array)

    class DataFrame(pd.DataFrame):
        _constructor = property(lambda self: DataFrame)
        _constructor_sliced = Series
        to_cupy = Series.to_cupy

    members = {name: getattr(np, name) for name in np.__all__}
    add_module("cupy", **{**members, "ndarray": Array, "asnumpy": np.asarray, "__version__": "13.0"})
    core = SimpleNamespace(dtypes=pd)
    add_module("cudf", DataFrame=DataFrame, Series=Series, core=core, __version__="25.02")


def answers(project, uses_cuda):
    """Return each case's result and how many kernels it launched."""
    warnings.simplefilter("ignore")
    launches = []
    if uses_cuda:
        import lanewise

        lanewise.install()
        stand_in_for_gpu_libraries()
        kernel_class = type(lanewise.cuda.jit(lambda: None))
        configure = kernel_class.__getitem__
        kernel_class.__getitem__ = lambda kernel, shape: launches.append(kernel) or configure(kernel, shape)
    results = {}
    for name, compute in PROJECTS[project](uses_cuda):
        launches.clear()
        results[name] = np.asarray(compute()), len(launches)
    return results


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def agree(found, expected):
    allowed = TOLERANCES.get(found.dtype, TOLERANCE) * float(np.nanmax(np.abs(expected)))
    return found.shape == expected.shape and np.allclose(found, expected, 0, allowed, equal_nan=True)


def main():
    failures = 0
    for project in sys.argv[1:] or PROJECTS:
        found, expected = (in_new_process(answers, project, uses_cuda) for uses_cuda in (True, False))
        for name, (result, launches) in found.items():
            is_right = agree(result, expected[name][0])
            verdict = "NO LAUNCH" if not launches else "right" if is_right else "WRONG"
            failures += verdict != "right"
            print(f"{project:16} {name:40} {verdict}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
