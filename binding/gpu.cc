#include "runtime/gpu.h"

#include "cuda/emulator.h"
#include "exports.h"
#include "runtime/library.h"
#include "runtime/session.h"

namespace ragproof::binding {
namespace {

std::shared_ptr<Gpu> GpuOf(Napi::Value value) { return Open<std::shared_ptr<Gpu>>(value, "gpu"); }

Session::Output OutputOf(Napi::Value value, const char* name) {
  const Record output(value, name);
  return {static_cast<DataType>(Whole(output.Get("type"), "type", 10)), ShapeOf(output.Get("shape"), "shape")};
}

void ExportOpening(Napi::Object exports) {
  Export(exports, "loadLibrary", [](Info info) {
    return Promise(info, [library = Text(info[0], "library")] { return OpenLibrary(library), std::monostate{}; });
  });
  Export(exports, "openGpu", [](Info info) {
    return Promise(
        info, [plugin = Text(info[0], "plugin"), runtime = Text(info[1], "runtime"), strict = Flag(info[2], "strict")] {
          return std::make_shared<Gpu>(Gpu{OpenCuda(plugin), &Runtime::Open(runtime), strict});
        });
  });
  Export(exports, "emulateGpu", [](Info info) {
    const cuda::Emulation emulation{Whole(info[0], "memory"), Whole(info[1], "launches")};
    const auto device = std::make_shared<cuda::Device>(cuda::Emulate(emulation));
    return Handle(info.Env(), std::make_shared<Gpu>(Gpu{device, &CpuRuntime(), false}));
  });
}

}  // namespace

void ExportGpu(Napi::Object exports) {
  ExportOpening(exports);
  Export(exports, "gpuName", [](Info info) { return Napi::String::New(info.Env(), GpuOf(info[0])->device->name()); });
  Export(exports, "gpuMemory", [](Info info) {
    return Promise(info, [gpu = GpuOf(info[0])] {
      const cuda::Memory memory = cuda::Work(gpu->device).Room();
      return std::vector{static_cast<double>(memory.free), static_cast<double>(memory.total)};
    });
  });
  Export(exports, "gpuUsage", [](Info info) {
    const auto gpu = GpuOf(info[0]);
    const cuda::Device::Usage& counted = gpu->device->usage();
    auto usage = Napi::Object::New(info.Env());
    usage["held"] = static_cast<double>(counted.held);
    usage["uploaded"] = static_cast<double>(counted.uploaded);
    usage["downloaded"] = static_cast<double>(counted.downloaded);
    usage["launches"] = static_cast<double>(counted.launches);
    return usage;
  });
  Export(exports, "upload", [](Info info) {
    return Promise(info, [gpu = GpuOf(info[0]), tensor = Open<Tensor>(info[1], "tensor")] {
      cuda::Work work(gpu->device);
      const Tensor copy = work.Upload(tensor);
      work.Finish();
      return copy;
    });
  });
  Export(exports, "download", [](Info info) {
    return Promise(info, [tensor = Open<Tensor>(info[0], "tensor")] {
      Require(tensor.device() != nullptr, "Expected a tensor on a GPU.");
      return cuda::Work(tensor.device()).Download(tensor);
    });
  });
  Export(exports, "createGpuSession", [](Info info) {
    return Promise(info,
                   [gpu = GpuOf(info[0]), model = Open<Tensor>(info[1], "model"), weights = Tensors(info[2], "weights"),
                    half = Flag(info[3], "half")] { return std::make_shared<Session>(model, weights, gpu, half); });
  });
  Export(exports, "runOnGpu", [](Info info) {
    return Promise(info,
                   [session = Open<std::shared_ptr<Session>>(info[0], "session"), inputs = Tensors(info[1], "inputs"),
                    outputs = List(info[2], "outputs", OutputOf)] { return session->RunOnGpu(inputs, outputs); });
  });
}

}  // namespace ragproof::binding
