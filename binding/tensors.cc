#include <cstring>

#include "base/check.h"
#include "base/memory.h"
#include "batch.h"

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

struct Lone {
  Tensor tensor;
};

Lone LoneOf(Napi::Value value, const char* name) { return {Open<Tensor>(value, name)}; }

Tensor Stack(const std::vector<Lone>& items) {
  Require(!items.empty(), "Expected at least one tensor to stack.");
  const Tensor& first = items.front().tensor;
  Shape shape = first.shape();
  shape.insert(shape.begin(), static_cast<int64_t>(items.size()));
  Site site(first.device());
  const Tensor stack = site.New(first.type(), shape);
  std::vector<CopyJob> jobs;
  for (const auto& [tensor] : items) {
    Require(tensor.shape() == first.shape() && tensor.type() == first.type(),
            "Expected tensors of one shape and type.");
    jobs.push_back({site.Raw(tensor), tensor.bytes(), site.Raw(stack.Row(jobs.size()))});
  }
  site.Run(jobs);
  return stack;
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
    return BatchAnywhere(info, List(info[0], "tensors", LoneOf), [](Site& site, const Lone& item) {
      const Tensor& tensor = item.tensor;
      return CopyJob{site.Raw(tensor), tensor.bytes(), site.Raw(site.New(tensor.type(), tensor.shape()))};
    });
  });
  Export(exports, "stack",
         [](Info info) { return Promise(info, [items = List(info[0], "tensors", LoneOf)] { return Stack(items); }); });
  Export(exports, "row", [](Info info) {
    const Tensor tensor = Open<Tensor>(info[0], "tensor");
    return Handle(info.Env(), tensor.Row(Whole(info[1], "index")));
  });
}

}  // namespace ragproof::binding
