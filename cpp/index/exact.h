#pragma once

#include "base/budget.h"
#include "base/tensor.h"
#include "index/top_k.h"

namespace ragproof {

// Throws unless k matches for each query will fit, here and again as JavaScript values.
Reservation RoomForMatches(size_t queries, size_t k);

// The k largest dot products for each query, from one pass over the vectors. k is at least 1.
std::vector<Matches> ScanTopK(const Vectors& vectors, const Vectors& queries, size_t k);

enum class Norm { kL1, kL2 };

// The k nearest vectors to each query, at the lengths that they have. A score is the distance negated.
std::vector<Matches> ScanNearest(const Vectors& vectors, const Vectors& queries, size_t k, Norm norm);

// Each vector's components in rising order. The L1 distance between two such, over their width, is Wasserstein's.
void SortRows(const Vectors& vectors, float* sorted);

// An int8 copy of the vectors, with a bound on each one's rounding error. A row is scored in float32 only if its int8
// score plus the bound could enter the top k, so the matches are those of ScanTopK, bit for bit.
class Sieve {
 public:
  explicit Sieve(const Vectors& vectors);
  std::vector<Matches> TopMatches(const Vectors& vectors, const Vectors& queries, size_t k) const;

 private:
  Buffer<float> rounding_;
  Tensor packed_;
};

namespace reference {
Matches ScanTopK(const Vectors& vectors, const float* query, size_t k);
}

}  // namespace ragproof
