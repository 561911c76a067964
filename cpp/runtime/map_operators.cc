#include "runtime/map_operators.h"

#include "base/parallel.h"
#include "kernels/convolution.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

constexpr int64_t kLongestSide = 1 << 16, kLargestWindow = 255;
constexpr size_t kValuesAtOnce = 1 << 14;

MapInput InputOf(const Call& call) {
  const auto [height, width, size, stride, adjoint, relu] = call.sliding;
  const auto within = [](int64_t value, int64_t most) { return value > 0 && value <= most; };
  Require(within(height, kLongestSide) && within(width, kLongestSide) && within(size, kLargestWindow) &&
              size % 2 == 1 && within(stride, kLongestSide),
          "A sliding operator needs a picture's sides, an odd size and a stride.");
  const Window window{static_cast<size_t>(height), static_cast<size_t>(width), static_cast<size_t>(size),
                      static_cast<size_t>(stride)};
  const Tensor x = call.Input(0);
  const auto channels = static_cast<size_t>(x.shape().back());
  return {window, adjoint != 0, call.Required(0, (adjoint ? window.places() : window.pixels()) * channels), channels};
}

MapOutput OutputOf(const Call& call, const MapInput& in, size_t channels) {
  const Window& window = in.window;
  const auto rows = static_cast<int64_t>(in.adjoint ? window.height : window.rows());
  const auto columns = static_cast<int64_t>(in.adjoint ? window.width : window.columns());
  float* y = call.Output(0, {1, rows, columns, static_cast<int64_t>(channels)});
  const size_t size = in.outputs() * channels;
  return {y, call.Optional(2, channels), call.Optional(3, size), call.sliding.relu ? y : call.Optional(4, size)};
}

}  // namespace

void RunConvolve(const Call& call) {
  const MapInput in = InputOf(call);
  const Tensor packed = call.Input(1);
  const PackedMatrix weights(packed.levels(), packed.bytes());
  Convolve(weights, in, OutputOf(call, in, weights.columns()));
}

void RunDepthwise(const Call& call) {
  const MapInput in = InputOf(call);
  Depthwise(call.Required(1, in.window.taps() * in.channels), in, OutputOf(call, in, in.channels));
}

void RunFold(const Call& call) {
  const MapInput in = InputOf(call);
  Require(in.adjoint && in.channels % in.window.taps() == 0, "Fold needs a whole window for each place.");
  const size_t channels = in.channels / in.window.taps();
  Fold(in.window, in.x, channels, OutputOf(call, in, channels));
}

void RunPool(const Call& call) {
  const MapInput in = InputOf(call);
  Require(!in.adjoint, "Pool has no adjoint.");
  MaxPool(in.window, in.x, in.channels, OutputOf(call, in, in.channels).y);
}

void RunPoolGrad(const Call& call) {
  const MapInput in = InputOf(call);
  Require(in.adjoint, "PoolGrad needs a gradient for each place.");
  MaxPoolGrad(in.window, in.x, call.Required(1, in.window.pixels() * in.channels), in.channels,
              OutputOf(call, in, in.channels));
}

void RunActivation(const Call& call) {
  const Tensor x = call.Input(0);
  const Activation kind = call.KnownActivation();
  float* y = call.Output(0, x.shape());
  ParallelRuns(x.size(), kValuesAtOnce, [&](size_t begin, size_t end) {
    ActiveIsa().activate(kind, x.floats() + begin, end - begin, y + begin);
  });
}

void RunActivationGrad(const Call& call) {
  const Tensor dy = call.Input(0);
  const Activation kind = call.KnownActivation();
  const float* x = call.Required(1, dy.size());
  float* dx = call.Output(0, dy.shape());
  ParallelRuns(dy.size(), kValuesAtOnce, [&](size_t begin, size_t end) {
    ActiveIsa().activate_grad(kind, dy.floats() + begin, x + begin, end - begin, dx + begin);
  });
}

}  // namespace ragproof
