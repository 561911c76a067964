#pragma once

#include <memory>

#include "base/tensor.h"
#include "index/saved_graph.h"
#include "index/top_k.h"

namespace ragproof {

// How many links a member has on each upper level, and how many candidates they are chosen from.
struct Linking {
  size_t connectivity, effort;
};

enum class Lengths { kUnit, kAny };

// How many of a walk's best are scored in float32, for k matches.
constexpr size_t CandidatesFor(size_t k) { return k + k / 2 + 4; }

// An HNSW graph, which USearch links, over vectors that the caller keeps. The walk compares int8 copies, a quarter of
// the memory traffic, and the best candidates are then scored in float32. One call at a time.
class Graph {
 public:
  explicit Graph(Lengths lengths = Lengths::kUnit, size_t connectivity = kConnectivity);
  ~Graph();

  // Makes room for all the vectors, and links those before `end` that the graph does not hold yet.
  void Extend(const Vectors& vectors, size_t end, size_t effort = 128);

  // For vectors of unit length. `effort` is the number of candidates that the walk keeps.
  std::vector<Matches> TopMatches(const Vectors& vectors, const Vectors& queries, size_t k, size_t effort);

  // The links alone. Loading refuses bytes that are not safe to follow, and they must not change meanwhile.
  Tensor Save() const;
  void Load(const uint8_t* bytes, size_t size, const Vectors& vectors);

  // The int8 copies of the members from `begin` to `end`, as a MappedGraph reads them.
  Tensor SaveCodes(size_t begin, size_t end) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ragproof
