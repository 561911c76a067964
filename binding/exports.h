// ts/native/addon.ts types and describes everything that these add.
#pragma once

#include "promise.h"

namespace ragproof::binding {

using Info = const Napi::CallbackInfo&;

template <typename Function>
void Export(Napi::Object exports, const char* name, Function function) {
  const auto guarded = [function](Info info) -> Napi::Value {
    const Allowance allowance;
    try {
      if constexpr (std::is_void_v<decltype(function(info))>) {
        function(info);
        return {};
      } else {
        return function(info);
      }
    } catch (const Pending&) {
      return {};
    }
  };
  exports[name] = Napi::Function::New(exports.Env(), guarded, name);
}

void ExportMachine(Napi::Object exports);
void ExportTensors(Napi::Object exports);
void ExportPixels(Napi::Object exports);
void ExportPatches(Napi::Object exports);
void ExportFilters(Napi::Object exports);
void ExportRuntime(Napi::Object exports);
void ExportIndex(Napi::Object exports);
void ExportGpu(Napi::Object exports);

}  // namespace ragproof::binding
