#pragma once

#include "kernels/matrix.h"

namespace ragproof {

// y = (f(x) · W + bias) * scale + residual. f is a layer norm if there is a gain, a product with the activation's slope
// at `gate` if there is one, and otherwise the activation. It runs on each row just before rounding, while that is
// cached.
struct LinearArguments {
  size_t rows;
  const float* x;                   // [rows, depth]
  float* y;                         // [rows, columns]
  const float* bias = nullptr;      // [columns]
  const float* residual = nullptr;  // [rows, columns]
  const float* gain = nullptr;      // [depth]
  const float* shift = nullptr;     // [depth]
  const float* gate = nullptr;      // [rows, depth]
  Activation activation = Activation::kNone;
  float epsilon = 0;
  const float* scale = nullptr;  // [columns]
};

// With integers, each row has a scale of its own, so its result does not depend on the other rows.
void Linear(const PackedMatrix& weights, const LinearArguments& arguments);

// Rows rounded for a product with int8 weights.
struct RowCodes {
  uint8_t* codes;  // [rows rounded up to whole tiles, padded_depth], in the order of Int8Panel::a
  float* scales;   // [rows]
};

// Rotates `values`, [padded_depth], in place, and stores it as the given row.
void EncodeRow(const PackedMatrix& weights, float* values, size_t row, const RowCodes& out);
void MultiplyPanel(const PackedMatrix& weights, size_t panel, const RowCodes& rows, const PanelOutput& out);

// dx = the layer norm's gradient + residual. dy, x, residual (or null), dx: [rows, width].
void LayerNormGrad(const float* dy, const float* x, const float* gain, const float* residual, size_t rows, size_t width,
                   float epsilon, float* dx);

}  // namespace ragproof
