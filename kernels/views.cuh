// Where a view's elements come from: the index, the crop and the mirror, boxes, and the noise.
// fastmix/views.py has the table's columns and the noise's constants.
#pragma once

#include "args.cuh"
#include "targets.cuh"

constexpr int MIRRORED = 0, STARTS = 1, NOISE_BITS = 12;

// The row of the whole arrays that a sample is; -1, with a report, if its index is bad.
struct Picker {
  static constexpr bool MAY_FAIL = true;
  const Gather& gather;
  const Args& args;
  const bool picks;

  __device__ int operator()(int sample) const {
    if (!picks) return sample;
    if (!gather.index.data) return args.word(gather.index_at + sample);
    const double row = read_label<double>(gather.index, sample);
    if (row >= 0 && row < gather.source_rows) return int(row);
    *reinterpret_cast<Fault*>(args.fault) = {sample + 1, -gather.source_rows, row};
    return -1;
  }
};

// From a coordinate on one axis of a view to the position in its sample.
struct Mapping {
  int first, direction;

  // -1 in padding.
  __device__ int position(const Gather& gather, const ViewAxis& axis, int coordinate) const {
    const int position = first + direction * coordinate;
    if (unsigned(position) < unsigned(axis.source_size)) return position;
    if (!gather.reflects) return -1;
    const int period = max(2 * axis.source_size - 2, 1), folded = max(position, -position) % period;
    return min(folded, period - folded);
  }
};

// `view` is the place of the sample's row of `Views.table` in the table.
__device__ inline Mapping mapping(const Gather& gather, const Args& args, int view, const ViewAxis& axis) {
  const int start = gather.crops && axis.cut >= 0 ? args.word(view + STARTS + axis.cut) : 0;
  if (axis.mirror && args.word(view + MIRRORED) & axis.mirror) {
    return {start + axis.size.value - 1, -1};
  }
  return {start, 1};
}

struct Range {
  int start, stop;

  __device__ bool holds(int coordinate) const { return coordinate >= start && coordinate < stop; }
};

// A box spans the whole of an axis that is not cut.
__device__ inline Range range_of(const Args& args, int box, const ViewAxis& axis) {
  if (axis.cut < 0) return {0, axis.size.value};
  return {args.word(box + 2 * axis.cut), args.word(box + 2 * axis.cut + 1)};
}

__device__ inline bool has_box(const Args& args, int box) {
  bool filled = true;
  for (int cut = 0; cut < args.cuts; cut++) {
    filled &= args.word(box + 2 * cut) < args.word(box + 2 * cut + 1);
  }
  return filled;
}

__device__ inline int noise_index(unsigned place) {
  const unsigned hashed = place * 0x9E3779B1u;
  return (hashed ^ hashed >> 15) * 0x85EBCA77u >> (32 - NOISE_BITS);
}
