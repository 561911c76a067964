// Native objects as opaque JavaScript values. A worker holds its own reference, so disposing in mid-run is safe.
#pragma once

#include <memory>
#include <variant>

#include "arguments.h"
#include "base/tensor.h"

namespace ragproof {
struct Gpu;
class Session;
class VectorIndex;
}  // namespace ragproof

namespace ragproof::binding {

using Held =
    std::variant<std::monostate, Tensor, std::shared_ptr<Session>, std::shared_ptr<VectorIndex>, std::shared_ptr<Gpu>>;

Napi::Value Handle(Napi::Env env, Held held);
Held& HeldBy(Napi::Value value, const char* name);
void Dispose(Napi::Value value, const char* name);

// For the whole process. `collected` are those that were never disposed, and that the garbage collector freed.
struct HandleCounts {
  size_t live, collected;
};
HandleCounts CountHandles();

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
