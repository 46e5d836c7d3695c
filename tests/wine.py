"""Whether the suite runs under Wine, where a few of the tools that it uses do not work."""

import ctypes
import sys

IS_WINE = sys.platform == "win32" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
