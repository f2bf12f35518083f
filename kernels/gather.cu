// out[i] = convert(w * view(i) + (1 - w) * view(partner[i])), and the targets, in one launch, where
// view(j) = erase(normalise(mirror(crop(x[index[j]])))).
//
// Each sample has its own crop, so no two line up in memory, and elements are loaded one by one.
// Neighbouring threads take neighbouring packs of a line, so L1 turns those loads into whole
// sectors, and the stores are up to 16 bytes wide. A thread takes the same pack of several lines,
// and works out once where its elements lie along x in both samples.
//
// Compile with --fmad=false, which keeps every result equal to the reference backend's.

#ifndef IN  // The launch sets all of these.
#define IN uint8
#define OUT bfloat16
#define NORMALIZE 1
#define ERASE 1  // 1: each sample, before the mix. 2: each row, after it.
#define CUTS 1
#define INLINE_WORDS 3968
#define THREADS 128
#endif

#include "args.cuh"
#include "numbers.cuh"
#include "targets.cuh"
#include "views.cuh"

struct GatherArgs {
  Gather gather;
  Args args;
};

constexpr int WIDEST = IN::SIZE > OUT::SIZE ? IN::SIZE : OUT::SIZE;
constexpr int V = WIDEST == 1 ? 8 : 16 / WIDEST;
using Wide = IN::Wide;

// A thread's V neighbouring elements of a line, in one plane of one row.
struct Strip {
  const Gather& gather;
  const Args& args;
  const int first, count;  // In the line.
  int channel = 0, noise_place = 0;  // The plane's part of both.
  float scale[V], shift[V];

  __device__ Strip(const Gather& gather, const Args& args, int first)
      : gather(gather), args(args), first(first),
        count(min(gather.x.size.value * gather.inner.size.value - first, V)) {}

  // The last pack of a line repeats its last element.
  __device__ int x(int e) const { return gather.inner.size.divide(first + min(e, count - 1)); }
  __device__ int inner(int e) const {
    return first + min(e, count - 1) - x(e) * gather.inner.size.value;
  }
  __device__ int channel_of(int e) const {
    return channel + x(e) * gather.x.channel_step + inner(e) * gather.inner.channel_step;
  }

  __device__ void load_constants() {
#pragma unroll
    for (int e = 0; e < V; e++) {
      const float* constants = args.constants + 2 * channel_of(e) * gather.scale_step;
      scale[e] = constants[0], shift[e] = constants[1];
    }
  }
  __device__ Wide normalized(Wide value, int e) const {
    return NORMALIZE ? value * scale[e] + shift[e] : value;
  }

  // Overwrites the values whose bit is set in `mask`.
  __device__ void erase(Wide* values, unsigned mask, unsigned key, int y) const {
    if (!mask) return;
#pragma unroll
    for (int e = 0; e < V; e++) {
      if (!(mask >> e & 1)) continue;
      const int place = noise_place + y * gather.y.noise_step + x(e) * gather.x.noise_step +
                        inner(e) * gather.inner.noise_step;
      values[e] = gather.erased[gather.is_noise ? noise_index(key + place)
                                                : channel_of(e) * gather.erased_step];
    }
  }
};

// A box, as a strip sees it: a bit for each element that is inside along x, and the range of y.
struct Region {
  unsigned along_x;
  Range along_y;

  __device__ unsigned at(int y) const { return along_y.holds(y) ? along_x : 0; }
};

// `box` is the place of its ranges in the table.
__device__ inline Region region(const Strip& strip, int box, bool in_plane) {
  const Range x = range_of(strip.args, box, strip.gather.x);
  Region found = {0, range_of(strip.args, box, strip.gather.y)};
#pragma unroll
  for (int e = 0; e < V; e++) found.along_x |= unsigned(in_plane && x.holds(strip.x(e))) << e;
  return found;
}

// One sample's view, as a strip reads it.
struct Source {
  const Gather& gather;
  const Args& args;
  const int view;  // The place of its row of `Views.table` in the table.
  const char* plane;
  bool in_sample = true, in_erased = true;  // Whether the plane is.
  Mapping along_y;
  int offsets[V];
  unsigned present = 0;  // A bit for each element that is no padding along x.
  Region erased;

  __device__ Source(const Gather& gather, const Args& args, const char* batch, int sample, int row)
      : gather(gather), args(args), view(gather.views_at + sample * gather.view_words),
        plane(batch + row * args.stride_in), along_y(mapping(gather, args, view, gather.y)) {}

  __device__ int erased_box() const { return view + gather.key_word + 1; }
  __device__ unsigned key() const { return args.word(view + gather.key_word); }

  __device__ void enter(const ViewAxis& axis, int coordinate) {
    const int position = mapping(gather, args, view, axis).position(gather, axis, coordinate);
    in_sample &= position >= 0;
    plane += max(position, 0) * axis.stride;
    if (ERASE) in_erased &= range_of(args, erased_box(), axis).holds(coordinate);
  }

  __device__ void place(const Strip& strip) {
    const Mapping along_x = mapping(gather, args, view, gather.x);
#pragma unroll
    for (int e = 0; e < V; e++) {
      const int position = along_x.position(gather, gather.x, strip.x(e));
      present |= unsigned(in_sample && position >= 0) << e;
      offsets[e] = max(position, 0) * gather.x.stride + strip.inner(e) * gather.inner.stride;
    }
    if (ERASE) erased = region(strip, erased_box(), in_erased);
  }

  // Padding's address is clamped into the sample, so the loads need no test and go out together.
  __device__ void load(int y, IN::Bits* bits) const {
    const int position = along_y.position(gather, gather.y, y);
    const char* line = plane + max(position, 0) * gather.y.stride;
#pragma unroll
    for (int e = 0; e < V; e++) bits[e] = *reinterpret_cast<const IN::Bits*>(line + offsets[e]);
  }

  __device__ void pad(const Strip& strip, int y, IN::Bits* bits) const {
    const unsigned real = along_y.position(gather, gather.y, y) < 0 ? 0 : present;
    if (real == (1u << V) - 1) return;
#pragma unroll
    for (int e = 0; e < V; e++) {
      if (!(real >> e & 1)) bits[e] = gather.fill[strip.channel_of(e) * gather.fill_step];
    }
  }
};

__device__ inline Wide widened(IN::Bits bits) {
  Pack<IN, 1> pack = {};
  pack.put_bits(0, bits);
  return pack.get(0);
}

// One line's pack. `w` blends, unless it is 1; then `taken` has a bit for each pasted element.
__device__ inline Pack<OUT, V> mixed(
    const Strip& strip, const Source& own, const Source& partner, int y, float w, unsigned taken) {
  const bool blends = w != 1, uses_own = blends || taken != (1u << V) - 1;
  IN::Bits own_bits[V] = {}, partner_bits[V] = {};
  if (uses_own) own.load(y, own_bits);
  if (blends || taken) partner.load(y, partner_bits);
  if (uses_own) own.pad(strip, y, own_bits);
  if (blends || taken) partner.pad(strip, y, partner_bits);

  if constexpr (!NORMALIZE && !ERASE) {
    if (!blends) {  // Bit for bit, as a mask needs it.
      Pack<OUT, V> pack = {};
#pragma unroll
      for (int e = 0; e < V; e++) pack.put_bits(e, taken >> e & 1 ? partner_bits[e] : own_bits[e]);
      return pack;
    }
  }
  Wide a[V], b[V];
#pragma unroll
  for (int e = 0; e < V; e++) {
    a[e] = widened(own_bits[e]), b[e] = widened(partner_bits[e]);
    if (ERASE == 1) a[e] = strip.normalized(a[e], e), b[e] = strip.normalized(b[e], e);
  }
  if (ERASE == 1) {
    strip.erase(a, own.erased.at(y), own.key(), y);
    strip.erase(b, partner.erased.at(y), partner.key(), y);
  }
  const Wide own_weight = w, partner_weight = 1 - w;
#pragma unroll
  for (int e = 0; e < V; e++) {
    a[e] = blends ? own_weight * a[e] + partner_weight * b[e] : taken >> e & 1 ? b[e] : a[e];
    if (ERASE != 1) a[e] = strip.normalized(a[e], e);
  }
  if (ERASE == 2) strip.erase(a, own.erased.at(y), own.key(), y);
  return Pack<OUT, V>::of([&](int e) { return a[e]; });
}

__device__ inline void store(const Strip& strip, const Pack<OUT, V>& pack, char* address) {
  if (strip.gather.whole_packs) return pack.store(address);
#pragma unroll
  for (int e = 0; e < V; e++) {
    if (e < strip.count) reinterpret_cast<OUT::Bits*>(address)[e] = pack.bits(e);
  }
}

// A group of lanes takes a part of one row.
__device__ inline void mix_views(const Gather& gather, const Args& args, int block) {
  const int group = gather.row_blocks.divide(block);
  const int k = group * (THREADS >> args.lanes_log2) + (threadIdx.x >> args.lanes_log2);
  const int thread = ((block - group * gather.row_blocks.value) << args.lanes_log2) +
                     (threadIdx.x & ((1 << args.lanes_log2) - 1));
  if (k >= args.rows || thread >= gather.row_threads || args.word(k + 1) < 0) return;
  const int i = sample_of(args.word(k)), j = args.word(k + 1);
  const int lines = gather.line_packs.divide(thread), plane = gather.y_step.divide(lines);

  // A bad index has been reported, and has made the targets NaN. Row 0 stands in for it.
  const Picker pick = {gather, args, gather.source_rows > 0};
  Source own(gather, args, args.a, i, max(pick(i), 0));
  Source partner(gather, args, args.b, j, max(pick(j), 0));
  Strip strip(gather, args, (thread - lines * gather.line_packs.value) * V);
  const int box = args.box_at + i * args.box_step;
  bool in_box = true;
#pragma unroll 1
  for (int axis = 0, rest = plane; axis < gather.outers; axis++) {
    const ViewAxis& outer = gather.outer[axis];
    const int turns = outer.size.divide(rest), coordinate = rest - turns * outer.size.value;
    own.enter(outer, coordinate), partner.enter(outer, coordinate);
    strip.channel += coordinate * outer.channel_step;
    strip.noise_place += coordinate * outer.noise_step;
    if (CUTS) in_box &= range_of(args, box, outer).holds(coordinate);
    rest = turns;
  }
  own.place(strip), partner.place(strip);
  if (NORMALIZE) strip.load_constants();

  // A weight of 0 pastes the whole partner, so that nothing of the own sample comes through.
  float w = args.lam(i);
  Region pasted = {w == 0 ? (1u << V) - 1 : 0, {0, gather.y.size.value}};
  if (CUTS && has_box(args, box)) pasted = region(strip, box, in_box), w = 1;
  if (w == 0) w = 1;

  const long long line_bytes = (long long)gather.x.size.value * gather.inner.size.value * OUT::SIZE;
  char* out = args.out + i * args.stride_out + plane * line_bytes * gather.y.size.value +
              (long long)strip.first * OUT::SIZE;
#pragma unroll 1
  for (int y = lines - plane * gather.y_step.value; y < gather.y.size.value; y += gather.y_step.value) {
    store(strip, mixed(strip, own, partner, y, w, pasted.at(y)), out + y * line_bytes);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 3)
    gather(const __grid_constant__ GatherArgs given) {
  if (int(blockIdx.x) < given.args.target_blocks) {
    const Picker pick = {given.gather, given.args, given.gather.picks_labels != 0};
    mix_targets(given.args, blockIdx.x, pick);
  } else {
    mix_views(given.gather, given.args, blockIdx.x - given.args.target_blocks);
  }
}
