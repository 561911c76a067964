#include "kernels/step.h"

#include <algorithm>

#include "each_isa.h"
#include "samples.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(StepTest);

// The last spans three of the runs that threads share.
constexpr size_t kStepSizes[] = {0, 1, 7, 16, 63, 65, 1003, 140001};

double SumOfMagnitudes(const Floats& values) {
  double sum = 0;
  for (float value : values) sum += std::abs(value);
  return sum;
}

TEST_P(StepTest, SignStepEqualsTheReference) {
  for (size_t n : kStepSizes) {
    const Levels original = RandomLevels(n, 1), start = RandomLevels(n, 2);
    const Floats gradient = RandomFloats(n, 3);
    const double magnitudes = SumOfMagnitudes(gradient);
    for (StepSize size : {StepSize{1, 8}, {3, 0}, {40, 255}}) {
      SCOPED_TRACE(testing::Message() << n << " values, epsilon " << size.epsilon);
      Levels expected = start;
      reference::SignStep(original.data(), gradient.data(), n, size, expected.data());
      Doubles sums;
      const Levels actual = OnAnyThreads([&] {
        Levels current = start;
        sums.push_back(SignStep(original.data(), gradient.data(), n, size, current.data()));
        return current;
      });
      EXPECT_TRUE(SameBits(actual, expected));
      EXPECT_EQ(sums[0], sums[1]);
      EXPECT_NEAR(sums[0], magnitudes, 1e-5 * magnitudes);
    }
  }
}

TEST_P(StepTest, ZeroAndNaNMoveNothingAndNaNIsReported) {
  const Floats gradient = {0.f, -0.f, NAN, INFINITY, -INFINITY, 1e-44f, -1e-44f};
  const Levels original(7, 100);
  Levels current = original;
  EXPECT_TRUE(std::isnan(SignStep(original.data(), gradient.data(), 7, {2, 8}, current.data())));
  EXPECT_EQ(current, (Levels{100, 100, 100, 98, 102, 98, 102}));
}

TEST_P(StepTest, AccumulateScalesToAMeanMagnitudeOfOne) {
  for (size_t n : kStepSizes) {
    const Floats x = RandomFloats(n, 1, 1e-6f), start = RandomFloats(n, 2);
    const double scale = static_cast<double>(n) / SumOfMagnitudes(x);
    Doubles expected(n);
    for (size_t i = 0; i < n; ++i) expected[i] = 0.5 * start[i] + scale * x[i];
    const Floats actual = OnAnyThreads([&] {
      Floats sum = start;
      Accumulate(x.data(), n, 0.5f, true, sum.data());
      return sum;
    });
    EXPECT_TRUE(Near(actual, expected, 2e-5)) << n << " values";
  }
}

TEST(NoiseTest, FillsTheBallAndStaysInsideIt) {
  const Levels original = RandomLevels(140001, 1);
  const auto noisy = [&](uint64_t seed) {
    Levels out(original.size());
    AddNoise(original.data(), out.size(), 8, seed, out.data());
    return out;
  };
  const Levels first = OnAnyThreads([&] { return noisy(1); });
  EXPECT_EQ(LargestDifference(first.data(), original.data(), first.size()), 8);
  EXPECT_FALSE(SameBits(noisy(2), first));
}

}  // namespace
}  // namespace ragproof
