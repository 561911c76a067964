#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ragproof {

struct Extent {
  size_t rows, columns;
};

// A patch's centre and sides in the photo's pixels, and its clockwise turn in radians. It may hang over an edge.
struct Placement {
  double x, y, width, height, angle;
};

// What a printer and a camera do to a patch. The default changes nothing.
struct Look {
  std::array<float, 9> colours{1, 0, 0, 0, 1, 0, 0, 0, 1};  // Row by row: new RGB = colours · RGB + offset.
  std::array<float, 3> offset{};
  double blur = 0;  // How much wider than itself each of the photo's pixels averages, in pixels.
  float noise = 0;  // The most levels that are added or taken.
  uint64_t seed = 0;
};

struct Pasting {
  Extent photo, patch;
  const uint8_t* mask;  // [patch.rows, patch.columns]. 255 is opaque.
  Placement placement;
  Look look;
};

// Blends a patch into `pixels`, in place. One that is unturned, on whole pixels and at its own size is copied exactly.
// levels: [patch.rows, patch.columns, 3] f32, read as clamped to 0..255.  pixels: [photo.rows, photo.columns, 3].
void Paste(const Pasting& pasting, const float* levels, uint8_t* pixels);

// The adjoint with respect to the patch: rounding and clamping pass the gradient straight through.
// seed: [photo.rows, photo.columns, 3].  gradient: [patch.rows, patch.columns, 3].
void PasteAdjoint(const Pasting& pasting, const float* seed, float* gradient);

// The share of each cell of a grid over the photo that the patch hides. Cell i of n starts at pixel i * size / n.
void Cover(const Pasting& pasting, Extent grid, float* shares);

// Copies `part.rows` by `part.columns` pixels from (top, left).
void Crop(const uint8_t* pixels, Extent whole, size_t top, size_t left, Extent part, uint8_t* out);

}  // namespace ragproof
