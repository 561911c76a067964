#include "base/parallel.h"
#include "exports.h"
#include "kernels/peak.h"
#include "simd/dispatch.h"

namespace ragproof::binding {

void ExportMachine(Napi::Object exports) {
  Export(exports, "setThreads", [](Info info) { SetThreadCount(Whole(info[0], "threads")); });
  Export(exports, "threads", [](Info info) { return ToJs(info.Env(), static_cast<double>(ThreadCount())); });
  Export(exports, "useIsa", [](Info info) { UseIsa(Text(info[0], "name")); });
  Export(exports, "isa", [](Info info) { return Napi::String::New(info.Env(), ActiveIsa().name); });
  Export(exports, "isas", [](Info info) {
    auto names = Napi::Array::New(info.Env());
    for (const Isa* isa : SupportedIsas()) names[names.Length()] = isa->name;
    return names;
  });
  Export(exports, "measurePeaks", [](Info info) {
    return Promise(info, [] {
      const Peaks peaks = MeasurePeaks();
      return std::vector{peaks.float_products, peaks.int8_products, peaks.widened_int8_products, peaks.bytes_read};
    });
  });
}

}  // namespace ragproof::binding

static Napi::Object Initialize(Napi::Env, Napi::Object exports) {
  using namespace ragproof::binding;
  for (auto add : {ExportMachine, ExportTensors, ExportPixels, ExportPatches, ExportFilters, ExportRuntime, ExportIndex,
                   ExportGpu}) {
    add(exports);
  }
  return exports;
}

NODE_API_MODULE(ragproof, Initialize)
