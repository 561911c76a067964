#include "index/vector_index.h"

#include "base/check.h"
#include "base/parallel.h"
#include "index/coder.h"

namespace ragproof {

Tensor VectorIndex::Matrix(size_t rows) const {
  return Tensor(DataType::kFloat32, {static_cast<int64_t>(rows), static_cast<int64_t>(dimensions_)});
}

Vectors VectorIndex::RowsOf(const Tensor& vectors) const {
  Require(vectors.shape().size() == 2 && static_cast<size_t>(vectors.shape()[1]) == dimensions_,
          "Expected vectors with as many dimensions as the index.");
  return {vectors.floats(), static_cast<size_t>(vectors.shape()[0]), dimensions_};
}

Buffer<float> VectorIndex::Normalize(const Vectors& vectors, float* out) {
  const size_t width = vectors.dimensions;
  Buffer<float> lengths(vectors.count);
  ParallelRuns(vectors.count, 256, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      // The copy is what is checked, since the vectors may change meanwhile.
      float* copy = out + row * width;
      std::copy_n(vectors.Row(row), width, copy);
      const float length = lengths[row] = LengthOf(copy, width);
      for (size_t i = 0; i < width; ++i) copy[i] /= length;
    }
  });
  return lengths;
}

}  // namespace ragproof
