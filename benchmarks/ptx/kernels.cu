// The benchmark kernels in CUDA C, for CuPy. The host defines the constants of workloads.py as macros.
// Each takes the workload's arguments, then the first two extents of its first array and of its last.
#define KERNEL extern "C" __global__ void
#define EXTENTS int n, int m, int height, int width
#define X int(blockIdx.x * blockDim.x + threadIdx.x)
#define Y int(blockIdx.y * blockDim.y + threadIdx.y)

__device__ float3 xyz(float4 v) { return make_float3(v.x, v.y, v.z); }
__device__ float3 operator+(float3 a, float3 b) { return make_float3(a.x + b.x, a.y + b.y, a.z + b.z); }
__device__ float3 operator-(float3 a, float3 b) { return make_float3(a.x - b.x, a.y - b.y, a.z - b.z); }
__device__ float3 operator*(float3 a, float k) { return make_float3(a.x * k, a.y * k, a.z * k); }
__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float3 unit(float3 a) { return a * (1 / sqrtf(dot(a, a))); }

KERNEL particles(float4 *position, float4 *velocity, float dt, EXTENTS) {
    if (X >= n) return;
    float4 p = position[X], v = velocity[X];
    float3 moved = xyz(v) + make_float3(FORCE) * (v.w * dt), place = xyz(p) + moved * dt;
    velocity[X] = make_float4(moved.x, moved.y, moved.z, v.w);
    position[X] = make_float4(place.x, place.y, place.z, p.w + dt);
}

KERNEL nbody(const float4 *bodies, float3 *acceleration, EXTENTS) {
    __shared__ float4 tile[BLOCK];
    float3 me = xyz(bodies[min(X, n - 1)]), total = {};
    for (int start = 0; start < n; start += BLOCK) {
        if (start + threadIdx.x < n) tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < min(BLOCK, n - start); j++) {
            float3 offset = xyz(tile[j]) - me;
            float squared = dot(offset, offset) + float(SOFTENING);
            total = total + offset * (tile[j].w / (squared * sqrtf(squared)));
        }
        __syncthreads();
    }
    if (X < n) acceleration[X] = total;
}

__device__ int nearest(const float4 *spheres, int count, float3 origin, float3 direction, float &best) {
    int hit = -1;
    best = 1e30f;
    for (int index = 0; index < count; index++) {
        float4 sphere = spheres[index];
        float3 offset = xyz(sphere) - origin;
        float along = dot(offset, direction), gap = along * along - dot(offset, offset) + sphere.w * sphere.w;
        if (gap > 0) {
            float t = along - sqrtf(gap);
            if (t > 0 && t < best) best = t, hit = index;
        }
    }
    return hit;
}

KERNEL raytrace(const float4 *spheres, const float3 *colours, float3 *image, EXTENTS) {
    if (X >= width || Y >= height) return;
    float3 sun = make_float3(LIGHT), origin = {}, colour = {};
    float3 direction = unit(make_float3(2 * X + 1 - width, height - 2 * Y - 1, -2 * height));
    float weight = 1, t;
    for (int bounce = 0; bounce < BOUNCES; bounce++, weight *= 0.3f) {
        int hit = nearest(spheres, n, origin, direction, t);
        if (hit < 0) {
            colour = colour + make_float3(SKY) * weight;
            break;
        }
        float3 point = origin + direction * t, normal = unit(point - xyz(spheres[hit]));
        origin = point + normal * 0.01f;
        float light = dot(normal, sun);
        if (light < 0 || nearest(spheres, n, origin, sun, t) >= 0) light = 0;
        colour = colour + colours[hit] * (weight * (0.1f + 0.6f * light));
        direction = direction + normal * (-2 * dot(direction, normal));
    }
    image[Y * width + X] = colour;
}

KERNEL mandelbrot(int *counts, float step, int limit, EXTENTS) {
    if (X >= width || Y >= height) return;
    float cr = X * step - 2, ci = Y * step - 1, zr = 0, zi = 0;
    int count = 0;
    for (; count < limit && zr * zr + zi * zi <= 4; count++) {
        float real = zr * zr - zi * zi + cr;
        zi = 2 * zr * zi + ci;
        zr = real;
    }
    counts[Y * width + X] = count;
}

__device__ float normal_cdf(float d) {
    float k = 1 / (1 + 0.2316419f * fabsf(d)), series = 1.781477937f + k * (-1.821255978f + k * 1.330274429f);
    float tail = 0.39894228f * expf(-0.5f * d * d) * (k * (0.31938153f + k * (-0.356563782f + k * series)));
    return d > 0 ? 1 - tail : tail;
}

KERNEL blackscholes(const float *spot, const float *strike, const float *years, float *call, float *put,
                    float rate, float volatility, EXTENTS) {
    if (X >= n) return;
    float s = spot[X], k = strike[X], t = years[X], spread = volatility * sqrtf(t);
    float d1 = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float discounted = k * expf(-rate * t), price = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call[X] = price;
    put[X] = price - s + discounted;
}

KERNEL matmul(const float *a, const float *b, float *c, EXTENTS) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    float total = 0;
    for (int start = 0; start < m; start += TILE) {
        tile_a[ty][tx] = Y < height && start + tx < m ? a[Y * m + start + tx] : 0;
        tile_b[ty][tx] = start + ty < m && X < width ? b[(start + ty) * width + X] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) total += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    if (Y < height && X < width) c[Y * width + X] = total;
}

KERNEL blur(const uchar4 *source, const float *weights, uchar4 *blurred, EXTENTS) {
    if (X >= width || Y >= height) return;
    float r = 0.5f, g = 0.5f, b = 0.5f, a = 0.5f;
    for (int dy = 0; dy < 5; dy++)
        for (int dx = 0; dx < 5; dx++) {
            uchar4 pixel = source[min(max(Y + dy - 2, 0), height - 1) * width + min(max(X + dx - 2, 0), width - 1)];
            float weight = weights[dy * 5 + dx];
            r += weight * pixel.x, g += weight * pixel.y, b += weight * pixel.z, a += weight * pixel.w;
        }
    blurred[Y * width + X] = make_uchar4(r, g, b, a);
}

KERNEL histogram(const unsigned char *values, int *bins, EXTENTS) {
    __shared__ int counts[BINS];
    for (int k = threadIdx.x; k < BINS; k += blockDim.x) counts[k] = 0;
    __syncthreads();
    for (int i = X; i < n; i += gridDim.x * blockDim.x) atomicAdd(counts + values[i], 1);
    __syncthreads();
    for (int k = threadIdx.x; k < BINS; k += blockDim.x) atomicAdd(bins + k, counts[k]);
}

KERNEL reduce(const float *values, float *total, EXTENTS) {
    __shared__ float partial[BLOCK];
    float mine = 0;
    for (int i = X; i < n; i += gridDim.x * blockDim.x) mine += values[i];
    partial[threadIdx.x] = mine;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}
