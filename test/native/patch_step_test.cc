#include "kernels/patch_step.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "samples.h"

namespace ragproof {
namespace {

constexpr Extent kStepped{5, 7};
constexpr size_t kSteppedValues = 3 * 5 * 7;

struct SteppedPatch {
  Levels mask = Levels(kSteppedValues / 3, 255);
  Floats levels = Floats(kSteppedValues, 128), moments = Floats(2 * kSteppedValues);

  double Step(const Floats& gradient, const PatchRule& rule) {
    return PatchStep(kStepped, mask.data(), gradient.data(), rule, moments.data(), levels.data());
  }
};

double MeanMagnitude(const Floats& values) {
  double sum = 0;
  for (float value : values) sum += std::abs(value);
  return sum / static_cast<double>(values.size());
}

TEST(PatchStepTest, SignMovesEachValueByTheRateWithinRange) {
  SteppedPatch patch;
  const Levels start = RandomLevels(kSteppedValues, 1);
  patch.levels.assign(start.begin(), start.end());
  const Floats gradient = RandomFloats(kSteppedValues, 2, 1e-20f);
  const double total = patch.Step(gradient, {Optimizer::kSign, 40.5f, 0, 0, 0});
  EXPECT_NEAR(total / MeanMagnitude(gradient), kSteppedValues, 1e-6);
  for (size_t i = 0; i < kSteppedValues; ++i) {
    EXPECT_EQ(patch.levels[i], std::clamp(start[i] + (gradient[i] > 0 ? -40.5f : 40.5f), 0.f, 255.f));
  }
}

TEST(PatchStepTest, SgdFollowsTheGradientWithTheRateAsItsRootMeanSquare) {
  SteppedPatch patch;
  const Floats gradient = RandomFloats(kSteppedValues, 3, 500);
  patch.Step(gradient, {Optimizer::kSgd, 4, 0.8f, 0, 0});
  const double spread = Length(gradient.data(), kSteppedValues) / std::sqrt(kSteppedValues);
  for (size_t i = 0; i < kSteppedValues; ++i) EXPECT_NEAR(patch.levels[i], 128 - 4 * gradient[i] / spread, 1e-4);
}

TEST(PatchStepTest, AdamEqualsTheTextbookOnGradientsOfUnitMagnitude) {
  SteppedPatch patch;
  Doubles expected(kSteppedValues, 128), mean(kSteppedValues), square(kSteppedValues);
  for (unsigned step = 0; step < 6; ++step) {
    const Floats gradient = RandomFloats(kSteppedValues, step, 1.f + static_cast<float>(step));
    patch.Step(gradient, {Optimizer::kAdam, 3, 0.8f, 0, step});
    for (size_t i = 0; i < kSteppedValues; ++i) {
      const double slope = gradient[i] / MeanMagnitude(gradient);
      mean[i] = 0.8 * mean[i] + 0.2 * slope;
      square[i] = 0.999 * square[i] + 0.001 * slope * slope;
      expected[i] -=
          3 * mean[i] / (1 - std::pow(0.8, step + 1)) / std::sqrt(square[i] / (1 - std::pow(0.999, step + 1)));
      EXPECT_NEAR(patch.levels[i], expected[i], 5e-3);
    }
  }
}

TEST(PatchStepTest, SmoothingFollowsTheGradientOfHubersTotalVariation) {
  SteppedPatch patch;
  patch.mask[9] = 0;
  const Floats noise = RandomFloats(kSteppedValues, 4, 25);
  for (size_t i = 0; i < kSteppedValues; ++i) patch.levels[i] += noise[i];
  Doubles start(patch.levels.begin(), patch.levels.end());
  const auto variation = [&] {
    double sum = 0;
    const auto pair = [&](size_t a, size_t b) {
      const double gap = patch.mask[a / 3] && patch.mask[b / 3] ? std::abs(start[a] - start[b]) : 0;
      sum += gap < 32 ? gap * gap / 64 : gap - 16;
    };
    for (size_t i = 0; i < kSteppedValues; ++i) {
      if (i / 3 % kStepped.columns > 0) pair(i, i - 3);
      if (i / 3 >= kStepped.columns) pair(i, i - 3 * kStepped.columns);
    }
    return sum / 4;
  };
  // With no momentum, the first moment is the whole slope, of which this gradient gives 1.
  patch.Step(Floats(kSteppedValues, 7), {Optimizer::kSgd, 1, 0, 2, 0});
  for (size_t i = 0; i < kSteppedValues; ++i) {
    if (!patch.mask[i / 3]) continue;
    const double before = variation();
    start[i] += 1e-4;
    EXPECT_NEAR(patch.moments[i], 1 + 2 * (variation() - before) / 1e-4, 1e-3);
  }
}

TEST(PatchStepTest, WhatTheMaskHidesNeitherMovesNorCounts) {
  SteppedPatch patch;
  patch.mask[0] = 0;
  Floats gradient(kSteppedValues, 1);
  gradient[1] = NAN;
  EXPECT_EQ(patch.Step(gradient, {Optimizer::kSgd, 2, 0, 0, 0}), kSteppedValues - 3);
  for (size_t i = 0; i < kSteppedValues; ++i) EXPECT_EQ(patch.levels[i], i < 3 ? 128 : 126);
}

TEST(PatchStepTest, AGradientThatIsZeroOrNotFiniteChangesNothing) {
  for (float value : {0.f, NAN, INFINITY}) {
    SteppedPatch patch;
    const double total = patch.Step(Floats(kSteppedValues, value), {Optimizer::kAdam, 2, 0.5f, 1, 0});
    EXPECT_TRUE(total == 0 || !std::isfinite(total));
    EXPECT_EQ(patch.levels, SteppedPatch().levels);
    EXPECT_EQ(patch.moments, SteppedPatch().moments);
  }
}

}  // namespace
}  // namespace ragproof
