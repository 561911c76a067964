#pragma once

#include <algorithm>
#include <cmath>

#include "elements/shared.h"
#include "kernels/patch_step.h"

namespace ragproof {

// One step on one patch, a value at a time. It takes three sweeps, each of which needs a sum over the one before.
class PatchStepper {
 public:
  // The arguments are PatchStep's. Throws on a rule that makes no sense.
  PatchStepper(Extent patch, const uint8_t* mask, const float* gradient, const PatchRule& rule, float* moments,
               float* levels);

  RAGPROOF_SHARED size_t size() const { return 3 * patch_.rows * patch_.columns; }
  // The sweeps take only the values that the mask shows.
  RAGPROOF_SHARED bool Shows(size_t i) const { return mask_[i / 3] != 0; }
  RAGPROOF_SHARED static bool CanStep(double total) { return total != 0 && std::isfinite(total); }

  RAGPROOF_SHARED double Magnitude(size_t i) const { return std::abs(gradient_[i]); }

  // Updates the moments, and gives the first one's square. `total` is the sum of the `shown` magnitudes.
  RAGPROOF_SHARED double Remember(size_t i, double total, double shown) const {
    // The gradient gets a mean magnitude of 1, so that one rate and one smoothness suit every model and loss.
    auto slope = static_cast<float>(gradient_[i] / total * shown);
    if (rule_.smooth > 0) slope += rule_.smooth * Roughness(i);
    mean_[i] = rule_.momentum * mean_[i] + (1 - rule_.momentum) * slope;
    square_[i] = kAdamDecay * square_[i] + (1 - kAdamDecay) * slope * slope;
    return static_cast<double>(mean_[i]) * mean_[i];
  }

  // `spread` is the first moment's root mean square.
  RAGPROOF_SHARED void Move(size_t i, double spread) const {
    levels_[i] = static_cast<float>(std::clamp(levels_[i] - rule_.rate * Direction(i, spread), 0.0, 255.0));
  }

 private:
  // Total variation is Huber's: squared below this difference in levels, so that flat areas come to rest.
  static constexpr float kKnee = 32;
  static constexpr float kAdamDecay = 0.999f;

  // The gradient of total variation at one value, from -1 to 1.
  RAGPROOF_SHARED float Roughness(size_t at) const {
    const size_t pixel = at / 3, columns = patch_.columns, y = pixel / columns, x = pixel % columns;
    const auto pull = [&](bool exists, size_t other) {
      return exists && mask_[other] ? std::clamp((levels_[at] - levels_[3 * other + at % 3]) / kKnee, -1.f, 1.f) : 0.f;
    };
    return (pull(x > 0, pixel - 1) + pull(x + 1 < columns, pixel + 1) + pull(y > 0, pixel - columns) +
            pull(y + 1 < patch_.rows, pixel + columns)) /
           4;
  }

  RAGPROOF_SHARED double Direction(size_t i, double spread) const {
    if (mean_[i] == 0) return 0;
    if (rule_.optimizer == Optimizer::kSign) return mean_[i] > 0 ? 1 : -1;
    return rule_.optimizer == Optimizer::kSgd ? mean_[i] / spread : unbias_ * mean_[i] / (std::sqrt(square_[i]) + 1e-8);
  }

  Extent patch_;
  const uint8_t* mask_;
  const float* gradient_;
  PatchRule rule_;
  float *mean_, *square_, *levels_;
  double unbias_;
};

}  // namespace ragproof
