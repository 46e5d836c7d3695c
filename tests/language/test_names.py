"""A name in a kernel stands for what it stands for in Python."""

import importlib.util
import runpy
import zipfile
import zipimport

import pytest
from language_support import evaluate

from lanewise.errors import TypingError

PRIVATE = """
import types

__factor, _Holder__factor, _Inner__factor, __plain__ = 1, 2, 3, 4
box = types.SimpleNamespace(__size=5, _Holder__size=6)

def takes(__x=7, _Holder__x=8):
    return __x * 10 + _Holder__x

def enclosing():
    __cell, _Holder__cell = 9, 10

    class Holder:
        def closure(x):
            return __cell + x
    return Holder.closure

class __Holder:
    def global_name(x):
        return __factor + __plain__

    def attribute(x):
        return box.__size

    def local(x):
        __value = 1
        _Holder__value = x
        return __value

    def parameter(__x, *, __step=3):
        return _Holder__x + __step

    def keyword(x):
        return takes(__x=x)

    def inner(x):
        def __twice(__y):
            return __y * __factor
        return _Holder__twice(_Holder__y=x) + (lambda: __factor)()

    def __private(x):
        return __factor

    one_line = lambda x: __factor

    class Inner:
        def nested(x):
            return __factor

class _:
    def underscores(x):
        return __factor

functions = [enclosing(), _.underscores, __Holder.Inner.nested]
functions += [member for member in vars(__Holder).values() if isinstance(member, types.FunctionType)]
"""


@pytest.mark.parametrize("has_file", [True, False])
def test_private_names_are_mangled(tmp_path, has_file):
    if has_file:
        (path := tmp_path / "private.py").write_text(PRIVATE)
        scope = runpy.run_path(str(path))
    else:
        exec(PRIVATE, scope := {})
    functions = tuple(scope["functions"])

    def cases(x):
        results = ()
        for function in functions:
            results += (function(x),)
        return results

    assert evaluate(cases, 100, count=11) == list(cases(100))


def test_latin_1_source_in_a_zip(tmp_path):
    text = "# coding: latin-1\ndef good(x):\n    return ord('\xe9') + x\n"
    text += "def bad(x):\n    return {x}  # caf\xe9\n"
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("zipped.py", text.encode("latin-1"))
    spec = zipimport.zipimporter(archive.filename).find_spec("zipped")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert evaluate(module.good, 1) == 0xEA
    with pytest.raises(TypingError, match="# caf\xe9"):
        evaluate(module.bad, 1)


SHADOWED = 1


def test_an_inner_function_may_declare_a_global():
    def cases(SHADOWED):
        def inner():
            global SHADOWED
            return SHADOWED + (lambda: SHADOWED)()

        return inner() + SHADOWED

    assert evaluate(cases, 10) == cases(10) == 12
