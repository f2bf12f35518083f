// Loads from any address: the aligned words around it, shifted.
#pragma once

#include "packs.cuh"

// Addresses are worked out as numbers. These two keep the compiler aware that the memory is global.
using Address = unsigned long long;
__device__ inline Address address_of(const void* pointer) { return __cvta_generic_to_global(pointer); }

template <class T>
__device__ T* global(Address address) {
  return static_cast<T*>(__cvta_global_to_generic(address));
}

// V elements that lie side by side, on their way from memory in parts of WIDTH bytes. This reads
// less than WIDTH bytes before them, and less than 2 * WIDTH after.
template <class T, int V, int WIDTH>
struct Load {
  static_assert(T::SIZE <= WIDTH);
  static constexpr int MOST_SKEW = WIDTH - T::SIZE;
  static constexpr int PARTS = (MOST_SKEW + V * T::SIZE + WIDTH - 1) / WIDTH;
  static constexpr int EACH = WIDTH / 4, WORDS = PARTS * EACH;
  Words<EACH> parts[PARTS];

  __device__ void fetch(Address address) {
#pragma unroll
    for (int n = 0; n < PARTS; n++) parts[n] = global<Words<EACH>>(address / WIDTH * WIDTH)[n];
  }

  // The first use of the loads, which waits for them.
  __device__ Pack<T, V> settle(Address address) const {
    const unsigned skew = address & MOST_SKEW;
    unsigned words[WORDS + 1] = {};
#pragma unroll
    for (int i = 0; i < WORDS; i++) words[i] = parts[i / EACH].at[i % EACH];
    // Registers cannot be indexed, so they move down by two words, by one, and then by bytes.
#pragma unroll
    for (int step = EACH / 2; step >= 1; step--) {
#pragma unroll
      for (int i = 0; i < WORDS; i++) {
        if (i + step < WORDS && skew & 4 * step) words[i] = words[i + step];
      }
    }
    Pack<T, V> pack;
#pragma unroll
    for (int i = 0; i < pack.WORDS; i++) {
      pack.words.at[i] = T::SIZE < 4 ? __funnelshift_r(words[i], words[i + 1], 8 * skew) : words[i];
    }
    return pack;
  }
};
