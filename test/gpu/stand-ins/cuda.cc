// A CUDA runtime whose memory is the host's, and whose kernels do nothing. With it, ONNX Runtime's real CUDA provider
// loads, places operators, and checks shapes and types. test/slow/provider.js makes every other function succeed.
#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return *free = *total = size_t{8} << 30, cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "out of memory"; }
const char* cudaGetErrorName(cudaError_t) { return "cudaErrorMemoryAllocation"; }

// An A100's.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int) {
  *card = {};
  card->major = 8;
  card->warpSize = 32;
  card->multiProcessorCount = 108;
  card->maxThreadsPerMultiProcessor = 2048;
  card->maxThreadsPerBlock = card->maxThreadsDim[0] = card->maxThreadsDim[1] = 1024;
  card->maxThreadsDim[2] = 64;
  card->maxGridSize[0] = 0x7fffffff;
  card->maxGridSize[1] = card->maxGridSize[2] = 65535;
  card->sharedMemPerBlock = 48 << 10;
  card->totalGlobalMem = size_t{8} << 30;
  return cudaSuccess;
}

// Beyond STAND_IN_BYTES in one block, it fails.
cudaError_t cudaMalloc(void** block, size_t bytes) {
  const char* most = std::getenv("STAND_IN_BYTES");
  *block = most && bytes > std::strtoull(most, nullptr, 10) ? nullptr : std::calloc(bytes, 1);
  return *block ? cudaSuccess : cudaErrorMemoryAllocation;
}
cudaError_t cudaMallocHost(void** block, size_t bytes) { return *block = std::calloc(bytes, 1), cudaSuccess; }
cudaError_t cudaFree(void* block) { return std::free(block), cudaSuccess; }
cudaError_t cudaFreeHost(void* block) { return cudaFree(block); }

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
  return std::memmove(to, from, bytes), cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}

// Handles only have to differ from null.
int cublasCreate_v2(void** handle) { return *handle = handle, 0; }
int cublasLtCreate(void** handle) { return *handle = handle, 0; }
int cudnnCreate(void** handle) { return *handle = handle, 0; }
size_t cudnnGetVersion() { return 91000; }
}
