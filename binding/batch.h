// What the calls on batches of pictures share.
#pragma once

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

inline Tensor TensorAt(Napi::Object item, const char* name) { return Open<Tensor>(item.Get(name), name); }

inline Extent ExtentOf(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  Require(shape.size() == 3 && shape[2] == 3, "Expected tensors of [height, width, 3].");
  return {static_cast<size_t>(shape[0]), static_cast<size_t>(shape[1])};
}

}  // namespace ragproof::binding
