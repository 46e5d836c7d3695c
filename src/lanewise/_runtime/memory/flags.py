"""A device array's flags."""

from __future__ import annotations

from lanewise._runtime.memory.views import DeviceView

_LETTERS = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "A": "aligned"}


class Flags(dict[str, bool]):
    """A dict, as in Numba, that also has NumPy's attributes and its other keys."""

    __slots__ = ("_is_aligned",)
    _is_aligned: bool

    c_contiguous = contiguous = property(lambda self: self["C_CONTIGUOUS"])
    f_contiguous = fortran = property(lambda self: self["F_CONTIGUOUS"])
    writeable = property(lambda self: self["WRITEABLE"])
    aligned = property(lambda self: self._is_aligned)
    forc = property(lambda self: self.f_contiguous or self.c_contiguous)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)

    def __missing__(self, key: str) -> bool:
        name = _LETTERS.get(key, str(key).lower())
        if name == key or not isinstance(getattr(Flags, name, None), property):
            raise KeyError(key)
        return bool(getattr(self, name))


def flags_of(view: DeviceView) -> Flags:
    layout = view.layout
    flags = Flags(
        C_CONTIGUOUS=layout.is_contiguous("C"),
        F_CONTIGUOUS=layout.is_contiguous("F"),
        WRITEABLE=not view.readonly,
    )
    steps = (stride for extent, stride in zip(layout.shape, layout.strides, strict=True) if extent > 1)
    flags._is_aligned = all(each % layout.dtype.alignment == 0 for each in (view.address, *steps))
    return flags
