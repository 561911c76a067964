#pragma once

#include <cstddef>
#include <cstdint>

namespace ragproof {

// One axis of a stretch: of a pattern's `source` values, the span of `length` from `start` covers `size` pixels.
struct Stretch {
  size_t source;
  double start, length;
  size_t size;
};

// Multiplies a pattern by `scale`, clamps it to ±ε, stretches it over a picture, and adds it in whole levels.
// The stretch is PyTorch's bilinear `interpolate`, with neither aligned corners nor antialiasing. A NaN adds nothing.
// pattern: [rows.source, columns.source, 3] f32.  original, out: [rows.size, columns.size, 3] u8.
void Overlay(const Stretch& rows, const Stretch& columns, const float* pattern, float scale, int epsilon,
             const uint8_t* original, uint8_t* out);

// The adjoint of the stretch: rounding and clamping pass the gradient straight through.
// seed: [rows.size, columns.size, 3].  gradient: [rows.source, columns.source, 3].
void OverlayAdjoint(const Stretch& rows, const Stretch& columns, const float* seed, float* gradient);

namespace reference {
void Overlay(const Stretch& rows, const Stretch& columns, const float* pattern, float scale, int epsilon,
             const uint8_t* original, uint8_t* out);
void OverlayAdjoint(const Stretch& rows, const Stretch& columns, const float* seed, float* gradient);
}  // namespace reference

}  // namespace ragproof
