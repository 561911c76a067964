#pragma once

#include <memory>

#include "index/top_k.h"

namespace ragproof {

// USearch's HNSW graph over vectors that the caller keeps. The walk compares int8 copies, a quarter of the memory
// traffic, and the best candidates are then scored in float32. One call at a time.
class Graph {
 public:
  Graph();
  ~Graph();

  // Links the rows that the graph does not hold yet.
  void Extend(const Vectors& vectors);

  // `effort` is the number of candidates that the walk keeps.
  std::vector<Matches> TopMatches(const Vectors& vectors, const Vectors& queries, size_t k, size_t effort);

  // The links alone. Loading refuses bytes that are not safe to follow, and they must not change meanwhile.
  std::vector<uint8_t> Save() const;
  void Load(const uint8_t* bytes, size_t size, const Vectors& vectors);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ragproof
