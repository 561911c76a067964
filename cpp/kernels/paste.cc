#include "kernels/paste.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/parallel.h"
#include "elements/paste.h"

namespace ragproof {
namespace {

constexpr size_t kRowsAtOnce = 16;
constexpr double kMostSamples = 32;
constexpr double kFarthest = 1e9;

}  // namespace

Sampler::Sampler(const Pasting& pasting)
    : pasting_(pasting),
      cos_(std::cos(pasting.placement.angle)),
      sin_(std::sin(pasting.placement.angle)),
      reach_(1 + pasting.look.blur) {
  const Placement& place = pasting.placement;
  Require(pasting.patch.rows > 0 && pasting.patch.columns > 0, "Expected a patch that is not empty.");
  Require(place.width > 1 / kFarthest && place.height > 1 / kFarthest && pasting.look.blur >= 0,
          "Expected positive sides, and a blur of at least 0.");
  Require(std::max({std::abs(place.x), std::abs(place.y), place.width, place.height, reach_}) < kFarthest,
          "Expected a placement of less than a billion pixels.");
  across_ = static_cast<double>(pasting.patch.columns) / place.width;
  down_ = static_cast<double>(pasting.patch.rows) / place.height;
  const double least = pasting.look.blur > 0 ? 3 : 1;
  samples_ = static_cast<int>(std::clamp(std::round(std::max(across_, down_) * reach_), least, kMostSamples));
  rows_ = Around(place.y, place.height, place.width, reach_, pasting.photo.rows);
  columns_ = Around(place.x, place.width, place.height, reach_, pasting.photo.columns);
}

void Paste(const Pasting& pasting, const float* levels, uint8_t* pixels) {
  const Sampler sampler(pasting);
  const Span rows = sampler.rows(), columns = sampler.columns();
  ParallelRuns(rows.size(), kRowsAtOnce, [&](size_t first, size_t last) {
    for (size_t y = rows.begin + first; y < rows.begin + last; ++y) {
      for (size_t x = columns.begin; x < columns.end; ++x) PastePixel(sampler, levels, y, x, pixels);
    }
  });
}

// Neighbouring pixels add into the same values, so one thread takes a whole patch. A batch spreads over the others.
void PasteAdjoint(const Pasting& pasting, const float* seed, float* gradient) {
  const Sampler sampler(pasting);
  const Span rows = sampler.rows(), columns = sampler.columns();
  std::fill_n(gradient, 3 * pasting.patch.rows * pasting.patch.columns, 0.f);
  for (size_t y = rows.begin; y < rows.end; ++y) {
    for (size_t x = columns.begin; x < columns.end; ++x) {
      const auto colour = ColourGradient(pasting, seed, y, x);
      sampler.Visit(y, x, [&](size_t index, float weight) {
        for (size_t channel = 0; channel < 3; ++channel) gradient[3 * index + channel] += weight * colour[channel];
      });
    }
  }
}

void Cover(const Pasting& pasting, Extent grid, float* shares) {
  const Sampler sampler(pasting);
  const Span rows = sampler.rows(), columns = sampler.columns();
  const auto cell = [](size_t index, size_t count, size_t size) {
    return Span{index * size / count, (index + 1) * size / count};
  };
  for (size_t i = 0; i < grid.rows * grid.columns; ++i) {
    const Span down = cell(i / grid.columns, grid.rows, pasting.photo.rows);
    const Span across = cell(i % grid.columns, grid.columns, pasting.photo.columns);
    double hidden = 0;
    for (size_t y = std::max(down.begin, rows.begin); y < std::min(down.end, rows.end); ++y) {
      for (size_t x = std::max(across.begin, columns.begin); x < std::min(across.end, columns.end); ++x) {
        sampler.Visit(y, x, [&](size_t, float weight) { hidden += weight; });
      }
    }
    const size_t area = down.size() * across.size();
    shares[i] = area == 0 ? 0.f : static_cast<float>(hidden / static_cast<double>(area));
  }
}

void Crop(const uint8_t* pixels, Extent whole, size_t top, size_t left, Extent part, uint8_t* out) {
  Require(top + part.rows <= whole.rows && left + part.columns <= whole.columns,
          "Expected a box that lies inside the picture.");
  const size_t line = 3 * part.columns;
  for (size_t y = 0; y < part.rows; ++y) {
    std::copy_n(pixels + 3 * ((top + y) * whole.columns + left), line, out + y * line);
  }
}

}  // namespace ragproof
