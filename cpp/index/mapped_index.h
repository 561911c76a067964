#pragma once

#include <mutex>

#include "base/mapped_file.h"
#include "index/graph.h"
#include "index/mapped_graph.h"
#include "index/vector_index.h"

namespace ragproof {

// Vectors that stay in their file, as rows of float32 of any length but zero. Its scores equal a MemoryIndex's.
//
// A graph is first built in memory, by Link. Once SaveGraph's and SaveCodes' bytes are files, MapGraph searches them.
class MappedIndex : public VectorIndex {
 public:
  MappedIndex(const std::string& path, size_t count, size_t dimensions);

  // Links the rows before `end`. The first call's `linking` holds for the later ones.
  void Link(size_t end, Linking linking);
  Tensor SaveGraph() override;
  // The graph may hold only the first rows.
  void LoadGraph(const Tensor& bytes) override;
  // Those of the members from `begin` to `end`, in the graph's order.
  Tensor SaveCodes(size_t begin, size_t end);

  void MapGraph(const std::string& links, const std::string& codes);

  std::vector<Matches> Search(const Tensor& queries, size_t k, size_t effort) override;
  Tensor Rows(const std::vector<size_t>& rows) override;

  // The share of these rows' k nearest that a walk finds, at each effort until one reaches `enough`. A row is left out
  // of its own walk, since its links would lead straight to the answer.
  std::vector<double> Recalls(const std::vector<size_t>& rows, size_t k, const std::vector<size_t>& efforts,
                              double enough);

 private:
  // Takes this call's turn, and checks that the files are safe to read.
  std::unique_lock<std::mutex> Begin();
  Tensor Copy(const std::vector<size_t>& rows) const;
  std::vector<Matches> Scan(const Vectors& queries, size_t k) const;
  Matches Walk(const float* query, size_t k, size_t effort, uint32_t without) const;

  std::mutex mutex_;
  const MappedFile file_;
  const Vectors vectors_;
  std::unique_ptr<Graph> growing_;
  std::unique_ptr<MappedGraph> graph_;
};

}  // namespace ragproof
