"""What the CPU answers for the driver's device attributes.

Programs derive their launch shapes and their numbers of streams from these, and divide by them, so they are
those of a GPU of compute capability 9.0. Clock rates and cache sizes are nominal.
"""

from __future__ import annotations

_AXES, _LAYERS = ("WIDTH", "HEIGHT", "DEPTH"), ("WIDTH", "HEIGHT", "LAYERS")
_PRESENT = """INTEGRATED CAN_MAP_HOST_MEMORY UNIFIED_ADDRESSING MANAGED_MEMORY CONCURRENT_MANAGED_ACCESS
    PAGEABLE_MEMORY_ACCESS PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES DIRECT_MANAGED_MEM_ACCESS_FROM_HOST
    COOPERATIVE_LAUNCH CONCURRENT_KERNELS GPU_OVERLAP GLOBAL_L1_CACHE_SUPPORTED LOCAL_L1_CACHE_SUPPORTED
    HOST_NATIVE_ATOMIC_SUPPORTED COMPUTE_PREEMPTION_SUPPORTED CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
    HOST_REGISTER_SUPPORTED READ_ONLY_HOST_REGISTER_SUPPORTED"""
_ABSENT = """KERNEL_EXEC_TIMEOUT ECC_ENABLED TCC_DRIVER MULTI_GPU_BOARD COOPERATIVE_MULTI_DEVICE_LAUNCH
    CLUSTER_LAUNCH MPS_ENABLED UNIFIED_FUNCTION_POINTERS NUMA_CONFIG MEMPOOL_SUPPORTED_HANDLE_TYPES
    GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS GPU_DIRECT_RDMA_WRITES_ORDERING"""


def _limits(kind: str, axes: tuple[str, ...], *sizes: int) -> dict[str, int]:
    return {f"MAXIMUM_{kind}_{axis}": size for axis, size in zip(axes, sizes, strict=False)}


def _images(kind: str) -> dict[str, int]:
    return {
        **_limits(f"{kind}2D", _AXES, 2**17, 2**16),
        **_limits(f"{kind}3D", _AXES, 2**14, 2**14, 2**14),
        **_limits(f"{kind}1D_LAYERED", _LAYERS[::2], 2**15, 2048),
        **_limits(f"{kind}2D_LAYERED", _LAYERS, 2**15, 2**15, 2048),
        **_limits(f"{kind}CUBEMAP", _AXES, 2**15),
        **_limits(f"{kind}CUBEMAP_LAYERED", _LAYERS[::2], 2**15, 2046),
        f"{kind}_ALIGNMENT": 512,
    }


ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "WARP_SIZE": 32,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_BLOCK_DIM_X": 1024,
    "MAX_BLOCK_DIM_Y": 1024,
    "MAX_BLOCK_DIM_Z": 64,
    "MAX_GRID_DIM_X": 2**31 - 1,
    "MAX_GRID_DIM_Y": 65535,
    "MAX_GRID_DIM_Z": 65535,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": 32,
    **dict.fromkeys(("MAX_SHARED_MEMORY_PER_BLOCK", "SHARED_MEMORY_PER_BLOCK"), 48 * 1024),
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 * 1024,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 228 * 1024,
    "RESERVED_SHARED_MEMORY_PER_BLOCK": 1024,
    **dict.fromkeys(("MAX_REGISTERS_PER_BLOCK", "REGISTERS_PER_BLOCK"), 65536),
    "MAX_REGISTERS_PER_MULTIPROCESSOR": 65536,
    "TOTAL_CONSTANT_MEMORY": 65536,
    "MAX_PITCH": 2**31 - 1,
    "CLOCK_RATE": 2_000_000,
    "MEMORY_CLOCK_RATE": 2_000_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 128,
    "L2_CACHE_SIZE": 2**20,
    "MAX_PERSISTING_L2_CACHE_SIZE": 2**19,
    "MAX_ACCESS_POLICY_WINDOW_SIZE": 2**27,
    "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 2,
    "ASYNC_ENGINE_COUNT": 2,
    "MEM_SYNC_DOMAIN_COUNT": 1,
    "COMPUTE_MODE": 0,  # the default, in which processes share the device
    **dict.fromkeys(("PCI_BUS_ID", "PCI_DEVICE_ID", "PCI_DOMAIN_ID", "MULTI_GPU_BOARD_GROUP_ID"), 0),
    **dict.fromkeys(("NUMA_ID", "HOST_NUMA_ID"), -1),
    **dict.fromkeys(_PRESENT.split(), 1),
    **dict.fromkeys(_ABSENT.split(), 0),
    **_images("TEXTURE"),
    **_images("SURFACE"),
    **_limits("TEXTURE1D", _AXES, 2**17),
    **_limits("TEXTURE1D_LINEAR", _AXES, 2**28),
    **_limits("TEXTURE1D_MIPMAPPED", _AXES, 2**15),
    **_limits("TEXTURE2D_LINEAR", ("WIDTH", "HEIGHT", "PITCH"), 2**17, 65000, 2**21 - 32),
    **_limits("TEXTURE2D_GATHER", _AXES, 2**15, 2**15),
    **_limits("TEXTURE2D_MIPMAPPED", _AXES, 2**15, 2**15),
    **_limits("TEXTURE3D", tuple(f"{axis}_ALTERNATE" for axis in _AXES), 2**13, 2**13, 2**15),
    **_limits("SURFACE1D", _AXES, 2**15),
    "TEXTURE_PITCH_ALIGNMENT": 32,
}


def attribute_named(name: str) -> int:
    if name in ATTRIBUTES:
        return ATTRIBUTES[name]
    if name.endswith("_SUPPORTED") or name.startswith("CAN_"):  # each release of CUDA adds such features
        return 0
    raise AttributeError(f"the CPU device has no attribute {name!r}")
