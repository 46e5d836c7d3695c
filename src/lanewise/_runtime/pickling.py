"""Pickling kernels: by name if another process can import them, or else with all that they use.

The format is lists, dicts and strings, and pickles name `load_kernel`. Later releases must read them.
Importing this module tells `pickle` how to store a kernel.
"""

from __future__ import annotations

import collections
import contextlib
import copyreg
import dataclasses
import dis
import importlib
import importlib.util
import io
import linecache
import marshal
import os
import pickle
import sys
import weakref
import zlib
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

from lanewise._forks import IMPORTING
from lanewise._frontend.function import declaration_of
from lanewise._frontend.source.text import file_lines
from lanewise._options import Options
from lanewise._runtime.launch.dispatcher import Dispatcher
from lanewise._types.overloads import Overload, register, registered
from lanewise.errors import TypingError

Record: TypeAlias = dict[str, Any]
Encoded: TypeAlias = tuple[str, Any]

# A worker is sent the same kernel with each task, and should compile it once.
_tokens: weakref.WeakKeyDictionary[Dispatcher, str] = weakref.WeakKeyDictionary()
_kernels: weakref.WeakValueDictionary[str, Dispatcher] = weakref.WeakValueDictionary()
_recently_loaded: collections.deque[Dispatcher] = collections.deque(maxlen=64)


def _reduced(kernel: Dispatcher) -> str | tuple[Any, ...]:
    if _is_importable(kernel):
        return kernel.__qualname__
    records = _Writer(kernel).records
    # The token includes a digest, since the kernel may have been sent before with other global values.
    token = f"{_tokens.setdefault(kernel, os.urandom(16).hex())}-{_digest(records)}"
    _kernels[token] = kernel
    return load_kernel, (token, records)


copyreg.pickle(Dispatcher, _reduced)


def load_kernel(token: str, records: list[Record]) -> Dispatcher:
    kernel = _kernels.get(token)
    if kernel is None:
        kernel = _kernels[token] = _Reader(records).kernel
        _tokens[kernel] = token.partition("-")[0]
        _recently_loaded.append(kernel)
    return kernel


class _Describer(pickle.Pickler):
    def persistent_id(self, value: object) -> int | None:
        """Describe by identity the objects that `pickle` may be unable to store."""
        return id(value) if isinstance(value, type | FunctionType | ModuleType) else None


def _digest(records: list[Record]) -> str:
    with IMPORTING:
        import hashlib

    _Describer(description := io.BytesIO()).dump(records)
    return hashlib.sha256(description.getbuffer()).hexdigest()


class _Writer:
    """Describes a kernel and the functions that it reaches. They refer to each other by number."""

    def __init__(self, kernel: Dispatcher) -> None:
        self._functions: list[Dispatcher | FunctionType] = [kernel]
        self._numbers = {id(kernel): 0}
        self.records = [self._record(function) for function in self._functions]  # the list grows meanwhile

    def _record(self, owner: Dispatcher | FunctionType) -> Record:
        with IMPORTING:
            from lanewise._frontend.source.finding import source_of

        function = owner.py_func if isinstance(owner, Dispatcher) else owner
        code, namespace = function.__code__, function.__globals__
        lines = declaration_of(owner).lines if isinstance(owner, Dispatcher) else file_lines(function)
        is_rebuilt = False
        with contextlib.suppress(TypingError):  # which is raised again if the function is ever compiled
            source = source_of(function, lines)
            lines, is_rebuilt = source.lines, source.is_rebuilt
        record: Record = {
            "module": function.__module__,
            "qualname": function.__qualname__,
            "python": importlib.util.MAGIC_NUMBER,
            "code": marshal.dumps(code),
            "place": (code.co_filename, code.co_name, code.co_firstlineno),
            "lines": lines,
            "globals": {
                name: self._encoded(namespace[name]) for name in _global_names(code) if name in namespace
            },
            "closure": {name: self._encoded(value) for name, value in _closure(function)},
            "defaults": self._encoded(function.__defaults__),
            "keyword defaults": {k: self._encoded(v) for k, v in (function.__kwdefaults__ or {}).items()},
        }
        if is_rebuilt:
            record["rebuilt"] = True
        if overloads := registered().get(id(owner)):
            record["overloads"] = [
                (self._encoded(one.chooser), one.target, one.prefer_literal) for one in overloads
            ]
        if isinstance(owner, Dispatcher):
            _, options, signatures, is_device, _ = declaration_of(owner)
            record["jit"] = dataclasses.asdict(options), signatures, is_device, tuple(owner.extensions)
        return record

    def _encoded(self, value: object) -> Encoded:
        if isinstance(value, ModuleType):
            return "module", vars(value).get("__wrapped__", value).__name__
        if isinstance(value, Dispatcher | FunctionType) and not _is_importable(value):
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self._functions)
                self._functions.append(value)
            return "function", self._numbers[id(value)]
        if type(value) is tuple:
            return "tuple", [self._encoded(item) for item in value]
        return "value", value


class _Reader:
    def __init__(self, records: list[Record]) -> None:
        functions = list(map(_empty_function, records))
        self._made = [
            _dispatcher(function, *record["jit"]) if "jit" in record else function
            for function, record in zip(functions, records, strict=True)
        ]
        for function, record in zip(functions, records, strict=True):
            function.__globals__.update(self._each(record["globals"]))
            function.__defaults__ = self._decoded(record["defaults"])
            function.__kwdefaults__ = self._each(record["keyword defaults"]) or None
            for name, value in self._each(record["closure"]).items():
                assert function.__closure__
                function.__closure__[function.__code__.co_freevars.index(name)].cell_contents = value
        for made, record in zip(self._made, records, strict=True):
            for chooser, target, prefer_literal in record.get("overloads", ()):
                register(Overload(self._decoded(chooser), made, target, prefer_literal))
        assert isinstance(self._made[0], Dispatcher)
        self.kernel = self._made[0]

    def _each(self, values: dict[str, Encoded]) -> dict[str, Any]:
        return {name: self._decoded(value) for name, value in values.items()}

    def _decoded(self, encoded: Encoded) -> Any:
        match encoded:
            case "module", name:
                return importlib.import_module(name)
            case "function", number:
                return self._made[number]
            case "tuple", items:
                return tuple(map(self._decoded, items))
        return encoded[1]


def _dispatcher(
    function: FunctionType, options: dict[str, Any], signatures: Any, is_device: bool, extensions: Any = ()
) -> Dispatcher:
    dispatcher = Dispatcher(function, Options(**options), signatures, is_device)
    dispatcher.extensions.extend(extensions)
    return dispatcher


def _empty_function(record: Record) -> FunctionType:
    """Return the function with no globals or closure values yet, and make its source findable."""
    (file, name, line), lines = record["place"], list(record["lines"])
    if lines and linecache.getlines(file) != lines:
        file = f"{file} (pickled, {zlib.crc32(''.join(lines).encode()):08x})"
        linecache.cache[file] = (0, None, lines, file)
    if record["python"] == importlib.util.MAGIC_NUMBER:
        code = _renamed(marshal.loads(record["code"]), file)
    else:
        codes = _nested_codes(compile("".join(lines), file, "exec", dont_inherit=True))
        if "rebuilt" in record:  # the text is a module, with the function inside one that holds its closure
            twins = [list(codes)[2].replace(co_name=name)]
        else:
            twins = [code for code in codes if (code.co_name, code.co_firstlineno) == (name, line)]
        if len(twins) != 1:
            raise pickle.UnpicklingError(
                f"`{name}` was pickled by another version of Python, without its source"
            )
        (code,) = twins
    cells = tuple(CellType() for _ in code.co_freevars)
    function = FunctionType(code, {"__name__": record["module"]}, closure=cells)
    function.__qualname__ = record["qualname"]
    return function


def _renamed(code: CodeType, file: str) -> CodeType:
    constants = tuple(_renamed(part, file) if isinstance(part, CodeType) else part for part in code.co_consts)
    return code.replace(co_filename=file, co_consts=constants)


def _nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_codes(constant)


def _global_names(code: CodeType) -> list[str]:
    steps = (step for nested in _nested_codes(code) for step in dis.get_instructions(nested))
    return [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]


def _closure(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            yield name, cell.cell_contents


def _is_importable(function: Dispatcher | FunctionType) -> bool:
    found: object = (
        None if function.__module__ in ("__main__", "__mp_main__") else sys.modules.get(function.__module__)
    )
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is function
