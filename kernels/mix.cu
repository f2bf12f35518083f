// out[i] = convert(w * a[i] + (1 - w) * b[partner[i]]), and the targets, in one launch.
//
// The work is bound by memory, so each byte is read once and written once. A thread owns one
// column, up to 16 bytes at the same place in every sample, and follows a part of the walk (see
// fastmix/backends/walk.py): the partner of one row stays in registers as the own sample of the
// next. Its place in the input and among the boxes, and its channels, are worked out once.
//
// The macros are those of `Variant` in fastmix/backends/cuda/walk_kernel.py. Compile with
// --fmad=false, which keeps every result equal to the reference backend's.

#define GEOMETRY Walk
constexpr int SOURCES = 2;
constexpr bool PICKS = false;  // There is no index.

#include "args.cuh"
#include "boxes.cuh"
#include "packs.cuh"
#include "readers.cuh"
#include "targets.cuh"

// A visit holds ~i where a chain starts at sample i.
__device__ inline int sample_of(int visit) { return visit < 0 ? ~visit : visit; }

// What one visit of the walk does to a column.
struct Row {
  static constexpr unsigned WRITES = 1u << 31, BLENDS = 1u << 30;
  static constexpr unsigned USES_OWN = 1u << 29, USES_PARTNER = 1u << 28;
  unsigned sample;
  float w;
  unsigned flags;  // Those above, and a low bit for each element that the partner replaces.
};

template <int V, class Reader>
struct Column {
  using Wide = typename IN::Wide;
  using Read = typename Reader::Read;
  const Args& args;
  const int element;
  const Reader reader;
  const Place<V> place;
  float scale[Reader::SCALES], bias[Reader::SCALES];

  __device__ Column(const Args& args, int element)
      : args(args), element(element), reader(args, element), place(args, element) {
    if constexpr (NORMALIZE) {
#pragma unroll
      for (int s = 0; s < Reader::SCALES; s++) {
        const float* constants = args.constants + 2 * Reader::channel(args, element, s);
        scale[s] = constants[0], bias[s] = constants[1];
      }
    }
  }

  // A weight of 1 or 0 copies, and whatever a row does not use is not read.
  __device__ Row row(unsigned sample) const {
    constexpr unsigned ALL = (1u << V) - 1;
    const float w = args.weight(args.lam.row(sample));
    unsigned taken;
    if (!CUTS || !place.in_box(args, sample, taken)) {
      if (w != 1 && w != 0) {
        return {sample, w, Row::WRITES | Row::BLENDS | Row::USES_OWN | Row::USES_PARTNER};
      }
      taken = w == 0 ? ALL : 0;
    }
    if (INPLACE && !taken) return {sample, w, 0};
    const unsigned own = INPLACE || taken != ALL ? Row::USES_OWN : 0;
    return {sample, w, taken | Row::WRITES | own | (taken ? Row::USES_PARTNER : 0)};
  }

  __device__ char* target(const Row& row, int pack) const {
    return args.out + (long long)(pack * args.size + element) * OUT::SIZE + row.sample * args.stride_out;
  }

  // `m(e)` is the mixed value of the e-th element read.
  template <class Value>
  __device__ void convert(const Row& row, Value m) const {
#pragma unroll
    for (int pack = 0; pack < Reader::PACKS; pack++) {
      Pack<OUT, V>::of([&](int e) -> Wide {
        const int n = pack * V + e, s = Reader::scale(n);
        return NORMALIZE ? m(Reader::source(n)) * scale[s] + bias[s] : m(n);
      }).store(target(row, pack));
    }
  }

  __device__ void write(const Row& row, const Read& own, const Read& partner) const {
    if (row.flags & Row::BLENDS) {
      const Wide w = row.w, v = 1 - row.w;
      return convert(row, [&](int e) { return w * own.get(e) + v * partner.get(e); });
    }
    const Read whole = row.flags & 1 ? partner : own;
    const Read pasted = CUTS ? own.splice(partner, Read::ones(Reader::spread(row.flags))) : whole;
    if constexpr (NORMALIZE) {
      convert(row, [&](int e) { return pasted.get(e); });
    } else {
      pasted.store(target(row, 0));
    }
  }

  // Steps `begin` to `end`, both included.
  __device__ void walk(int begin, int end) const {
    const bool alike = !(args.lam.stride | args.box.stride);  // One draw for the whole batch.
    const Row usual = row(0);
    if (alike && !usual.flags) return;
    Read own = {}, head = {};
    int head_visit = -1;  // In place, the first sample is overwritten before its last use.
    int visit = args.word(begin);
    Row rows[AHEAD + 1];
    rows[AHEAD] = {};
    for (int k = begin; k <= end; k += AHEAD) {
      typename Reader::Fetched fetched[AHEAD] = {};
      bool is_head[AHEAD];
      rows[0] = rows[AHEAD];
#pragma unroll
      for (int u = 0; u < AHEAD; u++) {
        const int next = args.word(min(k + u + 1, end));
        const unsigned sample = sample_of(visit);
        rows[u + 1] = alike ? Row{sample, usual.w, usual.flags} : row(sample);
        if (next < 0 || k + u >= end) rows[u + 1].flags = 0;
        is_head[u] = INPLACE && head_visit >= 0 && visit == head_visit;
        if (INPLACE && u == 0 && k == begin && rows[1].flags && args.a == args.b) head_visit = sample;
        if (!is_head[u] && (rows[u].flags & Row::USES_PARTNER || rows[u + 1].flags & Row::USES_OWN)) {
          // A chain's start is an own sample. With a second batch, all later visits are partners.
          fetched[u] = reader.fetch((visit < 0 ? args.a : args.b) + sample * args.stride_in);
        }
        visit = next;
      }
#pragma unroll
      for (int u = 0; u < AHEAD; u++) {
        const Read partner = is_head[u] ? head : reader.settle(fetched[u]);
        if (INPLACE && u == 0 && k == begin) head = partner;
        if (rows[u].flags & Row::WRITES) write(rows[u], own, partner);
        own = partner;
      }
    }
  }
};

constexpr int V = 16 / (IN::SIZE > OUT::SIZE ? IN::SIZE : OUT::SIZE);

// Columns 0 to `packs` are packs, aligned in the result. Each later column is one of the single
// elements that are left before and after them.
__device__ inline void mix_inputs(const Args& args, int block) {
  // Blocks run roughly in order: a group of columns through all parts of the walk, then the next
  // group. What two parts both read is then still in L2. So is what the `planes` of the result
  // all read when the layout changes, as blocks take them in turn.
  const int in_groups = args.group.divide(block), group = args.part_blocks.divide(in_groups);
  const int turn = block - (in_groups - group) * args.group.value;
  const int in_plane = args.planes.divide(turn), plane = turn - in_plane * args.planes.value;
  const int column = ((plane * args.blocks_per_plane + in_plane) << args.lanes_log2) +
                     (threadIdx.x & ((1 << args.lanes_log2) - 1));
  const int part = (in_groups - group * args.part_blocks.value) * (THREADS >> args.lanes_log2) +
                   (threadIdx.x >> args.lanes_log2);
  if (part >= args.parts || in_plane >= args.blocks_per_plane) return;
  const int begin = args.word(args.starts.at + part), end = args.word(args.starts.at + part + 1);

  // The launch sees to it that all samples that one part writes are aligned alike.
  const char* out = args.out + sample_of(args.word(begin)) * args.stride_out;
  const int lead = args.margin + (0 - reinterpret_cast<unsigned long long>(out) / OUT::SIZE) % V;
  if (column < args.packs) {
    Column<V, READER<IN, V>>(args, lead + column * V).walk(begin, end);
  } else if (const int single = column - args.packs; single < args.size - args.packs * V) {
    const int element = single < lead ? single : single + args.packs * V;
    Column<1, Gathered<IN, 1>>(args, element).walk(begin, end);
  }
}

// Blocks of 128 threads on a multiprocessor at once, which sets the registers that each may use.
// Left to itself, the compiler spills some to fit one block more; with no limit, it takes too many.
constexpr int RESIDENT = AHEAD > 4 || IN::SIZE == 8
                             ? 4
                             : READER<IN, V>::RESIDENT - CUTS - (INLINE_WORDS == 0);

extern "C" __global__ void __launch_bounds__(THREADS, (RESIDENT * 128 + THREADS - 1) / THREADS)
    mix(const __grid_constant__ Args args) {
  if (int(blockIdx.x) < args.target_blocks) {
    const Entries entries(args, blockIdx.x);
    const int visit = entries.visit;  // It has a row unless the next one starts a chain.
    if (visit >= args.target_visits || args.word(visit + 1) < 0) return;
    mix_targets({args, sample_of(args.word(visit)), visit + 1}, entries);
  } else {
    mix_inputs(args, blockIdx.x - args.target_blocks);
  }
}
