#pragma once

#include "runtime/ort.h"

namespace ragproof {

// One ONNX graph, ready to run from any number of threads at once.
//
// ONNX Runtime itself gets one thread, and the fused operators spread over ours. So no sum depends on the thread count.
class Session {
 public:
  // `weights` feed the graph's last inputs on every run. They are not copied, so graphs can share them.
  Session(const Tensor& model, std::vector<Tensor> weights);

  // Takes the other inputs, and gives all outputs, in the graph's order.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs) const;

 private:
  std::shared_ptr<OrtValue> Wrap(const Tensor& tensor) const;

  std::shared_ptr<OrtSession> session_;
  std::shared_ptr<OrtMemoryInfo> memory_;
  std::vector<Tensor> weights_;
  std::vector<std::shared_ptr<OrtValue>> weight_values_;
  std::vector<std::string> input_names_, output_names_;
};

}  // namespace ragproof
