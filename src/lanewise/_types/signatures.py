"""Reading the signatures that users write: strings, tuples of types, and `result(*parameters)`."""

from __future__ import annotations

import ast
from typing import Any

from lanewise._types import names
from lanewise._types.base import ElementType, Signature, Type, declared_type
from lanewise._types.constructors import described_type
from lanewise._types.dtypes import element_named
from lanewise._types.numba import from_numba
from lanewise.errors import TypingError

_EXAMPLE = "a signature reads like `void(float32[:], int64)`"


def read_signatures(descriptions: object) -> tuple[Signature, ...]:
    """Read one signature, or a list of them."""
    return tuple(map(read_signature, descriptions if isinstance(descriptions, list) else [descriptions]))


def read_signature(description: Any) -> Signature:
    if isinstance(description, str):
        description = _parse(description)
        if isinstance(description, Type):  # "(float32[:])" lacks the comma that makes a tuple
            description = (description,)
    if isinstance(description, tuple):
        return Signature(None, tuple(map(_read_type, description)))
    if hasattr(description, "return_type") and hasattr(description, "args"):
        result = description.return_type
        return Signature(result and _read_type(result), tuple(map(_read_type, description.args)))
    if declared_type(description) or from_numba(description):
        raise TypingError(f"`{description}` is a type, not a signature", hint=_EXAMPLE)
    raise TypingError(f"`{description!r}` is not a signature", hint=_EXAMPLE)


def _read_type(description: object) -> Type:
    return described_type(_parse(description) if isinstance(description, str) else description)


def _parse(text: str) -> Any:
    """Evaluate the few kinds of expression that make up a signature. The text is never run as code."""
    try:
        return _evaluate(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ValueError) as error:
        reason = error.message if isinstance(error, TypingError) else error.args[0]
        raise TypingError(f"cannot read the signature {text!r}: {reason}", hint=_EXAMPLE) from None


def _evaluate(node: ast.expr | None) -> Any:
    match node:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.Name(name) | ast.Attribute(attr=name):
            found = getattr(names, name) if name in names.__all__ else element_named(name)
            if found is None:
                raise ValueError(f"there is no type called `{name}`")
            return found
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(_evaluate, items))
        case ast.Slice(lower, upper, step):
            return slice(_evaluate(lower), _evaluate(upper), _evaluate(step))
        case ast.Subscript(owner, axes) if isinstance(element := _evaluate(owner), ElementType):
            return element[_evaluate(axes)]
        case ast.Call(function, arguments, keywords):
            callee, given = _evaluate(function), tuple(map(_evaluate, arguments))
            if isinstance(callee, Type) and not keywords:
                return Signature(callee, tuple(map(described_type, given)))
            return callee(*given, **{str(keyword.arg): _evaluate(keyword.value) for keyword in keywords})
    raise ValueError(f"`{ast.unparse(node)}` is not a type")
