// Seeded inputs. They are made from the engine's raw output, which is the same in every standard library.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

namespace ragproof {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Levels = std::vector<uint8_t>;

inline Levels RandomLevels(size_t n, unsigned seed) {
  std::mt19937 random(seed);
  Levels levels(n);
  for (uint8_t& level : levels) level = static_cast<uint8_t>(random());
  return levels;
}

// Bell-shaped around zero: the sum of four bytes.
inline Floats RandomFloats(size_t n, unsigned seed, float deviation = 1) {
  std::mt19937 random(seed);
  Floats values(n);
  for (float& value : values) {
    const auto bits = random();
    const auto sum = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24);
    value = (static_cast<float>(sum) - 509.9f) / 147.8f * deviation;
  }
  return values;
}

// An output buffer in which any value left unwritten shows.
inline Floats Unwritten(size_t n) { return Floats(n, NAN); }

template <typename T>
double Length(const T* x, size_t n) {
  double sum = 0;
  for (size_t i = 0; i < n; ++i) sum += double{x[i]} * x[i];
  return std::sqrt(sum);
}

inline Floats UnitRows(Floats values, size_t width) {
  for (size_t at = 0; at < values.size(); at += width) {
    const double length = Length(&values[at], width);
    for (size_t i = at; i < at + width; ++i) values[i] = static_cast<float>(values[i] / length);
  }
  return values;
}

// Unit vectors scattered by `spread` around 20 centres, which are the same for every seed.
inline Floats Clustered(size_t count, size_t width, unsigned seed, float spread) {
  const Floats centres = RandomFloats(20 * width, 1000);
  Floats values = RandomFloats(count * width, seed, spread);
  for (size_t i = 0; i < values.size(); ++i) values[i] += centres[i % centres.size()];
  return UnitRows(values, width);
}

}  // namespace ragproof
