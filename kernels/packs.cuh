// Several elements in registers, and the ways to reorder and choose among them.
#pragma once

#include "numbers.cuh"

template <int N>
struct alignas(N % 2 ? 4 : N % 4 ? 8 : 16) Words {
  unsigned at[N];
};

template <class T>
constexpr bool IS_UNSIGNED = false;
template <class Stored>
constexpr bool IS_UNSIGNED<Integer<Stored, false>> = true;

// V elements of type T.
template <class T, int V>
struct Pack {
  static constexpr int WORDS = (V * T::SIZE + 3) / 4;
  Words<WORDS> words;

  __device__ typename T::Wide get(int e) const { return T::get(words.at, e); }

  // `get(e) * factor`. A bias of 2^23 times the factor is exact, so one fused operation can take it
  // off and still round as the plain product does.
  __device__ typename T::Wide times(int e, float factor) const {
    if constexpr (!IS_UNSIGNED<T>) return get(e) * factor;
    else return __fmaf_rn(T::biased(words.at, e), factor, -T::BIAS * factor);
  }

  __device__ typename T::Bits bits(int e) const {
    if constexpr (T::SIZE == 8) return (unsigned long long)words.at[2 * e + 1] << 32 | words.at[2 * e];
    else return words.at[e * T::SIZE / 4] >> (e * T::SIZE % 4 * 8);
  }

  // Into a pack of zeros.
  __device__ void put_bits(int e, typename T::Bits bits) {
    words.at[e * T::SIZE / 4] |= unsigned(bits) << (e * T::SIZE % 4 * 8);
    if constexpr (T::SIZE == 8) words.at[2 * e + 1] = bits >> 32;
  }

  // Moves all elements up by one. Unlike `put_bits`, it suits a loop that is not unrolled.
  __device__ void push_front(typename T::Bits bits) {
    Pack first = {};
    first.put_bits(0, bits);
    *this = permuted<V>([](int e) { return e ? e - 1 : 0; }).splice(first, ones(1));
  }

  // Rounds `value(e)` for each element, to nearest even.
  template <class Value>
  __device__ static Pack of(Value value) {
    Pack pack = {};
    if constexpr (T::SIZE == 8) {
#pragma unroll
      for (int e = 0; e < V; e++) pack.put_bits(e, __double_as_longlong(value(e)));
    } else {
      constexpr int EACH = 4 / T::SIZE;
#pragma unroll
      for (int i = 0; i < WORDS; i++) {
        float m[4] = {};
#pragma unroll
        for (int e = 0; e < EACH && i * EACH + e < V; e++) m[e] = value(i * EACH + e);
        pack.words.at[i] = T::pack(m);
      }
    }
    return pack;
  }

  // Every bit is set in element e if bit e of `chosen` is. The first product moves each bit to the
  // bottom of its element, and the second fills the element.
  __device__ static Pack ones(unsigned chosen) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < WORDS; i++) {
      const unsigned bits = 4 * i / T::SIZE < 32 ? chosen >> (4 * i / T::SIZE) : 0;
      pack.words.at[i] = T::SIZE == 1   ? ((bits & 15) * 0x204081 & 0x01010101) * 0xFF
                         : T::SIZE == 2 ? ((bits & 3) * 0x8001 & 0x00010001) * 0xFFFF
                                        : 0u - (bits & 1);
    }
    return pack;
  }

  // The bits of `other` where those of `mask` are set.
  __device__ Pack splice(const Pack& other, const Pack& mask) const {
    Pack pack;
#pragma unroll
    for (int i = 0; i < WORDS; i++) {
      pack.words.at[i] = (words.at[i] & ~mask.words.at[i]) | (other.words.at[i] & mask.words.at[i]);
    }
    return pack;
  }

  // N elements, of which the e-th is this pack's `from(e)`: a function that the compiler works out.
  template <int N, class From>
  __device__ Pack<T, N> permuted(From from) const {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < pack.WORDS; i++) {
      pack.words.at[i] = word_of([&](int n) {
        const int byte = 4 * i + n < N * T::SIZE ? 4 * i + n : 4 * i;
        return from(byte / T::SIZE) * T::SIZE + byte % T::SIZE;
      });
    }
    return pack;
  }

  // The word whose n-th byte is the pack's `byte(n)`. One instruction takes bytes from two words:
  // each hexadecimal digit of its selector names a byte, 0 to 3 of the first or 4 to 7 of the second.
  template <class Byte>
  __device__ unsigned word_of(Byte byte) const {
    const int low = byte(0) / 4, high = byte(3) / 4;
    unsigned selector = 0;
#pragma unroll
    for (int n = 0; n < 4; n++) selector |= (byte(n) % 4 + (byte(n) / 4 == low ? 0 : 4)) << 4 * n;
    unsigned word = words.at[low];
    if (selector != 0x3210) word = __byte_perm(word, words.at[high], selector);
    // Each of the two in the middle may come from yet another word.
#pragma unroll
    for (int n = 1; n < 3; n++) {
      if (byte(n) / 4 == low || byte(n) / 4 == high) continue;
      word = __byte_perm(word, words.at[byte(n) / 4], 0x3210 + ((4 + byte(n) % 4 - n) << 4 * n));
    }
    return word;
  }

  __device__ void store(char* address) const {
    if constexpr (V * T::SIZE < 4) {
      *reinterpret_cast<typename T::Bits*>(address) = words.at[0];
    } else {
      *reinterpret_cast<Words<WORDS>*>(address) = words;
    }
  }
};
