#pragma once

#include <vector>

#include "simd/dispatch.h"

namespace ragproof {

struct Code {
  const int8_t* values;
  float scale;
};

// Makes the int8 copies that a graph's walk compares. Stored codes depend on its rotation, which must never change.
class Coder {
 public:
  explicit Coder(size_t dimensions);

  size_t width() const { return factors_.size(); }
  // A stored code is its values, and then its scale.
  size_t stored_bytes() const { return width() + sizeof(float); }

  // The values go into `out`.
  Code Encode(const float* vector, std::vector<int8_t>& out) const;

  float Dot(Code a, Code b) const {
    return static_cast<float>(isa_->dot_codes(a.values, b.values, width())) * a.scale * b.scale;
  }

 private:
  const Isa* isa_ = &ActiveIsa();
  size_t dimensions_;
  std::vector<float> factors_;
};

// Throws if it is zero or not finite.
float LengthOf(const float* vector, size_t dimensions);

}  // namespace ragproof
