#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "elements/shared.h"

namespace ragproof {

struct Match {
  uint32_t row;
  float score;
};

// Equal scores go by row, so the order never depends on the threads.
RAGPROOF_SHARED inline bool Better(Match a, Match b) {
  return a.score > b.score || (a.score == b.score && a.row < b.row);
}

// Best first.
using Matches = std::vector<Match>;

// [count, dimensions]. A search by cosine takes them at unit length.
struct Vectors {
  const float* values;
  size_t count, dimensions;
  const float* Row(size_t row) const { return values + row * dimensions; }
};

class TopK {
 public:
  explicit TopK(size_t k) : k_(k) {}

  // No score below this can enter.
  float floor() const { return heap_.size() < k_ ? -std::numeric_limits<float>::infinity() : heap_.front().score; }

  void Offer(Match match) {
    if (heap_.size() == k_) {
      if (!Better(match, heap_.front())) return;
      std::pop_heap(heap_.begin(), heap_.end(), Better);
      heap_.pop_back();
    }
    heap_.push_back(match);
    std::push_heap(heap_.begin(), heap_.end(), Better);
  }

  Matches Sorted() const {
    Matches sorted = heap_;
    std::sort(sorted.begin(), sorted.end(), Better);
    return sorted;
  }

 private:
  size_t k_;
  Matches heap_;
};

}  // namespace ragproof
