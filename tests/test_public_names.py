"""The public API is fixed. After a deliberate change, run this file as a script to rewrite the list."""

import __future__

import importlib
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

import lanewise
from lanewise import cuda, errors, float32, vec
from lanewise._cli import main

ROOT = Path(__file__).parents[1]
PINNED = Path(__file__).with_name("public_names.txt")
SWIZZLE = re.compile("[xyzw]{2,4}|[rgba]{1,4}")
# The manual gives the rule that makes these.
VECTOR_TYPE = re.compile(
    r"(bool|\w+\d)(x\d+)+|(u?(char|short|int|long|longlong)|float|double)[1-4](_16a|_32a)?"
)


def public_modules():
    package = Path(lanewise.__file__).parent
    paths = (path.relative_to(package.parent).with_suffix("") for path in package.rglob("*.py"))
    names = {".".join(path.parts).removesuffix(".__init__") for path in paths}
    return {name: importlib.import_module(name) for name in sorted(names) if "._" not in name}


def public_objects():
    """Return one of each kind of thing that the API hands out."""

    @cuda.jit
    def kernel(a):
        a[0] = 1

    record = np.dtype([("field", np.float32)])
    modules = {name: getattr(cuda, name) for name in ("atomic", "cg", "const", "fp16", "local", "shared")}
    return {f"cuda.{name}": module for name, module in modules.items()} | {
        "cuda.threadIdx": cuda.threadIdx,
        "cuda.grid": cuda.grid,
        "cuda.gpus": cuda.gpus,
        "cuda.runtime": cuda.runtime,
        "a kernel": kernel,
        "a configured kernel": kernel[1, 1],
        "an overload": kernel.compile((float32[:],)),
        "a device array": cuda.device_array(1),
        "a device record": cuda.device_array(1, record)[0],
        "a mapped array": cuda.mapped_array(1),
        "a managed array": cuda.managed_array(1),
        "a stream": cuda.stream(),
        "an event": cuda.event(),
        "a device": cuda.get_current_device(),
        "a context": cuda.current_context(),
        "a reduction": cuda.reduce(lambda a, b: a + b),
        "a ufunc": lanewise.vectorize(lambda a: a),
        "a scalar type": float32,
        "a complex type": lanewise.complex64,
        "an array type": float32[:],
        "a record type": lanewise.from_dtype(record),
        "a tuple type": lanewise.typeof((1, 2)),
        "a class of types": lanewise.Array,
        "a signature": float32(float32),
        "a vector type": type(cuda.float32x4),
        "a matrix type": type(cuda.float32x2x2),
        "a vector": cuda.float32x4.splat(0),
        "a matrix": cuda.float32x2x2.identity(),
        "a quaternion": cuda.float32quat.identity(),
        "a generator": cuda.random.Generator(0),
        "a TypingError": errors.TypingError(""),
        "a CudaAPIError": errors.CudaAPIError(1, ""),
    }


def names_of(thing):
    """Leave out what Python's or NumPy's classes bring, since that changes with their versions."""
    inherited = [base for base in (np.ndarray, tuple, Exception) if isinstance(thing, base)]
    inherited += [type] if isinstance(thing, type) else []
    return {
        name
        for name in dir(thing)
        if name[0].isalpha()  # pytest adds names that start with "@" to the modules of a plugin's package
        and not (name in __future__.all_feature_names or SWIZZLE.fullmatch(name))
        and not any(hasattr(base, name) for base in inherited)
    }


def current_surface():
    modules = public_modules()
    surface = {name: set(getattr(module, "__all__", ())) for name, module in modules.items()}
    for name, module in modules.items():
        if others := names_of(module) - surface[name]:
            surface[f"{name}, outside __all__"] = others
    with lanewise.device("cpu"):
        return surface | {name: names_of(thing) for name, thing in public_objects().items()}


@pytest.fixture(scope="module")
def surface():
    return current_surface()


@pytest.fixture(scope="module")
def documented():
    """Return the words that the reference pages have in code font."""
    names = "api vectors vector-arrays structs linear-algebra gradients overloads"
    names += " language numbers kernel-arrays threads classes"
    pages = [(ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in names.split()]
    spans = re.findall("`([^`]+)`", re.sub("(?s)```.*?```", "", "\n".join(pages)))
    return set(re.findall(r"--[\w-]+|\w+", " ".join(spans)))


def test_the_public_names_are_the_pinned_ones(surface):
    sections = re.findall(r"(?m)^\[(.*)\]\n([^[]*)", PINNED.read_text(encoding="utf-8"))
    assert surface == {owner: set(names.split()) for owner, names in sections}


def test_every_exported_name_exists():
    modules = public_modules().values()
    assert vec in modules
    assert [
        name for each in modules for name in getattr(each, "__all__", ()) if not hasattr(each, name)
    ] == []


def test_every_public_name_is_documented(surface, documented):
    nvidias = "lanewise.cuda.libdevice", "lanewise.cuda.bf16"  # which have hundreds of names
    names = set().union(*(names for owner, names in surface.items() if owner not in nvidias))
    assert {name for name in names - documented if not VECTOR_TYPE.fullmatch(name)} == set()


def test_every_setting_is_documented(documented):
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    settings = set(re.findall(r"LANEWISE_[A-Z_]+", source))
    assert settings == {word for word in documented if word.startswith("LANEWISE_")}


def test_every_command_and_option_is_documented(documented, capsys):
    def help_of(*command):
        with pytest.raises(SystemExit):
            main([*command, "--help"])
        return capsys.readouterr().out

    commands = re.findall(r"(?m)^    (\w+)  ", help_of())
    options = re.findall(r"--[\w-]+", help_of() + "".join(map(help_of, commands)))
    assert "run" in commands
    assert {*commands, *options} - documented == set()


if __name__ == "__main__":
    wrapped = {
        owner: textwrap.fill(" ".join(sorted(names)), 110) for owner, names in current_surface().items()
    }
    PINNED.write_text("".join(f"[{owner}]\n{names}\n" for owner, names in wrapped.items()), encoding="utf-8")
