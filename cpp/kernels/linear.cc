#include "kernels/linear.h"

#include <algorithm>

#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "kernels/quantize.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

constexpr size_t kRowsAtOnce = 12;
// Each panel prefetches the next, so a thread takes several in a row.
constexpr size_t kPanelsAtOnce = 4;
constexpr size_t kLeastBlockRows = 64, kMostBlockRows = 288;

thread_local Scratch prepared_rows, row_scales, one_row;

void PrepareRow(const Isa& isa, const LinearArguments& in, size_t row, size_t depth, float* out) {
  const float* x = in.x + row * depth;
  if (in.gain) {
    isa.layer_norm(x, in.gain, in.shift, depth, in.epsilon, out);
  } else if (in.gate) {
    isa.activate_grad(in.activation, x, in.gate + row * depth, depth, out);
  } else {
    isa.activate(in.activation, x, depth, out);
  }
}

size_t NextPanelBytes(const PackedMatrix& weights, size_t panel) {
  return panel + 1 < weights.panels() ? weights.panel_bytes() : 0;
}

template <typename Multiply>
void ForEachPanel(const PackedMatrix& weights, const LinearArguments& in, Multiply multiply) {
  const size_t width = weights.isa().panel_columns, columns = weights.columns();
  // A narrow matrix has few runs, so each thread gets as many as the others.
  const size_t panels = weights.panels(),
               runs = std::min(panels, RoundUp(CeilDiv(panels, kPanelsAtOnce), ThreadCount()));
  ParallelFor(runs, [&](size_t run) {
    for (size_t panel = run * panels / runs; panel < (run + 1) * panels / runs; ++panel) {
      const size_t left = panel * width;
      multiply(panel, PanelOutput{in.rows, std::min(width, columns - left), in.y + left, columns,
                                  in.bias ? in.bias + left : nullptr, in.residual ? in.residual + left : nullptr,
                                  in.scale ? in.scale + left : nullptr});
    }
  });
}

void LinearFloat32(const PackedMatrix& weights, const LinearArguments& in) {
  const Isa& isa = weights.isa();
  // One cache line of padding keeps a tile's rows out of each other's cache sets.
  const size_t depth = weights.depth(), stride = weights.padded_depth() + 16;
  float* rows = prepared_rows.Get<float>(in.rows * stride);
  ParallelRuns(in.rows, kRowsAtOnce, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) PrepareRow(isa, in, row, depth, rows + row * stride);
  });
  ForEachPanel(weights, in, [&](size_t panel, const PanelOutput& out) {
    const auto* b = reinterpret_cast<const float*>(weights.Panel(panel));
    isa.multiply_floats({rows, stride, 1, depth, b, NextPanelBytes(weights, panel)}, out);
  });
}

void LinearInt16(const PackedMatrix& weights, const LinearArguments& in) {
  const Isa& isa = weights.isa();
  const size_t depth = weights.depth(), padded = weights.padded_depth(), stride = padded / 2 + 16;
  const WordLines rows{prepared_rows.Get<uint32_t>(in.rows * stride), stride, row_scales.Get<float>(in.rows)};
  ParallelRuns(in.rows, kRowsAtOnce, [&](size_t begin, size_t end) {
    float* values = one_row.Get<float>(padded);
    for (size_t row = begin; row < end; ++row) {
      PrepareRow(isa, in, row, depth, values);
      std::fill(values + depth, values + padded, 0.f);
      weights.Rotate(values);
      isa.round_rows(values, 0, 1, padded, {rows.pairs + row * stride, stride, rows.scales + row});
    }
  });
  ForEachPanel(weights, in, [&](size_t panel, const PanelOutput& out) {
    isa.multiply_words(
        {rows.pairs, stride, 1, CeilDiv(depth, 2), rows.scales, reinterpret_cast<const uint32_t*>(weights.Panel(panel)),
         isa.panel_columns, weights.column_scales() + panel * isa.panel_columns, NextPanelBytes(weights, panel)},
        out);
  });
}

void RoundRow(const PackedMatrix& weights, const float* values, size_t row, const RowCodes& out) {
  const Isa& isa = weights.isa();
  const size_t depth = weights.padded_depth(), within = row % isa.tile_rows;
  const float scale = out.scales[row] = CodeScale(isa, values, depth, kActivationLimits);
  isa.quantize(values, depth, 1 / scale, isa.tile_rows * kChunk, out.codes + (row - within) * depth + within * kChunk);
}

void LinearInt8(const PackedMatrix& weights, const LinearArguments& in) {
  const Isa& isa = weights.isa();
  const size_t depth = weights.depth(), padded = weights.padded_depth();
  const RowCodes rows{prepared_rows.Get<uint8_t>(RoundUp(in.rows, isa.tile_rows) * padded),
                      row_scales.Get<float>(in.rows)};
  const bool as_given = weights.packing() == Packing::kInt8 && depth == padded && !in.gain && !in.gate &&
                        in.activation == Activation::kNone;
  ParallelRuns(in.rows, kRowsAtOnce, [&](size_t begin, size_t end) {
    float* values = one_row.Get<float>(padded);
    for (size_t row = begin; row < end; ++row) {
      if (as_given) {
        RoundRow(weights, in.x + row * depth, row, rows);
        continue;
      }
      PrepareRow(isa, in, row, depth, values);
      std::fill(values + depth, values + padded, 0.f);
      EncodeRow(weights, values, row, rows);
    }
  });
  ForEachPanel(weights, in, [&](size_t panel, const PanelOutput& out) { MultiplyPanel(weights, panel, rows, out); });
}

}  // namespace

void EncodeRow(const PackedMatrix& weights, float* values, size_t row, const RowCodes& out) {
  weights.Rotate(values);
  RoundRow(weights, values, row, out);
}

void MultiplyPanel(const PackedMatrix& weights, size_t panel, const RowCodes& rows, const PanelOutput& out) {
  const Isa& isa = weights.isa();
  isa.multiply_int8({rows.codes, rows.scales, weights.padded_depth() / kChunk, weights.Panel(panel),
                     weights.column_scales() + panel * isa.panel_columns, NextPanelBytes(weights, panel)},
                    out);
}

void Linear(const PackedMatrix& weights, const LinearArguments& arguments) {
  const Packing packing = weights.packing();
  const auto multiply = packing == Packing::kFloat32 ? LinearFloat32
                        : packing == Packing::kInt16 ? LinearInt16
                                                     : LinearInt8;
  // A thread that keeps to a block of rows finds them in its own cache at the next product. Few rows would not repay
  // its reading all the weights, so then the threads share out the panels.
  const size_t rows = arguments.rows, tiles = CeilDiv(rows, kRowsAtOnce);
  const size_t blocks = RoundUp(CeilDiv(rows, kMostBlockRows), ThreadsAtHand());
  if (rows < blocks * kLeastBlockRows) return multiply(weights, arguments);
  ParallelFor(blocks, [&](size_t block) {
    const size_t top = block * tiles / blocks * kRowsAtOnce,
                 end = std::min(rows, (block + 1) * tiles / blocks * kRowsAtOnce);
    LinearArguments part = arguments;
    part.rows = end - top;
    part.x += top * weights.depth();
    part.y += top * weights.columns();
    if (part.gate) part.gate += top * weights.depth();
    if (part.residual) part.residual += top * weights.columns();
    multiply(weights, part);
  });
}

void LayerNormGrad(const float* dy, const float* x, const float* gain, const float* residual, size_t rows, size_t width,
                   float epsilon, float* dx) {
  const Isa& isa = ActiveIsa();
  ParallelRuns(rows, kRowsAtOnce, [&](size_t begin, size_t end) {
    for (size_t at = begin * width; at < end * width; at += width) {
      isa.layer_norm_grad(dy + at, x + at, gain, width, epsilon, dx + at);
      if (residual) isa.blend(1, 1, residual + at, width, dx + at);
    }
  });
}

}  // namespace ragproof
