// The only file that needs nvcc. It is a library of its own, so that the addon loads where there is no CUDA.
#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>

#include "cuda/backend.h"

namespace ragproof::cuda {
namespace {

struct DeviceBlock {
  unsigned index;

  template <typename Phase>
  __device__ void Each(Phase phase) const {
    phase(threadIdx.x);
    __syncthreads();
  }
};

template <typename Kernel>
__global__ void __launch_bounds__(kThreads) Entry(Grid<Kernel> grid) {
  __shared__ typename Kernel::Shared shared;
  Kernel::Run(DeviceBlock{blockIdx.x % grid.blocks_each}, grid.items[blockIdx.x / grid.blocks_each], shared);
}

template <typename Kernel>
void Start(const Grid<Kernel>& grid, cudaStream_t stream) {
  Entry<Kernel><<<grid.count * grid.blocks_each, kThreads, 0, stream>>>(grid);
}

void Check(cudaError_t error) {
  if (error == cudaSuccess) return;
  // Or the next launch would be blamed for it.
  cudaGetLastError();
  throw std::runtime_error(std::string(kFault) + cudaGetErrorString(error) + " (" + cudaGetErrorName(error) + ")");
}

// It is never destroyed: CUDA may have shut down by the time the last tensor is freed.
class CudaBackend : public Backend {
 public:
  CudaBackend() {
    cudaDeviceProp card;
    Check(cudaGetDeviceProperties(&card, 0));
    name_ = card.name;
    Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    if (!card.memoryPoolsSupported) return;
    // A step frees and allocates the same blocks as the last one did, so the pool keeps them.
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    uint64_t kept = UINT64_MAX;
    Check(cudaMemPoolCreate(&pool_, &properties));
    Check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept));
  }

  std::string Name() const override { return name_; }
  void* Stream() override { return stream_; }

  Memory Room() override {
    Finish();
    if (pool_) Check(cudaMemPoolTrimTo(pool_, 0));
    Memory memory;
    Check(cudaMemGetInfo(&memory.free, &memory.total));
    return memory;
  }

  void* Allocate(size_t bytes) override {
    void* block = nullptr;
    Check(pool_ ? cudaMallocFromPoolAsync(&block, bytes, pool_, stream_) : cudaMalloc(&block, bytes));
    return block;
  }

  void Free(void* block) noexcept override {
    if ((pool_ ? cudaFreeAsync(block, stream_) : cudaFree(block)) != cudaSuccess) cudaGetLastError();
  }

  // CUDA stages pageable memory before it returns.
  void Upload(const void* host, size_t bytes, void* device) override {
    Check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream_));
  }

  void Download(const void* device, size_t bytes, void* host) override {
    Check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream_));
    Finish();
  }

  void Zero(void* device, size_t bytes) override { Check(cudaMemsetAsync(device, 0, bytes, stream_)); }

  void Launch(const AnyGrid& any) override {
    std::visit([this](const auto& grid) { Start(grid, stream_); }, any);
    Check(cudaGetLastError());
  }

  void Finish() override { Check(cudaStreamSynchronize(stream_)); }

 private:
  std::string name_;
  cudaStream_t stream_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace
}  // namespace ragproof::cuda

extern "C" __attribute__((visibility("default"))) ragproof::cuda::Backend* RagproofOpenCuda(std::string* fault) {
  try {
    return new ragproof::cuda::CudaBackend();
  } catch (const std::exception& error) {
    *fault = error.what();
    return nullptr;
  }
}
