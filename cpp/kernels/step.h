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

// The L∞ distance.
int LargestDifference(const uint8_t* a, const uint8_t* b, size_t n);

namespace reference {
void SignStep(const uint8_t* original, const float* gradient, size_t n, StepSize size, uint8_t* current);
}

}  // namespace ragproof
