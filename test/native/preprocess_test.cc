#include "kernels/preprocess.h"

#include <stdexcept>

#include "each_isa.h"
#include "samples.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(PreprocessTest);

Preprocessing PlanOf(Filter filter, Axis rows, Axis columns) {
  return {filter, rows, columns, 1.0 / 255, {0.48f, 0.46f, 0.41f}, {0.27f, 0.26f, 0.28f}};
}

template <typename Check>
void ForEachPlan(Check check) {
  const Axis shapes[][2] = {
      {{75, 37, 0, 37}, {101, 35, 0, 35}},  // Shrinks, columns first.
      {{131, 34, 0, 34}, {41, 33, 0, 33}},  // Shrinks, rows first.
      {{9, 35, 0, 35}, {13, 18, 0, 18}},    // Grows.
      {{50, 40, 3, 33}, {90, 72, 27, 17}},  // Crops both axes.
      {{150, 60, 21, 17}, {20, 19, 2, 5}},  // Crops, rows first.
      {{33, 33, 0, 33}, {17, 17, 0, 17}},   // Keeps its size.
      {{1, 5, 0, 5}, {1, 3, 0, 3}},         // From one pixel.
      {{40, 1, 0, 1}, {70, 1, 0, 1}},       // To one pixel.
  };
  for (Filter filter : {Filter::kLanczos, Filter::kBilinear, Filter::kBicubic, Filter::kBox, Filter::kHamming}) {
    for (const auto& [rows, columns] : shapes) {
      SCOPED_TRACE(testing::Message() << "filter " << static_cast<int>(filter) << " on " << rows.source << " rows");
      check(PlanOf(filter, rows, columns), 3 * rows.source * columns.source, 3 * rows.size * columns.size);
    }
  }
}

TEST_P(PreprocessTest, EqualsTheReferenceBitForBit) {
  ForEachPlan([](const Preprocessing& plan, size_t inputs, size_t outputs) {
    const Levels noise = RandomLevels(inputs, 1);
    // Black beside white makes the filters with negative lobes overshoot the range.
    Levels harsh = noise;
    for (uint8_t& level : harsh) level = level < 128 ? 0 : 255;
    for (const Levels& pixels : {noise, harsh}) {
      Floats expected(outputs);
      reference::Preprocess(plan, pixels.data(), expected.data());
      const Floats actual = OnAnyThreads([&] {
        Floats out = Unwritten(outputs);
        Preprocess(plan, pixels.data(), out.data());
        return out;
      });
      EXPECT_TRUE(SameBits(actual, expected));
    }
  });
}

TEST_P(PreprocessTest, AdjointMatchesTheReference) {
  ForEachPlan([](const Preprocessing& plan, size_t inputs, size_t outputs) {
    const Floats seed = RandomFloats(outputs, 2, 70);
    Floats expected(inputs);
    reference::PreprocessAdjoint(plan, seed.data(), expected.data());
    const Floats actual = OnAnyThreads([&] {
      Floats gradient = Unwritten(inputs);
      PreprocessAdjoint(plan, seed.data(), gradient.data());
      return gradient;
    });
    EXPECT_TRUE(Near(actual, expected, 1e-5));
  });
}

TEST_P(PreprocessTest, RefusesACropOutsideTheImage) {
  const Preprocessing plan = PlanOf(Filter::kBicubic, {4, 4, 1, 4}, {4, 4, 0, 4});
  const Levels pixels(48);
  Floats in(48), out(48);
  EXPECT_THROW(Preprocess(plan, pixels.data(), out.data()), std::invalid_argument);
  EXPECT_THROW(PreprocessAdjoint(plan, in.data(), out.data()), std::invalid_argument);
}

}  // namespace
}  // namespace ragproof
