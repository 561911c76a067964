#include "kernels/filters.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/budget.h"
#include "base/check.h"
#include "base/parallel.h"

namespace ragproof {
namespace {

constexpr size_t kRowsAtOnce = 32;
constexpr size_t kBlock = 64;
// A window's values are counted in one byte.
constexpr size_t kWidestWindow = 15;

// Tap `tap` of the window around `centre`, kept within `size`.
size_t Tap(size_t centre, size_t tap, size_t window, size_t size) {
  return std::min(std::max(centre + tap, window / 2) - window / 2, size - 1);
}

// Calls use(place in [3, part.rows, part.columns], place in the whole) for each value of the part.
template <typename Use>
void EachInset(const Inset& inset, Use use) {
  const size_t rows = inset.part.rows, columns = inset.part.columns;
  ParallelRuns(rows, kRowsAtOnce, [&](size_t top, size_t bottom) {
    for (size_t y = top; y < bottom; ++y) {
      const size_t start = 3 * ((inset.top + y) * inset.whole.columns + inset.left);
      for (size_t x = 0; x < columns; ++x) {
        for (size_t channel = 0; channel < 3; ++channel)
          use((channel * rows + y) * columns + x, start + 3 * x + channel);
      }
    }
  });
}

// Finds kBlock medians a bit at a time, from the top: a bit stays if over half of the window reaches the result so far.
// Unlike a sort this has no branches, so the compiler vectorises it along the row.
std::array<uint8_t, kBlock> Medians(const uint8_t* padded, size_t stride, size_t window) {
  const auto half = static_cast<uint8_t>(window * window / 2);
  std::array<uint8_t, kBlock> medians{};
  for (uint8_t bit = 128; bit > 0; bit >>= 1) {
    std::array<uint8_t, kBlock> reaching{};
    for (size_t v = 0; v < window; ++v) {
      for (size_t u = 0; u < window; ++u) {
        const uint8_t* values = padded + v * stride + 3 * u;
        for (size_t i = 0; i < kBlock; ++i) reaching[i] += values[i] >= static_cast<uint8_t>(medians[i] | bit);
      }
    }
    for (size_t i = 0; i < kBlock; ++i) medians[i] |= reaching[i] > half ? bit : 0;
  }
  return medians;
}

}  // namespace

void ReduceDepth(const uint8_t* pixels, size_t size, size_t bits, uint8_t* out) {
  Require(bits >= 1 && bits <= 8, "Expected 1 to 8 bits.");
  const int steps = (1 << bits) - 1;
  std::array<uint8_t, 256> table;
  for (int level = 0; level < 256; ++level) {
    table[level] = static_cast<uint8_t>(((level * steps + 127) / 255 * 255 + steps / 2) / steps);
  }
  std::transform(pixels, pixels + size, out, [&](uint8_t level) { return table[level]; });
}

void Median(const uint8_t* pixels, Extent extent, size_t window, uint8_t* out) {
  Require(window % 2 == 1 && window <= kWidestWindow, "Expected an odd window of at most 15.");
  Require(extent.rows > 0 && extent.columns > 0, "Expected a picture that is not empty.");
  const size_t line = 3 * extent.columns, margin = 3 * (window / 2), stride = line + 2 * margin;
  ParallelRuns(extent.rows, kRowsAtOnce, [&](size_t top, size_t bottom) {
    const size_t rows = bottom - top + window - 1;
    // A row's last block reads past its end.
    Buffer<uint8_t> padded(rows * stride + kBlock);
    for (size_t y = 0; y < rows; ++y) {
      const uint8_t* from = pixels + Tap(top, y, window, extent.rows) * line;
      uint8_t* to = padded.data() + y * stride;
      std::copy_n(from, line, to + margin);
      for (size_t i = 0; i < margin; ++i) {
        to[i] = from[i % 3];
        to[margin + line + i] = from[line - 3 + i % 3];
      }
    }
    for (size_t y = top; y < bottom; ++y) {
      for (size_t i = 0; i < line; i += kBlock) {
        const auto medians = Medians(padded.data() + (y - top) * stride + i, stride, window);
        std::copy_n(medians.begin(), std::min(kBlock, line - i), out + y * line + i);
      }
    }
  });
}

// Neighbouring windows add into the same values, so one thread takes a whole picture. A batch spreads over the others.
void MedianAdjoint(const uint8_t* pixels, Extent extent, size_t window, int tolerance, const float* seed,
                   float* gradient) {
  Buffer<uint8_t> medians(3 * extent.rows * extent.columns);
  Median(pixels, extent, window, medians.data());
  std::fill_n(gradient, medians.size(), 0.f);
  std::array<size_t, kWidestWindow * kWidestWindow> taps, chosen;
  for (size_t y = 0, at = 0; y < extent.rows; ++y) {
    for (size_t x = 0; x < extent.columns; ++x) {
      for (size_t v = 0; v < window; ++v) {
        const size_t row = Tap(y, v, window, extent.rows) * extent.columns;
        for (size_t u = 0; u < window; ++u) taps[v * window + u] = 3 * (row + Tap(x, u, window, extent.columns));
      }
      for (size_t channel = 0; channel < 3; ++channel, ++at) {
        size_t count = 0;
        for (size_t tap = 0; tap < window * window; ++tap) {
          chosen[count] = taps[tap] + channel;
          count += std::abs(pixels[taps[tap] + channel] - medians[at]) <= tolerance;
        }
        const float share = seed[at] / static_cast<float>(count);
        for (size_t i = 0; i < count; ++i) gradient[chosen[i]] += share;
      }
    }
  }
}

void Check(const Inset& inset) {
  Require(inset.part.rows > 0 && inset.part.columns > 0 && inset.top + inset.part.rows <= inset.whole.rows &&
              inset.left + inset.part.columns <= inset.whole.columns,
          "Expected a box that lies inside the picture.");
}

Preprocessing ResizeAlone(Extent from, Filter filter, Extent to) {
  return {filter, {from.rows, to.rows, 0, to.rows}, {from.columns, to.columns, 0, to.columns}, 1, {0, 0, 0}, {1, 1, 1}};
}

void Fit(const uint8_t* pixels, Extent source, Filter filter, const Inset& inset, uint8_t* out) {
  Check(inset);
  Buffer<float> planes(3 * inset.part.rows * inset.part.columns);
  Preprocess(ResizeAlone(source, filter, inset.part), pixels, planes.data());
  std::fill_n(out, 3 * inset.whole.rows * inset.whole.columns, 0);
  EachInset(inset, [&](size_t plane, size_t whole) { out[whole] = static_cast<uint8_t>(planes[plane]); });
}

void FitAdjoint(const float* seed, Extent source, Filter filter, const Inset& inset, float* gradient) {
  Check(inset);
  Buffer<float> planes(3 * inset.part.rows * inset.part.columns);
  EachInset(inset, [&](size_t plane, size_t whole) { planes[plane] = seed[whole]; });
  PreprocessAdjoint(ResizeAlone(source, filter, inset.part), planes.data(), gradient);
}

void CropAdjoint(const float* seed, const Inset& inset, float* gradient) {
  Check(inset);
  std::fill_n(gradient, 3 * inset.whole.rows * inset.whole.columns, 0.f);
  const size_t line = 3 * inset.part.columns;
  for (size_t y = 0; y < inset.part.rows; ++y) {
    std::copy_n(seed + y * line, line, gradient + 3 * ((inset.top + y) * inset.whole.columns + inset.left));
  }
}

}  // namespace ragproof
