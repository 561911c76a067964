// What the defences do to a picture, and the ways back. Pictures and gradients are [rows, columns, 3].
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/paste.h"
#include "kernels/preprocess.h"

namespace ragproof {

// Rounds each level to the nearest of 2^bits evenly spaced ones, of which the first is 0 and the last 255.
void ReduceDepth(const uint8_t* pixels, size_t size, size_t bits, uint8_t* out);

// Each channel's median over a square of an odd `window`, up to 15. The edge's pixels repeat beyond it.
void Median(const uint8_t* pixels, Extent extent, size_t window, uint8_t* out);

// Shares each seed equally among the values of its window that are within `tolerance` levels of their median.
// With 0 that is the exact adjoint, and with 255 a box blur's.
void MedianAdjoint(const uint8_t* pixels, Extent extent, size_t window, int tolerance, const float* seed,
                   float* gradient);

// Where a part lies in a whole.
struct Inset {
  Extent whole, part;
  size_t top, left;
};

// Throws unless the part lies inside the whole.
void Check(const Inset& inset);

// A plan that neither crops nor normalises.
Preprocessing ResizeAlone(Extent from, Filter filter, Extent to);

// Resizes a picture of `source` to the inset's part, as Pillow does. The rest of `out` is black.
void Fit(const uint8_t* pixels, Extent source, Filter filter, const Inset& inset, uint8_t* out);

// The adjoint of its linear part. seed: the whole's size.  gradient: the source's.
void FitAdjoint(const float* seed, Extent source, Filter filter, const Inset& inset, float* gradient);

// seed: the part's size.  gradient: the whole's, and 0 outside the part.
void CropAdjoint(const float* seed, const Inset& inset, float* gradient);

}  // namespace ragproof
