// What the calls on batches of pictures share.
#pragma once

#include <mutex>
#include <unordered_map>

#include "base/check.h"
#include "base/parallel.h"
#include "cuda/site.h"
#include "exports.h"

namespace ragproof::binding {

constexpr size_t kLongestSide = size_t{1} << 31;

// Starts work(item) on the host for each item of a batch, and promises the results in order.
template <typename Item, typename Work>
Napi::Value Batch(Info info, std::vector<Item> items, Work work) {
  return Promise(info, [items = std::move(items), work] {
    std::vector<std::invoke_result_t<Work, Item>> results(items.size());
    ParallelFor(items.size(), [&](size_t i) { results[i] = work(items[i]); });
    return results;
  });
}

// A batch runs where its first item's `tensor` lies. prepare(site, item) checks an item, and gives its job.
template <typename Item>
std::shared_ptr<cuda::Device> DeviceOf(const std::vector<Item>& items) {
  return items.empty() ? nullptr : items.front().tensor.device();
}

template <typename Item, typename Prepare>
auto JobsOf(Site& site, const std::vector<Item>& items, Prepare prepare) {
  std::vector<std::invoke_result_t<Prepare, Site&, Item>> jobs;
  for (const Item& item : items) jobs.push_back(prepare(site, item));
  return jobs;
}

// Promises the tensors that the jobs made.
template <typename Item, typename Prepare>
Napi::Value BatchAnywhere(Info info, std::vector<Item> items, Prepare prepare) {
  return Promise(info, [items = std::move(items), prepare] {
    Site site(DeviceOf(items));
    site.Run(JobsOf(site, items, prepare));
    return site.made();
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

// Promises the sums of jobs that change their tensors. No step is lost: such calls take turns, and overlapping items go
// in order.
template <typename Item, typename Prepare>
Napi::Value BatchInPlace(Info info, std::vector<Item> items, Prepare prepare) {
  return Promise(info, [items = std::move(items), prepare] {
    const std::lock_guard turn(in_place_turn);
    Site site(DeviceOf(items));
    const auto jobs = JobsOf(site, items, prepare);
    if (!Overlap(items)) return site.Sums(jobs);
    std::vector<double> sums;
    for (const auto& job : jobs) sums.push_back(site.Sums(std::vector{job}).front());
    return sums;
  });
}

inline Tensor TensorAt(const Record& item, const char* name) { return Open<Tensor>(item.Get(name), name); }

// Left, top, width and height.
inline auto BoxAt(const Record& item) {
  const auto box =
      List(item.Get("box"), "box", [](Napi::Value side, const char* key) { return Whole(side, key, kLongestSide); });
  if (box.size() != 4) Expected(item.Env(), "four numbers", "box");
  return box;
}

inline Shape ShapeOf(Extent extent) {
  return {static_cast<int64_t>(extent.rows), static_cast<int64_t>(extent.columns), 3};
}

inline Extent ExtentOf(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  Require(shape.size() == 3 && shape[2] == 3, "Expected tensors of [height, width, 3].");
  return {static_cast<size_t>(shape[0]), static_cast<size_t>(shape[1])};
}

}  // namespace ragproof::binding
