#include "runtime/ort.h"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <stdexcept>

#include "runtime/library.h"

namespace ragproof {
namespace {

std::atomic<const Runtime*> cpu_runtime{nullptr};

}  // namespace

void DisableTelemetry() {
  if (cpu_runtime) return;
#if defined(_WIN32)
  _putenv_s("ORT_DISABLE_TELEMETRY", "1");
#else
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
#endif
}

Runtime::Runtime(const std::string& library) {
  const auto base = reinterpret_cast<decltype(&OrtGetApiBase)>(FindFunction(OpenLibrary(library), "OrtGetApiBase"));
  api_ = base ? base()->GetApi(ORT_API_VERSION) : nullptr;
  if (!api_) throw std::runtime_error(library + " is not ONNX Runtime 1.24 or later");
  // Errors arrive as statuses. Logging them too would print each one twice.
  Check(api_->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "ragproof", &environment_));
  Check(api_->DisableTelemetryEvents(environment_));
}

const Runtime& Runtime::Open(const std::string& library) {
  static std::mutex mutex;
  static auto& opened = *new std::map<std::string, Runtime>;
  const std::lock_guard lock(mutex);
  if (opened.count(library) == 0) opened.emplace(library, Runtime(library));
  return opened.at(library);
}

void Runtime::Check(OrtStatus* status) const {
  if (!status) return;
  const std::string message = api_->GetErrorMessage(status);
  api_->ReleaseStatus(status);
  throw std::runtime_error(message);
}

void LoadRuntime(const std::string& library) {
  const Runtime* none = nullptr;
  if (!cpu_runtime) cpu_runtime.compare_exchange_strong(none, &Runtime::Open(library));
}

const Runtime& CpuRuntime() {
  if (!cpu_runtime) throw std::logic_error("ONNX Runtime is not loaded.");
  return *cpu_runtime;
}

Tensor ViewOf(const OrtValue* value) {
  if (!value) throw std::runtime_error("The graph left an output empty.");
  const auto info = CpuRuntime().Make(Ort().ReleaseTensorTypeAndShapeInfo, Ort().GetTensorTypeAndShape, value);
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
