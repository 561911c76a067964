#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace ragproof {

// Numbered as in ONNX.
enum class DataType { kFloat32 = 1, kUint8 = 2, kInt32 = 6 };

using Shape = std::vector<int64_t>;

// A dense row-major array. Copies share the data, which lives as long as the last of them.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DataType type, Shape shape);
  Tensor(DataType type, Shape shape, std::shared_ptr<void> data);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  size_t size() const { return size_; }
  size_t bytes() const { return size_ * (type_ == DataType::kUint8 ? 1 : 4); }
  void* raw() const { return data_.get(); }

  // One with data of its own, which no other call can change between a check and its use.
  Tensor Copy() const;

  // Both throw on a tensor of another type.
  float* floats() const;
  uint8_t* levels() const;

 private:
  DataType type_ = DataType::kFloat32;
  Shape shape_;
  size_t size_ = 0;
  std::shared_ptr<void> data_;
};

}  // namespace ragproof
