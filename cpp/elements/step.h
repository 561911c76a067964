#pragma once

#include <algorithm>

#include "elements/shared.h"
#include "kernels/step.h"

namespace ragproof {

RAGPROOF_SHARED inline uint8_t SteppedLevel(int original, int current, float gradient, StepSize size) {
  const int moved = current - size.step * ((gradient > 0) - (gradient < 0));
  const int in_ball = std::clamp(moved, original - size.epsilon, original + size.epsilon);
  return static_cast<uint8_t>(std::clamp(in_ball, 0, 255));
}

// What gives `n` values, whose magnitudes sum to `total`, a mean magnitude of 1.
RAGPROOF_SHARED inline float UnitScale(size_t n, double total) {
  return total > 0 ? static_cast<float>(std::min(static_cast<double>(n) / total, 1e30)) : 1.f;
}

}  // namespace ragproof
