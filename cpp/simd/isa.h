#pragma once

#include <cstddef>
#include <cstdint>

namespace ragproof {

// Numbered as in ts/graph/activations.ts.
enum class Activation { kNone = 0, kGelu = 1, kGeluTanh = 2, kQuickGelu = 3, kSilu = 4 };

// An int8 product walks its inputs in chunks of this many, and each chunk in groups of four.
constexpr size_t kChunk = 64;

// Pillow's fixed-point resampling weights have this many fraction bits.
constexpr int kWeightBits = 22;

// Where a product goes: c = (product + bias) * scale + residual, for one panel of columns.
struct PanelOutput {
  size_t rows, columns;
  float* c;  // [rows, columns], `stride` floats a row
  size_t stride;
  const float* bias;             // [columns], or null
  const float* residual;         // laid out as c, or null
  const float* scale = nullptr;  // [columns], or null
};

struct FloatPanel {
  const float* a;  // a[row * row_step + k * depth_step]
  size_t row_step, depth_step, depth;
  const float* b;         // [depth, panel_columns]
  size_t prefetch_bytes;  // how much of what follows b to bring into the cache meanwhile
};

struct Int8Panel {
  const uint8_t* a;         // [tiles, chunks, tile_rows, kChunk], as code + 128
  const float* row_scales;  // [rows]
  size_t chunks;
  // [chunks, 16 groups, panel_columns, 4] codes. Four bytes a column that cancel the 128 come first: once, or, with
  // narrow sums, before each chunk.
  const uint8_t* b;
  const float* column_scales;  // [panel_columns]
  size_t prefetch_bytes;
};

// Rows or columns of a matrix as 16-bit words, each line with a scale of its own. Two neighbours in a line make a pair.
struct WordLines {
  uint32_t* pairs;  // Rows: [rows, stride]. Columns: [pairs, stride].
  size_t stride;    // with room for whole vectors
  float* scales;    // [lines], likewise
};

struct WordPanel {
  const uint32_t* a;  // a[row * row_step + pair * depth_step]
  size_t row_step, depth_step, pairs;
  const float* row_scales;  // [rows]
  const uint32_t* b;        // [pairs, panel_columns], `b_step` apart
  size_t b_step;
  const float* column_scales;  // [panel_columns]
  size_t prefetch_bytes;
};

struct RowRange {
  float largest;     // the largest magnitude
  float lane_power;  // the largest sum of squares among the 32 values of a chunk that meet in one 16-bit sum
};

// The single-threaded inner loops, compiled once for each instruction set. The files in kernels/ tile and thread them.
struct Isa {
  const char* name;
  size_t tile_rows, panel_columns;
  // Without VNNI, int8 products are summed in 16 bits over a chunk. kernels/quantize.h keeps those sums in range.
  bool narrow_sums;

  // Returns the sum of |gradient|.
  float (*sign_step)(const uint8_t* original, const float* gradient, size_t n, int step, int epsilon, uint8_t* current);
  float (*absolute_sum)(const float* x, size_t n);
  // y = keep * y + scale * x
  void (*blend)(float keep, float scale, const float* x, size_t n, float* y);
  // out[i] = the sum over taps of weights[tap] * rows[tap * stride + i]
  void (*mix_levels)(const uint8_t* rows, size_t stride, const int32_t* weights, size_t taps, size_t n, uint8_t* out);
  void (*mix_floats)(const float* rows, size_t stride, const float* weights, size_t taps, size_t n, float* out);
  void (*transpose_levels)(const uint8_t* in, size_t in_stride, size_t rows, size_t columns, uint8_t* out,
                           size_t out_stride);
  void (*transpose_floats)(const float* in, size_t in_stride, size_t rows, size_t columns, float* out,
                           size_t out_stride);

  float (*dot)(const float* a, const float* b, size_t n);
  // n is a multiple of kChunk, and no code is -128.
  int32_t (*dot_codes)(const int8_t* a, const int8_t* b, size_t n);
  void (*multiply_floats)(const FloatPanel& in, const PanelOutput& out);
  void (*multiply_int8)(const Int8Panel& in, const PanelOutput& out);

  // These three are null where 16-bit products are no faster than float32's. A line has n values, `stride` floats a
  // row.
  void (*round_rows)(const float* x, size_t stride, size_t rows, size_t n, const WordLines& out);
  void (*round_columns)(const float* x, size_t stride, size_t n, size_t columns, const WordLines& out);
  void (*multiply_words)(const WordPanel& in, const PanelOutput& out);

  // In these four, n is a multiple of kChunk. `rotate` scales by `factors`, then applies an unnormalised Hadamard
  // transform to each `block` values.
  void (*rotate)(const float* factors, size_t n, size_t block, float* x);
  RowRange (*row_range)(const float* x, size_t n);
  void (*quantize)(const float* x, size_t n, float inverse_scale, size_t chunk_stride, uint8_t* out);
  // The squared length of what `quantize` rounds away, in codes.
  float (*rounding_power)(const float* x, size_t n, float inverse_scale);

  void (*layer_norm)(const float* x, const float* gain, const float* shift, size_t n, float epsilon, float* y);
  void (*layer_norm_grad)(const float* dy, const float* x, const float* gain, size_t n, float epsilon, float* dx);
  void (*activate)(Activation kind, const float* x, size_t n, float* y);
  void (*activate_grad)(Activation kind, const float* dy, const float* x, size_t n, float* dx);
  // In place: x = softmax(scale * x), and dp = scale * p * (dp - p . dp).
  void (*softmax)(float scale, size_t n, float* x);
  void (*softmax_grad)(float scale, const float* p, size_t n, float* dp);

  // In place: y = 0 wherever gate <= 0. With y as its own gate this is the ReLU, and otherwise the ReLU's gradient.
  void (*rectify)(const float* gate, size_t n, float* y);
  // y = start (or 0) + the sum over pairs of a[pair] * b[pair], value by value
  void (*sum_products)(const float* start, const float* const* a, const float* const* b, size_t pairs, size_t n,
                       float* y);
  // Wherever x > largest: largest = x, and chosen = tap.
  void (*keep_larger)(const float* x, float tap, size_t n, float* largest, float* chosen);
  // y += x wherever chosen == tap
  void (*add_chosen)(const float* x, const float* chosen, float tap, size_t n, float* y);

  // Runs the multiply-accumulate instructions from registers alone. Returns how many products it formed.
  double (*peak_floats)(size_t rounds);
  double (*peak_int8)(size_t rounds, bool widen_each);
};

}  // namespace ragproof
