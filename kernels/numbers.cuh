// Element types, held as bits in 32-bit words, and their conversion to and from float.
// No header is needed, so NVRTC alone compiles this.
#pragma once

// Integers are converted by way of the mantissa of a float near 2^23: the conversion instructions
// run at an eighth of the rate of an addition, which is slower than memory for 8-bit pixels.
__constant__ unsigned TWO_TO_23 = 0x4B000000;  // As a literal it would cost a move for each use.

template <class Stored, bool SIGNED>
struct Integer {
  using Bits = Stored;
  using Wide = float;
  static constexpr int SIZE = sizeof(Stored);
  static constexpr float BIAS = 8388608.f + (SIGNED ? 1 << (8 * SIZE - 1) : 0);

  __device__ static float biased(const unsigned* words, int e) {
    constexpr unsigned SIGNS = !SIGNED ? 0 : SIZE == 1 ? 0x80808080u : 0x80008000u;
    unsigned bytes = SIZE == 1 ? 0x7440 + e % 4 : 0x7410 + e % 2 * 0x22;
    return __int_as_float(__byte_perm(words[e * SIZE / 4] ^ SIGNS, TWO_TO_23, bytes));
  }
  __device__ static float get(const unsigned* words, int e) { return biased(words, e) - BIAS; }
  __device__ static unsigned pack(const float* m) {
    auto round = [&](int e) { return __float_as_int(m[e] + 12582912.f); };
    if (SIZE == 2) return __byte_perm(round(0), round(1), 0x5410);
    unsigned low = __byte_perm(round(0), round(1), 0x40);
    return __byte_perm(low, __byte_perm(round(2), round(3), 0x40), 0x5410);
  }
};
using uint8 = Integer<unsigned char, false>;
using int8 = Integer<unsigned char, true>;
using uint16 = Integer<unsigned short, false>;
using int16 = Integer<unsigned short, true>;

struct float16 {
  using Bits = unsigned short;
  using Wide = float;
  static constexpr int SIZE = 2;

  __device__ static float get(const unsigned* words, int e) {
    Bits bits = words[e / 2] >> (e % 2 * 16);
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    return __builtin_bit_cast(_Float16, bits);
#endif
  }
  __device__ static unsigned pack(const float* m) {
#if __CUDA_ARCH__ >= 800
    unsigned word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(m[1]), "f"(m[0]));
    return word;
#else
    return round(m[0]) | round(m[1]) << 16;
#endif
  }
  __device__ static unsigned round(float value) {
#ifdef __CUDA_ARCH__
    Bits bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    return __builtin_bit_cast(Bits, _Float16(value));
#endif
  }
};

struct bfloat16 {
  using Bits = unsigned short;
  using Wide = float;
  static constexpr int SIZE = 2;

  __device__ static float get(const unsigned* words, int e) {
    return __int_as_float(e % 2 ? words[e / 2] & 0xFFFF0000u : words[e / 2] << 16);
  }
  __device__ static unsigned pack(const float* m) {
#if __CUDA_ARCH__ >= 800
    unsigned word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(m[1]), "f"(m[0]));
    return word;
#else
    return round(m[0]) | round(m[1]) << 16;
#endif
  }
  __device__ static unsigned round(float value) {
    unsigned bits = __float_as_int(value);
    return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
};

struct float32 {
  using Bits = unsigned;
  using Wide = float;
  static constexpr int SIZE = 4;

  __device__ static float get(const unsigned* words, int e) { return __int_as_float(words[e]); }
  __device__ static unsigned pack(const float* m) { return __float_as_int(m[0]); }
};

struct float64 {
  using Bits = unsigned long long;
  using Wide = double;
  static constexpr int SIZE = 8;

  __device__ static double get(const unsigned* words, int e) {
    return __longlong_as_double(Bits(words[2 * e + 1]) << 32 | words[2 * e]);
  }
};
