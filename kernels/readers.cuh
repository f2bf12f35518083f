// Three ways for a thread to read its V elements of a sample.
//
// `fetch` only issues loads and `settle` is the first use of them, so that a thread can have
// several samples on their way at once.
#pragma once

#include "args.cuh"
#include "numbers.cuh"

// The input lies as the result does, and is aligned: one load of up to 16 bytes.
template <class T, int V>
struct Aligned {
  using Fetched = Pack<T, V>;
  int offset;

  __device__ Aligned(const Args&, int element) : offset(element * T::SIZE) {}
  __device__ Fetched fetch(const char* sample) const {
    return *reinterpret_cast<const Fetched*>(sample + offset);
  }
  __device__ static Pack<T, V> settle(const Fetched& fetched) { return fetched; }
};

// The input lies as the result does, at any alignment: the aligned words around it, shifted.
// This reads up to 4 bytes to either side, which is what the sample's margins are for.
template <class T, int V>
struct Shifted {
  static constexpr int WORDS = Pack<T, V>::WORDS;
  struct Fetched {
    unsigned words[WORDS + 1], shift;
  };
  int offset;

  __device__ Shifted(const Args&, int element) : offset(element * T::SIZE) {}
  __device__ Fetched fetch(const char* sample) const {
    const char* first = sample + offset;
    unsigned skew = T::SIZE < 4 ? reinterpret_cast<unsigned long long>(first) & 3 : 0;
    Fetched fetched = {{}, 8 * skew};
#pragma unroll
    for (int i = 0; i < WORDS + (T::SIZE < 4); i++) {
      fetched.words[i] = reinterpret_cast<const unsigned*>(first - skew)[i];
    }
    return fetched;
  }
  __device__ static Pack<T, V> settle(const Fetched& fetched) {
    Pack<T, V> pack;
#pragma unroll
    for (int i = 0; i < WORDS; i++) {
      pack.words.at[i] = __funnelshift_r(fetched.words[i], fetched.words[i + 1], fetched.shift);
    }
    return pack;
  }
};

// Any strides, a change of layout among them: an offset for each element, worked out once.
template <class T, int V>
struct Gathered {
  struct Fetched {
    typename T::Bits bits[V];
  };
  int offsets[V];

  __device__ Gathered(const Args& args, int element) {
    int rest[V];
#pragma unroll
    for (int e = 0; e < V; e++) rest[e] = element + e, offsets[e] = 0;
#pragma unroll 1
    for (int axis = 0; axis < args.rank; axis++) {
      const Divisor size = args.sizes[axis];
#pragma unroll
      for (int e = 0; e < V; e++) {
        int turns = size.divide(rest[e]);
        offsets[e] += (rest[e] - turns * size.value) * args.strides[axis];
        rest[e] = turns;
      }
    }
  }
  __device__ Fetched fetch(const char* sample) const {
    Fetched fetched;
#pragma unroll
    for (int e = 0; e < V; e++) {
      fetched.bits[e] = *reinterpret_cast<const typename T::Bits*>(sample + offsets[e]);
    }
    return fetched;
  }
  __device__ static Pack<T, V> settle(const Fetched& fetched) {
    Pack<T, V> pack = {};
#pragma unroll
    for (int e = 0; e < V; e++) pack.put_bits(e, fetched.bits[e]);
    return pack;
  }
};
