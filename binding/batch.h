// What the calls on batches of pictures share.
#pragma once

#include <mutex>
#include <unordered_map>

#include "base/check.h"
#include "base/parallel.h"
#include "exports.h"
#include "kernels/paste.h"

namespace ragproof::binding {

constexpr size_t kLongestSide = size_t{1} << 31;

// Starts work(item) for each item of a batch, and promises the results in order.
template <typename Item, typename Work>
Napi::Value Batch(Info info, std::vector<Item> items, Work work) {
  return Promise(info, [items = std::move(items), work] {
    std::vector<std::invoke_result_t<Work, Item>> results(items.size());
    ParallelFor(items.size(), [&](size_t i) { results[i] = work(items[i]); });
    return results;
  });
}

// Whether one item changes a tensor that another changes or reads.
template <typename Item>
bool Overlap(const std::vector<Item>& items) {
  std::unordered_map<const void*, const Item*> changers;
  for (const Item& item : items) {
    for (const void* data : item.Changed()) {
      if (changers.emplace(data, &item).first->second != &item) return true;
    }
  }
  for (const Item& item : items) {
    for (const void* data : item.Read()) {
      if (const auto found = changers.find(data); found != changers.end() && found->second != &item) return true;
    }
  }
  return false;
}

inline std::mutex in_place_turn;

// A batch whose work changes its tensors. No step is lost: such calls take turns, and overlapping items go in order.
template <typename Item, typename Work>
Napi::Value BatchInPlace(Info info, std::vector<Item> items, Work work) {
  return Promise(info, [items = std::move(items), work] {
    std::vector<double> results(items.size());
    const size_t grain = Overlap(items) ? items.size() : 1;
    const std::lock_guard turn(in_place_turn);
    ParallelRuns(items.size(), grain, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) results[i] = work(items[i]);
    });
    return results;
  });
}

inline Tensor TensorAt(const Record& item, const char* name) { return Open<Tensor>(item.Get(name), name); }

inline Extent ExtentOf(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  Require(shape.size() == 3 && shape[2] == 3, "Expected tensors of [height, width, 3].");
  return {static_cast<size_t>(shape[0]), static_cast<size_t>(shape[1])};
}

}  // namespace ragproof::binding
