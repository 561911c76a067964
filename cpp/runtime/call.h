#pragma once

#include <optional>

#include "base/budget.h"
#include "base/check.h"
#include "runtime/ort.h"
#include "simd/isa.h"

namespace ragproof {

// One run of one node: its attributes, and checked access to its tensors.
struct Call {
  OrtKernelContext* context;
  int64_t activation, heads, causal, rounded;
  float epsilon;
  struct Sliding {
    int64_t height, width, size, stride, adjoint, relu;
  } sliding;

  Activation KnownActivation() const {
    Require(activation >= 0 && activation <= static_cast<int64_t>(Activation::kSilu),
            "A fused operator names an unknown activation.");
    return static_cast<Activation>(activation);
  }

  std::optional<Tensor> Find(size_t index) const {
    size_t count;
    const OrtValue* value = nullptr;
    CheckOrt(Ort().KernelContext_GetInputCount(context, &count));
    if (index < count) CheckOrt(Ort().KernelContext_GetInput(context, index, &value));
    return value ? std::optional(ViewOf(value)) : std::nullopt;
  }

  Tensor Input(size_t index) const {
    const auto input = Find(index);
    Require(input && !input->shape().empty(), "A fused operator lacks an input.");
    return *input;
  }

  const float* Optional(size_t index, size_t size) const {
    const auto input = Find(index);
    Require(!input || input->size() == size, "A fused operator's inputs differ in size.");
    return input ? input->floats() : nullptr;
  }

  const float* Required(size_t index, size_t size) const {
    const float* values = Optional(index, size);
    Require(values != nullptr, "A fused operator lacks an input.");
    return values;
  }

  // Null for an output that the node does not have.
  float* Output(size_t index, const Shape& shape) const {
    size_t count;
    OrtValue* value = nullptr;
    CheckOrt(Ort().KernelContext_GetOutputCount(context, &count));
    if (index >= count) return nullptr;
    const Reservation room = Reserve(Tensor(DataType::kFloat32, shape, nullptr).size(), sizeof(float));
    CheckOrt(Ort().KernelContext_GetOutput(context, index, shape.data(), shape.size(), &value));
    return value ? ViewOf(value).floats() : nullptr;
  }
};

}  // namespace ragproof
