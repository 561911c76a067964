#pragma once

#include <cstddef>
#include <stdexcept>

namespace ragproof {

inline void Require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

constexpr size_t CeilDiv(size_t value, size_t step) { return (value + step - 1) / step; }
constexpr size_t RoundUp(size_t value, size_t step) { return CeilDiv(value, step) * step; }

}  // namespace ragproof
