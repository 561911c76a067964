#include <cstring>

#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "exports.h"

namespace ragproof::binding {
namespace {

// Copies happen at once, on the calling thread, so no worker ever holds a pointer into JavaScript's memory.
void Copy(Info info, bool into_tensor) {
  const Tensor tensor = Open<Tensor>(info[0], "tensor");
  const size_t offset = Whole(info[1], "offset", tensor.bytes());
  if (!info[2].IsTypedArray() || info[2].As<Napi::TypedArray>().TypedArrayType() != napi_uint8_array) {
    Expected(info.Env(), "a Uint8Array", "bytes");
  }
  auto bytes = info[2].As<Napi::Uint8Array>();
  Require(bytes.ElementLength() <= tensor.bytes() - offset, "The bytes reach past the end of the tensor.");
  if (bytes.ElementLength() == 0) return;
  uint8_t* native = static_cast<uint8_t*>(tensor.raw()) + offset;
  std::memcpy(into_tensor ? native : bytes.Data(), into_tensor ? bytes.Data() : native, bytes.ElementLength());
}

}  // namespace

void ExportTensors(Napi::Object exports) {
  Export(exports, "dispose", [](Info info) { Dispose(info[0], "handle"); });
  Export(exports, "usage", [](Info info) {
    const HandleCounts handles = CountHandles();
    auto usage = Napi::Object::New(info.Env());
    usage["handles"] = static_cast<double>(handles.live);
    usage["collected"] = static_cast<double>(handles.collected);
    usage["bytes"] = static_cast<double>(BytesHeld());
    return usage;
  });
  Export(exports, "allocate", [](Info info) {
    return Handle(info.Env(), Tensor(static_cast<DataType>(Whole(info[0], "type", 6)), ShapeOf(info[1], "shape")));
  });
  Export(exports, "shape", [](Info info) {
    const Shape shape = Open<Tensor>(info[0], "tensor").shape();
    return ToJs(info.Env(), std::vector<double>(shape.begin(), shape.end()));
  });
  Export(exports, "write", [](Info info) { Copy(info, true); });
  Export(exports, "read", [](Info info) { Copy(info, false); });
  Export(exports, "clone", [](Info info) {
    return Promise(info, [tensors = Tensors(info[0], "tensors")] {
      std::vector<Tensor> copies(tensors.size());
      ParallelFor(tensors.size(), [&](size_t i) { copies[i] = tensors[i].Copy(); });
      return copies;
    });
  });
}

}  // namespace ragproof::binding
