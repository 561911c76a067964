#pragma once

#include "cuda/kernels/grid.h"
#include "elements/paste.h"
#include "elements/patch_step.h"

namespace ragproof::cuda {

// A thread for each of the photo's pixels that the patch may touch.
struct PasteKernel {
  struct Item {
    Sampler sampler;
    const float* levels;
    uint8_t* pixels;
  };
  using Shared = Unshared;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared&) {
    const Span rows = item.sampler.rows(), columns = item.sampler.columns();
    Spread(block, rows.size() * columns.size(), kHeavyShare, [&](size_t i) {
      PastePixel(item.sampler, item.levels, rows.begin + i / columns.size(), columns.begin + i % columns.size(),
                 item.pixels);
    });
  }
};

// A thread for each of the patch's pixels. It gathers, since atomic additions would round differently on each run.
struct PasteAdjointKernel {
  struct Item {
    Sampler sampler;
    const float* seed;
    float* gradient;
  };
  using Shared = Unshared;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared&) {
    const Pasting& pasting = item.sampler.pasting();
    Spread(block, pasting.patch.rows * pasting.patch.columns, kHeavyShare, [&](size_t i) {
      float sum[3] = {};
      item.sampler.Gather(i / pasting.patch.columns, i % pasting.patch.columns, [&](size_t y, size_t x, float weight) {
        const auto colour = ColourGradient(pasting, item.seed, y, x);
        for (size_t channel = 0; channel < 3; ++channel) sum[channel] += weight * colour[channel];
      });
      for (size_t channel = 0; channel < 3; ++channel) item.gradient[3 * i + channel] = sum[channel];
    });
  }
};

// One block a patch, so that the three sweeps need only its barriers.
struct PatchStepKernel {
  struct Item {
    PatchStepper stepper;
    double* total;
  };
  struct Shared {
    Sums sums;
    double shown, energy;
  };

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared& shared) {
    const PatchStepper stepper = item.stepper;
    const size_t n = stepper.size();
    const auto moves = [&](size_t i) { return stepper.Shows(i) && PatchStepper::CanStep(*item.total); };
    Sum(block, shared.sums, 0, n, item.total, [&](size_t i) { return stepper.Shows(i) ? stepper.Magnitude(i) : 0; });
    Sum(block, shared.sums, 0, n, &shared.shown, [&](size_t i) { return stepper.Shows(i) ? 1 : 0; });
    Sum(block, shared.sums, 0, n, &shared.energy,
        [&](size_t i) { return moves(i) ? stepper.Remember(i, *item.total, shared.shown) : 0; });
    Spread(block, n, n, [&](size_t i) {
      if (moves(i)) stepper.Move(i, std::sqrt(shared.energy / shared.shown));
    });
  }
};

}  // namespace ragproof::cuda
