#include "kernels/taps.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "simd/isa.h"

namespace ragproof {
namespace {

constexpr double kPi = 3.14159265358979323846;
constexpr double kOne = 1 << kWeightBits;

double Sinc(double x) { return x == 0 ? 1 : std::sin(x * kPi) / (x * kPi); }

double Lanczos(double x) { return -3 <= x && x < 3 ? Sinc(x) * Sinc(x / 3) : 0; }
double Triangle(double x) { return std::max(0.0, 1 - std::fabs(x)); }
double Box(double x) { return -0.5 < x && x <= 0.5 ? 1 : 0; }

// Pillow writes this window's two constants in single precision.
double Hamming(double x) {
  if (x == 0) return 1;
  return std::fabs(x) < 1 ? Sinc(x) * (double{0.54f} + double{0.46f} * std::cos(x * kPi)) : 0;
}

// Keys' cubic, with a = -0.5.
double Cubic(double x) {
  x = std::fabs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

struct Kernel {
  double (*weight)(double);
  double radius;
};

Kernel KernelOf(Filter filter) {
  switch (filter) {
    case Filter::kLanczos:
      return {Lanczos, 3};
    case Filter::kBilinear:
      return {Triangle, 1};
    case Filter::kBicubic:
      return {Cubic, 2};
    case Filter::kBox:
      return {Box, 0.5};
    case Filter::kHamming:
      return {Hamming, 1};
  }
  throw std::invalid_argument("Expected a resampling filter from 1 to 5.");
}

}  // namespace

Taps<int32_t> ResampleTaps(Filter filter, const Axis& axis) {
  // Pillow skips an axis that keeps its size, and a box filter is then the identity.
  const Kernel kernel = KernelOf(axis.source == axis.resized ? Filter::kBox : filter);
  const double scale = static_cast<double>(axis.source) / static_cast<double>(axis.resized);
  const double stretch = std::max(scale, 1.0), radius = kernel.radius * stretch, shrink = 1 / stretch;
  Taps<int32_t> taps;
  Buffer<double> exact;
  for (size_t i = axis.start; i < axis.start + axis.size; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    const auto first = static_cast<size_t>(std::max(centre - radius + 0.5, 0.0));
    const size_t last = std::min(static_cast<size_t>(centre + radius + 0.5), axis.source);
    exact.clear();
    double total = 0;
    for (size_t x = first; x < last; ++x) {
      exact.push_back(kernel.weight((static_cast<double>(x) - centre + 0.5) * shrink));
      total += exact.back();
    }
    taps.first.push_back(first);
    taps.count.push_back(exact.size());
    taps.offset.push_back(taps.weights.size());
    for (double weight : exact) {
      if (total != 0) weight /= total;
      taps.weights.push_back(static_cast<int32_t>(weight * kOne + (weight < 0 ? -0.5 : 0.5)));
    }
  }
  return taps;
}

Taps<float> AdjointTaps(const Taps<int32_t>& taps, size_t source) {
  Taps<float> adjoint;
  const size_t outputs = taps.first.size();
  size_t first = 0;
  for (size_t x = 0; x < source; ++x) {
    // Both ends of the band only move forward, so the outputs that read x are consecutive.
    while (first < outputs && taps.first[first] + taps.count[first] <= x) ++first;
    adjoint.first.push_back(std::min(first, outputs - 1));
    adjoint.offset.push_back(adjoint.weights.size());
    for (size_t i = first; i < outputs && taps.first[i] <= x; ++i) {
      adjoint.weights.push_back(static_cast<float>(taps.WeightsOf(i)[x - taps.first[i]] / kOne));
    }
    adjoint.count.push_back(adjoint.weights.size() - adjoint.offset.back());
  }
  return adjoint;
}

}  // namespace ragproof
