#include "cuda/launches.h"

namespace ragproof::cuda {
namespace {

using Rectangle = CopyKernel::Item;

void CopyAll(Work& work, const std::vector<Rectangle>& items) {
  work.Launch<CopyKernel>(items, [](const Rectangle& item) { return CeilDiv(item.rows * item.line, kLightShare); });
}

}  // namespace

void Run(Work& work, const std::vector<CopyJob>& jobs) {
  std::vector<Rectangle> items;
  for (const CopyJob& job : jobs) {
    items.push_back({static_cast<const uint8_t*>(job.in), static_cast<uint8_t*>(job.out), 1, job.bytes, 0, 0});
  }
  CopyAll(work, items);
}

void Run(Work& work, const std::vector<CropJob>& jobs) {
  std::vector<Rectangle> items;
  for (const auto& [pixels, inset, out] : jobs) {
    Check(inset);
    const size_t line = 3 * inset.part.columns;
    items.push_back({pixels + StartOf(inset), out, inset.part.rows, line, 3 * inset.whole.columns, line});
  }
  CopyAll(work, items);
}

void Run(Work& work, const std::vector<CropAdjointJob>& jobs) {
  constexpr size_t kPixel = 3 * sizeof(float);
  std::vector<Rectangle> items;
  for (const auto& [seed, inset, gradient] : jobs) {
    Check(inset);
    work.Zero(gradient, ValuesOf(inset.whole) * sizeof(float));
    const size_t line = kPixel * inset.part.columns;
    items.push_back({reinterpret_cast<const uint8_t*>(seed), reinterpret_cast<uint8_t*>(gradient + StartOf(inset)),
                     inset.part.rows, line, line, kPixel * inset.whole.columns});
  }
  CopyAll(work, items);
}

}  // namespace ragproof::cuda
