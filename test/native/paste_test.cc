#include "kernels/paste.h"

#include <algorithm>
#include <numeric>

#include "each_isa.h"
#include "samples.h"

namespace ragproof {
namespace {

constexpr Extent kPhoto{41, 53};
constexpr double kQuarterTurn = 1.5707963267948966;

Levels PhotoLevels() { return RandomLevels(3 * kPhoto.rows * kPhoto.columns, 1); }

struct TestPatch {
  Extent extent;
  Floats levels;
  Levels mask;

  TestPatch(Extent size, bool opaque) : extent(size), mask(RandomLevels(size.rows * size.columns, 3)) {
    const Levels random = RandomLevels(3 * mask.size(), 2);
    levels.assign(random.begin(), random.end());
    if (opaque) std::fill(mask.begin(), mask.end(), 255);
  }

  Pasting At(Placement placement, Look look = {}) const { return {kPhoto, extent, mask.data(), placement, look}; }

  Levels PastedAt(Placement placement, Look look = {}, const Levels& photo = PhotoLevels()) const {
    return OnAnyThreads([&] {
      Levels pixels = photo;
      Paste(At(placement, look), levels.data(), pixels.data());
      return pixels;
    });
  }
};

// The photo, with pixel (y, x) of a box at (top, left) set by value(y, x, channel, old level).
template <typename Value>
Floats PhotoWith(int top, int left, int rows, int columns, Value value) {
  const Levels photo = PhotoLevels();
  Floats expected(photo.begin(), photo.end());
  for (size_t at = 0; at < photo.size(); ++at) {
    const int y = static_cast<int>(at / 3 / kPhoto.columns) - top, x = static_cast<int>(at / 3 % kPhoto.columns) - left;
    if (y >= 0 && y < rows && x >= 0 && x < columns)
      expected[at] = static_cast<float>(value(y, x, static_cast<int>(at % 3), expected[at]));
  }
  return expected;
}

double LargestGap(const Levels& actual, const Floats& expected) {
  double gap = 0;
  for (size_t i = 0; i < actual.size(); ++i) gap = std::max(gap, std::abs(actual[i] - double{expected[i]}));
  return gap;
}

constexpr double kRounding = 0.501;

TEST(PasteTest, CopiesExactlyAtItsOwnSizeInsideAndOverEachEdge) {
  const TestPatch patch({20, 7}, true);
  const int corners[][2] = {{5, 9}, {0, 0}, {21, 46}, {-6, -3}, {30, 50}, {-20, 9}, {500, 500}};
  for (const auto& [top, left] : corners) {
    const Floats expected =
        PhotoWith(top, left, 20, 7, [&](int y, int x, int c, float) { return patch.levels[3 * (7 * y + x) + c]; });
    EXPECT_EQ(LargestGap(patch.PastedAt({left + 3.5, top + 10.0, 7, 20, 0}), expected), 0) << top << ", " << left;
  }
}

TEST(PasteTest, BlendsByTheMaskAndClampsTheLevels) {
  TestPatch patch({6, 8}, false);
  for (float& level : patch.levels) level = 2 * level - 128;
  const Floats expected = PhotoWith(4, 10, 6, 8, [&](int y, int x, int c, float old) {
    const double opacity = patch.mask[8 * y + x] / 255.0;
    return opacity * std::clamp(patch.levels[3 * (8 * y + x) + c], 0.f, 255.f) + (1 - opacity) * old;
  });
  EXPECT_LE(LargestGap(patch.PastedAt({14, 7, 8, 6, 0}), expected), kRounding);
}

TEST(PasteTest, ShrinksToTheMeanOfEachBlock) {
  const TestPatch patch({18, 24}, true);
  const Floats expected = PhotoWith(4, 10, 6, 8, [&](int y, int x, int c, float) {
    double sum = 0;
    for (int i = 0; i < 9; ++i) sum += patch.levels[3 * (24 * (3 * y + i / 3) + 3 * x + i % 3) + c];
    return sum / 9;
  });
  EXPECT_LE(LargestGap(patch.PastedAt({14, 7, 8, 6, 0}), expected), kRounding);
}

TEST(PasteTest, EnlargesByTentWeights) {
  const TestPatch patch({4, 5}, true);
  const auto tent = [](int pixel, int value, int size) {
    return std::max(0.0, 1 - std::abs(std::clamp((pixel + 0.5) / 3 - 0.5, 0.0, size - 1.0) - value));
  };
  const Floats expected = PhotoWith(2, 3, 12, 15, [&](int y, int x, int c, float) {
    double sum = 0;
    for (int i = 0; i < 20; ++i) sum += tent(y, i / 5, 4) * tent(x, i % 5, 5) * patch.levels[3 * i + c];
    return sum;
  });
  EXPECT_LE(LargestGap(patch.PastedAt({10.5, 8, 15, 12, 0}), expected), kRounding);
}

TEST(PasteTest, TurnsClockwise) {
  const TestPatch patch({6, 8}, true);
  // The patch's top row becomes the right-hand column.
  const Floats expected =
      PhotoWith(10, 20, 8, 6, [&](int y, int x, int c, float) { return patch.levels[3 * (8 * (5 - x) + y) + c]; });
  EXPECT_EQ(LargestGap(patch.PastedAt({23, 14, 8, 6, kQuarterTurn}), expected), 0);
}

TEST(PasteTest, AppliesTheLookToThePatchAlone) {
  const TestPatch patch({6, 8}, true);
  Look look{{0, 0.5f, 0, 0, 0, 0.25f, 0.75f, 0, 0}, {10, 20, 30}};
  const Floats expected = PhotoWith(4, 10, 6, 8, [&](int y, int x, int c, float) {
    return look.colours[3 * c + (c + 1) % 3] * patch.levels[3 * (8 * y + x) + (c + 1) % 3] + look.offset[c];
  });
  const Placement placement{14, 7, 8, 6, 0};
  EXPECT_LE(LargestGap(patch.PastedAt(placement, look), expected), kRounding);

  look.noise = 6;
  const Levels grainy = patch.PastedAt(placement, look);
  EXPECT_GT(LargestGap(grainy, expected), 5);
  EXPECT_LE(LargestGap(grainy, expected), 6 + kRounding);
  look.seed = 1;
  EXPECT_NE(patch.PastedAt(placement, look), grainy);
}

TEST(PasteTest, TheAdjointAgreesByDotProduct) {
  const Levels black(3 * kPhoto.rows * kPhoto.columns);
  const Look printed{{0.6f, 0.2f, 0.1f, 0, 0.7f, 0.2f, 0.3f, 0.1f, 0.5f}, {}, 0.7};
  const Placement placements[] = {{20, 20, 24, 18, 0}, {25.3, 19.6, 33, 30, 0.4}, {2, 38, 14, 11, -2.2}};
  const TestPatch patch({18, 24}, false);
  for (const Placement& placement : placements) {
    for (const Look& look : {Look{}, printed}) {
      const Levels pasted = patch.PastedAt(placement, look, black);
      // A seed that follows the picture makes the product large beside the rounding of its levels.
      Floats seed = RandomFloats(black.size(), 4, 20), gradient = Unwritten(patch.levels.size());
      for (size_t i = 0; i < seed.size(); ++i) seed[i] += pasted[i];
      PasteAdjoint(patch.At(placement, look), seed.data(), gradient.data());
      const double forward = std::inner_product(seed.begin(), seed.end(), pasted.begin(), 0.0);
      const double back = std::inner_product(gradient.begin(), gradient.end(), patch.levels.begin(), 0.0);
      EXPECT_NEAR(back / forward, 1, 1e-3) << "at x = " << placement.x << ", blur " << look.blur;
    }
  }
}

TEST(PasteTest, CoverIsTheHiddenShareOfEachCell) {
  const TestPatch patch({20, 14}, false);
  // The cells' edges are at rows 0, 13, 27 and 41, and at columns 0, 26 and 53.
  const auto cell = [](int y, int x) { return 2 * ((y >= 13) + (y >= 27)) + (x >= 26); };
  Doubles expected(6);
  for (int i = 0; i < 20 * 14; ++i) {
    const int y = i / 14 - 3, x = i % 14 + 20;
    if (y >= 0) expected[cell(y, x)] += patch.mask[i] / 255.0 / (y < 13 ? 13 : 14) / (x < 26 ? 26 : 27);
  }
  Floats shares = Unwritten(6);
  Cover(patch.At({27, 7, 14, 20, 0}), {3, 2}, shares.data());
  EXPECT_TRUE(Near(shares, expected, 1e-6));
  EXPECT_EQ(shares[4] + shares[5], 0);
}

TEST(PasteTest, ATurnKeepsTheArea) {
  const TestPatch patch({9, 9}, true);
  float share;
  Cover(patch.At({26.2, 20.7, 25, 16, 0.6}), {1, 1}, &share);
  EXPECT_NEAR(share * kPhoto.rows * kPhoto.columns, 25 * 16, 1);
}

TEST(PasteTest, RefusesAPlacementWithNoSizeOrNoEnd) {
  const TestPatch patch({2, 2}, true);
  for (const Placement& placement : {Placement{1, 1, 0, 2, 0}, {1, 1, 2, -2, 0}, {1e12, 1, 2, 2, 0}})
    EXPECT_ANY_THROW(patch.PastedAt(placement));
}

TEST(PasteTest, CropCopiesABoxThatLiesInside) {
  const Levels photo = PhotoLevels();
  Levels part(3 * 4 * 6);
  Crop(photo.data(), kPhoto, 37, 47, {4, 6}, part.data());
  for (size_t i = 0; i < part.size(); ++i) EXPECT_EQ(part[i], photo[3 * (53 * (37 + i / 18) + 47) + i % 18]);
  EXPECT_ANY_THROW(Crop(photo.data(), kPhoto, 38, 47, {4, 6}, part.data()));
  EXPECT_ANY_THROW(Crop(photo.data(), kPhoto, 37, 48, {4, 6}, part.data()));
}

}  // namespace
}  // namespace ragproof
