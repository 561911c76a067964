// Native objects as opaque JavaScript values. A worker holds its own reference, so disposing in mid-run is safe.
#pragma once

#include <memory>
#include <variant>

#include "arguments.h"
#include "base/tensor.h"

namespace ragproof {
class Session;
class VectorIndex;
}  // namespace ragproof

namespace ragproof::binding {

using Held = std::variant<std::monostate, Tensor, std::shared_ptr<Session>, std::shared_ptr<VectorIndex>>;

constexpr napi_type_tag kHandleTag = {0x72616770726f6f66, 0x9c41d2e87b3a5f10};

inline Napi::Value Handle(Napi::Env env, Held held) {
  auto handle = Napi::External<Held>::New(env, new Held(std::move(held)), [](Napi::Env, Held* gone) { delete gone; });
  handle.TypeTag(&kHandleTag);
  return handle;
}

inline Held& HeldBy(Napi::Value value, const char* name) {
  if (!value.IsExternal() || !value.As<Napi::External<Held>>().CheckTypeTag(&kHandleTag)) {
    Expected(value.Env(), "a native handle", name);
  }
  return *value.As<Napi::External<Held>>().Data();
}

template <typename T>
T Open(Napi::Value value, const char* name) {
  const T* held = std::get_if<T>(&HeldBy(value, name));
  if (!held) Expected(value.Env(), "a handle of the right kind that has not been disposed", name);
  return *held;
}

inline std::vector<Tensor> Tensors(Napi::Value value, const char* name) { return List(value, name, Open<Tensor>); }

inline Shape ShapeOf(Napi::Value value, const char* name) {
  return List(value, name, [](Napi::Value side, const char* of) { return static_cast<int64_t>(Whole(side, of)); });
}

}  // namespace ragproof::binding
