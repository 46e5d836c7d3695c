"""The classes `float32x3`, `float32x3x3` and their kin, whose instances are values in plain Python."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NoReturn

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._types.base import ArrayType, declared_type
from lanewise._types.compounds import MatrixType, QuaternionType, VectorType
from lanewise._types.scalars import ScalarType, bfloat16, boolean
from lanewise._values.base import CLASSES as CLASSES
from lanewise._values.base import HostValue
from lanewise._values.names import C_NAMES
from lanewise._values.subscripts import MaskIndex, called_by_subscript
from lanewise.errors import TypingError

_OPERANDS = (tuple, int, float, complex, np.generic, np.ndarray)
_COMPARED = (*_OPERANDS, list)  # a list is no operand, so that `items += v` extends it


def run(key: Hashable, /, *arguments: object, **keywords: object) -> Any:
    """Apply the kernels' rule for `key` to Python objects."""
    with IMPORTING:
        from lanewise._values import bridge  # loads all the rules

    return bridge.run(key, *arguments, **keywords)


class FieldError(TypingError, AttributeError):
    """A value has no such field. It is an `AttributeError` too, so that `hasattr` works."""


class HostType(type):
    """The class of the classes `float32x3` and so on. It has the attributes that their values lack."""

    _lanewise_type: VectorType | MatrixType

    @property
    def base(cls) -> ScalarType:
        return cls._lanewise_type.base

    @property
    def dtype(cls) -> np.dtype[Any]:
        return cls._lanewise_type.dtype

    @property
    def aliases(cls) -> list[str]:
        return [name for name, type in C_NAMES.items() if type == cls._lanewise_type]

    def __getitem__(cls, axes: slice | tuple[slice, ...]) -> ArrayType:
        return cls._lanewise_type[axes]

    def __iter__(cls) -> NoReturn:  # or Python would iterate through `__getitem__`
        raise TypeError(f"the type `{cls.__name__}` is not iterable")


class HostVectorType(HostType):
    @property
    def length(cls) -> int:
        return cls._lanewise_type.shape[0]


class HostMatrixType(HostType):
    @property
    def rows(cls) -> int:
        return cls._lanewise_type.shape[0]

    @property
    def columns(cls) -> int:
        return cls._lanewise_type.shape[1]


class _CommonMethods(HostValue):
    """The methods that vectors and matrices share."""

    __slots__ = ()

    def __new__(cls, /, *arguments: object, **keywords: object) -> Any:
        if arguments and all(map(declared_type, arguments)):
            return cls._lanewise_type(*arguments)  # a signature
        return run(operator.call, cls, *arguments, **keywords)

    @classmethod
    def splat(cls, value: object) -> Any:
        """Return the value whose components are all `value`."""
        return run(getattr, cls, "splat")(value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._lanewise_type.shape

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "_lanewise_type") and "_lanewise_type" not in vars(cls):
            raise TypeError(  # every operation returns the plain type, so the methods would never be called
                f"`{cls._lanewise_type}` cannot be subclassed\n"
                "  hint: define the methods on a `cuda.struct` that has a field of this type"
            )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy and pickle probe for protocols
            raise AttributeError(f"`{type(self).__name__}` has no attribute `{name}`")
        try:
            return run(getattr, self, name)
        except TypingError as error:
            raise FieldError(error.message, hint=error.hint) from None

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and -len(self) <= index < len(self):
            return tuple.__getitem__(self, index)
        return run(operator.getitem, self, index)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(self._immutable(name))

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise TypeError(self._immutable("x"))

    def __bool__(self) -> bool:
        return bool(run(operator.truth, self))

    def __eq__(self, other: object) -> bool:
        return bool(run(operator.eq, self, other)) if isinstance(other, _COMPARED) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return bool(run(operator.ne, self, other)) if isinstance(other, _COMPARED) else NotImplemented

    __hash__ = tuple.__hash__

    def __format__(self, specification: str) -> str:
        if not specification:
            return repr(self)
        parts = (part if isinstance(part, HostValue) else part.item() for part in self)
        return f"({', '.join(format(part, specification) for part in parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Users store this: the class's public name, and the components as Python numbers."""
        return type(self), tuple(np.asarray(self).ravel().tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        with IMPORTING:
            from lanewise._values import interplay

        if dtype is None and self._lanewise_type.base.is_integer and called_by_subscript():
            raise IndexError(  # a kernel would unpack it, and NumPy would pick several elements of one axis
                f"beside other indices of a NumPy array, a `{type(self).__name__}` could mean two things\n"
                "  hint: write `a[*v, k]` for an index to each axis, or `a[np.asarray(v), k]` for one axis"
            )
        return interplay.as_array(self, dtype, copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        with IMPORTING:
            from lanewise._values import interplay

        return interplay.apply_ufunc(ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        with IMPORTING:
            from lanewise._values import interplay

        return interplay.apply_function(function, arguments, keywords)

    def _immutable(self, field: str) -> str:
        copy = (
            f"v = v.replace({field}=...)"
            if isinstance(self, HostVector)
            else f"m = {type(self).__name__}(...)"
        )
        return f"a `{type(self).__name__}` cannot be changed outside a kernel; make a new one: `{copy}`"


class HostVector(_CommonMethods):
    __slots__ = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(self._shown, self))})"

    def __dir__(self) -> list[str]:
        with IMPORTING:
            from lanewise._builtins.vectors.swizzles import ALPHABETS, METHODS

        names = list(self._lanewise_type.dtype.names or ())
        for alphabet, count in itertools.product(ALPHABETS if len(self) <= 4 else (), (1, 2, 3, 4)):
            names += map("".join, itertools.product(alphabet[: len(self)], repeat=count))
        return list({*super().__dir__(), *METHODS, *names})

    def _shown(self, component: Any) -> str:
        """Return the shortest text that reads back as the component."""
        if self._lanewise_type.base is not bfloat16:
            return str(component)
        rounded = (float(f"{float(component):.{digits}g}") for digits in (1, 2, 3, 4))
        return str(next((number for number in rounded if type(component)(number) == component), component))


class HostQuaternion(HostVector):
    __slots__ = ()

    @classmethod
    def identity(cls) -> Any:
        """Return the quaternion that turns nothing."""
        return run(getattr, cls, "identity")()

    @classmethod
    def from_axis_angle(cls, axis: object, angle: object) -> Any:
        """Return the right-handed turn by `angle` radians about `axis`, which may have any length."""
        return run(getattr, cls, "from_axis_angle")(axis, angle)

    @classmethod
    def from_rotvec(cls, v: object) -> Any:
        """Return the turn about `v` by as many radians as `v` is long."""
        return run(getattr, cls, "from_rotvec")(v)

    @classmethod
    def from_matrix(cls, m: object) -> Any:
        """Return the turn that a 3 by 3 rotation matrix makes."""
        return run(getattr, cls, "from_matrix")(m)

    @classmethod
    def from_euler(cls, order: str, angles: object, degrees: bool = False) -> Any:
        """Return up to three turns in a row: about fixed axes for "xyz", and about turning ones for "XYZ"."""
        return run(getattr, cls, "from_euler")(order, angles, degrees)

    def __dir__(self) -> list[str]:
        with IMPORTING:
            from lanewise._builtins.vectors import quaternions, reductions

        return [*set(super().__dir__()).difference(reductions.REDUCTIONS), *quaternions.METHODS]


class _Mask(_CommonMethods):
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        components = super().__iter__()
        return MaskIndex(components) if called_by_subscript() else components


class HostMatrix(_CommonMethods):
    __slots__ = ()

    @classmethod
    def identity(cls) -> Any:
        """Return the matrix with ones on its diagonal and zeros elsewhere."""
        return run(getattr, cls, "identity")()

    def __repr__(self) -> str:
        rows = ", ".join(f"({', '.join(map(row._shown, row))})" for row in self)
        return f"{type(self).__name__}({rows})"

    def __dir__(self) -> list[str]:
        with IMPORTING:
            from lanewise._builtins.vectors.reductions import REDUCTIONS

        return [*super().__dir__(), *REDUCTIONS, "T", "mT"]


def _binary(key: Hashable, reflected: bool = False) -> Callable[[HostValue, object], Any]:
    def method(self: HostValue, other: object) -> Any:
        if isinstance(other, np.ndarray) and other.ndim > 1:
            return NotImplemented  # the array's own method comes to `__array_ufunc__`, which can broadcast
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return run(key, other, self) if reflected else run(key, self, other)

    return method


def _unary(key: Hashable) -> Callable[[HostValue], Any]:
    return lambda self: run(key, self)


def _define_operators() -> None:
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    for name in (*arithmetic, "and", "or", "xor", "lshift", "rshift"):
        plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
        setattr(_CommonMethods, f"__{name}__", _binary(plain))
        setattr(_CommonMethods, f"__r{name}__", _binary(plain, reflected=True))
        setattr(_CommonMethods, f"__i{name}__", _binary(in_place))
    for name in ("lt", "le", "gt", "ge"):
        setattr(_CommonMethods, f"__{name}__", _binary(getattr(operator, name)))
    for name in ("pos", "neg", "abs", "invert"):
        setattr(_CommonMethods, f"__{name}__", _unary(getattr(operator, name)))
    for name, reflected in (("__divmod__", False), ("__rdivmod__", True)):
        setattr(_CommonMethods, name, _binary(divmod, reflected))


def _define_class(type: VectorType | MatrixType) -> Any:
    namespace = {"__slots__": (), "__module__": "lanewise.cuda", "_lanewise_type": type}
    mask = (_Mask,) if type.base is boolean else ()
    if isinstance(type, QuaternionType):
        doc = f"A quaternion of `{type.base}`, with the fields `x`, `y`, `z` and the scalar `w`."
        return HostVectorType(str(type), (HostQuaternion,), {**namespace, "__doc__": doc})
    if isinstance(type, VectorType):
        doc = f"A vector of {type.length} `{type.base}`. Build it from scalars and vectors, or with `splat`."
        return HostVectorType(str(type), (*mask, HostVector), {**namespace, "__doc__": doc})
    doc = f"A matrix of {type.rows} rows of `{type.row}`. Build it from rows, scalars or a 2-D array."
    return HostMatrixType(str(type), (*mask, HostMatrix), {**namespace, "__doc__": doc})


_define_operators()
CLASSES.define = _define_class
