#pragma once

#include "cuda/device.h"

namespace ragproof::cuda {

// The longest list that the kernels select.
constexpr size_t kMostSelected = SelectKernel::kTile / 2;

// The k largest dot products for each query, as the GPU rounds them. k is from 1 to kMostSelected and to their count.
// `vectors` lie on the device, and `queries` on the host.
std::vector<Matches> SelectTopK(Work& work, const Vectors& vectors, const Vectors& queries, size_t k);

// A copy of unit vectors on a GPU. The GPU finds a few more than were asked for, and the CPU scores those again. So the
// matches are those of ScanTopK, bit for bit.
class Mirror {
 public:
  Mirror(std::shared_ptr<Device> device, const Vectors& vectors);

  // The model needs the memory more, so the vectors may take only a quarter of what is free.
  static bool Fits(std::shared_ptr<Device> device, const Vectors& vectors) {
    return vectors.count * vectors.dimensions * sizeof(float) <= Work(std::move(device)).Room().free / 4;
  }
  static bool Serves(size_t k) { return k + kSpare <= kMostSelected; }
  // `vectors` are those that it was made from.
  std::vector<Matches> TopMatches(const Vectors& vectors, const Vectors& queries, size_t k) const;

 private:
  static constexpr size_t kSpare = 32;

  Tensor copy_;
};

}  // namespace ragproof::cuda
