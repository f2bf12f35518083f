// The targets, for both kernels. One-hot rows are made here, from ids, and never read from memory.
#pragma once

#include "args.cuh"
#include "sources.cuh"

enum Mode { BLEND, UNION, NEAREST, PICK_NEAREST, PICK_PAIR };
constexpr unsigned NOT_A_NUMBER = 0x7FC00000;

// A thread's entries of the targets: ID_ENTRIES if there are ids, and else ROW_ENTRIES. A group of
// lanes takes a chunk of the row that one visit of the order has.
struct Entries {
  int visit, first, lanes;

  __device__ Entries(const Args& args, int block) : lanes(1 << args.target_lanes_log2) {
    const int group = threadIdx.x >> args.target_lanes_log2, lane = threadIdx.x & (lanes - 1);
    const int chunk_entries = lanes * (args.has_ids ? ID_ENTRIES : ROW_ENTRIES);
    visit = args.target_chunks.divide(block) * (THREADS >> args.target_lanes_log2) + group;
    first = args.target_chunks.remainder(block) * chunk_entries + lane;
  }
  __device__ int column(int e) const { return first + e * lanes; }
};

// Leaves a note for a later call, which raises. One store, so that the fields belong together.
__device__ inline float report(const Args& args, int sample, double value) {
  *args.fault = {sample + 1, args.has_ids ? args.classes : 0, value};
  return __int_as_float(NOT_A_NUMBER);
}

// One source's label. `row` is where that is in the labels' array.
struct Label {
  const Args& args;
  const bool is_partner;
  const int sample, row;

  // Its one-hot row, smoothed. NaN, and false, if the id is bad.
  __device__ bool from_id(const Entries& entries, float* values) const {
    const Numbers& labels = args.labels[is_partner];
    const bool is_in_table = labels.type == IN_TABLE;
    const int at = (is_partner ? args.other_ids : args.ids).at + sample;
    const double id = is_in_table ? args.word(at) : read_number<double>(labels, row);
    // The host has checked the ids in the table, and put -1 for one that is ignored.
    const bool is_ignored = is_in_table ? id < 0 : id == args.ignore;
    const bool is_class = !is_ignored && id >= 0 && id < args.classes && id == int(id);
    const float off = is_class ? args.floor : is_ignored ? 0 : report(args, sample, id);
    const int distance = is_class ? int(id) - entries.first : -1;
    const int on_entry = distance & (entries.lanes - 1) ? -1 : distance >> args.target_lanes_log2;
#pragma unroll
    for (int e = 0; e < ID_ENTRIES; e++) values[e] = e == on_entry ? args.keep + args.floor : off;
    return is_class || is_ignored;
  }

  // Its dense row, smoothed. A bad entry is NaN.
  __device__ void from_row(const Entries& entries, float* values) const {
    const Numbers& labels = args.labels[is_partner];
#pragma unroll
    for (int e = 0; e < ROW_ENTRIES; e++) {
      const int column = min(entries.column(e), args.width - 1);
      values[e] = read_number<float>(labels, (long long)row * args.width + column);
    }
    const bool must_be_binary = args.classes && labels.type < F16;
#pragma unroll
    for (int e = 0; e < ROW_ENTRIES; e++) {
      const bool is_bad = must_be_binary && values[e] != 0 && values[e] != 1;
      values[e] = is_bad ? report(args, sample, values[e]) : values[e] * args.keep + args.floor;
    }
  }
};

// A bad index makes the row NaN, and so does a bad id of its own, whatever their weight.
template <bool FROM_IDS>
__device__ void combine_labels(const Sources& sources, const Entries& entries) {
  constexpr int COUNT = FROM_IDS ? ID_ENTRIES : ROW_ENTRIES;
  const Args& args = sources.args;
  float targets[COUNT], values[COUNT], most = 0;
  bool failed = false;
#pragma unroll
  for (int e = 0; e < COUNT; e++) targets[e] = -0.f;  // Adding it changes nothing.

#pragma unroll 1
  for (int k = 0; k < SOURCES; k++) {
    const int sample = sources.sample(k);
    const int row = PICKS && args.picks_labels ? picked(args, sample) : sample;
    const Label label = {args, k > 0, sample, max(row, 0)};
    failed |= row < 0;
    if constexpr (FROM_IDS) failed |= !label.from_id(entries, values) && k == 0;
    else label.from_row(entries, values);

    const float w = sources.weight(args.label_lam, k);
    if (w == 0) continue;
    if (args.mode == BLEND) {
#pragma unroll
      for (int e = 0; e < COUNT; e++) targets[e] += w * values[e];
    } else {
#pragma unroll
      for (int e = 0; e < COUNT; e++) {
        const bool is_greater = targets[e] > values[e] || targets[e] != targets[e];
        const bool stays = args.mode == NEAREST ? w <= most : most > 0 && is_greater;
        if (!stays) targets[e] = values[e];
      }
    }
    most = max(most, w);
  }

  float* out = reinterpret_cast<float*>(args.targets) + (long long)sources.row * args.width;
#pragma unroll
  for (int e = 0; e < COUNT; e++) {
    if (entries.column(e) >= args.width) break;
    out[entries.column(e)] = failed ? __int_as_float(NOT_A_NUMBER) : targets[e];
  }
}

// The partner's label or the heaviest source's, as it is. Entries are bytes, and there is no index.
__device__ inline void copy_label(const Sources& sources, const Entries& entries) {
  const Args& args = sources.args;
  auto weight = [&](int k) { return sources.weight(args.label_lam, k); };
  int chosen = args.mode == PICK_PAIR ? 1 : 0;
#pragma unroll 1
  for (int k = 1; k < SOURCES; k++) {
    if (weight(k) > weight(chosen)) chosen = k;
  }
  const char* from = args.labels[chosen > 0].data + (long long)sources.sample(chosen) * args.width;
  char* to = args.targets + (long long)sources.row * args.width;
#pragma unroll 1
  for (int e = 0; e < ROW_ENTRIES && entries.column(e) < args.width; e++) {
    to[entries.column(e)] = from[entries.column(e)];
  }
  if (args.mode == PICK_PAIR && entries.first == 0) args.lam_out[sources.row] = weight(0);
}

__device__ inline void mix_targets(const Sources& sources, const Entries& entries) {
  const Args& args = sources.args;
  if (args.mode >= PICK_NEAREST) return copy_label(sources, entries);
  if (entries.first >= args.width) return;
  if (args.has_ids) combine_labels<true>(sources, entries);
  else combine_labels<false>(sources, entries);
}
