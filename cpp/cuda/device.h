#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <type_traits>

#include "base/check.h"
#include "base/tensor.h"
#include "cuda/backend.h"

namespace ragproof::cuda {

// A GPU. It is used through `Work`, one call at a time.
class Device {
 public:
  // In bytes, but for the launches.
  struct Usage {
    std::atomic<size_t> held{0}, uploaded{0}, downloaded{0}, launches{0};
  };

  explicit Device(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  std::string name() const { return backend_->Name(); }
  void* stream() const { return backend_->Stream(); }
  const Usage& usage() const { return *usage_; }

 private:
  friend class Work;

  const std::shared_ptr<Backend> backend_;
  const std::shared_ptr<Usage> usage_ = std::make_shared<Usage>();
  std::mutex mutex_;
  std::map<std::vector<size_t>, std::shared_ptr<void>> tables_;
};

// One call's turn on a device. The pointers that it gives are into the device's memory, and last until it ends.
class Work {
 public:
  explicit Work(std::shared_ptr<Device> device) : device_(std::move(device)), turn_(device_->mutex_) {}

  Tensor New(DataType type, const Shape& shape);
  Tensor Upload(const Tensor& host);
  Tensor Download(const Tensor& tensor);

  template <typename T>
  T* Scratch(size_t count) {
    return static_cast<T*>(scratch_.emplace_back(Allocate(count * sizeof(T))).get());
  }

  template <typename T>
  const T* Send(const T* values, size_t count) {
    static_assert(std::is_trivially_copyable_v<T>);
    return static_cast<const T*>(scratch_.emplace_back(Copy(values, count * sizeof(T))).get());
  }

  // As `Send`, for the vector that make() gives. It is kept for later calls with the same key.
  template <typename Make>
  auto Table(const std::vector<size_t>& key, Make make) {
    using T = typename decltype(make())::value_type;
    auto& tables = device_->tables_;
    if (tables.count(key) == 0) {
      const auto values = make();
      if (tables.size() >= kMostTables) tables.clear();
      tables.emplace(key, Copy(values.data(), values.size() * sizeof(T)));
    }
    return static_cast<const T*>(scratch_.emplace_back(tables.at(key)).get());
  }

  template <typename T>
  std::vector<T> Fetch(const T* values, size_t count) {
    std::vector<T> fetched(count);
    Read(values, count * sizeof(T), fetched.data());
    return fetched;
  }

  // Gives each item as many blocks as the one that needs most, by blocks(item).
  template <typename Kernel, typename Blocks>
  void Launch(const std::vector<typename Kernel::Item>& items, Blocks blocks) {
    size_t each = 0;
    for (const auto& item : items) each = std::max<size_t>(each, blocks(item));
    if (each == 0) return;
    Require(items.size() <= INT32_MAX / each, "Expected a smaller batch.");
    const auto* sent = Send(items.data(), items.size());
    ++device_->usage_->launches;
    device_->backend_->Launch(Grid<Kernel>{sent, static_cast<unsigned>(items.size()), static_cast<unsigned>(each)});
  }

  void Zero(void* values, size_t bytes) { device_->backend_->Zero(values, bytes); }
  Memory Room() { return device_->backend_->Room(); }
  // Waits, so that an error belongs to the call that caused it.
  void Finish() { device_->backend_->Finish(); }

 private:
  static constexpr size_t kMostTables = 4096;

  std::shared_ptr<void> Allocate(size_t bytes);
  std::shared_ptr<void> Copy(const void* host, size_t bytes);
  void Read(const void* values, size_t bytes, void* host);

  const std::shared_ptr<Device> device_;
  const std::lock_guard<std::mutex> turn_;
  std::vector<std::shared_ptr<void>> scratch_;
};

}  // namespace ragproof::cuda
