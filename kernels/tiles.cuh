// A warp's share of a row in gather.cu, a tile of 32 runs, and how it is written.
//
// Lanes that stored their own runs would each write parts of many sectors. So they put the runs
// side by side in shared memory, and then copy the tile out together. Where two runs overlap, both
// write the same bytes.
#pragma once

#include "args.cuh"
#include "loads.cuh"
#include "runs.cuh"

using Result = Stored<OUT, OUT_LAYOUT == INTERLEAVED>;

constexpr int WARP = 32, WARPS = THREADS / WARP;
constexpr int SECTOR = 32;  // The bytes that memory moves at once.

// In each plane of the result, a run has:
constexpr int PLANES = OUT_LAYOUT == INTERLEAVED ? 1 : CHANNELS;
constexpr int RUN_ELEMENTS = ELEMENTS / PLANES, RUN_BYTES = RUN_ELEMENTS * OUT::SIZE;
constexpr int PIXEL_BYTES = RUN_BYTES / PIXELS;
using RunInPlane = Pack<OUT, RUN_ELEMENTS>;

// Puts one plane of a run `at` bytes into `staged`.
__device__ inline void stage(const Args& args, const RunInPlane& run, char* staged, unsigned at) {
  constexpr int WORDS = RUN_BYTES / 4;
  auto put = [&](int e) { reinterpret_cast<OUT::Bits*>(staged + at)[e] = run.bits(e); };
  if (RUN_BYTES % 4 || args.axes[0].size.value < PIXELS) {
#pragma unroll
    for (int e = 0; e < RUN_ELEMENTS; e++) {
      if (e * OUT::SIZE / PIXEL_BYTES < args.axes[0].size.value) put(e);
    }
  } else if (args.has_aligned_lines) {
    constexpr int EACH = WORDS % 4 == 0 ? 4 : WORDS % 2 == 0 ? 2 : 1;
#pragma unroll
    for (int n = 0; n < WORDS / EACH; n++) {
      Words<EACH> words;
#pragma unroll
      for (int i = 0; i < EACH; i++) words.at[i] = run.words.at[n * EACH + i];
      reinterpret_cast<Words<EACH>*>(staged + at)[n] = words;
    }
  } else {
    // The aligned words within the run, and then the elements at either end that those may miss.
    const unsigned lead = OUT::SIZE < 4 ? -at % 4 : 0;  // Bytes up to the next whole word.
    unsigned* words = reinterpret_cast<unsigned*>(staged + at + lead);
#pragma unroll
    for (int i = 0; i < run.WORDS - 1; i++) {
      words[i] = __funnelshift_r(run.words.at[i], run.words.at[i + 1], 8 * lead);
    }
    if (!lead) words[run.WORDS - 1] = run.words.at[run.WORDS - 1];
#pragma unroll
    for (int e = 0; e < 4 / OUT::SIZE - 1 && e < RUN_ELEMENTS; e++) {
      put(e);
      put(RUN_ELEMENTS - 1 - e);
    }
  }
}

// Copies `count` bytes to `out`. They lie as far into `staged` as `out` is into its sector.
__device__ inline void copy_out(const char* staged, Address out, unsigned count, unsigned lane) {
  const Address sector = out / SECTOR * SECTOR;
  // Places count from the start of that sector.
  const unsigned skew = out % SECTOR, last_sector = (skew + count) / SECTOR * SECTOR;
  const unsigned first = SECTOR + 16 * lane;
#pragma unroll
  for (int n = 0; n < WARP * RUN_BYTES / 16; n += WARP) {
    if (first + 16 * n >= last_sector) continue;
    global<Words<4>>(sector + first)[n] = reinterpret_cast<const Words<4>*>(staged + first)[n];
  }
  // The first and the last sector may be shared with other tiles, and go element by element.
#pragma unroll
  for (int n = 0; n * WARP * OUT::SIZE < 2 * SECTOR; n++) {
    const unsigned byte = (n * WARP + lane) * OUT::SIZE;
    const unsigned at = byte < SECTOR ? byte : last_sector + byte - SECTOR;
    if (at - skew >= count) continue;  // Also before `skew`, where it wraps around.
    *global<OUT::Bits>(sector + at) = *reinterpret_cast<const OUT::Bits*>(staged + at);
  }
}

struct Tile {
  const Args& args;
  int warp, lane, row, first_run;

  // Warps start roughly in order: a group of tiles through all rows, then the next group. So what
  // two rows read of one sample is still in L2 for the second.
  __device__ Tile(const Args& args, int block) : args(args), lane(threadIdx.x % WARP) {
    warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);  // Tells the compiler that all lanes agree.
    const int number = block * WARPS + warp, visit = args.group.divide(number);
    const int tile = args.rows.divide(visit) * args.group.value + args.group.remainder(number);
    row = args.word(args.rows.remainder(visit));
    first_run = tile * WARP;
  }

  __device__ bool is_empty() const { return first_run >= args.row_runs; }

  // Lanes past the row's end do its last run again.
  __device__ Run run() const { return Run(args, min(first_run + lane, args.row_runs - 1)); }

  __device__ void write(const Run& run, const Result& result) const {
    const Address out = address_of(args.out) + unsigned(row) * args.stride_out;
    const int used = min(args.axes[0].size.value, PIXELS);
    if constexpr (LANE_AXIS == 0) write_in_one(out, run.place(args), used, result);
    else write_apart(out, run.place(args), used, result);
  }

  // The runs follow each other in the result.
  __device__ void write_in_one(Address out, int place, int used, const Result& result) const {
    __shared__ Words<4> memory[WARPS][PLANES][(SECTOR + WARP * RUN_BYTES) / 16];
    auto staged = [&](int plane) { return reinterpret_cast<char*>(memory[warp][plane]); };
    const int start = __shfl_sync(~0u, place, 0), stop = __shfl_sync(~0u, place, WARP - 1) + used;
    out += Address(unsigned(start)) * PIXEL_BYTES;
#pragma unroll
    for (int plane = 0; plane < PLANES; plane++) {
      auto in_plane = [&](int e) { return plane * RUN_ELEMENTS + e; };
      const unsigned at = (out + plane * args.plane_bytes) % SECTOR + (place - start) * PIXEL_BYTES;
      stage(args, result.pack.permuted<RUN_ELEMENTS>(in_plane), staged(plane), at);
    }
    __syncwarp();
#pragma unroll
    for (int plane = 0; plane < PLANES; plane++) {
      copy_out(staged(plane), out + plane * args.plane_bytes, (stop - start) * PIXEL_BYTES, lane);
    }
  }

  // The runs are neighbours in the input, and each is on another line of the result.
  __device__ void write_apart(Address out, int place, int used, const Result& result) const {
    __shared__ OUT::Bits staged[WARPS][WARP][PIXELS + 1];  // The spare one spreads the banks.
    __shared__ unsigned places[WARPS][WARP];
    places[warp][lane] = place;
#pragma unroll
    for (int p = 0; p < PIXELS; p++) staged[warp][lane][p] = result.pack.bits(p);
    __syncwarp();
    const int p = lane % PIXELS;
#pragma unroll
    for (int n = 0; n < WARP; n += WARP / PIXELS) {
      const int run = n + lane / PIXELS;
      if (p < used) global<OUT::Bits>(out)[places[warp][run] + p] = staged[warp][run][p];
    }
  }
};
