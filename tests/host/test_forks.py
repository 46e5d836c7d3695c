"""A fork at any moment of another thread's work leaves a child that can do the same work."""

import os

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
    import gc, os, signal, sys, threading, time, traceback, warnings
    import numpy as np
    import lanewise

    warnings.filterwarnings("ignore", ".*fork")  # Python warns of forking beside threads
    forking = threading.Event()
    os.register_at_fork(before=forking.set)  # this runs before lanewise's own hook

    def fork_during(work, file, function="<module>", then=None):
        'Stop a thread where `work` calls a function, and fork. The child does the same work, or `then`.'
        arrived = threading.Event()
        forking.clear()

        def pause(frame, event, argument):
            if frame.f_code.co_name == function and frame.f_code.co_filename.endswith(file):
                sys.setprofile(None)
                arrived.set()
                forking.wait()
                time.sleep(0.05)

        thread = threading.Thread(target=lambda: (sys.setprofile(pause), work()))
        thread.start()
        assert arrived.wait(60), f"{file} was not reached"
        if not (child := os.fork()):
            signal.alarm(30)
            try:
                (then or work)()
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        thread.join()
        assert os.waitpid(child, 0)[1] == 0, f"the child hung after a fork in {file}"

    def launch():
        from lanewise import cuda

        @cuda.jit
        def kernel(a):
            a[0] = 1

        kernel[1, 1](a := cuda.device_array(1))
        assert a[0] == 1
        return kernel
    """


def run(python, steps):
    assert python("main.py", files={"main.py": PRELUDE + steps}, LANEWISE_DEVICE="cpu") == ""


def test_a_fork_during_the_first_launch(python):
    steps = """
    fork_during(launch, "lanewise/cuda/__init__.py")
    fork_during(launch, "_frontend/kernel.py", "translate")
    fork_during(launch, "arrays.py", "_binding")
    fork_during(launch, "loader.py", "load")
    kernels = [launch()]
    fork_during(lambda: (kernels.clear(), gc.collect()), "llvmlite/binding/ffi.py", "__exit__", then=launch)
    """
    run(python, steps)


def test_a_fork_during_an_import(python):
    steps = """
    fork_during(lambda: __import__("lanewise.cuda.random"), "lanewise/cuda/__init__.py")
    fork_during(lambda: lanewise.vectorize, "_runtime/ufuncs.py")
    fork_during(lambda: lanewise.bfloat16.dtype, "ml_dtypes/__init__.py")
    fork_during(lambda: lanewise.cuda.float2(1, 2) * 2, "_values/bridge.py")
    fork_during(launch, "llvmlite/binding/__init__.py")
    lanewise.install()
    import numba
    fork_during(lambda: __import__("numba.cuda.cudadrv.driver"), "cudadrv/driver.py")
    """
    run(python, steps)


def test_a_fork_during_the_import_of_the_stand_in_for_numba(python):
    steps = """
    lanewise.install()
    sys.meta_path[1:] = [HidesNumba(finder) for finder in sys.meta_path[1:]]
    fork_during(lambda: __import__("numba.cuda"), "redirect.py", "find_spec")
    """
    hiding = """
    class HidesNumba:
        def __init__(self, finder):
            self.find_spec = lambda name, *rest: None if name == "numba" else finder.find_spec(name, *rest)
    """
    run(python, hiding + steps)


def test_a_fork_does_not_wait_for_the_real_numba(python, tmp_path):
    """Like Numba, this one takes the lock of `logging`, whose own hook holds it during a fork."""
    (tmp_path / "numba.py").write_text(
        "import logging\ndef load(): logging.getLogger('numba')\nload()\nvectorize = guvectorize = load"
    )
    steps = """
    import logging
    lanewise.install()
    lanewise._forks._PATIENCE = 1000
    fork_during(lambda: __import__("numba.cuda.random"), "numba.py", "load", then=launch)
    """
    run(python, steps)


def test_importing_a_module_waits_for_no_lock(python):
    """If one did, it could deadlock with a thread that holds that lock and imports the same module."""
    steps = """
    import pkgutil
    from lanewise._forks import COMPILING, IMPORTING

    def import_all():
        for module in pkgutil.walk_packages(lanewise.__path__, "lanewise."):
            if not module.name.startswith(("lanewise._numba", "lanewise.__main__")):  # `install` loads these
                __import__(module.name)

    thread = threading.Thread(target=import_all, daemon=True)
    with COMPILING, IMPORTING:
        thread.start()
        thread.join(60)
        assert not thread.is_alive(), traceback.format_stack(sys._current_frames()[thread.ident])
    """
    run(python, steps)
