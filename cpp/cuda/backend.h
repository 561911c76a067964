// All that ragproof asks of a GPU. plugin.cu does it with CUDA, and emulator.cc on the host. The rest is plain C++.
#pragma once

#include <string>
#include <variant>

#include "cuda/kernels/copy.h"
#include "cuda/kernels/patches.h"
#include "cuda/kernels/resample.h"
#include "cuda/kernels/search.h"
#include "cuda/kernels/step.h"

namespace ragproof::cuda {

using AnyGrid = std::variant<Grid<CopyKernel>, Grid<SignStepKernel>, Grid<MagnitudeKernel>, Grid<TotalKernel>,
                             Grid<BlendKernel>, Grid<ResampleKernel>, Grid<ResampleAdjointKernel>, Grid<PasteKernel>,
                             Grid<PasteAdjointKernel>, Grid<PatchStepKernel>, Grid<ScoreKernel>, Grid<SelectKernel>>;

// Every error of a GPU starts so, and ts/native/gpu.ts tells them by it.
constexpr char kFault[] = "GPU: ";

struct Memory {
  size_t free, total;
};

// Work is done in the order it was asked for, maybe later. A failure is a std::runtime_error.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string Name() const = 0;
  virtual Memory Room() = 0;
  // A cudaStream_t. The emulator has none.
  virtual void* Stream() = 0;

  virtual void* Allocate(size_t bytes) = 0;
  // Any thread may call this one, at any time.
  virtual void Free(void* block) noexcept = 0;

  // The host's memory may be reused as soon as either returns.
  virtual void Upload(const void* host, size_t bytes, void* device) = 0;
  virtual void Download(const void* device, size_t bytes, void* host) = 0;
  virtual void Zero(void* device, size_t bytes) = 0;
  virtual void Launch(const AnyGrid& grid) = 0;
  // Waits for all of it.
  virtual void Finish() = 0;
};

}  // namespace ragproof::cuda

// The plugin's one export: the first GPU that CUDA shows. Where that fails, it gives null and says why in `fault`.
extern "C" ragproof::cuda::Backend* RagproofOpenCuda(std::string* fault);
