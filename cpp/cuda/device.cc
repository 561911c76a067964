#include "cuda/device.h"

namespace ragproof::cuda {

std::shared_ptr<void> Work::Allocate(size_t bytes) {
  // CUDA gives no address for an empty block.
  void* block = device_->backend_->Allocate(std::max<size_t>(bytes, 1));
  device_->usage_->held += bytes;
  return {block, [backend = device_->backend_, usage = device_->usage_, bytes](void* gone) {
            backend->Free(gone);
            usage->held -= bytes;
          }};
}

std::shared_ptr<void> Work::Copy(const void* host, size_t bytes) {
  std::shared_ptr<void> block = Allocate(bytes);
  if (bytes > 0) device_->backend_->Upload(host, bytes, block.get());
  device_->usage_->uploaded += bytes;
  return block;
}

void Work::Read(const void* values, size_t bytes, void* host) {
  if (bytes > 0) device_->backend_->Download(values, bytes, host);
  device_->usage_->downloaded += bytes;
}

Tensor Work::New(DataType type, const Shape& shape) {
  return {type, shape, Allocate(Tensor(type, shape, nullptr).bytes()), device_};
}

Tensor Work::Upload(const Tensor& host) { return {host.type(), host.shape(), Copy(host.raw(), host.bytes()), device_}; }

Tensor Work::Download(const Tensor& tensor) {
  Tensor host(tensor.type(), tensor.shape());
  Read(tensor.raw(device_.get()), tensor.bytes(), host.raw());
  return host;
}

}  // namespace ragproof::cuda
