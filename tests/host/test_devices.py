import pytest

import lanewise
from lanewise import cuda
from lanewise._runtime.devices import selection
from lanewise.errors import CudaSupportError, DeviceError, LanewiseWarning, UnsupportedError


def test_the_cpu_answers_what_programs_ask(cpu):
    assert cuda.is_available()
    with cuda.gpus[0] as device:
        assert device is cuda.gpus.current is cuda.select_device(0) is cuda.current_context().device
    assert cuda.gpus.lst == [device] == list(cuda.list_devices())
    assert (device.WARP_SIZE, device.MAX_THREADS_PER_BLOCK, device.compute_capability) == (32, 1024, (9, 0))
    assert device.MULTIPROCESSOR_COUNT >= 1
    assert "CPU" in device.name.decode()
    assert not hasattr(device, "NO_SUCH_THING")
    free, total = cuda.current_context().get_memory_info()
    assert 0 < free <= total
    assert cuda.cudadrv.driver.driver.get_device_count() == 1
    assert cuda.runtime.get_version() >= (12, 0)
    with pytest.raises(DeviceError, match="only cpu"):
        cuda.select_device(1)


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="'cpu', 'cuda'"):
        lanewise.device("tpu")


@pytest.fixture
def broken_gpu(monkeypatch):
    def open_devices():
        raise CudaSupportError("something is missing")

    monkeypatch.setattr("lanewise._runtime.devices.cuda.open_devices", open_devices)
    monkeypatch.setattr(selection, "_opened", {"cpu": (selection.CPU,)})
    monkeypatch.setattr(selection, "_has_driver", lambda: True)
    monkeypatch.delenv("LANEWISE_DEVICE", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return selection.default_device.__wrapped__


def test_falling_back_beside_a_driver_warns(broken_gpu):
    with pytest.warns(LanewiseWarning, match="something is missing"):
        assert broken_gpu() is selection.CPU


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "setting", ["CUDA_VISIBLE_DEVICES=", "CUDA_VISIBLE_DEVICES=-1", "LANEWISE_DEVICE=cpu"]
)
def test_choosing_the_cpu_is_silent(broken_gpu, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    assert broken_gpu() is selection.CPU


def test_asking_for_an_unusable_gpu_is_an_error(broken_gpu, monkeypatch):
    monkeypatch.setenv("LANEWISE_DEVICE", "cuda")
    for ask in (broken_gpu, lambda: lanewise.device("cuda")):
        with pytest.raises(CudaSupportError, match="something is missing"):
            ask()


def test_what_is_left_out_says_so():
    with pytest.raises(UnsupportedError, match="does not link"):
        cuda.declare_device("f", "int32()")
    with pytest.raises(UnsupportedError, match="between processes"):
        cuda.device_array(1).get_ipc_handle()


def test_every_public_name_exists():
    assert all(
        hasattr(module, name) for module in (lanewise, lanewise.types, cuda) for name in module.__all__
    )


def test_declaring_kernels_does_not_load_llvm(python):
    program = """
        import sys
        from lanewise import cuda

        @cuda.jit("void(float32[:])")
        def kernel(a):
            a[0] = 1

        print(sorted({"llvmlite", "numba", "ml_dtypes"} & set(sys.modules)))
        """
    assert python("main.py", files={"main.py": program}) == "[]\n"


def test_the_cpu_has_no_count_or_size_of_zero(cpu):
    names = pytest.importorskip("cuda.bindings.driver").CUdevice_attribute.__members__
    device = cuda.get_current_device()
    # These are all the attributes of CUDA 11.
    for name in (name.removeprefix("CU_DEVICE_ATTRIBUTE_") for name in names if int(names[name]) < 120):
        if "TEXTURE2D_ARRAY" not in name:  # which is deprecated
            is_amount = name.startswith("MAX") or name.endswith(("COUNT", "SIZE", "RATE", "ALIGNMENT"))
            assert getattr(device, name) >= is_amount, name
    assert device.MAX_THREADS_PER_MULTI_PROCESSOR == device.MAX_THREADS_PER_MULTIPROCESSOR
    assert device.MAX_TEXTURE_3D_DEPTH_ALT == device.MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE


def test_numbas_settings_are_one_module(python):
    program = """
        import numba.cuda.core.config
        from numba import cuda

        assert cuda.config.CUDA_WARN_ON_IMPLICIT_COPY and not cuda.config.ENABLE_CUDASIM
        cuda.config.CUDA_WARN_ON_IMPLICIT_COPY = False
        print(numba.cuda.core.config.CUDA_WARN_ON_IMPLICIT_COPY)
        """
    assert python("-m", "lanewise", "run", "main.py", files={"main.py": program}) == "False\n"


def test_the_cpu_has_the_hosts_memory(cpu):
    total = pytest.importorskip("psutil").virtual_memory().total
    assert cuda.current_context().get_memory_info().total == pytest.approx(total, rel=0.01)
