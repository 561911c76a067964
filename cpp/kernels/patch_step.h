#pragma once

#include <cstdint>

#include "kernels/paste.h"

namespace ragproof {

enum class Optimizer { kSign, kAdam, kSgd };

struct PatchRule {
  Optimizer optimizer;
  float rate;  // In levels: every value's move for kSign, about the largest for kAdam, the root mean square for kSgd.
  float momentum;  // The share of the earlier gradients that is kept, from 0 and below 1.
  float smooth;    // The weight of total variation. At 1, its pull on an outlier equals the mean pull of the gradient.
  uint64_t taken;  // How many steps came before this one.
};

// One step downhill on a patch, in place and within 0..255. What the mask hides neither moves nor counts.
// gradient, levels: [rows, columns, 3] f32.  mask: [rows, columns].  moments: [2, rows, columns, 3] f32, zero at first.
// Returns the sum of |gradient|. If that is zero or not finite, nothing has changed.
double PatchStep(Extent patch, const uint8_t* mask, const float* gradient, const PatchRule& rule, float* moments,
                 float* levels);

}  // namespace ragproof
