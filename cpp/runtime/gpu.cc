#include "runtime/gpu.h"

#include <iterator>

#include "runtime/library.h"

namespace ragproof {

std::shared_ptr<cuda::Device> OpenCuda(const std::string& plugin) {
  const auto open =
      reinterpret_cast<decltype(&RagproofOpenCuda)>(FindFunction(OpenLibrary(plugin), "RagproofOpenCuda"));
  if (!open) throw std::runtime_error(plugin + " does not hold ragproof's kernels");
  std::string fault;
  cuda::Backend* backend = open(&fault);
  if (!backend) throw std::runtime_error(fault);
  return std::make_shared<cuda::Device>(std::shared_ptr<cuda::Backend>(backend, [](cuda::Backend*) {}));
}

void UseProvider(const Gpu& gpu, bool half, OrtSessionOptions* options) {
  if (!gpu.device->stream()) return;
  const Runtime& runtime = *gpu.runtime;
  const OrtApi& ort = runtime.api();
  const auto provider = runtime.Make(ort.ReleaseCUDAProviderOptions, ort.CreateCUDAProviderOptions);
  // Timing every convolution's algorithms for each new batch size would cost more than it saves. An arena that grew by
  // doubling would take the tape's room. Without TF32, even a float16 convolution is kept off the tensor cores.
  const char* keys[] = {"cudnn_conv_algo_search", "arena_extend_strategy", "use_tf32"};
  const char* values[] = {"HEURISTIC", "kSameAsRequested", half ? "1" : "0"};
  runtime.Check(ort.UpdateCUDAProviderOptions(provider.get(), keys, values, std::size(keys)));
  runtime.Check(ort.UpdateCUDAProviderOptionsWithValue(provider.get(), "user_compute_stream", gpu.device->stream()));
  runtime.Check(ort.SessionOptionsAppendExecutionProvider_CUDA_V2(options, provider.get()));
  runtime.Check(ort.SetSessionGraphOptimizationLevel(options, ORT_ENABLE_ALL));
  if (gpu.strict) runtime.Check(ort.AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
}

std::shared_ptr<OrtMemoryInfo> MemoryOf(const Gpu& gpu) {
  const OrtApi& ort = gpu.runtime->api();
  return gpu.runtime->Make(ort.ReleaseMemoryInfo, ort.CreateMemoryInfo, gpu.device->stream() ? "Cuda" : "Cpu",
                           OrtDeviceAllocator, 0, OrtMemTypeDefault);
}

}  // namespace ragproof
