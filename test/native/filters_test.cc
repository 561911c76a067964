#include "kernels/filters.h"

#include <algorithm>
#include <numeric>

#include "each_isa.h"
#include "kernels/preprocess.h"
#include "samples.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(FitTest);

size_t ValueCount(Extent extent) { return 3 * extent.rows * extent.columns; }

// A lone pixel, strips narrower than a window, a row of exactly three blocks, and more rows than one thread takes.
constexpr Extent kFiltered[] = {{1, 1}, {1, 9}, {9, 1}, {2, 64}, {35, 5}, {4, 23}};

// The places of the values in the window around value `at`. One beyond the edge is the edge's.
std::vector<size_t> WindowAround(Extent extent, size_t at, int window) {
  const auto rows = static_cast<int>(extent.rows), columns = static_cast<int>(extent.columns);
  const int y = static_cast<int>(at / 3) / columns, x = static_cast<int>(at / 3) % columns;
  std::vector<size_t> places;
  for (int v = y - window / 2; v <= y + window / 2; ++v) {
    for (int u = x - window / 2; u <= x + window / 2; ++u) {
      places.push_back(3 * (std::clamp(v, 0, rows - 1) * columns + std::clamp(u, 0, columns - 1)) + at % 3);
    }
  }
  return places;
}

uint8_t PlainMedian(const Levels& pixels, const std::vector<size_t>& places) {
  Levels values;
  for (size_t place : places) values.push_back(pixels[place]);
  std::nth_element(values.begin(), values.begin() + values.size() / 2, values.end());
  return values[values.size() / 2];
}

TEST(FiltersTest, ReduceDepthRoundsToEvenlySpacedLevels) {
  Levels all(256), out(256);
  std::iota(all.begin(), all.end(), 0);
  for (size_t bits = 1; bits <= 8; ++bits) {
    const double gap = 255.0 / ((1 << bits) - 1);
    ReduceDepth(all.data(), all.size(), bits, out.data());
    for (int level : all) ASSERT_EQ(out[level], std::round(std::round(level / gap) * gap)) << bits << " bits";
  }
  for (size_t bits : {0, 9}) EXPECT_THROW(ReduceDepth(all.data(), 1, bits, out.data()), std::invalid_argument);
}

TEST(FiltersTest, MedianIsTheMiddleOfEachSortedWindow) {
  for (Extent extent : kFiltered) {
    const Levels pixels = RandomLevels(ValueCount(extent), 1);
    for (int window : {1, 3, 5, 15}) {
      if (window == 15 && pixels.size() > 300) continue;
      Levels expected;
      for (size_t at = 0; at < pixels.size(); ++at)
        expected.push_back(PlainMedian(pixels, WindowAround(extent, at, window)));
      const Levels actual = OnAnyThreads([&] {
        Levels out(pixels.size());
        Median(pixels.data(), extent, window, out.data());
        return out;
      });
      EXPECT_TRUE(SameBits(actual, expected)) << extent.rows << " by " << extent.columns << ", window " << window;
    }
  }
}

TEST(FiltersTest, MedianAdjointSharesEachSeedAmongTheValuesNearTheMedian) {
  for (Extent extent : kFiltered) {
    const Levels pixels = RandomLevels(ValueCount(extent), 1);
    const Floats seed = RandomFloats(pixels.size(), 2);
    for (const auto& [window, tolerance] : {std::pair{1, 0}, {3, 0}, {3, 255}, {5, 40}}) {
      Doubles expected(pixels.size());
      for (size_t at = 0; at < pixels.size(); ++at) {
        const std::vector<size_t> places = WindowAround(extent, at, window);
        const int median = PlainMedian(pixels, places);
        std::vector<size_t> near;
        for (size_t place : places) {
          if (std::abs(pixels[place] - median) <= tolerance) near.push_back(place);
        }
        for (size_t place : near) expected[place] += seed[at] / static_cast<double>(near.size());
      }
      Floats actual = Unwritten(pixels.size());
      MedianAdjoint(pixels.data(), extent, window, tolerance, seed.data(), actual.data());
      EXPECT_TRUE(Near(actual, expected, 1e-5)) << extent.rows << " by " << extent.columns << ", window " << window;
    }
  }
}

TEST(FiltersTest, RefusesAnEvenOrWideWindow) {
  Levels pixel(3);
  Floats gradient(3);
  for (size_t window : {0, 2, 17}) {
    EXPECT_THROW(Median(pixel.data(), {1, 1}, window, pixel.data()), std::invalid_argument);
    EXPECT_THROW(MedianAdjoint(pixel.data(), {1, 1}, window, 0, gradient.data(), gradient.data()),
                 std::invalid_argument);
  }
}

constexpr Extent kFitted{19, 13};
// Shrunk within the whole, enlarged to fill it, at its own size in the far corner, and a lone pixel.
constexpr Inset kInsets[] = {
    {{20, 17}, {7, 9}, 3, 5}, {{37, 15}, {37, 15}, 0, 0}, {{21, 16}, {19, 13}, 2, 3}, {{2, 3}, {1, 1}, 1, 1}};

// For each value of [3, part.rows, part.columns], its place in the whole.
std::vector<size_t> PlacesInWhole(const Inset& inset) {
  std::vector<size_t> places;
  for (size_t channel = 0; channel < 3; ++channel) {
    for (size_t y = inset.top; y < inset.top + inset.part.rows; ++y) {
      for (size_t x = inset.left; x < inset.left + inset.part.columns; ++x)
        places.push_back(3 * (y * inset.whole.columns + x) + channel);
    }
  }
  return places;
}

Preprocessing ResizeTo(Extent part, Filter filter) {
  const Axis rows{kFitted.rows, part.rows, 0, part.rows}, columns{kFitted.columns, part.columns, 0, part.columns};
  return {filter, rows, columns, 1, {0, 0, 0}, {1, 1, 1}};
}

TEST_P(FitTest, IsThePlainResizeOnBlack) {
  const Levels pixels = RandomLevels(ValueCount(kFitted), 1);
  for (const Inset& inset : kInsets) {
    for (Filter filter : {Filter::kBilinear, Filter::kLanczos}) {
      Floats resized(ValueCount(inset.part));
      reference::Preprocess(ResizeTo(inset.part, filter), pixels.data(), resized.data());
      Levels expected(ValueCount(inset.whole));
      size_t next = 0;
      for (size_t place : PlacesInWhole(inset)) expected[place] = static_cast<uint8_t>(resized[next++]);
      const Levels actual = OnAnyThreads([&] {
        Levels out(expected.size(), 77);
        Fit(pixels.data(), kFitted, filter, inset, out.data());
        return out;
      });
      EXPECT_TRUE(SameBits(actual, expected)) << inset.part.rows << " by " << inset.part.columns;
    }
  }
}

TEST_P(FitTest, AdjointIsThePlainOneOfThePartAlone) {
  for (const Inset& inset : kInsets) {
    Floats seed = Unwritten(ValueCount(inset.whole)), expected(ValueCount(kFitted));
    const Floats part = RandomFloats(ValueCount(inset.part), 1);
    size_t next = 0;
    for (size_t place : PlacesInWhole(inset)) seed[place] = part[next++];
    reference::PreprocessAdjoint(ResizeTo(inset.part, Filter::kBicubic), part.data(), expected.data());
    const Floats actual = OnAnyThreads([&] {
      Floats gradient = Unwritten(expected.size());
      FitAdjoint(seed.data(), kFitted, Filter::kBicubic, inset, gradient.data());
      return gradient;
    });
    EXPECT_TRUE(Near(actual, expected, 1e-5)) << inset.part.rows << " by " << inset.part.columns;
  }
}

TEST(FiltersTest, CropAdjointPutsTheSeedInItsBoxAndZeroElsewhere) {
  for (const Inset& inset : kInsets) {
    const Floats seed = RandomFloats(ValueCount(inset.part), 1);
    const std::vector<size_t> places = PlacesInWhole(inset);
    Floats expected(ValueCount(inset.whole)), actual = Unwritten(expected.size());
    for (size_t at = 0; at < seed.size(); ++at) expected[places[at % 3 * (seed.size() / 3) + at / 3]] = seed[at];
    CropAdjoint(seed.data(), inset, actual.data());
    EXPECT_TRUE(SameBits(actual, expected));
  }
}

TEST(FiltersTest, RefusesABoxThatIsEmptyOrHangsOver) {
  Levels pixels(ValueCount(kFitted));
  Floats floats(pixels.size());
  for (const Inset& inset : {Inset{{4, 4}, {0, 2}, 0, 0}, {{4, 4}, {2, 2}, 3, 0}, {{4, 4}, {2, 2}, 0, 3}}) {
    EXPECT_THROW(Fit(pixels.data(), kFitted, Filter::kBox, inset, pixels.data()), std::invalid_argument);
    EXPECT_THROW(FitAdjoint(floats.data(), kFitted, Filter::kBox, inset, floats.data()), std::invalid_argument);
    EXPECT_THROW(CropAdjoint(floats.data(), inset, floats.data()), std::invalid_argument);
  }
}

}  // namespace
}  // namespace ragproof
