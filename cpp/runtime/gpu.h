#pragma once

#include "cuda/device.h"
#include "runtime/ort.h"

namespace ragproof {

// A device, and the runtime that runs graphs on it. An emulated device's graphs run on the CPU provider.
struct Gpu {
  std::shared_ptr<cuda::Device> device;
  const Runtime* runtime;
  // Refuses a graph with an operator that the CUDA provider lacks, where it would run that one on the CPU.
  bool strict;
};

// The first GPU that CUDA shows, through the library that plugin.cu is built into.
std::shared_ptr<cuda::Device> OpenCuda(const std::string& plugin);

// Puts a session's graph on the GPU, and on the stream that ragproof's kernels use. `half` says that its products are
// float16. Otherwise they are true float32, which rules out the tensor cores.
void UseProvider(const Gpu& gpu, bool half, OrtSessionOptions* options);

// Tells ONNX Runtime that a tensor lies in the device's memory.
std::shared_ptr<OrtMemoryInfo> MemoryOf(const Gpu& gpu);

}  // namespace ragproof
