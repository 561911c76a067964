#include "kernels/step.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "base/check.h"
#include "base/parallel.h"
#include "elements/step.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

constexpr size_t kGrain = 1 << 16;

// Partial sums are added in a fixed order, so the total is the same for any number of threads.
template <typename Run>
double SumRuns(size_t n, Run run) {
  std::vector<double> sums(CeilDiv(n, kGrain));
  ParallelRuns(n, kGrain, [&](size_t begin, size_t end) { sums[begin / kGrain] = run(begin, end - begin); });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

// SplitMix64's output function: any position of the stream can be drawn without those before it.
uint64_t Draw(uint64_t seed, uint64_t position) {
  uint64_t x = seed + (position + 1) * 0x9e3779b97f4a7c15u;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
  x = (x ^ x >> 27) * 0x94d049bb133111ebu;
  return x ^ x >> 31;
}

// The whole number of levels that a value moves by, at this scale.
int ShiftOf(int level, float direction, float scale, int epsilon) {
  // In this order a NaN gives 0.
  const int length =
      static_cast<int>(std::min(static_cast<float>(epsilon), std::max(0.f, scale * std::abs(direction))) + 0.5f);
  return direction < 0 ? std::min(length, 255 - level) : -std::min(length, level);
}

double RootMean(double squares, size_t n) { return n == 0 ? 0 : std::sqrt(squares / static_cast<double>(n)); }

}  // namespace

double SignStep(const uint8_t* original, const float* gradient, size_t n, StepSize size, uint8_t* current) {
  const Isa& isa = ActiveIsa();
  return SumRuns(n, [&](size_t at, size_t count) {
    return isa.sign_step(original + at, gradient + at, count, size.step, size.epsilon, current + at);
  });
}

void reference::SignStep(const uint8_t* original, const float* gradient, size_t n, StepSize size, uint8_t* current) {
  for (size_t i = 0; i < n; ++i) current[i] = SteppedLevel(original[i], current[i], gradient[i], size);
}

double Accumulate(const float* x, size_t n, float keep, bool unit, float* sum) {
  const Isa& isa = ActiveIsa();
  const double total = SumRuns(n, [&](size_t at, size_t count) { return isa.absolute_sum(x + at, count); });
  const float scale = unit ? UnitScale(n, total) : 1.f;
  ParallelRuns(n, kGrain,
               [&](size_t begin, size_t end) { isa.blend(keep, scale, x + begin, end - begin, sum + begin); });
  return total;
}

void AddNoise(const uint8_t* original, size_t n, int epsilon, uint64_t seed, uint8_t* out) {
  const uint64_t choices = 2 * static_cast<uint64_t>(epsilon) + 1;
  ParallelRuns(n, kGrain, [=](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const int noise = static_cast<int>((Draw(seed, i) >> 32) * choices >> 32) - epsilon;
      out[i] = static_cast<uint8_t>(std::clamp(original[i] + noise, 0, 255));
    }
  });
}

void StartChange(const uint8_t* original, const uint8_t* current, size_t n, float spread, uint64_t seed,
                 float* change) {
  ParallelRuns(n, kGrain, [=](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const float unit = static_cast<float>(Draw(seed, i) >> 40) * 0x1p-23f - 1;
      change[i] = change[n + i] = static_cast<float>(current[i] - original[i]) + spread * unit;
    }
  });
}

double RealStep(const uint8_t* original, const float* gradient, size_t n, RealStepSize size, float* change,
                uint8_t* current) {
  const Isa& isa = ActiveIsa();
  return SumRuns(n, [&](size_t at, size_t count) {
    for (size_t i = at; i < at + count; ++i) {
      const int level = original[i];
      const auto low = static_cast<float>(std::max(-size.epsilon, -level));
      const auto high = static_cast<float>(std::min(size.epsilon, 255 - level));
      // In this order a NaN gives the lower bound.
      const auto within = [](float value, float least, float most) { return std::min(most, std::max(least, value)); };
      const float now = change[i], sign = static_cast<float>((gradient[i] > 0) - (gradient[i] < 0));
      const float aim = within(now - size.step * sign, low - 0.5f, high + 0.5f);
      const float moved = now + (1 - size.inertia) * (aim - now) + size.inertia * (now - change[n + i]);
      change[n + i] = now;
      change[i] = within(moved, low - 0.5f, high + 0.5f);
      current[i] = static_cast<uint8_t>(static_cast<float>(level) + within(change[i], low, high) + 0.5f);
    }
    return isa.absolute_sum(gradient + at, count);
  });
}

double SizedChange(const uint8_t* original, const float* direction, size_t n, double size, int epsilon,
                   uint8_t* current) {
  constexpr int kDoublings = 24, kHalvings = 8;
  const auto squares_at = [&](float scale) {
    return SumRuns(n, [&](size_t at, size_t count) {
      int64_t squares = 0;
      for (size_t i = at; i < at + count; ++i) {
        const int shift = ShiftOf(original[i], direction[i], scale, epsilon);
        squares += shift * shift;
      }
      return static_cast<double>(squares);
    });
  };
  const double length = SumRuns(n, [&](size_t at, size_t count) {
    double squares = 0;
    for (size_t i = at; i < at + count; ++i) squares += static_cast<double>(direction[i]) * direction[i];
    return squares;
  });
  const double wanted = size * size * static_cast<double>(n);
  float low = 0, high = length > 0 ? static_cast<float>(std::min(1e30, std::sqrt(wanted / length))) : 0;
  double reached = 0;
  const auto fits = [&](float scale) {
    const double squares = squares_at(scale);
    if (squares > wanted) return false;
    low = scale;
    reached = squares;
    return true;
  };
  for (int i = 0; i < kDoublings && high > 0 && fits(high); ++i) high *= 2;
  for (int i = 0; i < kHalvings; ++i) {
    if (const float middle = (low + high) / 2; !fits(middle)) high = middle;
  }
  // Values that are tied move at one scale, so those between the two scales move in turn, while there is room.
  for (size_t i = 0; i < n; ++i) {
    const int less = ShiftOf(original[i], direction[i], low, epsilon),
              more = ShiftOf(original[i], direction[i], high, epsilon);
    const int added = more * more - less * less;
    const bool has_room = added > 0 && reached + added <= wanted;
    if (has_room) reached += added;
    current[i] = static_cast<uint8_t>(original[i] + (has_room ? more : less));
  }
  return RootMean(reached, n);
}

void DrawSquare(const uint8_t* original, size_t columns, SquareDraw square, uint8_t* current) {
  for (size_t column = 0; column < square.width; ++column) {
    const uint64_t signs = Draw(square.seed, square.striped ? column : 0);
    for (size_t row = square.top; row < square.top + square.height; ++row) {
      for (size_t channel = 0; channel < 3; ++channel) {
        const size_t i = 3 * (row * columns + square.left + column) + channel;
        const int shift = (signs >> channel & 1) != 0 ? square.epsilon : -square.epsilon;
        current[i] = static_cast<uint8_t>(std::clamp(original[i] + shift, 0, 255));
      }
    }
  }
}

int LargestDifference(const uint8_t* a, const uint8_t* b, size_t n) {
  int largest = 0;
  for (size_t i = 0; i < n; ++i) largest = std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

double RootMeanSquareDifference(const uint8_t* a, const uint8_t* b, size_t n) {
  int64_t squares = 0;
  for (size_t i = 0; i < n; ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return RootMean(static_cast<double>(squares), n);
}

}  // namespace ragproof
