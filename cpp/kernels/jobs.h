// The pixel kernels that also run on a GPU, each as plain data for one picture. `Run` does a job on the CPU, and
// cuda/launches.h a batch of them on a GPU. Those that change their arguments return a sum of magnitudes.
#pragma once

#include <cstring>

#include "kernels/filters.h"
#include "kernels/patch_step.h"
#include "kernels/step.h"

namespace ragproof {

struct CopyJob {
  const void* in;
  size_t bytes;
  void* out;
  void Run() const { std::memcpy(out, in, bytes); }
};

struct SignStepJob {
  const uint8_t* original;
  const float* gradient;
  size_t n;
  StepSize size;
  uint8_t* current;
  double Run() const { return SignStep(original, gradient, n, size, current); }
};

struct AccumulateJob {
  const float* x;
  size_t n;
  float keep;
  bool unit;
  float* sum;
  double Run() const { return Accumulate(x, n, keep, unit, sum); }
};

struct PreprocessJob {
  Preprocessing plan;
  const uint8_t* pixels;
  float* out;
  void Run() const { Preprocess(plan, pixels, out); }
};

struct PreprocessAdjointJob {
  Preprocessing plan;
  const float* seed;
  float* gradient;
  void Run() const { PreprocessAdjoint(plan, seed, gradient); }
};

struct FitJob {
  const uint8_t* pixels;
  Extent source;
  Filter filter;
  Inset inset;
  uint8_t* out;
  void Run() const { Fit(pixels, source, filter, inset, out); }
};

struct FitAdjointJob {
  const float* seed;
  Extent source;
  Filter filter;
  Inset inset;
  float* gradient;
  void Run() const { FitAdjoint(seed, source, filter, inset, gradient); }
};

struct CropJob {
  const uint8_t* pixels;
  Inset inset;
  uint8_t* out;
  void Run() const { Crop(pixels, inset.whole, inset.top, inset.left, inset.part, out); }
};

struct CropAdjointJob {
  const float* seed;
  Inset inset;
  float* gradient;
  void Run() const { CropAdjoint(seed, inset, gradient); }
};

// `out` becomes the photo with the patch on.
struct PasteJob {
  Pasting pasting;
  const float* levels;
  const uint8_t* photo;
  uint8_t* out;
  CopyJob Background() const { return {photo, 3 * pasting.photo.rows * pasting.photo.columns, out}; }
  void Run() const {
    Background().Run();
    Paste(pasting, levels, out);
  }
};

struct PasteAdjointJob {
  Pasting pasting;
  const float* seed;
  float* gradient;
  void Run() const { PasteAdjoint(pasting, seed, gradient); }
};

struct PatchStepJob {
  Extent patch;
  const uint8_t* mask;
  const float* gradient;
  PatchRule rule;
  float *moments, *levels;
  double Run() const { return PatchStep(patch, mask, gradient, rule, moments, levels); }
};

}  // namespace ragproof
