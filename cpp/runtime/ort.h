#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

#include "base/tensor.h"

namespace ragproof {

// Comes before LoadRuntime, on JavaScript's thread: changing the environment while that thread reads it can crash.
void DisableTelemetry();

// Opens the shared library and creates the process's one environment. Later calls do nothing.
void LoadRuntime(const std::string& library);

// Both throw until LoadRuntime has succeeded.
const OrtApi& Ort();
const OrtEnv* Environment();

// Turns a failed status into an exception.
void CheckOrt(OrtStatus* status);

// Calls an ONNX Runtime function whose last argument receives an object, and owns that object.
template <typename T, typename Create, typename... Arguments>
std::shared_ptr<T> MakeOrt(void(ORT_API_CALL* release)(T*), Create create, Arguments... arguments) {
  T* made = nullptr;
  CheckOrt(create(arguments..., &made));
  return {made, release};
}

// A view of the value's data, which does not keep it alive.
Tensor ViewOf(const OrtValue* value);

}  // namespace ragproof
