#include "handle.h"

#include <atomic>

namespace ragproof::binding {
namespace {

std::atomic<size_t> live{0}, collected{0};

// The address tells this copy of the addon from another in the same process, whose handles may be laid out otherwise.
const napi_type_tag kHandleTag = {0x72616770726f6f66, reinterpret_cast<uintptr_t>(&live)};

bool Release(Held& held) {
  if (std::holds_alternative<std::monostate>(held)) return false;
  held = std::monostate{};
  --live;
  return true;
}

}  // namespace

Napi::Value Handle(Napi::Env env, Held held) {
  auto owned = std::make_unique<Held>(std::move(held));
  auto handle = Napi::External<Held>::New(env, owned.get(), [](Napi::Env, Held* gone) {
    collected += Release(*gone);
    delete gone;
  });
  owned.release();
  ++live;
  handle.TypeTag(&kHandleTag);
  return handle;
}

Held& HeldBy(Napi::Value value, const char* name) {
  if (!value.IsExternal() || !value.As<Napi::External<Held>>().CheckTypeTag(&kHandleTag)) {
    Expected(value.Env(), "a native handle", name);
  }
  return *value.As<Napi::External<Held>>().Data();
}

void Dispose(Napi::Value value, const char* name) { Release(HeldBy(value, name)); }

HandleCounts CountHandles() { return {live, collected}; }

}  // namespace ragproof::binding
