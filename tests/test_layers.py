"""What may import what. docs/architecture.md gives each layer's job."""

import ast
import graphlib
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import lanewise
import lanewise.cuda

SOURCE = Path(__file__).parents[1] / "src"

# A part imports from itself and from earlier rows, and never from its own row.
LAYERS = (
    ("_forks",),
    ("_annotations", "_depth", "_dump", "_lazy", "_limits", "_options", "_span", "_version"),
    ("errors",),
    ("_types",),
    ("_ir",),
    ("_analysis",),
    ("_language",),
    ("_builtins",),
    ("_values",),
    ("_passes",),
    ("_frontend",),
    ("_backends.llvm",),
    ("_backends.cpu", "_backends.cuda"),
    ("_runtime.disk_cache", "_runtime.layout", "_runtime.stored_names"),
    ("_runtime.__init__",),
    ("_runtime.addresses",),
    ("_runtime.devices",),
    ("_runtime.memory",),
    ("_runtime.host_memory",),
    ("_runtime.contexts", "_runtime.launch"),
    ("_runtime.pickling",),
    ("_runtime.reduction", "_runtime.sequences"),
    ("_runtime.ufunc_choice", "_runtime.ufunc_kernels", "_runtime.ufunc_shapes"),
    ("_runtime.gradients", "_runtime.ufuncs"),
    ("types",),
    ("extending",),
    ("cuda",),
    ("diff", "vec"),
    ("_numba",),
    ("__init__",),
    ("_cli",),
    ("__main__",),
)
ROWS = {part: row for row, parts in enumerate(LAYERS) for part in parts}
# These meet the rest of the compiler only at the IR.
IR_ONLY = ("_analysis", "_passes", "_backends")
LANGUAGE = ("_language", "_builtins", "_values", "_frontend")


def part_of(module):
    path = module.removeprefix("lanewise.") + "."
    return next((part for part in ROWS if path.startswith(f"{part}.")), None)


def imported_by(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return []


@cache
def imports():
    """Return the place, the importer and the name of every import, even a late one or one for types."""
    found = [
        (f"the lazy name {name}", f"{package.__name__}.__init__", place.replace(":", "."))
        for package in (lanewise, lanewise.cuda)
        for name, place in package._LAZY.items()
    ]
    for path in sorted(SOURCE.glob("lanewise/**/*.py")):
        relative = path.relative_to(SOURCE)
        module = ".".join(relative.with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            found += [(f"{relative}:{node.lineno}", module, name) for name in imported_by(node)]
    return found


def breaks_layers(module, name):
    importer, imported = part_of(module), part_of(name) or "__init__"
    if importer == imported:
        return False
    return ROWS[imported] >= ROWS[importer] or (importer.startswith(IR_ONLY) and imported in LANGUAGE)


@cache
def module_of(name):
    """Return the module that defines a name. That of a package is its `__init__`."""
    path = SOURCE.joinpath(*name.split("."))
    if path.is_dir():
        return f"{name}.__init__"
    return name if path.with_suffix(".py").is_file() else module_of(name.rpartition(".")[0])


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def importers_of(package):
    return {module for _, module, name in imports() if name.partition(".")[0] == package}


def test_imports_follow_the_layers():
    assert {part_of(module) for _, module, _ in imports()} == ROWS.keys() - {"_version"}
    ours = [entry for entry in imports() if entry[2].partition(".")[0] == "lanewise"]
    assert [f"{place} imports {name}" for place, module, name in ours if breaks_layers(module, name)] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set() for _, module, _ in imports()}
    for _, module, name in imports():
        if name.partition(".")[0] == "lanewise":
            graph[module].add(module_of(name))
    assert circle_in(graph) == []
    graph["lanewise._runtime.layout"].add(module_of("lanewise.cuda.jit"))
    assert "lanewise._runtime.layout" in circle_in(graph)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("_ir.nodes", "_runtime.memory.arrays"),
        ("_runtime.memory.arrays", "typeof"),
        ("_runtime.memory.arrays", "_runtime.launch.jit"),
        ("_backends.cpu.gang", "_backends.cuda"),
        ("_passes.narrow", "_language.items"),
    ],
)
def test_a_wrong_import_would_be_noticed(module, name):
    assert breaks_layers(f"lanewise.{module}", f"lanewise.{name}")


def test_only_the_shared_back_end_imports_llvmlite():
    assert set(map(part_of, importers_of("llvmlite"))) == {"_backends.llvm"}


def test_imports_inside_functions_keep_forks_away():
    """The command line is left out, as it does its importing before the program can start a thread."""

    def unguarded(node, is_in_function):
        if is_in_function and imported_by(node):
            yield node.lineno
        elif not (isinstance(node, ast.With) and ast.unparse(node.items[0]) == "IMPORTING"):
            for child in ast.iter_child_nodes(node):
                yield from unguarded(child, is_in_function or isinstance(node, ast.FunctionDef))

    paths = [path for path in SOURCE.glob("lanewise/**/*.py") if path.parent.name != "_cli"]
    places = [f"{path}:{line}" for path in paths for line in unguarded(ast.parse(path.read_bytes()), False)]
    assert not places, "put these imports inside `with IMPORTING:`"


def test_nothing_imports_numba():
    assert importers_of("numba") == set()


def test_llvm_loads_at_the_first_launch_and_numba_never(tmp_path):
    """This sees what the syntax does not show, such as `importlib`, and a `try` around the import."""
    (tmp_path / "numba.py").write_text("import os; os._exit(9)")
    (tmp_path / "program.py").write_text("""
import sys
import numpy as np
from lanewise import cuda, vec

@cuda.jit
def measure(out):
    out[0] = vec.length(cuda.float2(3, 4))

print("llvmlite" in sys.modules)
measure[1, 1](out := np.zeros(1))
print("llvmlite" in sys.modules, out[0])
""")
    output = subprocess.check_output([sys.executable, tmp_path / "program.py"], text=True)
    assert output.split() == ["False", "True", "5.0"]


def test_the_rules_of_linear_algebra_load_with_the_first_kernel_that_needs_them(tmp_path):
    (tmp_path / "program.py").write_text("""
import sys
import numpy as np
from lanewise import cuda

@cuda.jit
def double(a):
    a[0, 0] *= 2

@cuda.jit
def determinant(a):
    m = cuda.float64x2x2(a[0, 0], a[0, 1], a[1, 0], a[1, 1])
    a[0, 0] = np.linalg.det(m)

a = np.array([[1.0, 2], [3, 5]])
for kernel in double, determinant:
    kernel[1, 1](a)
    print("lanewise._builtins.linear_algebra" in sys.modules, a[0, 0])
""")
    output = subprocess.check_output([sys.executable, tmp_path / "program.py"], text=True)
    assert output.split() == ["False", "2.0", "True", "4.0"]


def test_the_architecture_page_has_these_layers():
    page = (SOURCE.parent / "docs/architecture.md").read_text(encoding="utf-8")
    section = page.partition("## Layers")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert tuple(tuple(re.findall(r"`(.*?)`", cell)) for cell in cells) == LAYERS
