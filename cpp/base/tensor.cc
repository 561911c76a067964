#include "base/tensor.h"

#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/memory.h"

namespace ragproof {

Tensor::Tensor(DataType type, Shape shape) : Tensor(type, std::move(shape), nullptr) { data_ = Allocate(bytes()); }

Tensor::Tensor(DataType type, Shape shape, std::shared_ptr<void> data, std::shared_ptr<cuda::Device> device)
    : type_(type), shape_(std::move(shape)), size_(1), data_(std::move(data)), device_(std::move(device)) {
  constexpr int64_t kMostElements = int64_t{1} << 36;
  constexpr size_t kMostAxes = 32;
  Require(shape_.size() <= kMostAxes, "Expected a tensor of at most 32 axes.");
  Require(
      type == DataType::kFloat32 || type == DataType::kUint8 || type == DataType::kInt32 || type == DataType::kFloat16,
      "Expected a tensor of float32, float16, uint8 or int32.");
  for (int64_t side : shape_) {
    Require(side > 0 && side <= kMostElements / static_cast<int64_t>(size_),
            "Expected a tensor shape of positive sides that fits in memory.");
    size_ *= static_cast<size_t>(side);
  }
}

Tensor Tensor::Copy() const {
  Tensor copy(type_, shape_);
  std::memcpy(copy.raw(), raw(), bytes());
  return copy;
}

Tensor Tensor::Row(size_t index) const {
  Require(!shape_.empty() && index < static_cast<size_t>(shape_[0]), "Expected a row that the tensor has.");
  void* start = static_cast<uint8_t*>(data_.get()) + bytes() / static_cast<size_t>(shape_[0]) * index;
  return {type_, Shape(shape_.begin() + 1, shape_.end()), {data_, start}, device_};
}

void* Tensor::raw(const cuda::Device* on) const {
  Require(device_.get() == on,
          on ? "Expected tensors that lie on one GPU." : "Expected a tensor in the host's memory.");
  return data_.get();
}

float* Tensor::floats(const cuda::Device* on) const {
  Require(type_ == DataType::kFloat32, "Expected a float32 tensor.");
  return static_cast<float*>(raw(on));
}

uint8_t* Tensor::levels(const cuda::Device* on) const {
  Require(type_ == DataType::kUint8, "Expected a uint8 tensor.");
  return static_cast<uint8_t*>(raw(on));
}

}  // namespace ragproof
