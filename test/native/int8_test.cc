// The int8 product against 64-bit sums of the same codes. An overflow or a saturation anywhere breaks the equality.
#include "each_isa.h"
#include "kernels/linear.h"
#include "samples.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(Int8Test);

// These two read the layouts that Int8Panel describes.
int WeightCode(const PackedMatrix& matrix, size_t k, size_t column) {
  const size_t width = matrix.isa().panel_columns, corrections = 1 + (matrix.isa().narrow_sums ? k / kChunk : 0);
  return static_cast<int8_t>(
      matrix.Panel(column / width)[((corrections + k / 4) * width + column % width) * 4 + k % 4]);
}

int RowCode(const Isa& isa, const Levels& tile, size_t k) {
  return tile[k / kChunk * isa.tile_rows * kChunk + k % kChunk] - 128;
}

// Multiplies each of `patterns`, [count, depth], by each of them, so every row meets a column equal to itself.
void ExpectIntegerProduct(const Floats& patterns, size_t depth, float row_size = 1, float column_size = 1) {
  const size_t count = patterns.size() / depth;
  Floats x = patterns, weights = patterns;
  for (float& value : x) value *= row_size;
  for (float& value : weights) value *= column_size;
  for (Packing packing : {Packing::kInt8, Packing::kRotatedInt8}) {
    SCOPED_TRACE(testing::Message() << "packing " << static_cast<int>(packing) << ", depth " << depth);
    const Tensor packed = PackedMatrix::Pack(weights.data(), depth, count, true, packing);
    const PackedMatrix matrix(packed.levels(), packed.bytes());
    const size_t padded = matrix.padded_depth();
    Floats actual = Unwritten(count * count), expected;
    Linear(matrix, {count, x.data(), actual.data()});

    for (size_t row = 0; row < count; ++row) {
      Floats values(&x[row * depth], &x[row * depth] + depth);
      values.resize(padded);
      Levels tile(matrix.isa().tile_rows * padded);
      float scale;
      EncodeRow(matrix, values.data(), 0, {tile.data(), &scale});
      for (size_t column = 0; column < count; ++column) {
        int64_t sum = 0;
        for (size_t k = 0; k < padded; ++k) sum += RowCode(matrix.isa(), tile, k) * WeightCode(matrix, k, column);
        expected.push_back(static_cast<float>(sum) * (scale * matrix.column_scales()[column]));
      }
      // The codes must also still stand for the values.
      const double square = Length(&x[row * depth], depth) * Length(&weights[row * depth], depth);
      EXPECT_NEAR(actual[row * count + row], square, 0.05 * square) << "row " << row;
    }
    EXPECT_TRUE(SameBits(actual, expected));
  }
}

Floats WorstCases(size_t depth) {
  Floats patterns;
  const auto add = [&](auto value_at) {
    for (float sign : {1.f, -1.f}) {
      for (size_t k = 0; k < depth; ++k) patterns.push_back(sign * static_cast<float>(value_at(k)));
    }
  };
  add([](size_t) { return 1; });
  add([](size_t k) { return k % 2 ? 1 : -1; });
  // All in the first 16-bit sum of a lane, and all in the second.
  add([](size_t k) { return k % 4 < 2; });
  add([](size_t k) { return k % 4 >= 2; });
  // Two and four largest codes that meet, and all in the last chunk.
  add([](size_t k) { return k < 2; });
  add([](size_t k) { return k < 8; });
  add([depth](size_t k) { return k + 16 >= depth; });
  add([](size_t k) { return k == 5 ? 1 : 1e-4; });
  return patterns;
}

TEST_P(Int8Test, EqualsTheIntegerProductOfItsCodes) {
  for (size_t depth : {1, 64, 100, 256}) ExpectIntegerProduct(RandomFloats(35 * depth, 1), depth);
}

TEST_P(Int8Test, WorstCasesDoNotOverflow) {
  for (size_t depth : {64, 200}) ExpectIntegerProduct(WorstCases(depth), depth);
}

// With m equal values in a lane, the codes are about length / sqrt(m), and for some m they all round up.
TEST_P(Int8Test, CodesThatAllRoundUpDoNotOverflow) {
  Floats patterns(32 * kChunk);
  for (size_t m = 1; m <= 32; ++m) {
    for (size_t i = 0; i < m; ++i) patterns[(m - 1) * kChunk + i / 2 * 4 + i % 2] = 1;
  }
  ExpectIntegerProduct(patterns, kChunk);
}

TEST_P(Int8Test, MagnitudesWhoseSquaresLeaveFloat32DoNotOverflow) {
  for (float size : {1e-30f, 1e-22f, 1e-15f, 1e17f, 1e19f, 1e30f}) {
    SCOPED_TRACE(size);
    ExpectIntegerProduct(WorstCases(64), 64, size, 1);
    ExpectIntegerProduct(WorstCases(64), 64, 1, size);
  }
}

TEST_P(Int8Test, TheDeepestMatrixFits32Bits) { ExpectIntegerProduct(Floats(1 << 16, 1), 1 << 16); }

// A line times itself is the largest sum of words that there can be, and an overflow would change its sign.
TEST_P(Int8Test, WordsDoNotOverflowEither) {
  for (auto [depth, size] : {std::pair{size_t{200}, 1.f}, {64, 1e-25f}, {64, 1e25f}, {1 << 16, 1.f}}) {
    const Floats weights = depth > 200 ? Floats(depth, 1) : WorstCases(depth);
    const size_t count = weights.size() / depth;
    const Tensor packed = PackedMatrix::Pack(weights.data(), depth, count, true, Packing::kInt16);
    Floats x = weights, actual = Unwritten(count * count);
    for (float& value : x) value *= size;
    Linear({packed.levels(), packed.bytes()}, {count, x.data(), actual.data()});
    for (size_t row = 0; row < count; ++row) {
      const double square = size * std::pow(Length(&weights[row * depth], depth), 2);
      EXPECT_NEAR(actual[row * count + row], square, 0.01 * square) << depth << ", " << size << ", row " << row;
    }
  }
}

TEST_P(Int8Test, ZerosGiveZero) { ExpectIntegerProduct(Floats(2 * 70), 70); }

TEST_P(Int8Test, DotCodesIsExactAtTheExtremes) {
  std::vector<int8_t> high(192, 127), low(192, -127), mixed;
  int sum = 0;
  for (uint8_t level : RandomLevels(192, 1)) sum += mixed.emplace_back(static_cast<int8_t>(level % 255 - 127));
  EXPECT_EQ(GetParam()->dot_codes(low.data(), low.data(), 192), 192 * 127 * 127);
  EXPECT_EQ(GetParam()->dot_codes(high.data(), low.data(), 192), -192 * 127 * 127);
  EXPECT_EQ(GetParam()->dot_codes(mixed.data(), low.data(), 192), -127 * sum);
}

}  // namespace
}  // namespace ragproof
