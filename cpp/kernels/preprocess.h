#pragma once

#include <array>

#include "kernels/taps.h"

namespace ragproof {

// Resize as Pillow does, crop, and then (level * rescale - mean) / deviation.
struct Preprocessing {
  Filter filter;
  Axis rows, columns;
  double rescale;
  std::array<float, 3> mean, deviation;
};

// Throws unless the crop lies inside the resized image.
void Check(const Preprocessing& plan);

// Levels are rounded between the two passes, so their order shows. Pillow 13 starts with the rows when they shrink by
// more than twice as many pixels as the columns do.
bool RowsFirst(const Preprocessing& plan);

// pixels: [rows.source, columns.source, 3] u8.  out: [3, rows.size, columns.size] f32.
void Preprocess(const Preprocessing& plan, const uint8_t* pixels, float* out);

// The adjoint of its linear part: rounding and clamping pass the gradient straight through.
// seed: [3, rows.size, columns.size].  gradient: [rows.source, columns.source, 3].
void PreprocessAdjoint(const Preprocessing& plan, const float* seed, float* gradient);

namespace reference {
void Preprocess(const Preprocessing& plan, const uint8_t* pixels, float* out);
void PreprocessAdjoint(const Preprocessing& plan, const float* seed, float* gradient);
}  // namespace reference

}  // namespace ragproof
