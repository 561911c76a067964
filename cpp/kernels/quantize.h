#pragma once

#include <algorithm>
#include <cmath>

#include "simd/isa.h"

namespace ragproof {

// How large a row's codes may be: each alone, and the length of the 32 that meet in one 16-bit sum.
//
// Without VNNI, two products of a code + 128 and a weight must fit 16 bits, so weights stay within ±64. A whole
// chunk's sum must fit as well. By Cauchy-Schwarz it is at most the product of the two lengths, and rounding adds at
// most 2.83 to each: (250 + 2.83) * (126 + 2.83) < 32767. So no input can overflow it.
struct CodeLimits {
  float largest, lane_length;
};

constexpr CodeLimits kActivationLimits = {127, 250};

inline CodeLimits WeightLimits(const Isa& isa) { return {isa.narrow_sums ? 64.f : 127.f, 126}; }

// The smallest value of one code that keeps a row within the limits. NaN if the row holds one.
inline float CodeScale(const Isa& isa, const float* row, size_t n, CodeLimits limits) {
  const RowRange range = isa.row_range(row, n);
  // Outside this range the squares underflow or overflow, so the length is bounded from the largest value alone.
  const bool extreme = range.largest < 1e-15f || range.largest > 1e18f;
  const float length = extreme ? range.largest * std::sqrt(32.f) : std::sqrt(range.lane_power);
  return std::max(std::max(range.largest / limits.largest, isa.narrow_sums ? length / limits.lane_length : 0), 1e-36f);
}

}  // namespace ragproof
