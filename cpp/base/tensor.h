#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace ragproof {
namespace cuda {
class Device;
}

// Numbered as in ONNX.
enum class DataType { kFloat32 = 1, kUint8 = 2, kInt32 = 6, kFloat16 = 10 };

using Shape = std::vector<int64_t>;

// A dense row-major array. Copies share the data, which lives as long as the last of them.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DataType type, Shape shape);
  Tensor(DataType type, Shape shape, std::shared_ptr<void> data, std::shared_ptr<cuda::Device> device = nullptr);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  size_t size() const { return size_; }
  size_t bytes() const { return size_ * (type_ == DataType::kUint8 ? 1 : type_ == DataType::kFloat16 ? 2 : 4); }
  // The GPU whose memory holds the data, if one does.
  const std::shared_ptr<cuda::Device>& device() const { return device_; }

  // The data. These throw unless it lies on `on`, which by default is the host, and the last two on another type.
  void* raw(const cuda::Device* on = nullptr) const;
  float* floats(const cuda::Device* on = nullptr) const;
  uint8_t* levels(const cuda::Device* on = nullptr) const;
  // Tells tensors that share their data, wherever it lies.
  const void* identity() const { return data_.get(); }

  // One with data of its own, which no other call can change between a check and its use.
  Tensor Copy() const;
  // One index of the first axis. It shares the data.
  Tensor Row(size_t index) const;

 private:
  DataType type_ = DataType::kFloat32;
  Shape shape_;
  size_t size_ = 0;
  std::shared_ptr<void> data_;
  std::shared_ptr<cuda::Device> device_;
};

}  // namespace ragproof
