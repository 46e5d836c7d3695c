"""Cells in a real IPython kernel."""

import re

FILL = """
    %time pass
    @cuda.jit
    def fill(out):
        out[cuda.grid(1)] = {}
    """


def test_a_kernel_is_defined_and_redefined(notebook):
    launch = "out = np.zeros(2, int); fill[1, 2](out); out.tolist()"
    notebook.run(FILL.format(1))
    notebook.run("older = fill")
    notebook.run(FILL.format(2))
    assert notebook.run(launch) == "[2, 2]"
    assert notebook.run("older[1, 2](out); out.tolist()") == "[1, 1]"


def test_a_kernel_calls_functions_from_other_cells(notebook):
    notebook.run("def unit(v):\n    return vec.normalize(v)")
    notebook.run("@cuda.jit\ndef scale(a):\n    a[0] = unit(a[0])")
    launch = "a = np.array([[0., 4.]]); scale[1, 1](cuda.as_vectors(a)); a.tolist()"
    assert notebook.run(launch) == "[[0.0, 1.0]]"


def test_a_kernel_inside_a_cell_magic_and_beside_await(notebook):
    body = "@cuda.jit\ndef mark(a):\n    a[0] = {}\nmark[1, 1](a := np.zeros(1))\nprint(a[0])"
    assert notebook.run("%%time\n" + body.format(3)).startswith("3.0\n")
    assert notebook.run("import asyncio\nawait asyncio.sleep(0)\n" + body.format(4)) == "4.0\n"


def test_prints_reach_the_cell_from_every_core(notebook):
    cell = """
        @cuda.jit
        def speak():
            print("thread", cuda.grid(1))

        speak[100, 32]()
        """
    assert sorted(notebook.run(cell).splitlines()) == sorted(f"thread {n}" for n in range(3200))


def test_errors_show_the_line_of_the_cell(notebook):
    notebook.run("@cuda.jit\ndef add(a, k):\n    a[k] = cuda.float2(1, 2) + a[0]")
    shown = notebook.run("add[1, 1](np.zeros(1, cuda.float3.dtype), 0)")
    assert shown.startswith("TypingError: cannot apply `+` to `float32x2` and `float32x3`")
    assert re.search(r"3 \| +a\[k\] = cuda.float2", shown)
    shown = notebook.run("add[1, 1](np.zeros(1, cuda.float2.dtype), 5)")
    assert shown.startswith("IndexError: ")
    assert re.search(r"3 \| +a\[k\] = cuda.float2", shown)


def test_an_endless_kernel_is_interrupted_and_runs_again(notebook):
    cell = """
        import threading

        @cuda.jit
        def wait(flags):
            cuda.atomic.exch(flags, 0, 1)
            while cuda.atomic.add(flags, 1, 0) == 0:
                pass

        def announce():
            while not flags[0]:
                threading.Event().wait(0.01)
            print("running", flush=True)

        flags = np.zeros(2, np.int32)
        threading.Thread(target=announce).start()
        wait[8, 32](flags)
        """
    assert notebook.run(cell, interrupt_at="running") == "running\nKeyboardInterrupt: "
    assert notebook.run("flags[:] = 0, 7; wait[8, 32](flags); flags.tolist()") == "[1, 7]"


def test_a_notebook_sends_its_kernel_to_dask_workers(notebook, client):
    notebook.run("SHIFT = cuda.float2(10, 20)\ndef shifted(v):\n    return v.yx + SHIFT")
    notebook.run("@cuda.jit\ndef move(a):\n    a[cuda.grid(1)] = shifted(a[cuda.grid(1)])")
    cell = f"""
        from distributed import Client

        def task(a):
            move[1, len(a)](a)
            return a

        with Client({client.scheduler.address!r}) as client:
            points = cuda.to_device(cuda.as_vectors(np.float32([[1, 2], [3, 4]])))
            print(client.submit(task, points).result().copy_to_host().tolist())
        """
    assert notebook.run(cell) == "[(12.0, 21.0), (14.0, 23.0)]\n"


def test_explain_shows_the_cell(notebook):
    notebook.run("@cuda.jit\ndef halve(a):\n    a[cuda.grid(1)] *= 0.5")
    shown = notebook.run("halve.explain(np.ones(8, np.float32))")
    assert re.search(r"3 \|     a\[cuda.grid\(1\)\] \*= 0.5\n +\| +\^+ float64\n", shown)
