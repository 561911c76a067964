#include "base/tensor.h"

#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/memory.h"

namespace ragproof {

Tensor::Tensor(DataType type, Shape shape) : Tensor(type, std::move(shape), nullptr) { data_ = Allocate(bytes()); }

Tensor::Tensor(DataType type, Shape shape, std::shared_ptr<void> data)
    : type_(type), shape_(std::move(shape)), size_(1), data_(std::move(data)) {
  constexpr int64_t kMostElements = int64_t{1} << 36;
  constexpr size_t kMostAxes = 32;
  Require(shape_.size() <= kMostAxes, "Expected a tensor of at most 32 axes.");
  Require(type == DataType::kFloat32 || type == DataType::kUint8 || type == DataType::kInt32,
          "Expected a tensor of float32, uint8 or int32.");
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

float* Tensor::floats() const {
  Require(type_ == DataType::kFloat32, "Expected a float32 tensor.");
  return static_cast<float*>(raw());
}

uint8_t* Tensor::levels() const {
  Require(type_ == DataType::kUint8, "Expected a uint8 tensor.");
  return static_cast<uint8_t*>(raw());
}

}  // namespace ragproof
