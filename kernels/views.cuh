// How a run sees one sample: shifted, cropped, mirrored, padded and erased.
// fastmix/views.py has the columns of a view's row in the table, and the noise's constants.
#pragma once

#include "args.cuh"
#include "loads.cuh"
#include "runs.cuh"

constexpr int MIRRORED = 0, STARTS = 1, NOISE_KEY = STARTS + CUTS, ERASED = NOISE_KEY + 1;
constexpr int NOISE_BITS = 12;

using Pixels = Stored<IN, IN_LAYOUT == INTERLEAVED>;

struct View {
  const Args& args;
  const int at;  // The place of the sample's view in the table.
  Run run;       // In the view's own coordinates, which differ from the row's in a mosaic.

  __device__ View(const Args& args, const Run& run, int sample)
      : args(args), at(args.views.row(sample)), run(run) {}

  // `shift` is its place in the table.
  __device__ void move(int shift) {
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
      if (cut_of(axis) >= 0) run.at[axis] -= args.word(shift + cut_of(axis));
    }
  }

  __device__ bool is_mirrored(int axis) const {
    return MIRRORS >> axis & 1 && args.word(at + MIRRORED) & args.axes[axis].mirror;
  }
  __device__ bool swaps_channels() const {
    return MIRRORS_CHANNELS && args.word(at + MIRRORED) & args.channel.mirror;
  }

  // Of the run's first pixel in the sample. In the padding it is beyond the sample's ends.
  __device__ int position(int axis) const {
    const bool is_cropped = CROP != UNCROPPED && cut_of(axis) >= 0;
    const int start = is_cropped ? args.word(at + STARTS + cut_of(axis)) : 0;
    const int last = args.axes[axis].size.value - 1;
    return start + (is_mirrored(axis) ? last - run.at[axis] : run.at[axis]);
  }

  __device__ Bits erased() const {
    Bits found = 0;
#pragma unroll
    for (int n = 0; n < ERASED_BOXES; n++) found |= run.in_box(args, at + ERASED + 2 * CUTS * n);
    return found;
  }

  // Overwrites some `pixels` of channel c.
  __device__ void erase(Bits pixels, int c, Plane& values) const {
    if (!pixels) return;
#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
      if (pixels >> p & 1) values[p] = NOISE ? noise(p, c) : run.channel(args, p, c).erased;
    }
  }

  __device__ float noise(unsigned p, unsigned c) const {
    unsigned place = args.word(at + NOISE_KEY);
#pragma unroll
    for (int n = 0; n < AXES; n++) place += unsigned(run.at[n]) * args.axes[n].noise_stride;
    place += c * args.channel.noise_stride + p * args.axes[0].noise_stride;
    const unsigned hashed = place * 0x9E3779B1u;
    return args.noise[(hashed ^ hashed >> 15) * 0x85EBCA77u >> (32 - NOISE_BITS)];
  }
};

// Folds a position in reflected padding back into the sample. `direction` turns with it.
__device__ inline void fold(const ViewAxis& axis, int& position, int& direction) {
  if (position < 0) direction = -direction;
  position = axis.period.remainder(abs(position));
  if (position >= axis.source_size) {
    position = axis.period.value - position;
    direction = -direction;
  }
}

// The part of a run that is one straight piece of a sample's line, on its way from memory. A run
// has several pieces only where reflected padding turns.
struct Piece {
  static constexpr int LOADS = IN_LAYOUT == INTERLEAVED ? 1 : CHANNELS;
  static_assert(IN_LAYOUT != PLANAR || LOADS == 1 || PIXELS * IN::SIZE % 4 == 0, "whole words");
  Load<IN, ELEMENTS / LOADS, LOAD_BYTES> loads[LOADS];
  Address start;  // Of the first pixel; of the last one, if the run goes backwards.
  bool goes_backwards, is_wide;
  Bits inside;  // The pixels that it has. The others hold whatever lies beside them in memory.

  // Issues the loads for the piece that has pixel p, unless none of it is `wanted`. The line starts
  // `offset` bytes into the batch.
  __device__ void fetch(const View& view, Address batch, long long offset, Bits wanted, int p) {
    const Args& args = view.args;
    const ViewAxis& x = args.axes[0];
    int position = view.position(0), direction = view.is_mirrored(0) ? -1 : 1;
    if (CROP == REFLECTED && cut_of(0) >= 0) {
      // Fold pixel p into the sample, and go back from there in a straight line to pixel 0.
      position += p * direction;
      fold(x, position, direction);
      position -= p * direction;
    }
    goes_backwards = direction < 0;
    inside = wanted;
    if (CROP >= PADDED && cut_of(0) >= 0) {
      // The first pixel in the sample: 3, for a run that goes forwards from position -3.
      const int enters = goes_backwards ? position + 1 - x.source_size : -position;
      inside &= between(enters, enters + x.source_size);
    }
    offset += (long long)(goes_backwards ? position - (PIXELS - 1) : position) * x.stride;
    start = batch + offset;
    // As an unsigned number, an offset before the range is beyond its end too.
    is_wide = IN_LAYOUT != STRIDED && Address(offset - args.safe_start) < Address(args.safe_bytes);
    if (!is_wide || !inside) return;
#pragma unroll
    for (int n = 0; n < LOADS; n++) loads[n].fetch(start + n * args.channel.stride);
  }

  __device__ Pixels settle(const Args& args) const {
    if constexpr (IN_LAYOUT == STRIDED) return one_by_one(args);
    else return is_wide ? in_words(args) : one_by_one(args);
  }

  __device__ Pixels in_words(const Args& args) const {
    Pixels pixels;
#pragma unroll
    for (int n = 0; n < LOADS; n++) {
      const auto part = loads[n].settle(start + n * args.channel.stride);
#pragma unroll
      for (int i = 0; i < part.WORDS; i++) pixels.pack.words.at[n * part.WORDS + i] = part.words.at[i];
    }
    if (!goes_backwards) return pixels;
    return Pixels::taken(pixels.pack, [](int p, int c) { return Pixels::place(PIXELS - 1 - p, c); });
  }

  // For any strides; and at the two ends of the batch, where a wide load would leave its memory.
  __device__ Pixels one_by_one(const Args& args) const {
    const Bits loaded = inside & between(0, args.axes[0].size.value);
    Pixels pixels = {};
#pragma unroll(IN_LAYOUT == STRIDED ? ELEMENTS : 1)
    for (int e = ELEMENTS - 1; e >= 0; e--) {
      const int p = Pixels::pixel_at(e), c = Pixels::channel_at(e);
      const long long steps = goes_backwards ? PIXELS - 1 - p : p;
      const Address address = start + steps * args.axes[0].stride + c * args.channel.stride;
      pixels.pack.push_front(loaded >> p & 1 ? *global<IN::Bits>(address) : 0);
    }
    return pixels;
  }
};

// Reads the `wanted` pixels of a view. It takes two calls, so that several can be on their way.
struct Reader {
  Bits wanted;
  Address batch;
  long long line;  // Its offset in the batch.
  Piece piece;

  // The sample starts `offset` bytes into the batch.
  __device__ void fetch(const View& view, const char* data, long long offset) {
    batch = address_of(data);
    line = offset;
    bool is_padding = false;
#pragma unroll
    for (int n = 1; n < AXES; n++) {
      const ViewAxis& axis = view.args.axes[n];
      int position = view.position(n), direction = 1;
      if (CROP == REFLECTED && cut_of(n) >= 0) fold(axis, position, direction);
      const bool is_outside = unsigned(position) >= unsigned(axis.source_size);
      is_padding |= CROP == PADDED && cut_of(n) >= 0 && is_outside;
      line += (long long)position * axis.stride;
    }
    piece.fetch(view, batch, line, is_padding ? 0 : wanted, 0);
  }

  __device__ Pixels settle(const View& view) {
    const Args& args = view.args;
    Pixels pixels = piece.settle(args);
    Bits missing = wanted & ~piece.inside;
    if (CROP == PADDED && missing) {
      Pixels fill = {};
      each_element([&](int p, int c) {
        fill.pack.put_bits(Pixels::place(p, c), view.run.channel(args, p, c).fill);
      });
      pixels.paste(fill, missing);
    }
    // Each turn takes the piece of some missing pixel, and so at least that one.
    while (CROP == REFLECTED && missing) {
      piece.fetch(view, batch, line, missing, 31 - __clz(missing));
      pixels.paste(piece.settle(args), piece.inside);
      missing &= ~piece.inside;
    }
    if (!view.swaps_channels()) return pixels;
    return Pixels::taken(pixels.pack, [](int p, int c) { return Pixels::place(p, CHANNELS - 1 - c); });
  }
};
