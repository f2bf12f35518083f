// The kernels' argument. fastmix/backends/cuda/structs.py reads its layout from this file, so keep
// to plain declarations: a type, then names, each with its array size.
#pragma once

constexpr int MAX_CUTS = 3;
constexpr int MAX_AXES = 12;      // Of a sample, once neighbours that can be are merged.
constexpr int MAX_CHANNELS = 16;  // That one thread of gather.cu takes.

// The entries of the targets that one thread makes. Those from ids wait for no loads.
constexpr int ID_ENTRIES = 16;
constexpr int ROW_ENTRIES = 4;

// Division of 0 <= n < 2^31 by a constant, as a multiplication and a shift.
struct Divisor {
  int value;
  unsigned magic, shift;

  __device__ int divide(int n) const { return (__umulhi(n, magic) + n) >> shift; }
  __device__ int remainder(int n) const { return n - divide(n) * value; }
};

// Labels, or an index: numbers whose type is not compiled in.
struct Numbers {
  const char* data;
  long long type;  // A NumberType.
};

// What the kernel leaves in host memory when it meets a bad label or index.
struct alignas(16) Fault {
  int position, classes;  // The position counts from 1; classes is 0 for a dense row,
                          // and minus the number of rows for an index.
  double value;
};

// A part of the table; see fastmix/backends/cuda/table.py.
struct Section {
  int at, stride;  // In words. The stride is 0 if one row serves all samples.

  __device__ int row(int n) const { return at + n * stride; }
};

// What both kernels are told.
struct Call {
  // These change with every call.
  char* out;
  const char *a, *b;          // The batch, and the batch that partners come from.
  const int* uploaded_table;  // If it does not fit in `inline_table`; then INLINE_WORDS is 0.
  const char* mask;
  Numbers device_index;  // Null if the index is in the table, or if there is none.
  char* targets;
  float* lam_out;
  Numbers labels[2];

  long long stride_out, stride_in;  // From sample to sample, in bytes.
  Fault* fault;
  int source_rows;  // That the index picks from; 0 without one.

  // The table. It starts with the order of the rows.
  Section order, starts, partner, lam, label_lam, box, shift, views, index, ids, other_ids;

  // The targets, which the grid's first blocks make.
  int mode, width, classes;
  int has_ids;       // Which become one-hot rows.
  int picks_labels;  // With the index. Else the host has picked them.
  float keep, floor;
  double ignore;  // NaN if no id is ignored.
  int target_blocks, target_visits, target_lanes_log2;
  Divisor target_chunks;
};

// An axis of the result's sample, as it lies in memory.
struct Axis {
  Divisor stride, size;

  __device__ int coordinate(int element) const { return size.remainder(stride.divide(element)); }
};

// What mix.cu is told besides.
struct Walk {
  const float* constants;   // Scale and bias of each channel.
  int size;                 // Elements in a sample; pixels for `ToPlanes`.
  int packs, margin;        // See `mix_inputs`.
  int ndim;                 // The axes below map a result element to its input offset.
  Divisor sizes[MAX_AXES];  // Fastest first.
  int strides[MAX_AXES];    // Of the input, in bytes.
  Axis channel;
  int cuts;
  Axis cut[MAX_CUTS];       // Fastest first.
  int cut_place[MAX_CUTS];  // Where each one's start and stop are in a box.
  Divisor line;             // Elements in one pass along the fastest cut axis.
  int lanes_log2, parts;
  Divisor group, part_blocks, planes;
  int blocks_per_plane;
};

// An axis of a sample's view; see fastmix/backends/axes.py.
struct ViewAxis {
  Divisor size;
  Divisor period;  // Of reflected padding.
  int source_size, stride, mirror, noise_stride, mask_stride;
};

struct Channel {
  float scale, bias, erased;
  long long fill;  // The padding's bits.
};

// What gather.cu is told besides.
struct Gather {
  const float* noise;
  const Channel* channels;  // If they lie along one of `axes`.
  Channel own_channels[MAX_CHANNELS];
  long long safe_start, safe_bytes;  // A run that starts there in the input may be loaded wide.
  long long mask_row_bytes;             // From row to row, in bytes.
  long long plane_bytes;             // From channel to channel, in a result that has planes.
  ViewAxis axes[MAX_AXES];           // Fastest first, so the first is x, along a line.
  ViewAxis channel;                  // That of a thread's own channels.
  Divisor line_runs;
  int row_runs, last_run_start;
  int has_aligned_lines;  // In the result; see `stage`.
  Divisor rows, group;
};

// GEOMETRY is `Walk` or `Gather`.
struct Args : Call, GEOMETRY {
  int inline_table[INLINE_WORDS ? INLINE_WORDS : 2];

  __device__ int word(int at) const { return INLINE_WORDS ? inline_table[at] : uploaded_table[at]; }
  __device__ float weight(int at) const { return __int_as_float(word(at)); }
};
