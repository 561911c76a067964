// A resize is two passes of one of these kernels, and so is its adjoint.
#pragma once

#include "cuda/kernels/grid.h"
#include "elements/resample.h"

namespace ragproof::cuda {

// Where a picture's values lie, in elements. The channels may be planes, and the picture a part of a larger one.
struct Strides {
  size_t row, column, channel;
  RAGPROOF_DEVICE size_t At(size_t y, size_t x, size_t c) const { return y * row + x * column + c * channel; }
};

// Output i is the weighted sum of the inputs from first[i], by weights[offset[i]] up to weights[offset[i + 1]].
template <typename Weight>
struct Band {
  const size_t *first, *offset;
  const Weight* weights;
};

// Makes `rows` by `columns` pixels. The band runs `down` the rows or across the columns, and `in` starts at input
// `skip`.
template <typename Value, typename Weight>
struct Pass {
  const Value* in;
  Strides from, to;
  size_t rows, columns;
  bool down;
  Band<Weight> band;
  size_t skip;

  // Calls use(place in the output, channel, first input, stride between inputs, weights, their count) for each value.
  template <typename Block, typename Use>
  RAGPROOF_DEVICE void Each(const Block& block, Use use) const {
    Spread(block, 3 * rows * columns, kHeavyShare, [&](size_t i) {
      const size_t channel = i % 3, y = i / 3 / columns, x = i / 3 - y * columns, along = down ? y : x;
      const size_t first = band.first[along] - skip, offset = band.offset[along];
      use(to.At(y, x, channel), channel, in + from.At(down ? first : y, down ? x : first, channel),
          down ? from.row : from.column, band.weights + offset, band.offset[along + 1] - offset);
    });
  }
};

struct ResampleKernel {
  struct Item {
    Pass<uint8_t, int32_t> pass;
    // It writes one of the two, and normalises floats as the plan says.
    uint8_t* levels;
    float* floats;
    Preprocessing plan;
  };
  using Shared = Unshared;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared&) {
    item.pass.Each(
        block, [&](size_t at, size_t channel, const uint8_t* in, size_t stride, const int32_t* weights, size_t taps) {
          const uint8_t level = MixedLevel(in, stride, weights, taps);
          if (item.levels) {
            item.levels[at] = level;
          } else {
            item.floats[at] = Normalize(item.plan, channel, level);
          }
        });
  }
};

struct ResampleAdjointKernel {
  struct Item {
    Pass<float, float> pass;
    float* out;
    std::array<float, 3> slopes;
  };
  using Shared = Unshared;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared&) {
    item.pass.Each(block,
                   [&](size_t at, size_t channel, const float* in, size_t stride, const float* weights, size_t taps) {
                     float sum = 0;
                     for (size_t tap = 0; tap < taps; ++tap) sum += in[tap * stride] * weights[tap];
                     item.out[at] = sum * item.slopes[channel];
                   });
  }
};

}  // namespace ragproof::cuda
