// The ways for a thread to read its V elements of a sample.
//
// `fetch` only issues loads and `settle` is the first use of them, so that a thread can have
// several samples on their way at once.
#pragma once

#include "args.cuh"
#include "packs.cuh"

// What a reader says of itself, for one that leaves the elements in the result's order.
template <class T, int V>
struct Elements {
  static constexpr int PACKS = 1;     // Of the result, for each thread.
  static constexpr int SCALES = V;    // Normalisation constants that the thread needs.
  static constexpr int RESIDENT = NORMALIZE || INPLACE ? 7 : 8;  // See mix.cu.
  using Read = Pack<T, V>;

  // For the thread's n-th result: its place in `Read`, and which of its constants it takes.
  __device__ static constexpr int source(int n) { return n; }
  __device__ static constexpr int scale(int n) { return n; }
  __device__ static int channel(const Args& args, int element, int s) {
    return args.channel.coordinate(element + s);
  }
  // From a bit for each of the V elements to a bit for each place in `Read`.
  __device__ static unsigned spread(unsigned mask) { return mask; }
};

// The input lies as the result does, and is aligned: one load of up to 16 bytes.
template <class T, int V>
struct Aligned : Elements<T, V> {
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
struct Shifted : Elements<T, V> {
  static constexpr int RESIDENT = NORMALIZE ? 5 : 8, WORDS = Pack<T, V>::WORDS;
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
struct Gathered : Elements<T, V> {
  static constexpr int RESIDENT = V == 16 ? 3 : 5;
  struct Fetched {
    typename T::Bits bits[V];
  };
  int offsets[V];

  __device__ Gathered(const Args& args, int element) {
    int rest[V];
#pragma unroll
    for (int e = 0; e < V; e++) rest[e] = element + e, offsets[e] = 0;
#pragma unroll 1
    for (int axis = 0; axis < args.ndim; axis++) {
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

// 8-bit channels in planes, to channels side by side. Elements e, e + C, ... of the thread's are
// neighbours in one plane, so one load from each plane has them all. Taking whole pixels instead
// would scatter the stores, which cost a quarter of the bandwidth.
template <class T, int V, int C = CHANNELS>
struct FromPlanes : Elements<T, V> {
  static constexpr int SCALES = C, RESIDENT = C == 4 ? 5 : 7;
  using Read = Pack<T, 4 * C>;  // A word from each plane.
  struct Fetched {
    Pack<T, V> planes[C];
  };
  int offsets[C];
  unsigned shifts[C];

  __device__ static constexpr int source(int n) { return n % C * 4 + n / C; }
  __device__ static constexpr int scale(int n) { return n % C; }
  __device__ static unsigned spread(unsigned mask) {
    unsigned bits = 0;
#pragma unroll
    for (int n = 0; n < V; n++) bits |= (mask >> n & 1) << source(n);
    return bits;
  }

  __device__ FromPlanes(const Args& args, int element) {
#pragma unroll
    for (int c = 0; c < C; c++) {
      const unsigned pixel = unsigned(element + c) / C, channel = unsigned(element + c) % C;
      offsets[c] = channel * (unsigned(args.size) / C) + pixel / V * V;
      shifts[c] = (0x3210 + 0x1111 * (pixel % V)) & 0x7777;
    }
  }
  __device__ Fetched fetch(const char* sample) const {
    Fetched fetched;
#pragma unroll
    for (int c = 0; c < C; c++) {
      fetched.planes[c] = *reinterpret_cast<const Pack<T, V>*>(sample + offsets[c]);
    }
    return fetched;
  }
  __device__ Read settle(const Fetched& fetched) const {
    Read read;
#pragma unroll
    for (int c = 0; c < C; c++) {
      const unsigned* words = fetched.planes[c].words.at;
      read.words.at[c] = __byte_perm(words[0], words[V / 4 - 1], shifts[c]);
    }
    return read;
  }
};

// 8-bit channels side by side, to channels in planes. The thread's V "elements" are whole pixels,
// and it writes a pack to each plane.
template <class T, int V, int C = CHANNELS>
struct ToPlanes {
  static constexpr int PACKS = C, SCALES = C, RESIDENT = C == 4 ? 4 : 5;
  using Read = Pack<T, V * C>;
  using Fetched = Read;
  int offset;

  __device__ static constexpr int source(int n) { return n % V * C + n / V; }
  __device__ static constexpr int scale(int n) { return n / V; }
  __device__ static int channel(const Args&, int, int s) { return s; }
  __device__ static unsigned spread(unsigned mask) {
    unsigned bits = 0;
#pragma unroll
    for (int pixel = 0; pixel < V; pixel++) bits |= (mask >> pixel & 1) * ((1u << C) - 1) << pixel * C;
    return bits;
  }

  __device__ ToPlanes(const Args&, int pixel) : offset(pixel * C) {}
  __device__ Fetched fetch(const char* sample) const {
    Fetched fetched;
#pragma unroll
    for (int c = 0; c < C; c++) {
      const auto part = reinterpret_cast<const Words<V / 4>*>(sample + offset)[c];
#pragma unroll
      for (int i = 0; i < V / 4; i++) fetched.words.at[c * V / 4 + i] = part.at[i];
    }
    return fetched;
  }
  __device__ static Read settle(const Fetched& fetched) { return fetched; }
};
