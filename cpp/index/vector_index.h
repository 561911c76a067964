#pragma once

#include "base/budget.h"
#include "base/tensor.h"
#include "index/top_k.h"

namespace ragproof {

// Cosine top-k, over vectors in memory or in a file. Calls from several threads take turns.
class VectorIndex {
 public:
  virtual ~VectorIndex() = default;

  // The links of the HNSW graph that is being built, and the way to go on from them.
  virtual Tensor SaveGraph() = 0;
  virtual void LoadGraph(const Tensor& bytes) = 0;

  // Walks the graph if there is one and `effort` is not 0, and is exact otherwise. Gives at most one match a vector.
  virtual std::vector<Matches> Search(const Tensor& queries, size_t k, size_t effort) = 0;

  // The vectors at the length they were given with, [rows, dimensions].
  virtual Tensor Rows(const std::vector<size_t>& rows) = 0;

 protected:
  // A sieve costs about as much as this many scans.
  static constexpr size_t kScansBeforeSieve = 16;
  static constexpr size_t kQueriesAtOnce = 384;

  explicit VectorIndex(size_t dimensions) : dimensions_(dimensions) {}

  // A walk may not reach every vector, and one that wants a large share of them is slower than a scan.
  static bool WalkPays(size_t k, size_t count) { return k < count / 64; }

  Tensor Matrix(size_t rows) const;
  Vectors RowsOf(const Tensor& vectors) const;
  // Copies them to `out` at unit length, and returns their lengths.
  static Buffer<float> Normalize(const Vectors& vectors, float* out);

  const size_t dimensions_;
};

}  // namespace ragproof
