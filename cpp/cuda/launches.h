// Each does a batch of kernels/jobs.h in a few launches. No job's result depends on the others.
#pragma once

#include "cuda/device.h"

namespace ragproof::cuda {

void Run(Work& work, const std::vector<CopyJob>& jobs);
void Run(Work& work, const std::vector<CropJob>& jobs);
void Run(Work& work, const std::vector<CropAdjointJob>& jobs);

void Run(Work& work, const std::vector<PreprocessJob>& jobs);
void Run(Work& work, const std::vector<PreprocessAdjointJob>& jobs);
void Run(Work& work, const std::vector<FitJob>& jobs);
void Run(Work& work, const std::vector<FitAdjointJob>& jobs);

void Run(Work& work, const std::vector<PasteJob>& jobs);
void Run(Work& work, const std::vector<PasteAdjointJob>& jobs);

std::vector<double> Run(Work& work, const std::vector<SignStepJob>& jobs);
std::vector<double> Run(Work& work, const std::vector<AccumulateJob>& jobs);
std::vector<double> Run(Work& work, const std::vector<PatchStepJob>& jobs);

// Where an inset's part starts in its whole, and the whole's size, in values.
inline size_t StartOf(const Inset& inset) { return 3 * (inset.top * inset.whole.columns + inset.left); }
inline size_t ValuesOf(Extent extent) { return 3 * extent.rows * extent.columns; }

}  // namespace ragproof::cuda
