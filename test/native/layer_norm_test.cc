#include "each_isa.h"
#include "kernels/linear.h"
#include "plain_layers.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(LayerNormTest);

TEST_P(LayerNormTest, GradientMatchesFiniteDifferences) {
  constexpr float kEpsilon = 0.01f;
  const size_t shapes[][2] = {{1, 1}, {26, 7}, {2, 16}, {3, 83}};
  for (const auto& shape : shapes) {
    const size_t rows = shape[0], width = shape[1], n = rows * width;
    const Floats dy = RandomFloats(n, 1), gain = RandomFloats(width, 2), residual = RandomFloats(n, 3);
    Floats x = RandomFloats(n, 4);
    for (float& value : x) value += 3;

    Doubles expected(n);
    for (size_t i = 0; i < n; ++i) {
      const size_t start = i - i % width;
      const auto loss = [&](double value) {
        Doubles row(&x[start], &x[start] + width);
        row[i - start] = value;
        row = plain::Standardize(row, kEpsilon);
        double sum = 0;
        for (size_t k = 0; k < width; ++k) sum += row[k] * gain[k] * dy[start + k];
        return sum;
      };
      expected[i] = plain::Slope(loss, x[i]);
    }
    const auto gradient = [&](const float* added) {
      return OnAnyThreads([&] {
        Floats dx = Unwritten(n);
        LayerNormGrad(dy.data(), x.data(), gain.data(), added, rows, width, kEpsilon, dx.data());
        return dx;
      });
    };
    EXPECT_TRUE(Near(gradient(nullptr), expected, 1e-5)) << "width " << width;
    for (size_t i = 0; i < n; ++i) expected[i] += residual[i];
    EXPECT_TRUE(Near(gradient(residual.data()), expected, 1e-5)) << "width " << width << ", with a residual";
  }
}

}  // namespace
}  // namespace ragproof
