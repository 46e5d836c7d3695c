"""The types of the kernel language, under Numba's names. Vector types are in `lanewise.cuda`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from lanewise._lazy import lazy_names as _lazy_names
from lanewise._types.names import *  # noqa: F403
from lanewise._types.names import __all__ as __all__

_FOR_OVERLOADS = """
    ArrayCompatible BaseAnonymousTuple BaseNamedTuple BaseTuple BooleanLiteral Buffer Callable DType DTypeSpec
    Dispatcher EnumMember Function IntEnumMember IntegerLiteral IterableType List Literal NoneType NumberClass
    Omitted Optional RangeType Sequence SliceType StringLiteral TypeRef UnicodeType literal unliteral
    string unicode_type complex_domain integer_domain number_domain real_domain signed_domain unsigned_domain
"""
_LAZY = {
    **{name: f"lanewise._types.kinds:{name}" for name in _FOR_OVERLOADS.split()},
    # Numba spreads its types over these modules.
    **dict.fromkeys(("abstract", "containers", "functions", "misc", "npytypes", "scalars"), __name__),
}
if _TYPE_CHECKING:
    from lanewise._types.kinds import *  # noqa: F403
else:
    __getattr__, __dir__ = _lazy_names(globals(), _LAZY)
