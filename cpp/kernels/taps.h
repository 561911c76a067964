#pragma once

#include <cstddef>
#include <cstdint>

#include "base/budget.h"

namespace ragproof {

// Numbered as in Pillow.
enum class Filter { kLanczos = 1, kBilinear = 2, kBicubic = 3, kBox = 4, kHamming = 5 };

// One axis of a resize followed by a crop: `source` values become `resized`, of which `size` from `start` are kept.
struct Axis {
  size_t source, resized, start, size;
};

// A banded matrix. Output i is the weighted sum of count[i] inputs from first[i].
template <typename Weight>
struct Taps {
  Buffer<size_t> first, count, offset;
  Buffer<Weight> weights;

  const Weight* WeightsOf(size_t i) const { return weights.data() + offset[i]; }
  // The inputs that any output reads.
  size_t begin() const { return first.front(); }
  size_t end() const { return first.back() + count.back(); }
};

// Pillow's fixed-point weights, bit for bit.
Taps<int32_t> ResampleTaps(Filter filter, const Axis& axis);

// The transposed matrix, as fractions. It has one output for each of the axis's source values.
Taps<float> AdjointTaps(const Taps<int32_t>& taps, size_t source);

}  // namespace ragproof
