#include <optional>

#include "cuda/launches.h"

namespace ragproof::cuda {
namespace {

Strides Interleaved(size_t columns) { return {3 * columns, 3, 1}; }
Strides Planar(const Preprocessing& plan) { return {plan.columns.size, 1, plan.rows.size * plan.columns.size}; }

// An axis's taps, or their transpose. They are computed and uploaded once, and not at each step.
template <typename Weight>
Band<Weight> BandOf(Work& work, Filter filter, const Axis& axis) {
  constexpr bool kAdjoint = std::is_same_v<Weight, float>;
  std::optional<Taps<Weight>> made;
  const auto taps = [&]() -> const Taps<Weight>& {
    if (made) return *made;
    if constexpr (kAdjoint) {
      return made.emplace(AdjointTaps(ResampleTaps(filter, axis), axis.source));
    } else {
      return made.emplace(ResampleTaps(filter, axis));
    }
  };
  const auto key = [&](size_t part) -> std::vector<size_t> {
    return {part, kAdjoint, static_cast<size_t>(filter), axis.source, axis.resized, axis.start, axis.size};
  };
  const auto offsets = [&] {
    Buffer<size_t> all = taps().offset;
    all.push_back(taps().weights.size());
    return all;
  };
  return {work.Table(key(0), [&] { return taps().first; }), work.Table(key(1), offsets),
          work.Table(key(2), [&] { return taps().weights; })};
}

// The source values that an axis's crop reads.
Span Read(Filter filter, const Axis& axis) {
  const auto one = [&](size_t output) { return ResampleTaps(filter, {axis.source, axis.resized, output, 1}); };
  return {one(axis.start).begin(), one(axis.start + axis.size - 1).end()};
}

// Collects every picture's two passes, so that a batch takes two launches.
template <typename Kernel>
struct Passes {
  std::vector<typename Kernel::Item> first, second;

  void Launch(Work& work) const {
    const auto blocks = [](const auto& item) { return CeilDiv(3 * item.pass.rows * item.pass.columns, kHeavyShare); };
    work.Launch<Kernel>(first, blocks);
    work.Launch<Kernel>(second, blocks);
  }
};

// The result goes to `levels` or to `floats`, laid out as `to` says.
void AddResize(Work& work, Passes<ResampleKernel>& passes, const Preprocessing& plan, const uint8_t* pixels, Strides to,
               uint8_t* levels, float* floats) {
  Check(plan);
  const bool down = RowsFirst(plan);
  const Axis &early = down ? plan.rows : plan.columns, &late = down ? plan.columns : plan.rows;
  // The first pass makes only what the second will read.
  const Span read = Read(plan.filter, late);
  const Extent middle = down ? Extent{early.size, read.size()} : Extent{read.size(), early.size};
  const Strides source = Interleaved(plan.columns.source), between = Interleaved(middle.columns);
  const uint8_t* start = pixels + read.begin * (down ? source.column : source.row);
  uint8_t* halfway = work.Scratch<uint8_t>(ValuesOf(middle));
  const Band<int32_t> first = BandOf<int32_t>(work, plan.filter, early),
                      second = BandOf<int32_t>(work, plan.filter, late);
  passes.first.push_back(
      {{start, source, between, middle.rows, middle.columns, down, first, 0}, halfway, nullptr, plan});
  passes.second.push_back(
      {{halfway, between, to, plan.rows.size, plan.columns.size, !down, second, read.begin}, levels, floats, plan});
}

// Columns first, while there are few rows.
void AddAdjoint(Work& work, Passes<ResampleAdjointKernel>& passes, const Preprocessing& plan, const float* seed,
                Strides from, float* gradient) {
  Check(plan);
  const size_t columns = plan.columns.source;
  const Strides wide = Interleaved(columns);
  float* widened = work.Scratch<float>(3 * plan.rows.size * columns);
  const Band<float> across = BandOf<float>(work, plan.filter, plan.columns),
                    up = BandOf<float>(work, plan.filter, plan.rows);
  passes.first.push_back({{seed, from, wide, plan.rows.size, columns, false, across, 0},
                          widened,
                          {Slope(plan, 0), Slope(plan, 1), Slope(plan, 2)}});
  passes.second.push_back({{widened, wide, wide, plan.rows.source, columns, true, up, 0}, gradient, {1, 1, 1}});
}

}  // namespace

void Run(Work& work, const std::vector<PreprocessJob>& jobs) {
  Passes<ResampleKernel> passes;
  for (const auto& [plan, pixels, out] : jobs) AddResize(work, passes, plan, pixels, Planar(plan), nullptr, out);
  passes.Launch(work);
}

void Run(Work& work, const std::vector<PreprocessAdjointJob>& jobs) {
  Passes<ResampleAdjointKernel> passes;
  for (const auto& [plan, seed, gradient] : jobs) AddAdjoint(work, passes, plan, seed, Planar(plan), gradient);
  passes.Launch(work);
}

void Run(Work& work, const std::vector<FitJob>& jobs) {
  Passes<ResampleKernel> passes;
  for (const auto& [pixels, source, filter, inset, out] : jobs) {
    Check(inset);
    work.Zero(out, ValuesOf(inset.whole));
    AddResize(work, passes, ResizeAlone(source, filter, inset.part), pixels, Interleaved(inset.whole.columns),
              out + StartOf(inset), nullptr);
  }
  passes.Launch(work);
}

void Run(Work& work, const std::vector<FitAdjointJob>& jobs) {
  Passes<ResampleAdjointKernel> passes;
  for (const auto& [seed, source, filter, inset, gradient] : jobs) {
    Check(inset);
    AddAdjoint(work, passes, ResizeAlone(source, filter, inset.part), seed + StartOf(inset),
               Interleaved(inset.whole.columns), gradient);
  }
  passes.Launch(work);
}

}  // namespace ragproof::cuda
