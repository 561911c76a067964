#pragma once

#include <cstdint>

#include "cuda/kernels/grid.h"

namespace ragproof::cuda {

// Copies a rectangle of bytes. It crops cells, and gathers pictures into a batch.
struct CopyKernel {
  struct Item {
    const uint8_t* in;
    uint8_t* out;
    size_t rows, line, in_stride, out_stride;
  };
  using Shared = Unshared;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& given, Shared&) {
    const Item item = given;
    Spread(block, item.rows * item.line, kLightShare, [&](size_t i) {
      const size_t row = item.rows == 1 ? 0 : i / item.line, column = i - row * item.line;
      item.out[row * item.out_stride + column] = item.in[row * item.in_stride + column];
    });
  }
};

}  // namespace ragproof::cuda
