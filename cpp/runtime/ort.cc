#include "runtime/ort.h"

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <stdexcept>

#if defined(_WIN32)
#define NOMINMAX
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace ragproof {
namespace {

std::atomic<const OrtApi*> api{nullptr};
// Never released: a worker may still be running a session when the process exits.
std::atomic<OrtEnv*> environment{nullptr};

void* FindEntry(const std::string& library) {
#if defined(_WIN32)
  const HMODULE module = LoadLibraryW(std::filesystem::u8path(library).c_str());
  if (!module) throw std::runtime_error("error " + std::to_string(GetLastError()) + " on loading " + library);
  return reinterpret_cast<void*>(GetProcAddress(module, "OrtGetApiBase"));
#else
  void* module = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!module) throw std::runtime_error(dlerror());
  return dlsym(module, "OrtGetApiBase");
#endif
}

}  // namespace

void DisableTelemetry() {
  if (environment) return;
#if defined(_WIN32)
  _putenv_s("ORT_DISABLE_TELEMETRY", "1");
#else
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
#endif
}

void LoadRuntime(const std::string& library) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (environment) return;
  const auto base = reinterpret_cast<decltype(&OrtGetApiBase)>(FindEntry(library));
  api = base ? base()->GetApi(ORT_API_VERSION) : nullptr;
  if (!api) throw std::runtime_error(library + " is not ONNX Runtime 1.24 or later");
  OrtEnv* made = nullptr;
  // Errors arrive as statuses. Logging them too would print each one twice.
  CheckOrt(Ort().CreateEnv(ORT_LOGGING_LEVEL_FATAL, "ragproof", &made));
  CheckOrt(Ort().DisableTelemetryEvents(made));
  environment = made;
}

const OrtApi& Ort() {
  if (!api) throw std::logic_error("ONNX Runtime is not loaded.");
  return *api;
}

const OrtEnv* Environment() {
  if (!environment) throw std::logic_error("ONNX Runtime is not loaded.");
  return environment;
}

void CheckOrt(OrtStatus* status) {
  if (!status) return;
  const std::string message = Ort().GetErrorMessage(status);
  Ort().ReleaseStatus(status);
  throw std::runtime_error(message);
}

Tensor ViewOf(const OrtValue* value) {
  if (!value) throw std::runtime_error("The graph left an output empty.");
  const auto info = MakeOrt(Ort().ReleaseTensorTypeAndShapeInfo, Ort().GetTensorTypeAndShape, value);
  ONNXTensorElementDataType type;
  size_t rank;
  void* data;
  CheckOrt(Ort().GetTensorElementType(info.get(), &type));
  CheckOrt(Ort().GetDimensionsCount(info.get(), &rank));
  Shape shape(rank);
  CheckOrt(Ort().GetDimensions(info.get(), shape.data(), rank));
  CheckOrt(Ort().GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return Tensor(static_cast<DataType>(type), std::move(shape), {std::shared_ptr<void>(), data});
}

}  // namespace ragproof
