#include "runtime/operators.h"

#include "base/check.h"
#include "kernels/attention.h"
#include "kernels/linear.h"
#include "runtime/call.h"
#include "runtime/decoder_operators.h"
#include "runtime/map_operators.h"

namespace ragproof {
namespace {

// x, packed weights, bias?, residual?, gain?, shift?, gate?, scale? -> y
void RunLinear(const Call& call) {
  const Tensor x = call.Input(0), packed = call.Input(1);
  const PackedMatrix weights(packed.levels(), packed.bytes());
  const size_t depth = weights.depth(), columns = weights.columns(), rows = x.size() / depth;
  Shape shape = x.shape();
  Require(static_cast<size_t>(shape.back()) == depth, "Linear's input does not fit its weights.");
  shape.back() = static_cast<int64_t>(columns);
  const float* gain = call.Optional(4, depth);
  Linear(weights, {rows, x.floats(), call.Output(0, shape), call.Optional(2, columns), call.Optional(3, rows * columns),
                   gain, gain ? call.Required(5, depth) : nullptr, call.Optional(6, x.size()), call.KnownActivation(),
                   call.epsilon, call.Optional(7, columns)});
}

// dy, x, gain, residual? -> dx
void RunLayerNormGrad(const Call& call) {
  const Tensor dy = call.Input(0);
  const auto width = static_cast<size_t>(dy.shape().back());
  LayerNormGrad(dy.floats(), call.Required(1, dy.size()), call.Required(2, width), call.Optional(3, dy.size()),
                dy.size() / width, width, call.epsilon, call.Output(0, dy.shape()));
}

AttentionShape ShapeOf(const Call& call, const Shape& qkv) {
  Require(qkv.size() == 3 && call.heads > 0 && call.heads <= qkv[2] && qkv[2] % (3 * call.heads) == 0,
          "Attention's input does not divide into its heads.");
  Require(qkv[1] <= 1 << 20, "Attention's input has too many tokens.");
  return {static_cast<size_t>(qkv[0]),
          static_cast<size_t>(qkv[1]),
          static_cast<size_t>(call.heads),
          static_cast<size_t>(qkv[2] / (3 * call.heads)),
          call.causal != 0,
          call.rounded != 0};
}

// qkv -> out, weights?
void RunAttention(const Call& call) {
  const Tensor qkv = call.Input(0);
  const Shape& s = qkv.shape();
  const AttentionShape shape = ShapeOf(call, s);
  float* out = call.Output(0, {s[0], s[1], s[2] / 3});
  Attention(shape, qkv.floats(), out, call.Output(1, {s[0], call.heads, s[1], s[1]}));
}

// seed, qkv, weights -> gradient
void RunAttentionGrad(const Call& call) {
  const Tensor qkv = call.Input(1);
  const AttentionShape shape = ShapeOf(call, qkv.shape());
  AttentionGrad(shape, call.Required(0, qkv.size() / 3), qkv.floats(),
                call.Required(2, shape.batch * shape.heads * shape.tokens * shape.tokens), call.Output(0, qkv.shape()));
}

template <typename T, typename Get>
T AttributeOrZero(Get get, const OrtKernelInfo* info, const char* name) {
  T value = 0;
  if (OrtStatus* missing = get(info, name, &value)) Ort().ReleaseStatus(missing);
  return value;
}

struct Operator : OrtCustomOp {
  using Run = void (*)(const Call&);
  struct Node {
    Run run;
    Call call;
  };

  const char* name;
  Run run;
  size_t inputs, outputs;

  static const Operator& Of(const OrtCustomOp* op) { return *static_cast<const Operator*>(op); }

  static OrtCustomOpInputOutputCharacteristic ORT_API_CALL FirstIsRequired(const OrtCustomOp*, size_t index) {
    return index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
  }

  Operator(const char* op_name, Run op_run, size_t input_count, size_t output_count)
      : OrtCustomOp{}, name(op_name), run(op_run), inputs(input_count), outputs(output_count) {
    // The first version in which a kernel can return an error.
    version = 16;
    GetName = [](const OrtCustomOp* op) { return Of(op).name; };
    GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
    GetInputTypeCount = [](const OrtCustomOp* op) { return Of(op).inputs; };
    GetOutputTypeCount = [](const OrtCustomOp* op) { return Of(op).outputs; };
    GetInputType = [](const OrtCustomOp* op, size_t index) {
      if ((Of(op).run == RunLinear || Of(op).run == RunConvolve) && index == 1)
        return ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8;
      if (Of(op).run == RunCachedAttention && index == 3) return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
      return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    };
    GetOutputType = [](const OrtCustomOp*, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
    GetInputCharacteristic = GetOutputCharacteristic = FirstIsRequired;
    GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
    CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                        void** kernel) -> OrtStatusPtr {
      const auto whole = [&](const char* key) {
        return AttributeOrZero<int64_t>(api->KernelInfoGetAttribute_int64, info, key);
      };
      const float epsilon = AttributeOrZero<float>(api->KernelInfoGetAttribute_float, info, "epsilon");
      const Call::Sliding sliding{whole("height"), whole("width"),   whole("size"),
                                  whole("stride"), whole("adjoint"), whole("relu")};
      *kernel =
          new Node{Of(op).run,
                   {nullptr, whole("activation"), whole("heads"), whole("causal"), whole("rounded"), epsilon, sliding}};
      return nullptr;
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Node*>(kernel); };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* context) -> OrtStatusPtr {
      Node node = *static_cast<Node*>(kernel);
      node.call.context = context;
      try {
        node.run(node.call);
        return nullptr;
      } catch (const std::exception& error) {
        return Ort().CreateStatus(ORT_FAIL, error.what());
      }
    };
  }
};

}  // namespace

OrtCustomOpDomain* FusedOperators() {
  static const Operator operators[] = {{"Linear", RunLinear, 8, 1},
                                       {"LayerNormGrad", RunLayerNormGrad, 4, 1},
                                       {"Attention", RunAttention, 1, 2},
                                       {"AttentionGrad", RunAttentionGrad, 3, 1},
                                       {"RmsNorm", RunRmsNorm, 2, 1},
                                       {"SwiGlu", RunSwiGlu, 1, 1},
                                       {"Rotary", RunRotary, 2, 2},
                                       {"CachedAttention", RunCachedAttention, 4, 1},
                                       {"Convolve", RunConvolve, 5, 1},
                                       {"Depthwise", RunDepthwise, 5, 1},
                                       {"Fold", RunFold, 5, 1},
                                       {"Pool", RunPool, 1, 1},
                                       {"PoolGrad", RunPoolGrad, 5, 1},
                                       {"Activation", RunActivation, 1, 1},
                                       {"ActivationGrad", RunActivationGrad, 2, 1}};
  static OrtCustomOpDomain* domain = [] {
    OrtCustomOpDomain* made;
    CheckOrt(Ort().CreateCustomOpDomain("ragproof", &made));
    for (const Operator& op : operators) CheckOrt(Ort().CustomOpDomain_Add(made, &op));
    return made;
  }();
  return domain;
}

}  // namespace ragproof
