// out[i, p] = convert(sum over k of weight(i, k, p) * view(source[i, k])[p]), and the targets, in
// one launch, where view(j) = erase(normalise(mirror(crop(x[index[j]])))).
//
// A thread takes a run: some neighbouring pixels of one line, with all their channels (runs.cuh).
// It asks where each source shows (regions.cuh), loads the run from those (views.cuh), and pastes
// or blends them (below). Its warp then writes their 32 runs, a tile, together (tiles.cuh).
//
// The structure of the work is compiled in; sizes, offsets and strides never are. The macros are
// those of `Variant` in fastmix/backends/cuda/gather_kernel.py. Compile with --fmad=false, which
// keeps every result equal to the reference backend's.

enum Layout { PLANAR, INTERLEAVED, STRIDED };
enum Crop { UNCROPPED, INSIDE, PADDED, REFLECTED };
enum Erase { NEVER, BEFORE, AFTER };
enum Region { BLENDS, BOXES, MOSAIC, HARD_MASK, SOFT_MASK };

#define GEOMETRY Gather
#include "args.cuh"
#include "regions.cuh"
#include "runs.cuh"
#include "targets.cuh"
#include "tiles.cuh"
#include "views.cuh"

using Values = Plane[CHANNELS];

// How many sources a thread has on their way at once: as many as fit in the 52 registers that
// addresses and coordinates leave. With more than two sources, the sums so far need some of those.
constexpr int SPARE_BYTES = 4 * 52 - (SOURCES > 2 ? sizeof(Values) : 0);
constexpr int FIT = SPARE_BYTES / int(sizeof(Piece::loads));
constexpr int AHEAD = FIT < 1 ? 1 : FIT < SOURCES ? FIT : SOURCES;

__device__ inline View view_of(const Row& row, int k) {
  View view(row.args, row.run, row.sample(k));
  if (REGION == MOSAIC) view.move(row.args.shift.row(row.row) + CUTS * k);
  return view;
}

// Calls `use(k, its pixels)` for each source in turn, unless `shown(k)` has none of the run's.
template <class Shown, class Use>
__device__ void each_source(const Row& row, Shown shown, Use use) {
  const Args& args = row.args;
#pragma unroll UNROLLED_SOURCES
  for (int first = 0; first < SOURCES; first += AHEAD) {
    Reader readers[AHEAD];
#pragma unroll
    for (int n = 0; n < AHEAD; n++) {
      const int k = first + n;
      readers[n].wanted = k < SOURCES ? shown(k) : 0;
      if (!readers[n].wanted) continue;
      // A bad index has been reported, and has made the targets NaN. Row 0 stands in for it.
      const unsigned sample = PICKS ? max(picked(args, row.sample(k)), 0) : row.sample(k);
      readers[n].fetch(view_of(row, k), k ? args.b : args.a, sample * args.stride_in);
    }
#pragma unroll
    for (int n = 0; n < AHEAD; n++) {
      const int k = first + n;
      if (readers[n].wanted) use(k, readers[n].settle(view_of(row, k)));
    }
  }
}

__device__ inline void normalize(const Row& row, const Pixels& pixels, int c, Plane& values) {
#pragma unroll
  for (int p = 0; p < PIXELS; p++) {
    const Channel& channel = row.run.channel(row.args, p, c);
    values[p] = NORMALIZE ? pixels.times(p, c, channel.scale) + channel.bias : pixels.get(p, c);
  }
}

// Those of the `shown` pixels that the view erases.
__device__ inline void erase(const View& view, Bits shown, Values& values) {
  const Bits erased = shown & view.erased();
#pragma unroll
  for (int c = 0; c < CHANNELS; c++) view.erase(erased, c, values[c]);
}

__device__ inline Result finished(const Row& row, Values& values) {
  if (ERASE == AFTER) erase(View(row.args, row.run, row.row), ALL, values);
  return Result::of([&](int p, int c) { return values[c][p]; });
}

// Each pixel comes from one source. So the pixels are put together first, and converted once.
__device__ inline Result pasted(const Row& row) {
  const Pastes pastes(row);
  Pixels pixels = {};
  each_source(row, [&](int k) { return pastes.shown(k); }, [&](int k, const Pixels& source) {
    pixels.paste(source, k == 0 ? ALL : pastes.shown(k));  // The partners then cover their parts.
  });
  if constexpr (!NORMALIZE && ERASE == NEVER) {
    // Bit for bit, as a mask of ids needs it.
    return Result::taken(pixels.pack, [](int p, int c) { return Pixels::place(p, c); });
  } else {
    Values values;
#pragma unroll
    for (int c = 0; c < CHANNELS; c++) normalize(row, pixels, c, values[c]);
#pragma unroll UNROLLED_SOURCES
    for (int k = 0; k < SOURCES; k++) {
      if (ERASE == BEFORE) erase(view_of(row, k), pastes.shown(k), values);
    }
    return finished(row, values);
  }
}

// Sources that are erased are normalised first. Else it is enough to normalise their sum.
__device__ inline Result blended(const Row& row) {
  const Weights weights(row);
  Values sums;
  each_element([&](int p, int c) { sums[c][p] = -0.f; });  // Adding it changes nothing.
  each_source(row, [&](int k) { return weights.shown(k); }, [&](int k, const Pixels& source) {
    const View view = view_of(row, k);
    const Bits erased = ERASE == BEFORE ? view.erased() : 0;
#pragma unroll
    for (int c = 0; c < CHANNELS; c++) {
      Plane values;
      if (ERASE == BEFORE) {
        normalize(row, source, c, values);
        view.erase(erased, c, values);
      }
#pragma unroll
      for (int p = 0; p < PIXELS; p++) {
        const float w = weights.at(k, p);
        if (REGION == SOFT_MASK && w == 0) continue;  // So that a NaN with no weight stays out.
        sums[c][p] += ERASE == BEFORE ? w * values[p] : source.times(p, c, w);
      }
    }
  });
  if (NORMALIZE && ERASE != BEFORE) {
    each_element([&](int p, int c) {
      const Channel& channel = row.run.channel(row.args, p, c);
      sums[c][p] = sums[c][p] * channel.scale + channel.bias;
    });
  }
  return finished(row, sums);
}

// Blocks on a multiprocessor at once. Six leave each thread 80 registers, which is too few for
// views that come with more than a pair's weights, and for reflecting more than bytes.
constexpr bool HAS_VIEWS = CROP != UNCROPPED || MIRRORS || ERASE != NEVER || PICKS;
constexpr bool WEIGHS_MANY = SOURCES > 4 || (HAS_VIEWS && (SOURCES > 2 || REGION == SOFT_MASK));
constexpr bool REFLECTS_WIDE = CROP == REFLECTED && IN::SIZE > 1;
constexpr int RESIDENT = WEIGHS_MANY && REFLECTS_WIDE ? 3 : WEIGHS_MANY || REFLECTS_WIDE ? 4 : 6;

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    gather(const __grid_constant__ Args args) {
  if (int(blockIdx.x) < args.target_blocks) {
    const Entries entries(args, blockIdx.x);
    if (entries.visit >= args.target_visits) return;
    mix_targets({args, entries.visit, args.partner.row(entries.visit)}, entries);
    return;
  }
  const Tile tile(args, blockIdx.x - args.target_blocks);
  if (tile.is_empty()) return;
  const Row row = {{args, tile.row, args.partner.row(tile.row)}, tile.run()};
  tile.write(row.run, row.blends() ? blended(row) : pasted(row));
}
