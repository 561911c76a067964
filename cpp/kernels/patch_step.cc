#include "kernels/patch_step.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"

namespace ragproof {
namespace {

// Total variation is Huber's: squared below this difference in levels, so that flat areas come to rest.
constexpr float kKnee = 32;
constexpr float kAdamDecay = 0.999f;

// The gradient of total variation at one value, from -1 to 1.
float Roughness(Extent patch, const uint8_t* mask, const float* levels, size_t at) {
  const size_t pixel = at / 3, y = pixel / patch.columns, x = pixel % patch.columns;
  const auto pull = [&](bool exists, size_t other) {
    return exists && mask[other] ? std::clamp((levels[at] - levels[3 * other + at % 3]) / kKnee, -1.f, 1.f) : 0.f;
  };
  return (pull(x > 0, pixel - 1) + pull(x + 1 < patch.columns, pixel + 1) + pull(y > 0, pixel - patch.columns) +
          pull(y + 1 < patch.rows, pixel + patch.columns)) /
         4;
}

}  // namespace

// A patch is small beside the model that gave its gradient, so one thread takes it. A batch spreads over the others.
double PatchStep(Extent patch, const uint8_t* mask, const float* gradient, const PatchRule& rule, float* moments,
                 float* levels) {
  Require(rule.rate >= 0 && rule.smooth >= 0 && rule.momentum >= 0 && rule.momentum < 1,
          "Expected a rate and a smoothness of at least 0, and a momentum from 0 and below 1.");
  const size_t n = 3 * patch.rows * patch.columns;
  const auto each_shown = [&](auto use) {
    for (size_t i = 0; i < n; ++i) {
      if (mask[i / 3]) use(i);
    }
  };
  double total = 0, shown = 0;
  each_shown([&](size_t i) {
    total += std::abs(gradient[i]);
    ++shown;
  });
  if (total == 0 || !std::isfinite(total)) return total;

  // The gradient gets a mean magnitude of 1, so that one rate and one smoothness suit every model and loss.
  float *mean = moments, *square = moments + n;
  double energy = 0;
  each_shown([&](size_t i) {
    auto slope = static_cast<float>(gradient[i] / total * shown);
    if (rule.smooth > 0) slope += rule.smooth * Roughness(patch, mask, levels, i);
    mean[i] = rule.momentum * mean[i] + (1 - rule.momentum) * slope;
    square[i] = kAdamDecay * square[i] + (1 - kAdamDecay) * slope * slope;
    energy += static_cast<double>(mean[i]) * mean[i];
  });

  const double count = static_cast<double>(rule.taken) + 1, spread = std::sqrt(energy / shown);
  const double unbias = std::sqrt(1 - std::pow(kAdamDecay, count)) / (1 - std::pow(rule.momentum, count));
  const auto direction = [&](size_t i) -> double {
    if (mean[i] == 0) return 0;
    if (rule.optimizer == Optimizer::kSign) return mean[i] > 0 ? 1 : -1;
    return rule.optimizer == Optimizer::kSgd ? mean[i] / spread : unbias * mean[i] / (std::sqrt(square[i]) + 1e-8);
  };
  each_shown(
      [&](size_t i) { levels[i] = static_cast<float>(std::clamp(levels[i] - rule.rate * direction(i), 0.0, 255.0)); });
  return total;
}

}  // namespace ragproof
