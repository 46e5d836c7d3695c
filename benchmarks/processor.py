"""The name of the processor, which heads every table of times."""

import platform
import re
from pathlib import Path


def cpu_model():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    found = re.search(r"cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: (.*)", info)
    return f"{found[3]} (family {found[1]}, model {found[2]})" if found else platform.processor() or platform.machine()
