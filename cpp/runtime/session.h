#pragma once

#include "runtime/gpu.h"

namespace ragproof {

// One ONNX graph, ready to run from any number of threads at once.
//
// ONNX Runtime itself gets one thread, and the fused operators spread over ours. So no sum depends on the thread count.
class Session {
 public:
  struct Output {
    DataType type;
    Shape shape;
  };

  // `weights` feed the graph's last inputs on every run. They are not copied, so graphs can share them.
  // With a GPU, they and every input and output lie in its memory, and there are no fused operators. `half` is
  // UseProvider's.
  Session(const Tensor& model, std::vector<Tensor> weights, std::shared_ptr<const Gpu> gpu = nullptr,
          bool half = false);

  // Takes the other inputs, and gives all outputs, in the graph's order.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs) const;
  // The same on a GPU. The outputs are allocated first, so that ONNX Runtime leaves them there.
  std::vector<Tensor> RunOnGpu(const std::vector<Tensor>& inputs, const std::vector<Output>& wanted);

 private:
  void Open();
  std::shared_ptr<OrtValue> Wrap(const Tensor& tensor) const;
  // Fills `results`, and allocates those that are null.
  void Feed(const std::vector<Tensor>& inputs, std::vector<OrtValue*>& results) const;

  const Runtime& runtime_;
  const std::shared_ptr<const Gpu> gpu_;
  const bool half_;
  // Only a GPU's session keeps it.
  Tensor model_;
  std::shared_ptr<OrtSession> session_;
  std::shared_ptr<OrtMemoryInfo> memory_;
  std::vector<Tensor> weights_;
  std::vector<std::shared_ptr<OrtValue>> weight_values_;
  std::vector<std::string> input_names_, output_names_;
};

}  // namespace ragproof
