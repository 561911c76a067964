#pragma once

#include "base/tensor.h"
#include "simd/isa.h"

namespace ragproof {

// Numbered as in ts/native/addon.ts.
enum class Packing {
  kFloat32 = 0,
  kInt8 = 1,
  // Inputs are turned by a Hadamard matrix before rounding, which spreads their outliers, and the weights by its
  // inverse.
  kRotatedInt8 = 2,
  // About thirty times as exact as int8. It becomes float32 on an instruction set where that is as fast.
  kInt16 = 3,
};

// A [depth, columns] matrix in the layout that one instruction set's product reads: panels of a few columns each.
// It views bytes that describe themselves, so that they can travel through a graph as an ordinary tensor.
class PackedMatrix {
 public:
  // The value at (k, column) is values[k * columns + column] or, if `transposed`, values[column * depth + k].
  // With int8, `rounding` may receive the length of each column's rounding error.
  static Tensor Pack(const float* values, size_t depth, size_t columns, bool transposed, Packing packing,
                     float* rounding = nullptr);

  PackedMatrix(const uint8_t* bytes, size_t size);

  const Isa& isa() const { return *isa_; }
  Packing packing() const { return packing_; }
  size_t depth() const { return depth_; }
  size_t columns() const { return columns_; }
  size_t padded_depth() const;
  size_t panels() const;
  size_t panel_bytes() const;
  const uint8_t* Panel(size_t index) const;
  const float* column_scales() const;

  // Turns or scales one input row, of padded_depth() values, as the weights expect.
  void Rotate(float* row) const;

 private:
  PackedMatrix(const Isa& isa, Packing packing, size_t depth, size_t columns);
  size_t size() const;
  size_t block() const;
  const float* factors() const;
  void PackWords(size_t panel, float* columns, const float* turn) const;
  void PackCodes(size_t panel, float* columns, const float* turn, float* rounding) const;

  const Isa* isa_;
  Packing packing_;
  size_t depth_, columns_;
  const uint8_t* bytes_ = nullptr;
};

// Copies up to one panel of columns from b, whose value at (k, column) is b[k * stride + column] or, if `transposed`,
// b[column * stride + k]. out: [depth, panel_columns], padded with zeros.
void PackFloatPanel(const Isa& isa, const float* b, size_t stride, bool transposed, size_t depth, size_t columns,
                    float* out);

// in: [rows, columns] pairs of words.  out: [columns, rows].
inline void TransposePairs(const Isa& isa, const uint32_t* in, size_t in_stride, size_t rows, size_t columns,
                           uint32_t* out, size_t out_stride) {
  isa.transpose_floats(reinterpret_cast<const float*>(in), in_stride, rows, columns, reinterpret_cast<float*>(out),
                       out_stride);
}

}  // namespace ragproof
