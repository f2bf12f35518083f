// A thread's share of a row in gather.cu: a run of PIXELS neighbours on a line, each with CHANNELS.
// A sample has AXES beside those channels. Axis 0, or x, is the one along a line.
#pragma once

#include "args.cuh"
#include "packs.cuh"

constexpr int ELEMENTS = PIXELS * CHANNELS;

// An axis's place among the CUTS cut axes, or -1.
__device__ constexpr int cut_of(int axis) { return int(1ull * CUT_PLACES >> 4 * axis & 15) - 1; }

template <class Visit>
__device__ void each_element(Visit visit) {
#pragma unroll
  for (int c = 0; c < CHANNELS; c++) {
#pragma unroll
    for (int p = 0; p < PIXELS; p++) visit(p, c);
  }
}

// Some of a run's pixels: a bit for each.
using Bits = unsigned;
static_assert(PIXELS < 32);
constexpr Bits ALL = (1u << PIXELS) - 1;

// Pixels `start` to `stop`, as far as a run has them.
__device__ inline Bits between(int start, int stop) {
  return (1u << min(max(stop, 0), PIXELS)) - (1u << min(max(start, 0), PIXELS));
}

// The last run of a line overlaps the one before it, and so is whole too. Only a line that is
// shorter than a run leaves pixels unused.
struct Run {
  int at[AXES];  // The first pixel's coordinates.

  // Runs are numbered along LANE_AXIS first, which is x unless the axes change places; then in the
  // result's order.
  __device__ Run(const Args& args, int number) {
    auto take_digit = [&](const Divisor& base) {
      const int digit = base.remainder(number);
      number = base.divide(number);
      return digit;
    };
    if (LANE_AXIS) at[LANE_AXIS] = take_digit(args.axes[LANE_AXIS].size);
    at[0] = min(take_digit(args.line_runs) * PIXELS, args.last_run_start);
#pragma unroll
    for (int axis = 1; axis < AXES; axis++) {
      if (axis != LANE_AXIS) at[axis] = axis == AXES - 1 ? number : take_digit(args.axes[axis].size);
    }
  }

  // How many of the row's pixels come before it in the result.
  __device__ int place(const Args& args) const {
    int place = 0;
#pragma unroll
    for (int axis = AXES - 1; axis >= 0; axis--) place = place * args.axes[axis].size.value + at[axis];
    return place;
  }

  // The pixels that lie in a box. `box` is the place of its ranges in the table.
  __device__ Bits in_box(const Args& args, int box) const {
    Bits found = ALL;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
      if (cut_of(axis) < 0) continue;
      const int range = box + 2 * cut_of(axis);
      const int start = args.word(range), stop = args.word(range + 1);
      if (axis == 0) {
        found = between(start - at[0], stop - at[0]);
      } else if (at[axis] < start || at[axis] >= stop) {
        found = 0;
      }
    }
    return found;
  }

  // An element's constants. They differ along CHANNEL_AXIS, or if that is -1 with `c`.
  __device__ const Channel& channel(const Args& args, int p, int c) const {
    if constexpr (CHANNEL_AXIS < 0) return args.own_channels[c];
    else return args.channels[at[CHANNEL_AXIS] + (CHANNEL_AXIS == 0 ? p : 0)];
  }
};

// One channel of a run, as numbers to compute with.
using Plane = IN::Wide[PIXELS];

// A run's elements as they are stored: each pixel's channels side by side, or a plane for each.
template <class T, bool SIDE_BY_SIDE>
struct Stored {
  Pack<T, ELEMENTS> pack;

  __device__ static constexpr int place(int p, int c) {
    return SIDE_BY_SIDE ? p * CHANNELS + c : c * PIXELS + p;
  }
  __device__ static constexpr int pixel_at(int e) { return SIDE_BY_SIDE ? e / CHANNELS : e % PIXELS; }
  __device__ static constexpr int channel_at(int e) { return SIDE_BY_SIDE ? e % CHANNELS : e / PIXELS; }

  __device__ auto get(int p, int c) const { return pack.get(place(p, c)); }
  __device__ auto times(int p, int c, float factor) const { return pack.times(place(p, c), factor); }

  // Rounds `value(p, c)`.
  template <class Value>
  __device__ static Stored of(Value value) {
    return {Pack<T, ELEMENTS>::of([&](int e) { return value(pixel_at(e), channel_at(e)); })};
  }

  // Takes each element from the place `from(p, c)` of a pack, bit for bit.
  template <class Source, class From>
  __device__ static Stored taken(const Source& source, From from) {
    auto place_in_source = [&](int e) { return from(pixel_at(e), channel_at(e)); };
    return {source.template permuted<ELEMENTS>(place_in_source)};
  }

  // Takes the `chosen` pixels from `other`, bit for bit.
  __device__ void paste(const Stored& other, Bits chosen) {
    if constexpr (T::SIZE >= 4) {
#pragma unroll
      for (int i = 0; i < pack.WORDS; i++) {
        if (chosen >> pixel_at(4 * i / T::SIZE) & 1) pack.words.at[i] = other.pack.words.at[i];
      }
    } else {
      const Stored mask = taken(Pack<T, PIXELS>::ones(chosen), [](int p, int) { return p; });
      pack = pack.splice(other.pack, mask.pack);
    }
  }
};
