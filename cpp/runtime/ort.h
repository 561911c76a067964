#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

#include "base/tensor.h"

namespace ragproof {

// Comes before a Runtime is opened, on JavaScript's thread: changing the environment while that thread reads it can
// crash.
void DisableTelemetry();

// One copy of ONNX Runtime's library, and its environment. The CPU has the package's own, and a GPU a build with CUDA.
class Runtime {
 public:
  // Opens each library once. It is never closed: a worker may still be running a session when the process exits.
  static const Runtime& Open(const std::string& library);

  const OrtApi& api() const { return *api_; }
  const OrtEnv* environment() const { return environment_; }

  // Turns a failed status into an exception.
  void Check(OrtStatus* status) const;

  // Calls a function whose last argument receives an object, and owns that object.
  template <typename T, typename Create, typename... Arguments>
  std::shared_ptr<T> Make(void(ORT_API_CALL* release)(T*), Create create, Arguments... arguments) const {
    T* made = nullptr;
    Check(create(arguments..., &made));
    return {made, release};
  }

 private:
  explicit Runtime(const std::string& library);

  const OrtApi* api_;
  OrtEnv* environment_ = nullptr;
};

// Opens the CPU's runtime. Later calls do nothing.
void LoadRuntime(const std::string& library);

// The rest are the CPU's, and throw until LoadRuntime has succeeded.
const Runtime& CpuRuntime();
inline const OrtApi& Ort() { return CpuRuntime().api(); }
inline void CheckOrt(OrtStatus* status) { CpuRuntime().Check(status); }

// A view of the value's data, which does not keep it alive.
Tensor ViewOf(const OrtValue* value);

}  // namespace ragproof
