// Where each of a row's sources shows in a run, and with what weight.
#pragma once

#include "args.cuh"
#include "loads.cuh"
#include "runs.cuh"
#include "sources.cuh"

constexpr int UNROLLED_SOURCES = SOURCES <= 4 ? SOURCES : 1;

// One run of one row.
struct Row : Sources {
  const Run run;

  __device__ float lam(int k) const { return weight(args.lam, k); }

  // The place in the table of a partner's box.
  __device__ int box(int k) const { return args.box.row(row) + 2 * CUTS * (k - 1); }

  __device__ bool has_box() const {
    if (REGION != BOXES && REGION != MOSAIC) return false;
    bool found = false;
#pragma unroll UNROLLED_SOURCES
    for (int k = 1; k < SOURCES; k++) {
      bool is_filled = true;
#pragma unroll
      for (int cut = 0; cut < CUTS; cut++) {
        is_filled &= args.word(box(k) + 2 * cut) < args.word(box(k) + 2 * cut + 1);
      }
      found |= is_filled;
    }
    return found;
  }

  // Else it pastes. So does a row in which one source has all the weight.
  __device__ bool blends() const {
    if (REGION == HARD_MASK || REGION == SOFT_MASK) return REGION == SOFT_MASK;
    if (has_box()) return false;
    if (SOURCES == 2) return lam(0) != 0 && lam(0) != 1;
    bool is_shared = false;
#pragma unroll UNROLLED_SOURCES
    for (int k = 0; k < SOURCES; k++) is_shared |= lam(k) != 0 && lam(k) != 1;
    return is_shared;
  }

  // The row's mask has the cut axes only. If x is not one of them, one value serves the whole run.
  __device__ Address mask() const { return address_of(args.mask) + row * args.mask_row_bytes; }
  __device__ unsigned place_in_mask() const {
    unsigned place = 0;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
      if (cut_of(axis) >= 0) place += run.at[axis] * args.axes[axis].mask_stride;
    }
    return place;
  }
};

// For a row that pastes. The partners' regions do not overlap, and the own sample has the rest.
struct Pastes {
  const Row& row;
  const bool has_box;
  Bits own = ALL;

  __device__ Pastes(const Row& row) : row(row), has_box(row.has_box()) {
    if (REGION == HARD_MASK) {  // It has a bit for each pixel.
      const unsigned place = row.place_in_mask();
      const unsigned* words = global<unsigned>(row.mask()) + place / 32;
      const Bits bits = __funnelshift_r(words[0], words[1], place);
      own = cut_of(0) >= 0 ? bits & ALL : bits & 1 ? ALL : 0;
    } else {
#pragma unroll UNROLLED_SOURCES
      for (int k = 1; k < SOURCES; k++) own &= ~shown(k);
    }
  }

  __device__ Bits shown(int k) const {
    if (k == 0) return own;
    if (REGION == HARD_MASK) return ALL & ~own;
    if (has_box) return row.run.in_box(row.args, row.box(k));
    return row.lam(k) == 1 ? ALL : 0;
  }
};

// For a row that blends.
struct Weights {
  static constexpr int IN_MASK = cut_of(0) >= 0 ? PIXELS : 1;
  const Row& row;
  Pack<float32, IN_MASK> mask;

  __device__ Weights(const Row& row) : row(row) {
    if (REGION != SOFT_MASK) return;
    const Address address = row.mask() + 4ull * row.place_in_mask();
    Load<float32, IN_MASK, 16> load;
    load.fetch(address);
    mask = load.settle(address);
  }

  // Both sources of a pair have weight, or it would paste.
  __device__ Bits shown(int k) const { return SOURCES == 2 || row.lam(k) != 0 ? ALL : 0; }

  __device__ float at(int k, int p) const {
    if (REGION != SOFT_MASK) return row.lam(k);
    const float own = mask.get(p % IN_MASK);
    return k ? 1 - own : own;
  }
};
