// A row's sources: who they are, and what they weigh.
#pragma once

#include "args.cuh"
#include "numbers.cuh"

enum NumberType { BOOL, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64, IN_TABLE };

template <class T>
__device__ T stored(const Numbers& numbers, long long at) {
  return reinterpret_cast<const T*>(numbers.data)[at];
}

template <class As>
__device__ As read_integer(const Numbers& numbers, long long at) {
  if (numbers.type == I64) return stored<long long>(numbers, at);
  switch (numbers.type) {
    case BOOL: return stored<unsigned char>(numbers, at) != 0;
    case U8: return stored<unsigned char>(numbers, at);
    case I8: return stored<signed char>(numbers, at);
    case U16: return stored<unsigned short>(numbers, at);
    case I16: return stored<short>(numbers, at);
    case U32: return stored<unsigned>(numbers, at);
    case I32: return stored<int>(numbers, at);
  }
  return stored<unsigned long long>(numbers, at);
}

template <class As>
__device__ As read_number(const Numbers& numbers, long long at) {
  if (numbers.type == F32) return stored<float>(numbers, at);
  if (numbers.type < F16) return read_integer<As>(numbers, at);
  if (numbers.type == F64) return stored<double>(numbers, at);
  const unsigned bits = stored<unsigned short>(numbers, at);
  return numbers.type == F16 ? float16::get(&bits, 0) : bfloat16::get(&bits, 0);
}

// The row of the whole arrays that a sample is; -1, with a report, if its index is bad.
__device__ inline int picked(const Args& args, int sample) {
  if (!args.device_index.data) return args.word(args.index.at + sample);
  const long long row = read_integer<long long>(args.device_index, sample);
  if (row >= 0 && row < args.source_rows) return int(row);
  *args.fault = {sample + 1, -args.source_rows, read_integer<double>(args.device_index, sample)};
  return -1;
}

// Source 0 is the row's own sample, and the others are its partners.
struct Sources {
  const Args& args;
  const int row;
  const int partners_at;  // In the table.

  __device__ int sample(int k) const { return k ? args.word(partners_at + k - 1) : row; }

  // `section` is lam or label_lam. For a pair it holds the own sample's weight only.
  __device__ float weight(const Section& section, int k) const {
    if (SOURCES > 2) return args.weight(section.row(row) + k);
    const float own = args.weight(section.row(row));
    return k ? 1 - own : own;
  }
};
