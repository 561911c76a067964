#include "cuda/launches.h"

namespace ragproof::cuda {

void Run(Work& work, const std::vector<PasteJob>& jobs) {
  std::vector<CopyJob> backgrounds;
  std::vector<PasteKernel::Item> items;
  for (const PasteJob& job : jobs) {
    backgrounds.push_back(job.Background());
    items.push_back({Sampler(job.pasting), job.levels, job.out});
  }
  Run(work, backgrounds);
  work.Launch<PasteKernel>(items, [](const PasteKernel::Item& item) {
    return CeilDiv(item.sampler.rows().size() * item.sampler.columns().size(), kHeavyShare);
  });
}

void Run(Work& work, const std::vector<PasteAdjointJob>& jobs) {
  std::vector<PasteAdjointKernel::Item> items;
  for (const PasteAdjointJob& job : jobs) items.push_back({Sampler(job.pasting), job.seed, job.gradient});
  work.Launch<PasteAdjointKernel>(items, [](const PasteAdjointKernel::Item& item) {
    const Extent patch = item.sampler.pasting().patch;
    return CeilDiv(patch.rows * patch.columns, kHeavyShare);
  });
}

std::vector<double> Run(Work& work, const std::vector<PatchStepJob>& jobs) {
  double* totals = work.Scratch<double>(jobs.size());
  std::vector<PatchStepKernel::Item> items;
  for (const PatchStepJob& job : jobs) {
    items.push_back({{job.patch, job.mask, job.gradient, job.rule, job.moments, job.levels}, totals + items.size()});
  }
  work.Launch<PatchStepKernel>(items, [](const auto&) { return 1; });
  return work.Fetch(totals, jobs.size());
}

}  // namespace ragproof::cuda
