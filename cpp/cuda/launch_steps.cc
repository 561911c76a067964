#include "cuda/launches.h"

namespace ragproof::cuda {
namespace {

const auto kLightBlocks = [](const auto& item) { return CeilDiv(item.job.n, kLightShare); };

// Launches a kernel that leaves a partial sum for each block, and adds those up for each job.
template <typename Kernel, typename Job>
const double* Totals(Work& work, const std::vector<Job>& jobs) {
  size_t blocks = 0;
  for (const Job& job : jobs) blocks += CeilDiv(job.n, kLightShare);
  double *totals = work.Scratch<double>(jobs.size() + blocks), *partials = totals + jobs.size();
  std::vector<typename Kernel::Item> items;
  std::vector<TotalKernel::Item> sums;
  for (const Job& job : jobs) {
    const size_t count = kLightBlocks(items.emplace_back(typename Kernel::Item{job, partials}));
    sums.push_back({partials, count, totals + sums.size()});
    partials += count;
  }
  work.Launch<Kernel>(items, kLightBlocks);
  work.Launch<TotalKernel>(sums, [](const auto&) { return 1; });
  return totals;
}

}  // namespace

std::vector<double> Run(Work& work, const std::vector<SignStepJob>& jobs) {
  return work.Fetch(Totals<SignStepKernel>(work, jobs), jobs.size());
}

std::vector<double> Run(Work& work, const std::vector<AccumulateJob>& jobs) {
  const double* totals = Totals<MagnitudeKernel>(work, jobs);
  std::vector<BlendKernel::Item> items;
  for (const AccumulateJob& job : jobs) items.push_back({job, totals + items.size()});
  work.Launch<BlendKernel>(items, kLightBlocks);
  return work.Fetch(totals, jobs.size());
}

}  // namespace ragproof::cuda
