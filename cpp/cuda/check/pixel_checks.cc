#include "cuda/check/trial.h"

namespace ragproof::cuda {
namespace {

// Gives job(arguments, case, its number) for each awkward case, or for a batch of the usual one.
template <typename Case, typename Make>
auto Over(std::vector<Case> awkward, Case usual, Make job) {
  return [=](Arguments& arguments, Load load) {
    std::vector<decltype(job(arguments, usual, 0))> jobs;
    for (const Case& each : load == Load::kUsual ? std::vector(kBatch, usual) : awkward) {
      jobs.push_back(job(arguments, each, static_cast<int>(jobs.size())));
    }
    return jobs;
  };
}

// Around a block's share, and with more partial sums than a block has threads.
template <typename Make>
auto OverLengths(Make job) {
  return Over<size_t>({1, 255, 4096, 4097, 9001, 77, kLightShare * (kThreads + 1) + 5}, ValuesOf(kPhoto), job);
}

// Both orders of the passes, growth, crops, one pixel, and an axis that keeps its size.
template <typename Make>
auto OverPlans(Make job) {
  const auto plan = [](Filter filter, Axis rows, Axis columns) {
    return Preprocessing{filter, rows, columns, 1.0 / 255, {0.48f, 0.45f, 0.4f}, {0.27f, 0.26f, 0.28f}};
  };
  return Over<Preprocessing>(
      {plan(Filter::kBicubic, {37, 16, 0, 16}, {53, 16, 0, 16}),
       plan(Filter::kLanczos, {190, 24, 3, 17}, {31, 20, 9, 7}),
       plan(Filter::kBilinear, {9, 40, 11, 20}, {140, 61, 20, 20}), plan(Filter::kBox, {1, 5, 0, 5}, {1, 3, 0, 3}),
       plan(Filter::kHamming, {33, 33, 0, 33}, {70, 1, 0, 1})},
      plan(Filter::kBicubic, {kPhoto.rows, kInputSide, 0, kInputSide}, {kPhoto.columns, kInputSide, 0, kInputSide}),
      job);
}

template <typename Make>
auto OverInsets(Make job) {
  return Over<Inset>({{{40, 50}, {40, 50}, 0, 0}, {{41, 67}, {1, 1}, 40, 66}, {{90, 33}, {70, 21}, 13, 5}},
                     {kPhoto, {kPhoto.rows / 2, kPhoto.columns / 2}, 100, 100}, job);
}

// Exact, turned and printed, shrunk, grown, over a corner, one value, and off the photo.
template <typename Make>
auto OverPastings(Make job) {
  const Look printed{{0.9f, 0.1f, 0, 0, 1, 0.05f, 0.1f, 0, 0.8f}, {4, -3, 9}, 0.8, 6, 5};
  const Extent photo{45, 60};
  return Over<Pasting>({{photo, {10, 12}, nullptr, {20, 15, 12, 10, 0}, {}},
                        {photo, {19, 17}, nullptr, {31.3, 22.7, 25.5, 21.2, 0.7}, printed},
                        {photo, {48, 40}, nullptr, {12.5, 30, 9, 13, -2.4}, {}},
                        {photo, {3, 4}, nullptr, {30, 20, 50, 31, 1.1}, printed},
                        {photo, {20, 20}, nullptr, {58, 1, 20, 20, 0.3}, {}},
                        {photo, {1, 1}, nullptr, {7.2, 7.9, 5, 3, 0.5}, {}},
                        {photo, {8, 8}, nullptr, {-40, 20, 8, 8, 0}, {}}},
                       {kPhoto, {kPatchSide, kPatchSide}, nullptr, {300, 200, 110, 110, 0.3}, printed},
                       [job](Arguments& arguments, Pasting pasting, int) {
                         pasting.mask = arguments.Levels(pasting.patch.rows * pasting.patch.columns, 7);
                         return job(arguments, pasting);
                       });
}

size_t SourceOf(const Preprocessing& plan) { return ValuesOf({plan.rows.source, plan.columns.source}); }
size_t ResultOf(const Preprocessing& plan) { return ValuesOf({plan.rows.size, plan.columns.size}); }

// Job 0's values are all 0. Job 1 holds a NaN, job 5 an infinity, and the others a 0.
float* Gradient(Arguments& arguments, size_t n, int job) {
  if (job == 0) return arguments.Floats(n, 0, 0);
  return arguments.Floats(n, -1, 1, job == 1 ? NAN : job == 5 ? INFINITY : 0.f);
}

double Magnitudes(const float* x, size_t n) {
  double sum = 0;
  for (size_t i = 0; i < n; ++i) sum += std::abs(x[i]);
  return sum;
}

std::vector<KernelCheck> StepChecks() {
  return {
      Trial("sign step and clip", 0, OverLengths([](Arguments& a, size_t n, int job) {
              return SignStepJob{
                  a.Levels(n), Gradient(a, n, job), n, {1 + 9 * (job % 3), job % 2 ? 8 : 200}, a.Levels(n)};
            }),
            [](const SignStepJob& job) {
              reference::SignStep(job.original, job.gradient, job.n, job.size, job.current);
              return Magnitudes(job.gradient, job.n);
            }),
      Trial("momentum", 1e-6, OverLengths([](Arguments& a, size_t n, int job) {
              return AccumulateJob{Gradient(a, n, job), n, 0.5f, job != 3, a.Floats(n)};
            }),
            [](const AccumulateJob& job) { return job.Run(), Magnitudes(job.x, job.n); }),
      Trial("patch step", 1e-6,
            Over<Extent>({{4, 4}, {3, 2}, {1, 1}, {23, 31}, {40, 9}, {5, 5}, {17, 17}}, {kPatchSide, kPatchSide},
                         [](Arguments& a, Extent patch, int job) {
                           const size_t n = ValuesOf(patch);
                           const PatchRule rule{static_cast<Optimizer>(job % 3), 8, 0.6f, job % 2 ? 0.5f : 0, 3};
                           return PatchStepJob{patch, a.Levels(n / 3, 5),       Gradient(a, n, job),
                                               rule,  a.Floats(2 * n, 0.1f, 1), a.Floats(n, 0, 255)};
                         })),
  };
}

std::vector<KernelCheck> ResizeChecks() {
  constexpr Extent kSource{57, 48};
  return {
      Trial("resize and normalise", 0, OverPlans([](Arguments& a, const Preprocessing& plan, int) {
              return PreprocessJob{plan, a.Levels(SourceOf(plan)), a.Floats(ResultOf(plan))};
            }),
            [](const PreprocessJob& job) { reference::Preprocess(job.plan, job.pixels, job.out); }),
      Trial("resize and normalise, adjoint", 1e-5, OverPlans([](Arguments& a, const Preprocessing& plan, int) {
              return PreprocessAdjointJob{plan, a.Floats(ResultOf(plan)), a.Floats(SourceOf(plan))};
            }),
            [](const PreprocessAdjointJob& job) { reference::PreprocessAdjoint(job.plan, job.seed, job.gradient); }),
      Trial("resize into a frame", 0, OverInsets([=](Arguments& a, const Inset& inset, int) {
              return FitJob{a.Levels(ValuesOf(kSource)), kSource, Filter::kBicubic, inset,
                            a.Levels(ValuesOf(inset.whole))};
            })),
      Trial("resize into a frame, adjoint", 1e-5, OverInsets([=](Arguments& a, const Inset& inset, int) {
              return FitAdjointJob{a.Floats(ValuesOf(inset.whole)), kSource, Filter::kBicubic, inset,
                                   a.Floats(ValuesOf(kSource))};
            })),
  };
}

std::vector<KernelCheck> PatchChecks() {
  return {
      Trial("batching", 0,
            OverLengths([](Arguments& a, size_t n, int) { return CopyJob{a.Levels(n), n, a.Levels(n)}; })),
      Trial("cell crop", 0, OverInsets([](Arguments& a, const Inset& inset, int) {
              return CropJob{a.Levels(ValuesOf(inset.whole)), inset, a.Levels(ValuesOf(inset.part))};
            })),
      Trial("cell crop, adjoint", 0, OverInsets([](Arguments& a, const Inset& inset, int) {
              return CropAdjointJob{a.Floats(ValuesOf(inset.part)), inset, a.Floats(ValuesOf(inset.whole))};
            })),
      Trial("paste", 0, OverPastings([](Arguments& a, const Pasting& pasting) {
              const size_t n = ValuesOf(pasting.photo);
              return PasteJob{pasting, a.Floats(ValuesOf(pasting.patch), -20, 275, NAN), a.Levels(n), a.Levels(n)};
            })),
      Trial("paste, adjoint", 1e-4, OverPastings([](Arguments& a, const Pasting& pasting) {
              return PasteAdjointJob{pasting, a.Floats(ValuesOf(pasting.photo)), a.Floats(ValuesOf(pasting.patch))};
            })),
  };
}

}  // namespace

std::vector<KernelCheck> PixelChecks() {
  std::vector<KernelCheck> checks;
  for (const auto& some : {StepChecks(), ResizeChecks(), PatchChecks()})
    checks.insert(checks.end(), some.begin(), some.end());
  return checks;
}

}  // namespace ragproof::cuda
