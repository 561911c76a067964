// Rounding to 16-bit words, and their products. isa.h describes each loop.
#pragma once

namespace ragproof {
namespace {

// Every line of words has about this length. By Cauchy-Schwarz no product of two can then overflow 32 bits, and a sum
// that wraps on the way comes back.
constexpr float kWordLength = 32600;

// A sum of squares starts here, so that it is never a slow subnormal number.
constexpr float kLeastPower = 1e-36f;

// The value of one word, for a line whose sum of squares in float32 is `power`. NaN if the line holds one.
inline float WordScale(float power, const float* line, size_t n, size_t step) {
  if (power > 1e-28f && power < 1e36f) return sqrtf(power) * (1 / kWordLength);
  double exact = 1e-64;
  for (size_t i = 0; i < n; ++i) exact += double{line[i * step]} * line[i * step];
  return static_cast<float>(sqrt(exact) / kWordLength);
}

void RoundRows(const float* x, size_t stride, size_t rows, size_t n, const WordLines& out) {
  for (size_t row = 0; row < rows; ++row) {
    const float* line = x + row * stride;
    F even = Splat(kLeastPower), odd = even;
    ForEachVector(n, [&](auto at) {
      at.Prefetch(line + 4 * stride);
      const F sum = Fma(at(line), at(line), even);
      even = odd;
      odd = sum;
    });
    out.scales[row] = WordScale(SumLanes(Add(even, odd)), line, n, 1);
  }
  for (size_t row = 0; row < rows; ++row) {
    const F inverse = Splat(1 / out.scales[row]);
    const float* line = x + row * stride;
    uint32_t* pairs = out.pairs + row * out.stride;
    ForEachVector(n, [=](auto at) { StoreWords(Round(Mul(at(line), inverse)), pairs + at.offset / 2); });
  }
}

void RoundColumns(const float* x, size_t stride, size_t n, size_t columns, const WordLines& out) {
  float* scales = out.scales;
  const size_t padded = (columns + kLanes - 1) / kLanes * kLanes;
  for (size_t column = 0; column < padded; column += kLanes) Store(Splat(kLeastPower), scales + column);
  for (const float* row = x; row < x + n * stride; row += stride) {
    ForEachVector(columns, [=](auto at) {
      at.Prefetch(row + 6 * stride);
      Store(Fma(at(row), at(row), Load(scales + at.offset)), scales + at.offset);
    });
  }
  for (size_t column = 0; column < columns; ++column) scales[column] = WordScale(scales[column], x + column, n, stride);
  ForEachVector(columns, [&](auto at) {
    const F inverse = Div(Splat(1), Load(scales + at.offset));
    const auto words = [&](size_t k) { return Round(Mul(at(x + k * stride), inverse)); };
    uint32_t* pairs = out.pairs + at.offset;
    for (size_t k = 0; k + 1 < n; k += 2, pairs += out.stride) StoreInts(JoinWords(words(k), words(k + 1)), pairs);
    if (n % 2) StoreInts(JoinWords(words(n - 1), SplatInt(0)), pairs);
  });
}

template <size_t kRows>
RAGPROOF_FLATTEN inline void Tile(const WordPanel& in, const PanelOutput& out, size_t top,
                                  Prefetcher& shared_prefetch) {
  I sums[kRows][2];
  EachIndex<kRows>([&](size_t row) { sums[row][0] = sums[row][1] = SplatInt(0); });
  Prefetcher prefetch = shared_prefetch;
  const size_t row_step = in.row_step, depth_step = in.depth_step, b_step = in.b_step;
  const uint32_t* a = in.a + top * row_step;
  const uint32_t* b = in.b;
  const auto step = [&] {
    if constexpr (kLanes == 16) {
      RAGPROOF_PREFETCH_NEAR(b + 8 * b_step);
      RAGPROOF_PREFETCH_NEAR(b + 8 * b_step + kLanes);
    }
    const I left = LoadInts(b), right = LoadInts(b + kLanes);
    EachIndex<kRows>([&](size_t row) { DotRow<DotWords>(sums[row], SplatGroup(a + row * row_step), left, right); });
    a += depth_step;
    b += b_step;
  };
  for (size_t twos = in.pairs / 2; twos > 0; --twos) {
    prefetch();
    step();
    step();
  }
  if (in.pairs % 2) step();
  shared_prefetch = prefetch;
  PutScaled<kRows>([&](size_t row, size_t half) { return sums[row][half]; }, in, out, top);
}

void MultiplyWords(const WordPanel& in, const PanelOutput& out) {
  Prefetcher prefetch(in.b + in.pairs * in.b_step, in.prefetch_bytes, TileCount(out) * (in.pairs / 2));
  Tiles<kTileRows>(in, out, 0, prefetch);
}

}  // namespace
}  // namespace ragproof
