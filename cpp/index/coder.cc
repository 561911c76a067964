#include "index/coder.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/check.h"

namespace ragproof {

Coder::Coder(size_t dimensions) : dimensions_(dimensions), factors_(RoundUp(dimensions, kChunk)) {
  std::mt19937 signs;
  std::generate(factors_.begin(), factors_.end(), [&] { return signs() & 1 ? 0.125f : -0.125f; });
}

Code Coder::Encode(const float* vector, std::vector<int8_t>& out) const {
  std::vector<float> values(vector, vector + dimensions_);
  values.resize(width());
  out.resize(width());
  isa_->rotate(factors_.data(), width(), kChunk, values.data());
  const float scale = isa_->row_range(values.data(), width()).largest / 127;
  auto* bytes = reinterpret_cast<uint8_t*>(out.data());
  isa_->quantize(values.data(), width(), 1 / scale, kChunk, bytes);
  for (size_t i = 0, end = out.size(); i < end; ++i) bytes[i] ^= 0x80;
  return {out.data(), scale};
}

float LengthOf(const float* vector, size_t dimensions) {
  const float length = std::sqrt(ActiveIsa().dot(vector, vector, dimensions));
  Require(std::isfinite(length) && length > 0, "Expected vectors that are finite and not zero.");
  return length;
}

}  // namespace ragproof
