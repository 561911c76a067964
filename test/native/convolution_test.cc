#include "kernels/convolution.h"

#include <stdexcept>

#include "each_isa.h"
#include "samples.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(ConvolutionTest);

// One pixel, windows wider than the picture, odd and even sides, and a map of several blocks.
const Window kWindows[] = {{1, 1, 3, 2}, {2, 3, 7, 2}, {5, 4, 1, 1}, {5, 4, 1, 2},
                           {6, 7, 3, 1}, {8, 7, 5, 2}, {7, 9, 3, 3}, {18, 15, 3, 1}};

// Calls visit(place, tap, pixel) from the definition, without Window's own loops.
template <typename Visit>
void EachContact(const Window& w, Visit visit) {
  for (size_t place = 0; place < w.places(); ++place) {
    for (size_t tap = 0; tap < w.taps(); ++tap) {
      // Beyond the top or left edge, these wrap round to huge numbers.
      const size_t y = place / w.columns() * w.stride + tap / w.size - w.size / 2;
      const size_t x = place % w.columns() * w.stride + tap % w.size - w.size / 2;
      if (y < w.height && x < w.width) visit(place, tap, y * w.width + x);
    }
  }
}

// An output with all that can follow an operator.
struct Finished {
  size_t rows, columns;
  bool biased;
  Floats bias = RandomFloats(columns, 3), residual = RandomFloats(rows * columns, 4);
  Floats gate = RandomFloats(rows * columns, 5);
  Doubles sums = Doubles(rows * columns);

  template <typename Run>
  void Expect(Run run, double tolerance) const {
    for (const bool relu : {false, true}) {
      Doubles expected = sums;
      for (size_t i = 0; i < expected.size(); ++i) {
        expected[i] += residual[i] + (biased ? bias[i % columns] : 0);
        if ((relu ? expected[i] : gate[i]) <= 0) expected[i] = 0;
      }
      const Floats actual = OnAnyThreads([&] {
        Floats y = Unwritten(sums.size());
        run(MapOutput{y.data(), biased ? bias.data() : nullptr, residual.data(), relu ? y.data() : gate.data()});
        return y;
      });
      EXPECT_TRUE(Near(actual, expected, tolerance));
    }
  }
};

template <typename Check>
void EachMap(size_t channels, Check check) {
  for (const Window& window : kWindows) {
    for (const bool adjoint : {false, true}) {
      SCOPED_TRACE(testing::Message() << window.height << "x" << window.width << " by " << window.size << adjoint);
      const Floats x = RandomFloats((adjoint ? window.places() : window.pixels()) * channels, 1);
      check(MapInput{window, adjoint, x.data(), channels});
    }
  }
}

void ExpectConvolution(size_t bundles, size_t bundle, size_t columns) {
  EachMap(bundles * bundle, [&](const MapInput& in) {
    const size_t depth = in.window.taps() * bundle;
    const Floats weights = RandomFloats(depth * columns, 2, 1 / std::sqrt(static_cast<float>(depth)));
    Finished result{in.outputs(), columns, true};
    EachContact(in.window, [&](size_t place, size_t tap, size_t pixel) {
      for (size_t column = 0; column < columns; ++column) {
        const float* x = in.x + (in.adjoint ? place : pixel) * in.channels + column / (columns / bundles) * bundle;
        double& sum = result.sums[(in.adjoint ? pixel : place) * columns + column];
        for (size_t k = 0; k < bundle; ++k) sum += double{x[k]} * weights[(tap * bundle + k) * columns + column];
      }
    });
    for (const Packing packing : {Packing::kFloat32, Packing::kRotatedInt8}) {
      const Tensor packed = PackedMatrix::Pack(weights.data(), depth, columns, false, packing);
      result.Expect([&](const MapOutput& out) { Convolve({packed.levels(), packed.bytes()}, in, out); },
                    packing == Packing::kFloat32 ? 1e-5 : 0.1);
    }
  });
}

TEST_P(ConvolutionTest, EqualsTheDefinition) { ExpectConvolution(1, 3, 35); }

TEST_P(ConvolutionTest, BundlesFeedTheirOwnColumns) { ExpectConvolution(2, 2, 64); }

TEST_P(ConvolutionTest, RefusesWeightsThatDoNotFit) {
  const Floats weights = RandomFloats(18 * 6, 1), x = RandomFloats(4, 2);
  const Tensor packed = PackedMatrix::Pack(weights.data(), 18, 6, false, Packing::kFloat32);
  Floats y(6);
  for (const auto& [size, channels] : {std::pair<size_t, size_t>{5, 2}, {3, 3}, {3, 4}, {3, 0}}) {
    const MapInput in{{1, 1, size, 1}, false, x.data(), channels};
    EXPECT_THROW(Convolve({packed.levels(), packed.bytes()}, in, {y.data()}), std::invalid_argument);
  }
}

TEST_P(ConvolutionTest, DepthwiseKeepsChannelsApart) {
  EachMap(19, [](const MapInput& in) {
    const Floats weights = RandomFloats(in.window.taps() * 19, 2);
    Finished result{in.outputs(), 19, true};
    EachContact(in.window, [&](size_t place, size_t tap, size_t pixel) {
      const size_t from = in.adjoint ? place : pixel, to = in.adjoint ? pixel : place;
      for (size_t c = 0; c < 19; ++c) result.sums[to * 19 + c] += double{in.x[from * 19 + c]} * weights[tap * 19 + c];
    });
    result.Expect([&](const MapOutput& out) { Depthwise(weights.data(), in, out); }, 1e-5);
  });
}

TEST_P(ConvolutionTest, FoldAddsEachWindowWhereItLies) {
  for (const Window& window : kWindows) {
    const Floats windows = RandomFloats(window.places() * window.taps() * 3, 1);
    Finished result{window.pixels(), 3, false};
    EachContact(window, [&](size_t place, size_t tap, size_t pixel) {
      for (size_t c = 0; c < 3; ++c) result.sums[pixel * 3 + c] += windows[(place * window.taps() + tap) * 3 + c];
    });
    result.Expect([&](const MapOutput& out) { Fold(window, windows.data(), 3, out); }, 1e-5);
  }
}

TEST_P(ConvolutionTest, PoolCreditsTheFirstOfEqualValues) {
  constexpr size_t kChannels = 19;
  for (const Window& window : kWindows) {
    const size_t size = window.places() * kChannels;
    Floats x = RandomFloats(window.pixels() * kChannels, 1), largest(size, -INFINITY), y = Unwritten(size);
    for (float& value : x) value = std::floor(value) - 1;
    std::vector<size_t> chosen(size);
    EachContact(window, [&](size_t place, size_t, size_t pixel) {
      for (size_t c = 0; c < kChannels; ++c) {
        if (x[pixel * kChannels + c] <= largest[place * kChannels + c]) continue;
        largest[place * kChannels + c] = x[chosen[place * kChannels + c] = pixel * kChannels + c];
      }
    });
    MaxPool(window, x.data(), kChannels, y.data());
    EXPECT_TRUE(Near(y, largest, 0));

    const Floats dy = RandomFloats(size, 2);
    Finished result{window.pixels(), kChannels, false};
    for (size_t i = 0; i < size; ++i) result.sums[chosen[i]] += dy[i];
    result.Expect([&](const MapOutput& out) { MaxPoolGrad(window, dy.data(), x.data(), kChannels, out); }, 1e-5);
  }
}

TEST_P(ConvolutionTest, NeitherReluNorPoolHidesANan) {
  Floats x = {1, NAN, 2, -1}, y(1);
  ActiveIsa().rectify(x.data(), x.size(), x.data());
  MaxPool({2, 2, 3, 2}, x.data(), 1, y.data());
  EXPECT_TRUE(std::isnan(y[0]));
}

}  // namespace
}  // namespace ragproof
