#pragma once

#include <mutex>
#include <optional>

#include "cuda/search.h"
#include "index/exact.h"
#include "index/graph.h"
#include "index/vector_index.h"

namespace ragproof {

// A growing set of vectors, held at unit length.
class MemoryIndex : public VectorIndex {
 public:
  // `capacity` is the number of vectors to make room for at once.
  MemoryIndex(size_t dimensions, size_t capacity);

  // vectors: [count, dimensions], of any length but zero. If one is refused, none is added.
  void Add(const Tensor& vectors);

  // Links the vectors into an HNSW graph, now and as more are added.
  void BuildGraph();

  // Later exact searches run on the device, with the same results. Without one, or room on it, they return to the CPU.
  void SearchOn(std::shared_ptr<cuda::Device> device);

  Tensor SaveGraph() override;
  void LoadGraph(const Tensor& bytes) override;
  std::vector<Matches> Search(const Tensor& queries, size_t k, size_t effort) override;
  Tensor Rows(const std::vector<size_t>& rows) override;

 private:
  Vectors View() const { return {storage_.floats(), count_, dimensions_}; }
  // Drops the graph if that fails, since it may then lack rows. Search is exact without one.
  void ExtendGraph(size_t count);

  std::mutex mutex_;
  Tensor storage_;
  Buffer<float> lengths_;
  size_t count_ = 0, scans_ = 0;
  std::optional<Sieve> sieve_;
  std::unique_ptr<Graph> graph_;
  std::shared_ptr<cuda::Device> device_;
  std::optional<cuda::Mirror> mirror_;
};

}  // namespace ragproof
