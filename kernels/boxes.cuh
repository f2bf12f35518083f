// Which of a thread's V neighbouring elements lie inside a sample's box.
#pragma once

#include "args.cuh"

// A line is one pass along the fastest cut axis. The launch makes sure that it has at least V
// elements, so a thread's lie on two lines at most.
template <int V>
struct Place {
  int along;                    // The first element's offset in its line.
  int across[MAX_CUTS - 1][2];  // The two lines' coordinates on the other cut axes.

  __device__ Place(const Args& args, int element) {
    along = args.line.remainder(element);
#pragma unroll
    for (int axis = 1; axis < MAX_CUTS; axis++) {
      across[axis - 1][0] = args.cut[axis].coordinate(element);
      across[axis - 1][1] = args.cut[axis].coordinate(element + V - 1);
    }
  }

  // Bits `start` to `stop`, cut off at 0 and V.
  __device__ static unsigned bits(int start, int stop) {
    return (1u << min(max(stop, 0), V)) - (1u << min(max(start, 0), V));
  }

  // Sets a bit of `inside` for each element in the box. False if the box is empty.
  __device__ bool in_box(const Args& args, int sample, unsigned& inside) const {
    const int box = args.box.row(sample);
    const int stride = args.cut[0].stride.value;
    const int start = args.word(box + args.cut_place[0]) * stride - along;
    const int stop = args.word(box + args.cut_place[0] + 1) * stride - along;
    bool filled = start < stop;
    // The second line begins V elements on at most, if it begins at all.
    const int next = min(args.line.value - along, V);
    unsigned first = bits(start, stop);
    unsigned second = bits(min(start + along, V) + next, min(stop + along, V) + next);
#pragma unroll
    for (int axis = 1; axis < MAX_CUTS; axis++) {
      if (axis >= args.cuts) break;
      const int low = args.word(box + args.cut_place[axis]);
      const unsigned side = args.word(box + args.cut_place[axis] + 1) - low;
      filled &= side > 0;
      if (unsigned(across[axis - 1][0] - low) >= side) first = 0;
      if (unsigned(across[axis - 1][1] - low) >= side) second = 0;
    }
    inside = first | second;
    return filled;
  }
};
