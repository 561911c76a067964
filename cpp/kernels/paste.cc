#include "kernels/paste.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/check.h"
#include "base/parallel.h"

namespace ragproof {
namespace {

constexpr size_t kRowsAtOnce = 16;
constexpr double kMostSamples = 32;
constexpr double kFarthest = 1e9;

struct Span {
  size_t begin, end;
};

// Which of a patch's values make each pixel of the photo. A pixel averages a square of bilinear samples, as many as the
// patch has values under it, so that a large patch shrinks without aliasing.
class Sampler {
 public:
  explicit Sampler(const Pasting& pasting)
      : pasting_(pasting),
        place_(pasting.placement),
        cos_(std::cos(place_.angle)),
        sin_(std::sin(place_.angle)),
        reach_(1 + pasting.look.blur) {
    Require(pasting.patch.rows > 0 && pasting.patch.columns > 0, "Expected a patch that is not empty.");
    Require(place_.width > 1 / kFarthest && place_.height > 1 / kFarthest && pasting.look.blur >= 0,
            "Expected positive sides, and a blur of at least 0.");
    Require(std::max({std::abs(place_.x), std::abs(place_.y), place_.width, place_.height, reach_}) < kFarthest,
            "Expected a placement of less than a billion pixels.");
    across_ = static_cast<double>(pasting.patch.columns) / place_.width;
    down_ = static_cast<double>(pasting.patch.rows) / place_.height;
    const double least = pasting.look.blur > 0 ? 3 : 1;
    samples_ = static_cast<int>(std::clamp(std::round(std::max(across_, down_) * reach_), least, kMostSamples));
  }

  Span rows() const { return Touched(place_.y, place_.height, place_.width, pasting_.photo.rows); }
  Span columns() const { return Touched(place_.x, place_.width, place_.height, pasting_.photo.columns); }

  // Calls use(index, weight) for the patch's values under a pixel. The weights sum to the pixel's opacity.
  template <typename Use>
  void Visit(size_t y, size_t x, Use use) const {
    const double dx = static_cast<double>(x) + 0.5 - place_.x, dy = static_cast<double>(y) + 0.5 - place_.y;
    const double u = cos_ * dx + sin_ * dy, v = cos_ * dy - sin_ * dx;
    const double share = Inside(u, place_.width) * Inside(v, place_.height) / (255.0 * samples_ * samples_);
    if (share == 0) return;
    for (int i = 0; i < samples_; ++i) {
      const Between row = Locate((v + Offset(i)) * down_, pasting_.patch.rows);
      for (int j = 0; j < samples_; ++j) {
        const Between column = Locate((u + Offset(j)) * across_, pasting_.patch.columns);
        const auto tap = [&](size_t r, size_t c, double weight) {
          const size_t index = r * pasting_.patch.columns + c;
          use(index, static_cast<float>(weight * share * pasting_.mask[index]));
        };
        tap(row.low, column.low, (1 - row.weight) * (1 - column.weight));
        tap(row.low, column.high, (1 - row.weight) * column.weight);
        tap(row.high, column.low, row.weight * (1 - column.weight));
        tap(row.high, column.high, row.weight * column.weight);
      }
    }
  }

 private:
  struct Between {
    size_t low, high;
    double weight;
  };

  static Between Locate(double from_centre, size_t size) {
    const double last = static_cast<double>(size - 1), place = std::clamp(from_centre + last / 2, 0.0, last);
    const auto low = static_cast<size_t>(place);
    return {low, std::min(low + 1, size - 1), place - static_cast<double>(low)};
  }

  double Offset(int sample) const { return ((sample + 0.5) / samples_ - 0.5) * reach_; }

  // How much of a pixel's reach lies between the patch's two edges.
  double Inside(double from_centre, double side) const {
    const double low = std::max(from_centre - reach_ / 2, -side / 2),
                 high = std::min(from_centre + reach_ / 2, side / 2);
    return std::max(0.0, high - low) / reach_;
  }

  Span Touched(double centre, double along, double other, size_t size) const {
    const double half = (std::abs(cos_) * along + std::abs(sin_) * other) / 2 + reach_, end = static_cast<double>(size);
    return {static_cast<size_t>(std::clamp(std::floor(centre - half), 0.0, end)),
            static_cast<size_t>(std::clamp(std::ceil(centre + half), 0.0, end))};
  }

  const Pasting& pasting_;
  const Placement& place_;
  double cos_, sin_, reach_, across_, down_;
  int samples_;
};

// A NaN is 0.
float Level(float value) { return value > 0 ? std::min(value, 255.f) : 0.f; }

// From -1 to 1, by SplitMix64's finaliser.
float Grain(uint64_t seed, uint64_t index) {
  uint64_t bits = (seed + 1) * 0xd1342543de82ef95 + index * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return static_cast<float>(bits >> 40) / (1 << 23) - 1;
}

}  // namespace

void Paste(const Pasting& pasting, const float* levels, uint8_t* pixels) {
  const Sampler sampler(pasting);
  const Span rows = sampler.rows(), columns = sampler.columns();
  const Look& look = pasting.look;
  ParallelRuns(rows.end - rows.begin, kRowsAtOnce, [&](size_t first, size_t last) {
    for (size_t y = rows.begin + first; y < rows.begin + last; ++y) {
      for (size_t x = columns.begin; x < columns.end; ++x) {
        float opacity = 0, colour[3] = {};
        sampler.Visit(y, x, [&](size_t index, float weight) {
          opacity += weight;
          for (size_t channel = 0; channel < 3; ++channel)
            colour[channel] += weight * Level(levels[3 * index + channel]);
        });
        if (opacity == 0) continue;
        for (size_t channel = 0; channel < 3; ++channel) {
          const size_t at = 3 * (y * pasting.photo.columns + x) + channel;
          float level =
              (1 - opacity) * pixels[at] + opacity * (look.offset[channel] + look.noise * Grain(look.seed, at));
          for (size_t from = 0; from < 3; ++from) level += look.colours[3 * channel + from] * colour[from];
          pixels[at] = static_cast<uint8_t>(Level(level) + 0.5f);
        }
      }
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
      const float* pixel = seed + 3 * (y * pasting.photo.columns + x);
      float colour[3] = {};
      for (size_t i = 0; i < 9; ++i) colour[i % 3] += pasting.look.colours[i] * pixel[i / 3];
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
    const size_t area = (down.end - down.begin) * (across.end - across.begin);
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
