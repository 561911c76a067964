#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <vector>

namespace ragproof {

template <typename T>
testing::AssertionResult SameBits(const std::vector<T>& actual, const std::vector<T>& expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::memcmp(&actual[i], &expected[i], sizeof(T)) == 0) continue;
    return testing::AssertionFailure() << "value " << i << " is " << testing::PrintToString(actual[i]) << ", not "
                                       << testing::PrintToString(expected[i]);
  }
  return testing::AssertionSuccess();
}

// Each value is within tolerance * (1 + |expected|). A NaN never is.
template <typename T>
testing::AssertionResult Near(const std::vector<float>& actual, const std::vector<T>& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(double{actual[i]} - expected[i]) <= tolerance * (1 + std::abs(expected[i]))) continue;
    return testing::AssertionFailure() << "value " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace ragproof
