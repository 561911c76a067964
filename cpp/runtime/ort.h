#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

#include "base/tensor.h"

namespace ragproof {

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

// A view of the value's data, which `owner` keeps alive.
Tensor ViewOf(const OrtValue* value, const std::shared_ptr<void>& owner = nullptr);

}  // namespace ragproof
