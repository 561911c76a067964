#pragma once

#include <algorithm>
#include <cmath>

#include "elements/shared.h"
#include "kernels/paste.h"

namespace ragproof {

struct Span {
  size_t begin, end;
  RAGPROOF_SHARED size_t size() const { return end - begin; }
};

// Which of a patch's values make each pixel of the photo. A pixel averages a square of bilinear samples, as many as the
// patch has values under it, so that a large patch shrinks without aliasing.
class Sampler {
 public:
  // Throws on a placement that makes no sense.
  explicit Sampler(const Pasting& pasting);

  RAGPROOF_SHARED const Pasting& pasting() const { return pasting_; }
  // The photo's pixels that the patch may touch.
  RAGPROOF_SHARED Span rows() const { return rows_; }
  RAGPROOF_SHARED Span columns() const { return columns_; }

  // Calls use(index, weight) for the patch's values under a pixel. The weights sum to the pixel's opacity.
  template <typename Use>
  RAGPROOF_SHARED void Visit(size_t y, size_t x, Use use) const {
    const Spot spot = SpotOf(y, x);
    if (spot.share == 0) return;
    for (int i = 0; i < samples_; ++i) {
      const Between row = RowOf(spot, i);
      for (int j = 0; j < samples_; ++j) {
        const Between column = ColumnOf(spot, j);
        const auto tap = [&](size_t r, size_t c, double weight) {
          const size_t index = r * pasting_.patch.columns + c;
          use(index, static_cast<float>(weight * spot.share * pasting_.mask[index]));
        };
        tap(row.low, column.low, (1 - row.weight) * (1 - column.weight));
        tap(row.low, column.high, (1 - row.weight) * column.weight);
        tap(row.high, column.low, row.weight * (1 - column.weight));
        tap(row.high, column.high, row.weight * column.weight);
      }
    }
  }

  // The transpose: calls use(y, x, weight) for the pixels that one of the patch's values is under.
  template <typename Use>
  RAGPROOF_SHARED void Gather(size_t row, size_t column, Use use) const {
    const double mask = pasting_.mask[row * pasting_.patch.columns + column];
    if (mask == 0) return;
    const double u = (static_cast<double>(column) - Middle(pasting_.patch.columns)) / across_;
    const double v = (static_cast<double>(row) - Middle(pasting_.patch.rows)) / down_;
    // A sample reads the values within one step of it, and lies within half the reach of its pixel's centre.
    const double wide = 2 / across_ + reach_, high = 2 / down_ + reach_;
    const Span rows = Around(pasting_.placement.y + sin_ * u + cos_ * v, high, wide, 0, pasting_.photo.rows);
    const Span columns = Around(pasting_.placement.x + cos_ * u - sin_ * v, wide, high, 0, pasting_.photo.columns);
    for (size_t y = rows.begin; y < rows.end; ++y) {
      for (size_t x = columns.begin; x < columns.end; ++x) {
        const Spot spot = SpotOf(y, x);
        double down = 0, across = 0;
        for (int i = 0; i < samples_ && spot.share != 0; ++i) {
          down += RowOf(spot, i).WeightOf(row);
          across += ColumnOf(spot, i).WeightOf(column);
        }
        if (down * across != 0) use(y, x, static_cast<float>(down * across * spot.share * mask));
      }
    }
  }

 private:
  // A pixel's centre along the patch's own axes, and the weight of each of its samples for each level of the mask.
  struct Spot {
    double u, v, share;
  };

  struct Between {
    size_t low, high;
    double weight;
    RAGPROOF_SHARED double WeightOf(size_t at) const {
      return (at == low ? 1 - weight : 0) + (at == high ? weight : 0);
    }
  };

  RAGPROOF_SHARED static double Middle(size_t size) { return static_cast<double>(size - 1) / 2; }

  RAGPROOF_SHARED static Between Locate(double from_centre, size_t size) {
    const double place = std::clamp(from_centre + Middle(size), 0.0, 2 * Middle(size));
    const auto low = static_cast<size_t>(place);
    return {low, std::min(low + 1, size - 1), place - static_cast<double>(low)};
  }

  RAGPROOF_SHARED Spot SpotOf(size_t y, size_t x) const {
    const Placement& place = pasting_.placement;
    const double dx = static_cast<double>(x) + 0.5 - place.x, dy = static_cast<double>(y) + 0.5 - place.y;
    const double u = cos_ * dx + sin_ * dy, v = cos_ * dy - sin_ * dx;
    return {u, v, Inside(u, place.width) * Inside(v, place.height) / (255.0 * samples_ * samples_)};
  }

  RAGPROOF_SHARED double Offset(int sample) const { return ((sample + 0.5) / samples_ - 0.5) * reach_; }

  RAGPROOF_SHARED Between RowOf(const Spot& spot, int sample) const {
    return Locate((spot.v + Offset(sample)) * down_, pasting_.patch.rows);
  }

  RAGPROOF_SHARED Between ColumnOf(const Spot& spot, int sample) const {
    return Locate((spot.u + Offset(sample)) * across_, pasting_.patch.columns);
  }

  // How much of a pixel's reach lies between the patch's two edges.
  RAGPROOF_SHARED double Inside(double from_centre, double side) const {
    const double low = std::max(from_centre - reach_ / 2, -side / 2),
                 high = std::min(from_centre + reach_ / 2, side / 2);
    return std::max(0.0, high - low) / reach_;
  }

  // The pixels, along one of the photo's axes, within `margin` of a rectangle that is turned as the patch is.
  RAGPROOF_SHARED Span Around(double centre, double along, double other, double margin, size_t size) const {
    const double half = (std::abs(cos_) * along + std::abs(sin_) * other) / 2 + margin, end = static_cast<double>(size);
    return {static_cast<size_t>(std::clamp(std::floor(centre - half), 0.0, end)),
            static_cast<size_t>(std::clamp(std::ceil(centre + half), 0.0, end))};
  }

  Pasting pasting_;
  double cos_, sin_, reach_, across_, down_;
  int samples_;
  Span rows_, columns_;
};

// A NaN is 0.
RAGPROOF_SHARED inline float ClampedLevel(float value) { return value > 0 ? std::min(value, 255.f) : 0.f; }

// From -1 to 1, by SplitMix64's finaliser.
RAGPROOF_SHARED inline float Grain(uint64_t seed, uint64_t index) {
  uint64_t bits = (seed + 1) * 0xd1342543de82ef95 + index * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return static_cast<float>(bits >> 40) / (1 << 23) - 1;
}

RAGPROOF_SHARED inline void PastePixel(const Sampler& sampler, const float* levels, size_t y, size_t x,
                                       uint8_t* pixels) {
  const Look& look = sampler.pasting().look;
  float opacity = 0, colour[3] = {};
  sampler.Visit(y, x, [&](size_t index, float weight) {
    opacity += weight;
    for (size_t channel = 0; channel < 3; ++channel)
      colour[channel] += weight * ClampedLevel(levels[3 * index + channel]);
  });
  if (opacity == 0) return;
  for (size_t channel = 0; channel < 3; ++channel) {
    const size_t at = 3 * (y * sampler.pasting().photo.columns + x) + channel;
    float level = (1 - opacity) * pixels[at] + opacity * (look.offset[channel] + look.noise * Grain(look.seed, at));
    for (size_t from = 0; from < 3; ++from) level += look.colours[3 * channel + from] * colour[from];
    pixels[at] = static_cast<uint8_t>(ClampedLevel(level) + 0.5f);
  }
}

// A gradient at one of the photo's pixels, to the gradient at the patch's colour there.
RAGPROOF_SHARED inline std::array<float, 3> ColourGradient(const Pasting& pasting, const float* seed, size_t y,
                                                           size_t x) {
  const float* pixel = seed + 3 * (y * pasting.photo.columns + x);
  std::array<float, 3> colour{};
  for (size_t i = 0; i < 9; ++i) colour[i % 3] += pasting.look.colours[i] * pixel[i / 3];
  return colour;
}

}  // namespace ragproof
