// What the kernel's source needs of CUDA, so that a C++ compiler builds it for the host.
// Threads run one after another, which shows values and bounds, and nothing of races.
#include <algorithm>
#include <cstring>

#define __constant__ static
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)

using std::max;
using std::min;

static struct { unsigned x; } threadIdx, blockIdx, blockDim;

inline float __int_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_int(float value) { return __builtin_bit_cast(unsigned, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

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

template <class Argument>
Argument argument_of(void (*)(Argument));
using Argument = decltype(argument_of(KERNEL));

extern "C" int size_of_args() { return sizeof(Argument); }

extern "C" void launch(unsigned blocks, const void* bytes) {
  Argument args;
  std::memcpy(&args, bytes, sizeof args);
  blockDim.x = THREADS;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) KERNEL(args);
  }
}
