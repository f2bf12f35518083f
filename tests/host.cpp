// What the kernels' source needs of CUDA, so that a C++ compiler builds it for the host.
// Threads run one after another, which shows values and bounds, and nothing of races.
// No header is included: that would double the time of each of several hundred builds.

#define __constant__ static
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx;

// A block whose threads reach a barrier runs twice: up to it, and then again and past it. That
// serves a kernel that writes only shared memory before its one barrier.
static bool has_reached_barrier, may_pass_barrier;
#define __syncwarp() if (has_reached_barrier = true; !may_pass_barrier) return

// A later lane's value is only right in the second run.
static int shuffled[8][THREADS], shuffles;
inline int __shfl_sync(unsigned, int value, int lane) {
  int* values = shuffled[shuffles++];
  values[threadIdx.x] = value;
  return values[threadIdx.x / 32 * 32 + lane];
}

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
inline int abs(int value) { return __builtin_abs(value); }

inline float __int_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_int(float value) { return __builtin_bit_cast(unsigned, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline float __fmaf_rn(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline int __clz(unsigned bits) { return __builtin_clz(bits); }
inline unsigned long __cvta_generic_to_global(const void* pointer) { return (unsigned long)pointer; }
inline void* __cvta_global_to_generic(unsigned long address) { return (void*)address; }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> (shift & 31);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

#include SOURCE

extern "C" int size_of_args() { return sizeof(Args); }

static void run_block(const Args& args, bool past_barrier) {
  has_reached_barrier = false;
  may_pass_barrier = past_barrier;
  for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
    shuffles = 0;
    KERNEL(args);
  }
}

extern "C" void launch(unsigned blocks, const void* bytes) {
  Args args;
  __builtin_memcpy(&args, bytes, sizeof args);
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    run_block(args, false);
    if (has_reached_barrier) run_block(args, true);
  }
}
