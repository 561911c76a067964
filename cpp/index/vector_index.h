#pragma once

#include <mutex>
#include <optional>

#include "base/tensor.h"
#include "index/exact.h"
#include "index/graph.h"

namespace ragproof {

// Cosine top-k over a growing set of vectors. Calls from several threads take turns.
class VectorIndex {
 public:
  // `capacity` is the number of vectors to make room for at once.
  VectorIndex(size_t dimensions, size_t capacity);

  // vectors: [count, dimensions], of any length but zero. If one is refused, none is added.
  void Add(const Tensor& vectors);

  // Links the vectors into an HNSW graph, now and as more are added.
  void BuildGraph();
  Tensor SaveGraph();
  void LoadGraph(const Tensor& bytes);

  // Walks the graph if there is one and `effort` is not 0, and is exact otherwise. Gives at most one match a vector.
  std::vector<Matches> Search(const Tensor& queries, size_t k, size_t effort);

  // The vectors at the length they were added with, [rows, dimensions].
  Tensor Rows(const std::vector<size_t>& rows);

 private:
  Vectors View() const { return {storage_.floats(), count_, dimensions_}; }
  size_t CountOf(const Tensor& vectors) const;
  // Drops the graph if that fails, since it may then lack rows. Search is exact without one.
  void ExtendGraph(size_t count);
  // Returns their lengths.
  Buffer<float> Normalize(const Tensor& vectors, float* out) const;

  std::mutex mutex_;
  const size_t dimensions_;
  Tensor storage_;
  Buffer<float> lengths_;
  size_t count_ = 0, scans_ = 0;
  std::optional<Sieve> sieve_;
  std::unique_ptr<Graph> graph_;
};

}  // namespace ragproof
