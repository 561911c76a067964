#include "runtime/session.h"

#include <algorithm>
#include <mutex>

#include "base/budget.h"
#include "base/check.h"
#include "runtime/operators.h"

namespace ragproof {
namespace {

template <typename Count, typename Name>
std::vector<std::string> NamesOf(const OrtSession* session, Count count_of, Name name_of) {
  OrtAllocator* allocator;
  size_t count;
  CheckOrt(Ort().GetAllocatorWithDefaultOptions(&allocator));
  CheckOrt(count_of(session, &count));
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) {
    char* name;
    CheckOrt(name_of(session, i, allocator, &name));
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
Tensor Steady(const Tensor& tensor) { return tensor.type() == DataType::kInt32 ? tensor.Copy() : tensor; }

// An output counts against the memory limit for as long as it is held.
Tensor Charged(const std::shared_ptr<OrtValue>& value) {
  const Tensor view = ViewOf(value.get());
  const Reservation room = Reserve(view.bytes(), 1);
  return {view.type(), view.shape(), {view.raw(), [value, room](void*) {}}};
}

}  // namespace

Session::Session(const Tensor& model, std::vector<Tensor> weights) : weights_(std::move(weights)) {
  // ONNX Runtime looks a custom domain up and then registers it, process-wide. Two sessions at once would both
  // register.
  static std::mutex creating;
  std::lock_guard lock(creating);
  const OrtApi& ort = Ort();
  const auto options = MakeOrt(ort.ReleaseSessionOptions, ort.CreateSessionOptions);
  CheckOrt(ort.SetIntraOpNumThreads(options.get(), 1));
  CheckOrt(ort.SetSessionGraphOptimizationLevel(options.get(), ORT_ENABLE_BASIC));
  CheckOrt(ort.DisableMemPattern(options.get()));
  CheckOrt(ort.AddCustomOpDomain(options.get(), FusedOperators()));
  session_ = MakeOrt(ort.ReleaseSession, ort.CreateSessionFromArray, Environment(), model.Copy().levels(), model.size(),
                     options.get());
  memory_ = MakeOrt(ort.ReleaseMemoryInfo, ort.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  input_names_ = NamesOf(session_.get(), ort.SessionGetInputCount, ort.SessionGetInputName);
  output_names_ = NamesOf(session_.get(), ort.SessionGetOutputCount, ort.SessionGetOutputName);
  // Such an output would point into the input's memory without keeping it alive.
  Require(std::find_first_of(output_names_.begin(), output_names_.end(), input_names_.begin(), input_names_.end()) ==
              output_names_.end(),
          "Expected a graph none of whose outputs is one of its inputs.");
  for (Tensor& weight : weights_) weight_values_.push_back(Wrap(weight = Steady(weight)));
}

std::shared_ptr<OrtValue> Session::Wrap(const Tensor& tensor) const {
  return MakeOrt(Ort().ReleaseValue, Ort().CreateTensorWithDataAsOrtValue, memory_.get(), tensor.raw(), tensor.bytes(),
                 tensor.shape().data(), tensor.shape().size(), static_cast<ONNXTensorElementDataType>(tensor.type()));
}

std::vector<Tensor> Session::Run(const std::vector<Tensor>& inputs) const {
  Require(inputs.size() + weights_.size() == input_names_.size(), "Expected one tensor for each input of the graph.");
  std::vector<Tensor> steady;
  std::vector<std::shared_ptr<OrtValue>> wrapped;
  std::vector<const OrtValue*> feeds;
  for (const Tensor& input : inputs)
    feeds.push_back(wrapped.emplace_back(Wrap(steady.emplace_back(Steady(input)))).get());
  for (const auto& weight : weight_values_) feeds.push_back(weight.get());

  std::vector<OrtValue*> results(output_names_.size());
  CheckOrt(Ort().Run(session_.get(), nullptr, Pointers(input_names_).data(), feeds.data(), feeds.size(),
                     Pointers(output_names_).data(), results.size(), results.data()));
  std::vector<std::shared_ptr<OrtValue>> owners;
  for (OrtValue* result : results) owners.emplace_back(result, Ort().ReleaseValue);
  std::vector<Tensor> outputs;
  for (const auto& owner : owners) outputs.push_back(Charged(owner));
  return outputs;
}

}  // namespace ragproof
