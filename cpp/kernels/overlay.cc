#include "kernels/overlay.h"

#include <algorithm>
#include <cmath>

#include "base/budget.h"
#include "base/check.h"
#include "base/parallel.h"

namespace ragproof {
namespace {

constexpr size_t kRowsAtOnce = 32;

// A pixel lies `weight` of the way from one value of the pattern to the next.
struct Between {
  size_t low, high;
  float weight;

  float Mix(float at_low, float at_high) const { return at_low + weight * (at_high - at_low); }
};

Between Locate(const Stretch& axis, size_t pixel) {
  const double centre = (static_cast<double>(pixel) + 0.5) * axis.length / static_cast<double>(axis.size);
  const double place = std::clamp(axis.start + centre - 0.5, 0.0, static_cast<double>(axis.source - 1));
  const auto low = static_cast<size_t>(place);
  return {low, std::min(low + 1, axis.source - 1), static_cast<float>(place - static_cast<double>(low))};
}

Buffer<Between> LocateAll(const Stretch& axis) {
  Require(axis.source > 0 && axis.length > 0, "Expected a pattern, and a span of it, that are not empty.");
  Buffer<Between> places(axis.size);
  for (size_t i = 0; i < axis.size; ++i) places[i] = Locate(axis, i);
  return places;
}

float Limit(float value, float scale, int epsilon) {
  const float scaled = value * scale, bound = static_cast<float>(epsilon);
  return std::isnan(scaled) ? 0.f : std::clamp(scaled, -bound, bound);
}

// Halves round up. The offset keeps the sum positive, where truncation is the floor.
uint8_t AddLevels(uint8_t level, float change) {
  return static_cast<uint8_t>(std::clamp(level + static_cast<int>(change + 256.5f) - 256, 0, 255));
}

}  // namespace

void Overlay(const Stretch& rows, const Stretch& columns, const float* pattern, float scale, int epsilon,
             const uint8_t* original, uint8_t* out) {
  const Buffer<Between> down = LocateAll(rows), across = LocateAll(columns);
  const size_t pattern_line = 3 * columns.source, line = 3 * columns.size;
  Buffer<float> limited(rows.source * pattern_line);
  for (size_t i = 0; i < limited.size(); ++i) limited[i] = Limit(pattern[i], scale, epsilon);

  ParallelRuns(rows.size, kRowsAtOnce, [&](size_t top, size_t bottom) {
    Buffer<float> mixed(pattern_line);
    for (size_t y = top; y < bottom; ++y) {
      const Between row = down[y];
      const float *above = &limited[row.low * pattern_line], *below = &limited[row.high * pattern_line];
      for (size_t i = 0; i < pattern_line; ++i) mixed[i] = row.Mix(above[i], below[i]);
      for (size_t x = 0; x < columns.size; ++x) {
        const Between column = across[x];
        for (size_t channel = 0; channel < 3; ++channel) {
          const size_t at = y * line + 3 * x + channel;
          const float change = column.Mix(mixed[3 * column.low + channel], mixed[3 * column.high + channel]);
          out[at] = AddLevels(original[at], change);
        }
      }
    }
  });
}

// Neighbouring rows add into the same values, so one thread takes a whole picture. A batch spreads over the others.
void OverlayAdjoint(const Stretch& rows, const Stretch& columns, const float* seed, float* gradient) {
  const Buffer<Between> down = LocateAll(rows), across = LocateAll(columns);
  const size_t pattern_line = 3 * columns.source;
  std::fill_n(gradient, rows.source * pattern_line, 0.f);
  Buffer<float> narrowed(pattern_line);
  for (const Between row : down) {
    std::fill(narrowed.begin(), narrowed.end(), 0.f);
    for (const Between column : across) {
      for (size_t channel = 0; channel < 3; ++channel, ++seed) {
        narrowed[3 * column.low + channel] += (1 - column.weight) * *seed;
        narrowed[3 * column.high + channel] += column.weight * *seed;
      }
    }
    for (size_t i = 0; i < pattern_line; ++i) gradient[row.low * pattern_line + i] += (1 - row.weight) * narrowed[i];
    for (size_t i = 0; i < pattern_line; ++i) gradient[row.high * pattern_line + i] += row.weight * narrowed[i];
  }
}

void reference::Overlay(const Stretch& rows, const Stretch& columns, const float* pattern, float scale, int epsilon,
                        const uint8_t* original, uint8_t* out) {
  for (size_t i = 0; i < rows.size * columns.size * 3; ++i) {
    const Between row = Locate(rows, i / 3 / columns.size), column = Locate(columns, i / 3 % columns.size);
    const auto value = [&](size_t y, size_t x) {
      return Limit(pattern[(y * columns.source + x) * 3 + i % 3], scale, epsilon);
    };
    const auto in_column = [&](size_t x) { return row.Mix(value(row.low, x), value(row.high, x)); };
    out[i] = AddLevels(original[i], column.Mix(in_column(column.low), in_column(column.high)));
  }
}

void reference::OverlayAdjoint(const Stretch& rows, const Stretch& columns, const float* seed, float* gradient) {
  std::fill_n(gradient, rows.source * columns.source * 3, 0.f);
  for (size_t i = 0; i < rows.size * columns.size * 3; ++i) {
    const Between row = Locate(rows, i / 3 / columns.size), column = Locate(columns, i / 3 % columns.size);
    const auto credit = [&](size_t y, size_t x, float weight) {
      gradient[(y * columns.source + x) * 3 + i % 3] += weight * seed[i];
    };
    credit(row.low, column.low, (1 - row.weight) * (1 - column.weight));
    credit(row.low, column.high, (1 - row.weight) * column.weight);
    credit(row.high, column.low, row.weight * (1 - column.weight));
    credit(row.high, column.high, row.weight * column.weight);
  }
}

}  // namespace ragproof
