#include "kernels/overlay.h"

#include <utility>

#include "each_isa.h"
#include "kernels/step.h"
#include "samples.h"

namespace ragproof {
namespace {

// Enlarged, shrunk, unchanged, a part of the pattern, and a lone value or pixel.
const std::pair<Stretch, Stretch> kStretches[] = {
    {{7, 0, 7, 101}, {9, 0, 9, 40}},           {{50, 0, 50, 13}, {31, 0, 31, 70}}, {{12, 0, 12, 12}, {5, 0, 5, 5}},
    {{20, 3.3, 8.5, 67}, {20, 11.5, 8.5, 33}}, {{1, 0, 1, 4}, {6, 0, 6, 1}},
};

TEST(OverlayTest, EqualsTheReferenceAndStaysInTheBall) {
  for (const auto& stretch : kStretches) {
    const Stretch rows = stretch.first, columns = stretch.second;
    const Floats pattern = RandomFloats(rows.source * columns.source * 3, 1);
    const Levels original = RandomLevels(rows.size * columns.size * 3, 2);
    for (int epsilon : {0, 8, 255}) {
      const float scale = static_cast<float>(epsilon + 1);
      Levels expected(original.size());
      reference::Overlay(rows, columns, pattern.data(), scale, epsilon, original.data(), expected.data());
      const Levels actual = OnAnyThreads([&] {
        Levels out(original.size());
        Overlay(rows, columns, pattern.data(), scale, epsilon, original.data(), out.data());
        return out;
      });
      EXPECT_TRUE(SameBits(actual, expected));
      EXPECT_LE(LargestDifference(actual.data(), original.data(), actual.size()), epsilon);
    }
  }
}

TEST(OverlayTest, ClampsBeforeItStretchesAndSkipsNaN) {
  const Floats pattern = {-8, INFINITY, NAN, 8, -100, 4};
  const Levels original = {100, 100, 100, 100, 100, 100, 100, 100, 100, 250, 3, 100};
  Levels out(original.size());
  Overlay({1, 0, 1, 1}, {2, 0, 2, 4}, pattern.data(), 1, 8, original.data(), out.data());
  EXPECT_EQ(out, (Levels{92, 108, 100, 96, 104, 101, 104, 96, 103, 255, 0, 104}));
}

TEST(OverlayTest, AdjointEqualsTheReferenceAndTransposesTheStretch) {
  for (const auto& [rows, columns] : kStretches) {
    const Floats pattern = RandomFloats(rows.source * columns.source * 3, 1, 30);
    const Levels grey(rows.size * columns.size * 3, 128);
    Levels out(grey.size());
    Overlay(rows, columns, pattern.data(), 1, 127, grey.data(), out.data());
    Floats seed(out.size());
    for (size_t i = 0; i < out.size(); ++i) seed[i] = static_cast<float>(out[i] - 128) / 30;

    Floats actual = Unwritten(pattern.size()), expected = Unwritten(pattern.size());
    OverlayAdjoint(rows, columns, seed.data(), actual.data());
    reference::OverlayAdjoint(rows, columns, seed.data(), expected.data());
    double forward = 0, backward = 0;
    for (size_t i = 0; i < out.size(); ++i) forward += (out[i] - 128) * seed[i];
    for (size_t i = 0; i < pattern.size(); ++i) {
      backward += pattern[i] * actual[i];
      ASSERT_NEAR(actual[i], expected[i], 1e-3);
    }
    // The forward pass rounds to whole levels.
    EXPECT_NEAR(backward / forward, 1, 0.03);
  }
}

}  // namespace
}  // namespace ragproof
