#include "kernels/patch_step.h"

#include "base/check.h"
#include "elements/patch_step.h"

namespace ragproof {

PatchStepper::PatchStepper(Extent patch, const uint8_t* mask, const float* gradient, const PatchRule& rule,
                           float* moments, float* levels)
    : patch_(patch),
      mask_(mask),
      gradient_(gradient),
      rule_(rule),
      mean_(moments),
      square_(moments + size()),
      levels_(levels) {
  Require(rule.rate >= 0 && rule.smooth >= 0 && rule.momentum >= 0 && rule.momentum < 1,
          "Expected a rate and a smoothness of at least 0, and a momentum from 0 and below 1.");
  const double count = static_cast<double>(rule.taken) + 1;
  unbias_ = std::sqrt(1 - std::pow(kAdamDecay, count)) / (1 - std::pow(rule.momentum, count));
}

// A patch is small beside the model that gave its gradient, so one thread takes it. A batch spreads over the others.
double PatchStep(Extent patch, const uint8_t* mask, const float* gradient, const PatchRule& rule, float* moments,
                 float* levels) {
  const PatchStepper stepper(patch, mask, gradient, rule, moments, levels);
  const auto sweep = [&](auto use) {
    for (size_t i = 0; i < stepper.size(); ++i) {
      if (stepper.Shows(i)) use(i);
    }
  };
  double total = 0, shown = 0, energy = 0;
  sweep([&](size_t i) {
    total += stepper.Magnitude(i);
    ++shown;
  });
  if (!PatchStepper::CanStep(total)) return total;
  sweep([&](size_t i) { energy += stepper.Remember(i, total, shown); });
  sweep([&, spread = std::sqrt(energy / shown)](size_t i) { stepper.Move(i, spread); });
  return total;
}

}  // namespace ragproof
