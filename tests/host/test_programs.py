"""Whole programs, in processes of their own: Numba's unchanged, and kernels that travel by pickle."""

import copyreg
import importlib.util
import pickle
from pathlib import Path

import numpy as np
import pytest

from lanewise import cuda
from lanewise._runtime import pickling

NUMBA_PROGRAM = """
    import multiprocessing
    import sys

    import numba
    import numba.cuda.cudadrv.devices
    import numpy as np
    from numba import cuda, float32, njit, vectorize
    from numba.core.errors import NumbaPerformanceWarning
    from numba.cuda.random import create_xoroshiro128p_states

    @njit
    def square(x):
        return x * x

    @vectorize([float32(float32)], target="cuda")
    def halve(x):
        return x / 2

    @cuda.jit(numba.void(float32[:]))
    def kernel(a):
        tile = cuda.shared.array(4, float32)
        i = cuda.grid(1)
        tile[i] = square(float32(i))
        cuda.syncthreads()
        a[i] = tile[3 - i]

    def answer():
        a = np.zeros(4, np.float32)
        kernel[1, 4](a)
        return halve(a).tolist()

    if __name__ == "__main__":
        if "--spawn" in sys.argv:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply_async(answer).get(60))
        else:
            print(answer(), square(3), sys.argv[1:])
        sys.exit(3)
    """


def test_run_a_script(python):
    output = python(
        "-m", "lanewise", "run", "main.py", "-m", "--help", files={"main.py": NUMBA_PROGRAM}, status=3
    )
    assert output == "[4.5, 2.0, 0.5, 0.0] 9 ['-m', '--help']\n"


def test_run_a_module_that_spawns(python):
    output = python(
        "-m", "lanewise", "run", "-m", "main", "--spawn", files={"main.py": NUMBA_PROGRAM}, status=3
    )
    assert output == "[4.5, 2.0, 0.5, 0.0]\n"


def test_a_host_array_given_twice_is_two_copies_only_through_numbas_name(python, tmp_path):
    program = """
        import pickle
        import numpy as np
        import lanewise.cuda
        from numba import cuda
        from numba.cuda import jit

        def shift(source, target):
            for i in range(cuda.grid(1) + 1, len(source)):
                target[i] = source[i - 1]

        for decorate in (cuda.jit, jit("void(i8[:], i8[:])"), lanewise.cuda.jit):
            a = np.arange(4)
            decorate(shift)[1, 1](a, a)
            print(*a)
        with open("sent", "wb") as file:
            pickle.dump(cuda.jit(shift), file)
        """
    assert (
        python("-m", "lanewise", "run", "main.py", files={"main.py": program})
        == "0 0 1 2\n" * 2 + "0 0 0 0\n"
    )
    sent, a = (tmp_path / "sent").read_bytes(), np.arange(4)
    pickle.loads(sent)[1, 1](a, a)
    assert a.tolist() == [0, 0, 1, 2] and b"lanewise._numba" not in sent


def test_numbas_ufuncs_are_for_the_cpu_by_default(python):
    program = """
        import numpy as np
        from numba import vectorize
        print(vectorize(["i8(i8, i8)"])(lambda a, b: a - b).reduce(np.arange(100)))
        """
    assert python("-m", "lanewise", "run", "main.py", files={"main.py": program}) == "-4950\n"


def test_a_missing_program_and_a_module_that_is_left_out(python):
    assert "no file called 'absent.py'" in python("-m", "lanewise", "run", "absent.py", status=2)
    program = "import lanewise; lanewise.install(); lanewise.install(); import numba.cuda.cudaimpl"
    assert "`numba.cuda.cudaimpl` is a part of Numba that lanewise leaves out" in python(
        "-c", program, status=1
    )


def test_the_pytest_option(python):
    files = {
        "conftest.py": "from numba import cuda",
        "test_it.py": "import numba, lanewise\ndef test_it(): assert numba.cuda.grid is lanewise.cuda.grid",
    }
    arguments = "-m", "pytest", "-p", "lanewise._numba.pytest_plugin", "--lanewise"
    assert "1 passed" in python(*arguments, files=files, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")


@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs Numba")
def test_the_rest_of_numba_keeps_working(python):
    program = """
        import numba, lanewise
        lanewise.install()
        from numba.cuda import grid
        print(grid is lanewise.cuda.grid, numba.vectorize(["i8(i8)"])(lambda x: -x).ufunc(2))
        print(numba.typeof(lanewise.cuda.device_array(3)) == numba.float64[::1])
        """
    assert python("main.py", files={"main.py": program}) == "True -2\nTrue\n"


def test_a_kernel_goes_to_a_process_that_lacks_its_file(python, tmp_path):
    sender = """
        import math, pickle
        import numpy as np
        from lanewise import cuda
        from lanewise.cuda import float32x2, grid

        TABLE = np.array([10, 20])

        def helper(x, power=2):
            return math.pow(x, power)

        def make(offset):
            @cuda.jit(device=True)
            def shifted(i):
                return float32x2(TABLE[i], 0).x + offset

            @cuda.jit("void(float64[:])", fma=False)
            def kernel(out):
                out[grid(1)] = shifted(grid(1)) + helper(3)

            return kernel

        with open("sent", "wb") as file:
            pickle.dump((make(100)[1, 2], cuda.device_array(2)), file)
        """
    python("sender.py", files={"sender.py": sender})
    (tmp_path / "sender.py").write_text("# something else\n")
    launch, out = pickle.loads((tmp_path / "sent").read_bytes())
    launch(out)
    assert out.copy_to_host().tolist() == [119, 129]
    assert pickle.loads((tmp_path / "sent").read_bytes())[0].dispatcher is launch.dispatcher


def test_pickles_from_the_first_release_open():
    stored = Path(__file__).with_name("stored") / "0.1.pickle"
    launch, array, halve, total = pickle.loads(stored.read_bytes())
    launch(array, 2)  # array[i] = array[i] * factor + 1
    assert total(halve(array)) == (3 + 5 + 7) / 2


def test_mapped_and_managed_arrays_from_the_first_release_open():
    stored = Path(__file__).with_name("stored") / "0.1-host-memory.pickle"
    mapped, managed = pickle.loads(stored.read_bytes())
    assert (mapped.tolist(), managed.tolist()) == ([1, 2, 3], [[4.5, 5.5]])
    assert cuda.to_device(mapped).copy_to_host().tolist() == [1, 2, 3]


def test_references_to_host_functions_from_the_first_release_open(python):
    path = Path(__file__).with_name("stored") / "0.1-references.pickle"
    program = f"""
        import pickle
        stored = pickle.loads(open({str(path)!r}, "rb").read())
        import lanewise
        assert all(pickle.loads(each) is eval(name) for name, each in stored["names"].items())
        make, stream, memory, listing = stored["others"]
        print(len(stored["names"]), make().shape, stream, memory.free <= memory.total, listing[:8])
        """
    assert python("main.py", files={"main.py": program}) == "47 (8,) <Default CUDA stream> True kernel `\n"


def test_a_pickle_from_another_python_is_rebuilt_from_its_source():
    amount = 5

    @cuda.jit
    def kernel(out):
        out[0] = amount

    _, (_, records) = copyreg.dispatch_table[type(kernel)](kernel)
    records[0] |= {"python": b"other", "code": b""}
    pickling.load_kernel("unseen", records)[1, 1](out := np.zeros(1))
    assert out[0] == 5


def test_a_kernel_that_is_sent_again_has_its_new_globals(python):
    amount, table, sendings = 1, np.zeros(1), []

    @cuda.jit
    def kernel(out):
        out[0] = amount + table[0]

    for values in ((1, 10), (2, 10), (2, 20), (2, 20)):
        amount, table[0] = values
        sendings.append(pickle.dumps(kernel).hex())
    worker = """
        import pickle, sys
        import numpy as np
        kernels = [pickle.loads(bytes.fromhex(line)) for line in open("sent")]
        for kernel in kernels:
            kernel[1, 1](out := np.zeros(1))
            print(out[0])
        print(kernels[2] is kernels[3])
        """
    output = python("worker.py", files={"worker.py": worker, "sent": "\n".join(sendings)})
    assert output.split() == ["11.0", "12.0", "22.0", "22.0", "True"]


def test_numba_cudas_import_hook_finds_none_of_our_modules(python):
    """That hook fails on any module with "numba.cuda" in its name, outside Numba's own folder."""
    program = """
        import sys, lanewise

        class Hook:
            def find_spec(self, name, path, target=None):
                assert "numba.cuda" not in name, name

        sys.meta_path.insert(0, Hook())
        lanewise.install()
        from numba.cuda import cudadrv, jit
        print(jit(lambda: 7, device=True)())
        """
    assert python("main.py", files={"main.py": program}) == "7\n"


def test_two_threads_may_install_at_once(python):
    program = """
        import sys, lanewise
        from concurrent.futures import ThreadPoolExecutor
        before = len(sys.meta_path)
        list(ThreadPoolExecutor(2).map(lambda install: install(), [lanewise.install] * 2))
        print(len(sys.meta_path) - before)
        """
    assert python("main.py", files={"main.py": program}) == "1\n"
