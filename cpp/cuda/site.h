#pragma once

#include <optional>

#include "base/parallel.h"
#include "cuda/launches.h"

namespace ragproof {

// Where a batch of kernels/jobs.h is done: on a device, or on the host if there is none. It refuses a tensor that lies
// elsewhere, so no kernel is handed a pointer that it cannot follow.
class Site {
 public:
  explicit Site(std::shared_ptr<cuda::Device> device) : device_(device.get()) {
    if (device) work_.emplace(std::move(device));
  }

  void* Raw(const Tensor& tensor) const { return tensor.raw(device_); }
  float* Floats(const Tensor& tensor) const { return tensor.floats(device_); }
  uint8_t* Levels(const Tensor& tensor) const { return tensor.levels(device_); }

  Tensor New(DataType type, const Shape& shape) {
    return made_.emplace_back(work_ ? work_->New(type, shape) : Tensor(type, shape));
  }
  float* NewFloats(const Shape& shape) { return Floats(New(DataType::kFloat32, shape)); }
  uint8_t* NewLevels(const Shape& shape) { return Levels(New(DataType::kUint8, shape)); }
  // What those three gave, in order.
  const std::vector<Tensor>& made() const { return made_; }

  template <typename Job>
  void Run(const std::vector<Job>& jobs) {
    if (!work_) return ParallelFor(jobs.size(), [&](size_t i) { jobs[i].Run(); });
    cuda::Run(*work_, jobs);
    work_->Finish();
  }

  // For the jobs that return a sum.
  template <typename Job>
  std::vector<double> Sums(const std::vector<Job>& jobs) {
    if (work_) return cuda::Run(*work_, jobs);
    std::vector<double> sums(jobs.size());
    ParallelFor(jobs.size(), [&](size_t i) { sums[i] = jobs[i].Run(); });
    return sums;
  }

 private:
  const cuda::Device* device_;
  std::optional<cuda::Work> work_;
  std::vector<Tensor> made_;
};

}  // namespace ragproof
