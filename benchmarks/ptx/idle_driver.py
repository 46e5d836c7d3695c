"""Times the host's part in a launch with the real `cuda-bindings`, over a driver library that does nothing.

This needs Linux and a C compiler, and no GPU.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import time_on_gpu

with tempfile.TemporaryDirectory() as folder:
    source, library = Path(__file__).with_suffix(".c"), Path(folder, "libcuda.so.1")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", source, "-o", library], check=True)
    os.environ.update(LD_LIBRARY_PATH=folder, NUMBA_CUDA_DRIVER=str(library))
    time_on_gpu.main(["host", "--idle-driver"])
