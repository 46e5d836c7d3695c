"""Gives the child processes of `make test-ptx` the stand-in driver, once they ask for a GPU."""

import os
import sys


class _Trigger:
    """Watches the imports, and finds none itself."""

    def find_spec(self, name, path, target=None):
        if name == "lanewise._runtime.devices.cuda.driver" and "cuda.bindings.driver" not in sys.modules:
            sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
            from gpu.stand_in import StandIn

            capability = divmod(int(os.environ["LANEWISE_STAND_IN"]), 10)
            sys.modules["cuda.bindings.driver"] = StandIn(capability)


sys.meta_path.insert(0, _Trigger())
