/* A driver library that reports one GPU, hands out handles and addresses, and does no work. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static uintptr_t next = 1ull << 40;
static __thread void *contexts[64];
static __thread int depth;

static int nothing(void) { return 0; }
static int zero(int *out) { return *out = 0; }
static int one(int *out) { return *out = 1, 0; }
static int version(int *out) { return *out = 13990, 0; }
static int name(char *out) { return strcpy(out, "Idle"), 0; }
static int handle(uintptr_t *out) { return *out = next += 256, 0; }
static int address(uintptr_t *out, size_t size) { return *out = next, next += (size + 511) & ~255ull, 0; }
static int host_memory(void **out, size_t size) { return posix_memalign(out, 256, size); }
static int same(void **out, void *given) { return *out = given, 0; }
static int primary(void **out) { return *out = (void *)256, 0; }
static int current(void **out) { return *out = contexts[depth], 0; }
static int set(void *context) { return contexts[depth] = context, 0; }
static int push(void *context) { return contexts[++depth] = context, 0; }
static int pop(void **out) { return out && current(out), depth -= depth > 0, 0; }
static int not_capturing(void *stream, int *out) { return zero(out); }
static int stream_context(void *stream, void **out) { return primary(out); }
static int milliseconds(float *out) { return *out = 1, 0; }
static int memory(size_t *free, size_t *total) { return *free = *total = 1ull << 36, 0; }
static int range(uintptr_t *start, size_t *size, uintptr_t at) { return *start = at, *size = 1 << 22, 0; }
static int function_attribute(int *out, int which) { return *out = which == 0 ? 1024 : 0, 0; }

static int device_attribute(int *out, int which) {
    enum { MAJOR = 75, MINOR = 76, POOLS = 115 };
    return *out = which == MAJOR ? 9 : which == MINOR ? 0 : which == POOLS ? 1 : 1024, 0;
}

int cuGetProcAddress_v2(const char *wanted, void **out, int version_wanted, uint64_t flags, int *status);

static const struct {
    const char *names; /* each with a space on both sides */
    void *function;
} table[] = {
    {" cuGetProcAddress ", cuGetProcAddress_v2},
    {" cuDeviceGet cuCtxGetDevice cuPointerGetAttribute ", zero},
    {" cuDeviceGetCount ", one},
    {" cuDriverGetVersion ", version},
    {" cuDeviceGetName ", name},
    {" cuStreamCreate cuStreamCreateWithPriority cuEventCreate cuMemPoolCreate cuDeviceGetMemPool "
     "cuModuleLoadDataEx cuModuleGetFunction cuLibraryLoadData cuLibraryGetKernel cuKernelGetFunction ", handle},
    {" cuMemAlloc cuMemAllocFromPoolAsync ", address},
    {" cuMemHostAlloc ", host_memory},
    {" cuMemHostGetDevicePointer ", same},
    {" cuDevicePrimaryCtxRetain ", primary},
    {" cuCtxGetCurrent ", current},
    {" cuCtxSetCurrent ", set},
    {" cuCtxPushCurrent ", push},
    {" cuCtxPopCurrent ", pop},
    {" cuStreamIsCapturing ", not_capturing},
    {" cuStreamGetCtx ", stream_context},
    {" cuEventElapsedTime ", milliseconds},
    {" cuMemGetInfo ", memory},
    {" cuMemGetAddressRange ", range},
    {" cuFuncGetAttribute cuKernelGetAttribute ", function_attribute},
    {" cuDeviceGetAttribute ", device_attribute},
};

/* NVIDIA's packages find every other function through this one. */
int cuGetProcAddress_v2(const char *wanted, void **out, int version_wanted, uint64_t flags, int *status) {
    char word[256] = " ";
    strcat(strncat(word, wanted, 200), " ");
    *out = nothing;
    for (size_t at = 0; at < sizeof table / sizeof *table; at++)
        if (strstr(table[at].names, word)) *out = table[at].function;
    return status && zero(status);
}

int cuDriverGetVersion(int *out) { return version(out); }
