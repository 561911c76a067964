// The layers by their definitions, in double precision. Gradients are taken from these by finite differences.
#pragma once

#include "samples.h"
#include "simd/isa.h"

namespace ragproof::plain {

inline double Activate(Activation kind, double x) {
  switch (kind) {
    case Activation::kGelu:
      return x * (1 + std::erf(x / std::sqrt(2.0))) / 2;
    case Activation::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::acos(-1.0)) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::kQuickGelu:
      return x / (1 + std::exp(-1.702 * x));
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kNone:
      break;
  }
  return x;
}

// To a mean of 0 and a variance of 1.
inline Doubles Standardize(Doubles x, double epsilon) {
  const double n = static_cast<double>(x.size());
  double mean = 0, variance = 0;
  for (double value : x) mean += value / n;
  for (double value : x) variance += (value - mean) * (value - mean) / n;
  const double deviation = std::sqrt(variance + epsilon);
  for (double& value : x) value = (value - mean) / deviation;
  return x;
}

template <typename Function>
double Slope(Function f, double x) {
  constexpr double kStep = 1e-6;
  return (f(x + kStep) - f(x - kStep)) / (2 * kStep);
}

}  // namespace ragproof::plain
