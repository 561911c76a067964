// A convolutional network's layers and their gradients, on feature maps with the channels last.
#pragma once

#include "kernels/matrix.h"
#include "kernels/window.h"

namespace ragproof {

// y = result + bias + residual, and then 0 wherever gate <= 0. With y itself as the gate, that is a ReLU.
struct MapOutput {
  float* y;
  const float* bias = nullptr;      // [channels]
  const float* residual = nullptr;  // laid out as y
  const float* gate = nullptr;      // laid out as y
};

// x has a row of `channels` for each pixel, and the result has one for each place. The `adjoint` goes the other way.
struct MapInput {
  Window window;
  bool adjoint;
  const float* x;
  size_t channels;

  size_t outputs() const { return adjoint ? window.pixels() : window.places(); }
};

// weights: [taps * bundle, columns]. If a bundle is fewer than all the channels, each bundle in turn feeds an equal
// share of the columns, which must be whole panels. With int8, each window has a scale of its own.
void Convolve(const PackedMatrix& weights, const MapInput& in, const MapOutput& out);

// Each channel by itself. weights: [taps, channels].
void Depthwise(const float* weights, const MapInput& in, const MapOutput& out);

// Adds each value of `windows`, [places, taps, channels], to the pixel under it. It takes no bias.
void Fold(const Window& window, const float* windows, size_t channels, const MapOutput& out);

// Each window's largest value.
void MaxPool(const Window& window, const float* x, size_t channels, float* y);

// As in PyTorch, the first of equal values takes the whole gradient. It takes no bias.
void MaxPoolGrad(const Window& window, const float* dy, const float* x, size_t channels, const MapOutput& out);

}  // namespace ragproof
