#pragma once

#include <cmath>

#include "cuda/kernels/grid.h"
#include "elements/step.h"
#include "kernels/jobs.h"

namespace ragproof::cuda {

// Each block of these two leaves the sum of its share's magnitudes in `partials`.
struct SignStepKernel {
  struct Item {
    SignStepJob job;
    double* partials;
  };
  using Shared = Sums;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared& sums) {
    const SignStepJob job = item.job;
    SumShare(block, sums, job.n, item.partials, [&](size_t i) {
      job.current[i] = SteppedLevel(job.original[i], job.current[i], job.gradient[i], job.size);
      return std::abs(job.gradient[i]);
    });
  }
};

struct MagnitudeKernel {
  struct Item {
    AccumulateJob job;
    double* partials;
  };
  using Shared = Sums;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared& sums) {
    SumShare(block, sums, item.job.n, item.partials, [x = item.job.x](size_t i) { return std::abs(x[i]); });
  }
};

// One block an item.
struct TotalKernel {
  struct Item {
    const double* partials;
    size_t count;
    double* total;
  };
  using Shared = Sums;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared& sums) {
    Sum(block, sums, 0, item.count, item.total, [&](size_t i) { return item.partials[i]; });
  }
};

struct BlendKernel {
  struct Item {
    AccumulateJob job;
    const double* total;
  };
  using Shared = Unshared;

  template <typename Block>
  RAGPROOF_DEVICE static void Run(const Block& block, const Item& item, Shared&) {
    const AccumulateJob job = item.job;
    const float scale = job.unit ? UnitScale(job.n, *item.total) : 1.f;
    Spread(block, job.n, kLightShare, [&](size_t i) { job.sum[i] = job.keep * job.sum[i] + scale * job.x[i]; });
  }
};

}  // namespace ragproof::cuda
