#pragma once

#include <cstddef>
#include <cstdint>

namespace ragproof {

// Both in 8-bit levels.
struct StepSize {
  int step, epsilon;
};

// One signed step downhill, kept inside both the ε ball and the 0..255 range. A zero or NaN moves nothing.
// original, current: [n] u8.  gradient: [n] f32.
// Returns the sum of |gradient|, so that the caller can tell a gradient that is zero or not finite.
double SignStep(const uint8_t* original, const float* gradient, size_t n, StepSize size, uint8_t* current);

// sum = keep * sum + x. With `unit`, x is first scaled to a mean magnitude of 1, as momentum needs.
// Returns the sum of |x|.
double Accumulate(const float* x, size_t n, float keep, bool unit, float* sum);

// Adds to each value a whole number drawn evenly from -ε to ε, and keeps it in range. It depends on the seed alone.
void AddNoise(const uint8_t* original, size_t n, int epsilon, uint64_t seed, uint8_t* out);

// Starts a real-valued change at `current`'s, with a number drawn evenly from -spread to spread added to each value.
// original, current: [n] u8.  change: [2, n] f32, the change and the one before it.
void StartChange(const uint8_t* original, const uint8_t* current, size_t n, float spread, uint64_t seed, float* change);

struct RealStepSize {
  // In levels.
  float step;
  int epsilon;
  // The share of the last move that is made again.
  float inertia;
};

// APGD's step on a real-valued change. `current` becomes the original plus that change, rounded. A value may lie half a
// level beyond ε or 0..255, so that the outer levels are as wide as the others. Returns the sum of |gradient|.
// original, current: [n] u8.  gradient: [n] f32.  change: [2, n] f32.
double RealStep(const uint8_t* original, const float* gradient, size_t n, RealStepSize size, float* change,
                uint8_t* current);

// Sets `current` to the original minus round(s * direction), within ε and 0..255, for the s at which the change's root
// mean square comes nearest to `size` from below. No other whole change of that size lowers a linear loss more. Below
// one level, it is the count of changed values that falls. Returns the size reached. A zero or NaN moves nothing.
// original, current: [n] u8.  direction: [n] f32.
double SizedChange(const uint8_t* original, const float* direction, size_t n, double size, int epsilon,
                   uint8_t* current);

struct SquareDraw {
  size_t left, top, width, height;
  int epsilon;
  uint64_t seed;
  // Whether each column has signs of its own, as at the Square attack's start.
  bool striped;
};

// The Square attack's proposal: within the box, each channel becomes the original's plus or minus ε.
// original, current: [rows, columns, 3] u8.
void DrawSquare(const uint8_t* original, size_t columns, SquareDraw square, uint8_t* current);

// The L∞ distance.
int LargestDifference(const uint8_t* a, const uint8_t* b, size_t n);

// In levels.
double RootMeanSquareDifference(const uint8_t* a, const uint8_t* b, size_t n);

namespace reference {
void SignStep(const uint8_t* original, const float* gradient, size_t n, StepSize size, uint8_t* current);
}

}  // namespace ragproof
