#include "runtime/session.h"

#include <algorithm>
#include <mutex>

#include "base/budget.h"
#include "base/check.h"
#include "runtime/operators.h"

namespace ragproof {
namespace {

template <typename Count, typename Name>
std::vector<std::string> NamesOf(const Runtime& runtime, const OrtSession* session, Count count_of, Name name_of) {
  OrtAllocator* allocator;
  size_t count;
  runtime.Check(runtime.api().GetAllocatorWithDefaultOptions(&allocator));
  runtime.Check(count_of(session, &count));
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) {
    char* name;
    runtime.Check(name_of(session, i, allocator, &name));
    names.emplace_back(name);
    allocator->Free(allocator, name);
  }
  return names;
}

std::vector<const char*> Pointers(const std::vector<std::string>& names) {
  std::vector<const char*> pointers;
  for (const std::string& name : names) pointers.push_back(name.c_str());
  return pointers;
}

// ONNX Runtime checks indices and then reads them again, so it gets a copy that nothing can change in between.
Tensor Steady(const Tensor& tensor) {
  return tensor.type() == DataType::kInt32 && !tensor.device() ? tensor.Copy() : tensor;
}

// An output counts against the memory limit for as long as it is held.
Tensor Charged(const std::shared_ptr<OrtValue>& value) {
  const Tensor view = ViewOf(value.get());
  const Reservation room = Reserve(view.bytes(), 1);
  return {view.type(), view.shape(), {view.raw(), [value, room](void*) {}}};
}

// On a GPU, what ONNX Runtime throws is a fault of the GPU.
std::runtime_error FaultOf(const std::runtime_error& error) {
  return std::runtime_error(std::string(cuda::kFault) + error.what());
}

}  // namespace

Session::Session(const Tensor& model, std::vector<Tensor> weights, std::shared_ptr<const Gpu> gpu, bool half)
    : runtime_(gpu ? *gpu->runtime : CpuRuntime()),
      gpu_(std::move(gpu)),
      half_(half),
      model_(model.Copy()),
      weights_(std::move(weights)) {
  const OrtApi& ort = runtime_.api();
  Open();
  if (!gpu_) model_ = {};
  memory_ = gpu_ ? MemoryOf(*gpu_)
                 : runtime_.Make(ort.ReleaseMemoryInfo, ort.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  input_names_ = NamesOf(runtime_, session_.get(), ort.SessionGetInputCount, ort.SessionGetInputName);
  output_names_ = NamesOf(runtime_, session_.get(), ort.SessionGetOutputCount, ort.SessionGetOutputName);
  // Such an output would point into the input's memory without keeping it alive.
  Require(std::find_first_of(output_names_.begin(), output_names_.end(), input_names_.begin(), input_names_.end()) ==
              output_names_.end(),
          "Expected a graph none of whose outputs is one of its inputs.");
  for (Tensor& weight : weights_) weight_values_.push_back(Wrap(weight = Steady(weight)));
}

void Session::Open() {
  // ONNX Runtime looks a custom domain up and then registers it, process-wide. Two sessions at once would both
  // register.
  static std::mutex creating;
  std::lock_guard lock(creating);
  const OrtApi& ort = runtime_.api();
  const auto options = runtime_.Make(ort.ReleaseSessionOptions, ort.CreateSessionOptions);
  runtime_.Check(ort.SetIntraOpNumThreads(options.get(), 1));
  runtime_.Check(ort.SetSessionGraphOptimizationLevel(options.get(), ORT_ENABLE_BASIC));
  runtime_.Check(ort.DisableMemPattern(options.get()));
  try {
    if (gpu_) {
      UseProvider(*gpu_, half_, options.get());
    } else {
      runtime_.Check(ort.AddCustomOpDomain(options.get(), FusedOperators()));
    }
    session_ = runtime_.Make(ort.ReleaseSession, ort.CreateSessionFromArray, runtime_.environment(), model_.levels(),
                             model_.size(), options.get());
  } catch (const std::runtime_error& error) {
    throw gpu_ ? FaultOf(error) : error;
  }
}

std::shared_ptr<OrtValue> Session::Wrap(const Tensor& tensor) const {
  const OrtApi& ort = runtime_.api();
  return runtime_.Make(ort.ReleaseValue, ort.CreateTensorWithDataAsOrtValue, memory_.get(),
                       tensor.raw(gpu_ ? gpu_->device.get() : nullptr), tensor.bytes(), tensor.shape().data(),
                       tensor.shape().size(), static_cast<ONNXTensorElementDataType>(tensor.type()));
}

void Session::Feed(const std::vector<Tensor>& inputs, std::vector<OrtValue*>& results) const {
  Require(inputs.size() + weights_.size() == input_names_.size(), "Expected one tensor for each input of the graph.");
  std::vector<Tensor> steady;
  std::vector<std::shared_ptr<OrtValue>> wrapped;
  std::vector<const OrtValue*> feeds;
  for (const Tensor& input : inputs)
    feeds.push_back(wrapped.emplace_back(Wrap(steady.emplace_back(Steady(input)))).get());
  for (const auto& weight : weight_values_) feeds.push_back(weight.get());
  runtime_.Check(runtime_.api().Run(session_.get(), nullptr, Pointers(input_names_).data(), feeds.data(), feeds.size(),
                                    Pointers(output_names_).data(), results.size(), results.data()));
}

std::vector<Tensor> Session::Run(const std::vector<Tensor>& inputs) const {
  Require(!gpu_, "Expected a session on the CPU.");
  std::vector<OrtValue*> results(output_names_.size());
  Feed(inputs, results);
  std::vector<std::shared_ptr<OrtValue>> owners;
  for (OrtValue* result : results) owners.emplace_back(result, runtime_.api().ReleaseValue);
  std::vector<Tensor> outputs;
  for (const auto& owner : owners) outputs.push_back(Charged(owner));
  return outputs;
}

std::vector<Tensor> Session::RunOnGpu(const std::vector<Tensor>& inputs, const std::vector<Output>& wanted) {
  Require(gpu_ != nullptr, "Expected a session on a GPU.");
  Require(wanted.size() == output_names_.size(), "Expected a type and a shape for each output of the graph.");
  cuda::Work work(gpu_->device);
  if (!session_) Open();
  std::vector<Tensor> outputs;
  std::vector<std::shared_ptr<OrtValue>> wrapped;
  std::vector<OrtValue*> results;
  for (const auto& [type, shape] : wanted) {
    results.push_back(wrapped.emplace_back(Wrap(outputs.emplace_back(work.New(type, shape)))).get());
  }
  try {
    Feed(inputs, results);
  } catch (const std::runtime_error& error) {
    // Its arena would keep the memory that a smaller batch needs, and a convolution that failed to allocate would
    // run its last plan on the new size. So the next run opens it again.
    session_.reset();
    throw FaultOf(error);
  }
  work.Finish();
  return outputs;
}

}  // namespace ragproof
