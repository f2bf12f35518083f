// The ways for a thread to read its V elements of a sample.
//
// `fetch` only issues loads and `settle` is the first use of them, so that a thread can have
// several samples on their way at once.
#pragma once

#include "args.cuh"
#include "numbers.cuh"

// What the readers of elements have in common; compare `Transposed`.
template <int V>
struct Elements {
  static constexpr int PACKS = 1, SCALES = V;

  __device__ static constexpr int source(int n) { return n; }
  __device__ static constexpr int scale(int n) { return n; }
  __device__ static unsigned spread(unsigned mask) { return mask; }
  __device__ static int channel(const Args& args, int element, int s) {
    return args.channel.coordinate(element + s);
  }
  __device__ static long long target(const Args&, int element, int) { return element; }
};

// The input lies as the result does, and is aligned: one load of up to 16 bytes.
template <class T, int V>
struct Aligned : Elements<V> {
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
struct Shifted : Elements<V> {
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
struct Gathered : Elements<V> {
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

// Channels side by side to channels in planes, or back. A thread takes V whole pixels, so that all
// its accesses are wide, and the transposition costs nothing: it is a choice of registers.
template <class T, int V, int C, bool TO_PLANES>
struct Transposed {
  static constexpr int PACKS = C, SCALES = C;
  using Fetched = Pack<T, V * C>;
  int offset, step;

  // For the thread's n-th result: its place among what was read, and its channel.
  __device__ static constexpr int source(int n) {
    return TO_PLANES ? n % V * C + n / V : n % C * V + n / C;
  }
  __device__ static constexpr int scale(int n) { return TO_PLANES ? n / V : n % C; }
  // From a bit for each pixel to a bit for each element read.
  __device__ static unsigned spread(unsigned mask) {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < (TO_PLANES ? V : C); i++) {
      bits |= TO_PLANES ? (mask >> i & 1) * ((1u << C) - 1) << i * C : mask % (1u << V) << i * V;
    }
    return bits;
  }
  __device__ static int channel(const Args&, int, int s) { return s; }
  // Where in the result's sample the thread's packs go.
  __device__ static long long target(const Args& args, int pixel, int pack) {
    return TO_PLANES ? pack * args.size + pixel : pixel * C + pack * V;
  }

  __device__ Transposed(const Args& args, int pixel)
      : offset(pixel * (TO_PLANES ? C : 1) * T::SIZE), step((TO_PLANES ? V : args.size) * T::SIZE) {}
  __device__ Fetched fetch(const char* sample) const {
    constexpr int WORDS = Pack<T, V>::WORDS;
    Fetched fetched;
#pragma unroll
    for (int c = 0; c < C; c++) {
      const auto part = *reinterpret_cast<const Words<WORDS>*>(sample + offset + c * step);
#pragma unroll
      for (int i = 0; i < WORDS; i++) fetched.words.at[c * WORDS + i] = part.at[i];
    }
    return fetched;
  }
  __device__ static Fetched settle(const Fetched& fetched) { return fetched; }
};

template <class T, int V>
using ToPlanes = Transposed<T, V, CHANNELS, true>;
template <class T, int V>
using FromPlanes = Transposed<T, V, CHANNELS, false>;
