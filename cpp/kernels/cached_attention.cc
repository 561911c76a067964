#include "kernels/cached_attention.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "kernels/matrix.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

// Few enough that their scores stay cached, and that little is computed above the diagonal.
constexpr size_t kQueriesAtOnce = 24;

thread_local Scratch packed_entries, gathered_entries, query_scores;

// All keys and values as the panels that a product reads. They are packed once, for every head that shares them.
// keys: [shared_heads, blocks, head_width, width].  values: [shared_heads, value_panels, blocks * width, width].
class Panels {
 public:
  Panels(const Isa& isa, const GroupedHeads& shape, Entries cached, Entries newest)
      : width_(isa.panel_columns),
        head_width_(shape.head_width),
        blocks_(CeilDiv(cached.count + newest.count, width_)),
        value_panels_(CeilDiv(head_width_, width_)) {
    const size_t tokens = shape.shared_heads * blocks_ * width_;
    keys_ = packed_entries.Get<float>(tokens * (head_width_ + value_panels_ * width_));
    values_ = keys_ + tokens * head_width_;
    ParallelFor(blocks_, [&](size_t block) { Pack(isa, shape, cached, newest, block); });
  }

  float* Keys(size_t head, size_t block) const { return keys_ + (head * blocks_ + block) * head_width_ * width_; }
  float* Values(size_t head, size_t panel) const {
    return values_ + (head * value_panels_ + panel) * blocks_ * width_ * width_;
  }

 private:
  void Pack(const Isa& isa, const GroupedHeads& shape, Entries cached, Entries newest, size_t block) const {
    const size_t stride = shape.entry_width(), first = block * width_;
    const size_t count = std::min(width_, cached.count + newest.count - first);
    const float* rows =
        first < cached.count ? cached.values + first * stride : newest.values + (first - cached.count) * stride;
    if (first < cached.count && cached.count < first + count) {
      float* joined = gathered_entries.Get<float>(count * stride);
      const size_t old = cached.count - first;
      std::copy_n(newest.values, (count - old) * stride, std::copy_n(rows, old * stride, joined));
      rows = joined;
    }
    for (size_t head = 0; head < shape.shared_heads; ++head) {
      const float *keys = rows + head * head_width_, *values = keys + stride / 2;
      PackFloatPanel(isa, keys, stride, true, head_width_, count, Keys(head, block));
      for (size_t left = 0; left < head_width_; left += width_) {
        PackFloatPanel(isa, values + left, stride, false, count, std::min(width_, head_width_ - left),
                       Values(head, left / width_) + first * width_);
      }
    }
  }

  size_t width_, head_width_, blocks_, value_panels_;
  float *keys_, *values_;
};

}  // namespace

void CachedAttention(const GroupedHeads& shape, const float* queries, Entries cached, Entries newest, float* out) {
  const Isa& isa = ActiveIsa();
  const Panels panels(isa, shape, cached, newest);
  const size_t width = isa.panel_columns, d = shape.head_width, stride = shape.query_width();
  const size_t runs = CeilDiv(newest.count, kQueriesAtOnce);
  const float scale = 1 / std::sqrt(static_cast<float>(d));
  ParallelFor(shape.heads * runs, [&](size_t index) {
    const size_t head = index / runs, shared = head / (shape.heads / shape.shared_heads);
    const size_t top = index % runs * kQueriesAtOnce, rows = std::min(kQueriesAtOnce, newest.count - top);
    const size_t at = top * stride + head * d, tokens = cached.count + top + rows;
    // An odd number of cache lines keeps a tile's rows out of each other's cache sets.
    const size_t line = RoundUp(tokens, 32) + 16;
    float* scores = query_scores.Get<float>(rows * line);
    for (size_t left = 0; left < tokens; left += width) {
      isa.multiply_floats({queries + at, stride, 1, d, panels.Keys(shared, left / width), 0},
                          {rows, std::min(width, tokens - left), scores + left, line, nullptr, nullptr});
    }
    for (size_t row = 0; row < rows; ++row) {
      const size_t seen = cached.count + top + row + 1;
      isa.softmax(scale, seen, scores + row * line);
      std::fill(scores + row * line + seen, scores + row * line + tokens, 0.f);
    }
    for (size_t left = 0; left < d; left += width) {
      isa.multiply_floats({scores, line, 1, tokens, panels.Values(shared, left / width), 0},
                          {rows, std::min(width, d - left), out + at + left, stride, nullptr, nullptr});
    }
  });
}

}  // namespace ragproof
