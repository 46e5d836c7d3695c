"""A CUDA C kernel with `float4` loads, ported line by line: RMS normalisation, one warp to a row.

`python examples/cuda_c_port.py` compares it with NumPy. The C is in the comments.
"""

import math

import numpy as np

from lanewise import cuda, float32
from lanewise.cuda import float4


# __global__ void rms_norm(const float *x, const float *weight, float *y, int columns, float epsilon) {
@cuda.jit
def rms_norm(x, weight, y, epsilon):
    # const float4 *row = reinterpret_cast<const float4 *>(x + blockIdx.x * columns);
    row = x[cuda.blockIdx.x].view(float4)
    # float4 *out = reinterpret_cast<float4 *>(y + blockIdx.x * columns);
    out = y[cuda.blockIdx.x].view(float4)
    # const float4 *gains = reinterpret_cast<const float4 *>(weight);
    gains = weight.view(float4)

    # float sum = 0.0f;
    total = float32(0)
    # for (int i = threadIdx.x; i < columns / 4; i += 32) {
    for i in range(cuda.threadIdx.x, len(row), 32):
        # float4 v = row[i];
        v = row[i]
        # sum += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w; }
        total += v @ v

    # for (int mask = 16; mask > 0; mask >>= 1)
    for mask in (16, 8, 4, 2, 1):
        # sum += __shfl_xor_sync(0xffffffff, sum, mask);
        total += cuda.shfl_xor_sync(0xFFFFFFFF, total, mask)
    # float scale = 1.0f / sqrtf(sum / columns + epsilon);
    scale = float32(1) / math.sqrt(total / float32(x.shape[1]) + epsilon)

    # for (int i = threadIdx.x; i < columns / 4; i += 32) {
    for i in range(cuda.threadIdx.x, len(row), 32):
        # float4 v = row[i], g = gains[i];
        v, g = row[i], gains[i]
        # out[i] = make_float4(v.x * g.x * scale, v.y * g.y * scale, v.z * g.z * scale, v.w * g.w * scale); }}
        out[i] = v * g * scale


def main(rows=256, columns=1000):
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((rows, columns), np.float32), rng.random(columns, np.float32)
    y = np.empty_like(x)

    # rms_norm<<<rows, 32>>>(x, weight, y, columns, 1e-6f);
    rms_norm[rows, 32](x, weight, y, float32(1e-6))

    expected = x * weight / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6)
    np.testing.assert_allclose(y, expected, rtol=1e-5)
    print(f"{rows} rows agree with NumPy")


if __name__ == "__main__":
    main()
