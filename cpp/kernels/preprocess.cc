#include "kernels/preprocess.h"

#include <algorithm>

#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "elements/resample.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

// Sums along a row vectorise badly, so a strip of rows is transposed, and summed down its columns.
constexpr size_t kStrip = 32;

thread_local Scratch between_passes, strip_rows, strip_in, strip_out;

// in: [height, width, 3].  out: [height, 3, outputs].
void ResampleColumns(const Isa& isa, const Taps<int32_t>& taps, const uint8_t* in, size_t height, size_t width,
                     uint8_t* out) {
  const size_t outputs = taps.first.size(), span = 3 * (taps.end() - taps.begin());
  ParallelRuns(height, kStrip, [&](size_t top, size_t bottom) {
    const size_t rows = bottom - top;
    uint8_t* turned = strip_in.Get<uint8_t>(span * kStrip);
    uint8_t* mixed = strip_out.Get<uint8_t>(3 * outputs * kStrip);
    if (rows < kStrip) std::fill_n(turned, span * kStrip, 0);
    isa.transpose_levels(in + 3 * (top * width + taps.begin()), 3 * width, rows, span, turned, kStrip);
    for (size_t x = 0; x < outputs; ++x) {
      for (size_t channel = 0; channel < 3; ++channel) {
        isa.mix_levels(turned + (3 * (taps.first[x] - taps.begin()) + channel) * kStrip, 3 * kStrip, taps.WeightsOf(x),
                       taps.count[x], kStrip, mixed + (channel * outputs + x) * kStrip);
      }
    }
    isa.transpose_levels(mixed, kStrip, 3 * outputs, rows, out + top * 3 * outputs, 3 * outputs);
  });
}

}  // namespace

void Check(const Preprocessing& plan) {
  for (const Axis& axis : {plan.rows, plan.columns}) {
    Require(axis.source > 0 && axis.size > 0 && axis.start + axis.size <= axis.resized,
            "Expected a crop that lies inside the resized image.");
  }
}

bool RowsFirst(const Preprocessing& plan) {
  const auto shrink = [](const Axis& axis) {
    return static_cast<int64_t>(axis.source) - static_cast<int64_t>(axis.resized);
  };
  return shrink(plan.rows) > std::max<int64_t>(0, 2 * shrink(plan.columns));
}

void Preprocess(const Preprocessing& plan, const uint8_t* pixels, float* out) {
  Check(plan);
  const Isa& isa = ActiveIsa();
  const Taps<int32_t> down = ResampleTaps(plan.filter, plan.rows), across = ResampleTaps(plan.filter, plan.columns);
  const size_t height = plan.rows.size, width = plan.columns.size, line = 3 * width;
  const size_t source_line = 3 * plan.columns.source, used_rows = down.end() - down.begin();

  float table[3][256];
  for (size_t channel = 0; channel < 3; ++channel) {
    for (int level = 0; level < 256; ++level) table[channel][level] = Normalize(plan, channel, level);
  }
  const auto emit = [&](size_t y, const uint8_t* levels) {
    for (size_t channel = 0; channel < 3; ++channel) {
      float* row = out + (channel * height + y) * width;
      for (size_t x = 0; x < width; ++x) row[x] = table[channel][levels[channel * width + x]];
    }
  };

  if (RowsFirst(plan)) {
    return ParallelRuns(height, kStrip, [&](size_t top, size_t bottom) {
      uint8_t* shortened = strip_rows.Get<uint8_t>(kStrip * (source_line + line));
      uint8_t* resized = shortened + kStrip * source_line;
      for (size_t y = top; y < bottom; ++y) {
        isa.mix_levels(pixels + down.first[y] * source_line, source_line, down.WeightsOf(y), down.count[y], source_line,
                       shortened + (y - top) * source_line);
      }
      ResampleColumns(isa, across, shortened, bottom - top, plan.columns.source, resized);
      for (size_t y = top; y < bottom; ++y) emit(y, resized + (y - top) * line);
    });
  }
  uint8_t* narrowed = between_passes.Get<uint8_t>(used_rows * line);
  ResampleColumns(isa, across, pixels + down.begin() * source_line, used_rows, plan.columns.source, narrowed);
  ParallelRuns(height, kStrip, [&](size_t top, size_t bottom) {
    uint8_t* levels = strip_out.Get<uint8_t>(line);
    for (size_t y = top; y < bottom; ++y) {
      isa.mix_levels(narrowed + (down.first[y] - down.begin()) * line, line, down.WeightsOf(y), down.count[y], line,
                     levels);
      emit(y, levels);
    }
  });
}

void PreprocessAdjoint(const Preprocessing& plan, const float* seed, float* gradient) {
  Check(plan);
  const Isa& isa = ActiveIsa();
  const Taps<float> up = AdjointTaps(ResampleTaps(plan.filter, plan.rows), plan.rows.source);
  const Taps<float> across = AdjointTaps(ResampleTaps(plan.filter, plan.columns), plan.columns.source);
  const size_t height = plan.rows.size, width = plan.columns.size, line = 3 * plan.columns.source;

  // Columns first, while there are few rows. widened: [height, columns.source, 3].
  float* widened = between_passes.Get<float>(height * line);
  ParallelRuns(height, kStrip, [&](size_t top, size_t bottom) {
    const size_t rows = bottom - top;
    float* turned = strip_in.Get<float>(width * kStrip);
    float* mixed = strip_out.Get<float>(line * kStrip);
    for (size_t channel = 0; channel < 3; ++channel) {
      if (rows < kStrip) std::fill_n(turned, width * kStrip, 0.f);
      isa.transpose_floats(seed + (channel * height + top) * width, width, rows, width, turned, kStrip);
      isa.blend(0, Slope(plan, channel), turned, width * kStrip, turned);
      for (size_t x = 0; x < plan.columns.source; ++x) {
        isa.mix_floats(turned + across.first[x] * kStrip, kStrip, across.WeightsOf(x), across.count[x], kStrip,
                       mixed + (3 * x + channel) * kStrip);
      }
    }
    isa.transpose_floats(mixed, kStrip, line, rows, widened + top * line, line);
  });
  ParallelRuns(plan.rows.source, kStrip, [&](size_t top, size_t bottom) {
    for (size_t y = top; y < bottom; ++y) {
      isa.mix_floats(widened + up.first[y] * line, line, up.WeightsOf(y), up.count[y], line, gradient + y * line);
    }
  });
}

namespace reference {
namespace {

// Resamples the middle axis of [outer, length, inner].
std::vector<uint8_t> Pass(const std::vector<uint8_t>& in, const Taps<int32_t>& taps, size_t length, size_t inner) {
  std::vector<uint8_t> out;
  for (size_t outer = 0; outer < in.size() / (length * inner); ++outer) {
    for (size_t i = 0; i < taps.first.size(); ++i) {
      for (size_t j = 0; j < inner; ++j) {
        const uint8_t* first = &in[(outer * length + taps.first[i]) * inner + j];
        out.push_back(MixedLevel(first, inner, taps.WeightsOf(i), taps.count[i]));
      }
    }
  }
  return out;
}

}  // namespace

void Preprocess(const Preprocessing& plan, const uint8_t* pixels, float* out) {
  const Taps<int32_t> down = ResampleTaps(plan.filter, plan.rows), across = ResampleTaps(plan.filter, plan.columns);
  const size_t height = plan.rows.source, width = plan.columns.source, area = plan.rows.size * plan.columns.size;
  std::vector<uint8_t> image(pixels, pixels + height * width * 3);
  image = RowsFirst(plan) ? Pass(Pass(image, down, height, 3 * width), across, width, 3)
                          : Pass(Pass(image, across, width, 3), down, height, 3 * plan.columns.size);
  for (size_t i = 0; i < 3 * area; ++i) out[i % 3 * area + i / 3] = Normalize(plan, i % 3, image[i]);
}

void PreprocessAdjoint(const Preprocessing& plan, const float* seed, float* gradient) {
  const Taps<int32_t> down = ResampleTaps(plan.filter, plan.rows), across = ResampleTaps(plan.filter, plan.columns);
  const size_t height = plan.rows.size, width = plan.columns.size;
  constexpr float kOne = 1 << kWeightBits;
  std::fill_n(gradient, plan.rows.source * plan.columns.source * 3, 0.f);
  for (size_t i = 0; i < 3 * height * width; ++i) {
    const size_t channel = i / (height * width), y = i / width % height, x = i % width;
    for (size_t v = 0; v < down.count[y]; ++v) {
      for (size_t u = 0; u < across.count[x]; ++u) {
        const float weight =
            static_cast<float>(down.WeightsOf(y)[v]) / kOne * static_cast<float>(across.WeightsOf(x)[u]) / kOne;
        gradient[((down.first[y] + v) * plan.columns.source + across.first[x] + u) * 3 + channel] +=
            seed[i] * Slope(plan, channel) * weight;
      }
    }
  }
}

}  // namespace reference
}  // namespace ragproof
