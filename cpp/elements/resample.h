#pragma once

#include <algorithm>

#include "elements/shared.h"
#include "kernels/preprocess.h"
#include "simd/isa.h"

namespace ragproof {

// One output of one pass, rounded as Pillow rounds it.
RAGPROOF_SHARED inline uint8_t MixedLevel(const uint8_t* in, size_t stride, const int32_t* weights, size_t taps) {
  int32_t sum = 1 << (kWeightBits - 1);
  for (size_t tap = 0; tap < taps; ++tap) sum += weights[tap] * in[tap * stride];
  return static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
}

RAGPROOF_SHARED inline float Normalize(const Preprocessing& plan, size_t channel, int level) {
  return (static_cast<float>(level * plan.rescale) - plan.mean[channel]) / plan.deviation[channel];
}

RAGPROOF_SHARED inline float Slope(const Preprocessing& plan, size_t channel) {
  return static_cast<float>(plan.rescale) / plan.deviation[channel];
}

}  // namespace ragproof
