#include "kernels/attention.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "kernels/matrix.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

// Few enough that their scores stay cached. It is whole tiles on any instruction set.
constexpr size_t kRowsAtOnce = 48;

struct Space {
  Scratch values, scales;
};

thread_local Space left_space, right_spaces[2];
thread_local Scratch head_scores;

struct View {
  const float* values;
  size_t stride;
  bool transposed = false;
  View Transposed() const { return {values, stride, !transposed}; }
};

// An odd number of cache lines keeps a tile's rows out of each other's cache sets.
size_t StrideFor(size_t count) { return RoundUp(count, 32) + 16; }

// Rounds `lines` lines of `depth` values, which run along the rows of `x` or, if it is transposed, down its columns.
WordLines Round(const Isa& isa, View x, size_t lines, size_t depth, Space& space) {
  const size_t pairs = CeilDiv(depth, 2), stride = StrideFor(x.transposed ? lines : pairs);
  const WordLines out{space.values.Get<uint32_t>((x.transposed ? pairs : lines) * stride), stride,
                      space.scales.Get<float>(StrideFor(lines))};
  x.transposed ? isa.round_columns(x.values, x.stride, depth, lines, out)
               : isa.round_rows(x.values, x.stride, lines, depth, out);
  return out;
}

// The right-hand matrix of some products on this thread, [depth, columns], laid out as they read it.
class Factor {
 public:
  Factor(const Isa& isa, bool rounded, View b, size_t depth, size_t columns, Space& space)
      : isa_(isa), depth_(depth), columns_(columns) {
    const size_t width = isa.panel_columns;
    if (!rounded || !isa.multiply_words) {
      floats_ = space.values.Get<float>(depth * RoundUp(columns, width));
      for (size_t left = 0; left < columns; left += width) {
        PackFloatPanel(isa, b.values + (b.transposed ? left * b.stride : left), b.stride, b.transposed, depth,
                       std::min(width, columns - left), floats_ + left * depth);
      }
    } else if (b.transposed) {
      const WordLines rows = Round(isa, b.Transposed(), columns, depth, left_space);
      words_ = {space.values.Get<uint32_t>(CeilDiv(depth, 2) * StrideFor(columns)), StrideFor(columns),
                space.scales.Get<float>(StrideFor(columns))};
      TransposePairs(isa, rows.pairs, rows.stride, columns, CeilDiv(depth, 2), words_.pairs, words_.stride);
      std::copy_n(rows.scales, columns, words_.scales);
    } else {
      words_ = Round(isa, b.Transposed(), columns, depth, space);
    }
    // A product reads whole panels, and what lay here before could be a slow subnormal number.
    if (!floats_) std::fill(words_.scales + columns, words_.scales + RoundUp(columns, width), 0.f);
  }

  // c [rows, columns] = a [rows, depth] · this
  void Multiply(View a, size_t rows, float* c, size_t c_stride) const {
    const WordLines rounded = floats_ ? WordLines{} : Round(isa_, a, rows, depth_, left_space);
    const size_t stride = floats_ ? a.stride : rounded.stride;
    const size_t row_step = a.transposed ? 1 : stride, depth_step = a.transposed ? stride : 1;
    for (size_t left = 0; left < columns_; left += isa_.panel_columns) {
      const PanelOutput out{rows, std::min(isa_.panel_columns, columns_ - left), c + left, c_stride, nullptr, nullptr};
      if (floats_) {
        isa_.multiply_floats({a.values, row_step, depth_step, depth_, floats_ + left * depth_, 0}, out);
      } else {
        isa_.multiply_words({rounded.pairs, row_step, depth_step, CeilDiv(depth_, 2), rounded.scales,
                             words_.pairs + left, words_.stride, words_.scales + left, 0},
                            out);
      }
    }
  }

 private:
  const Isa& isa_;
  size_t depth_, columns_;
  float* floats_ = nullptr;
  WordLines words_{};
};

// Where one head's slices start.
struct Head {
  size_t width, stride, out, q, k, v, weights;
  float scale;

  Head(const AttentionShape& shape, size_t index) : width(shape.heads * shape.head_width), stride(3 * width) {
    const size_t item = index / shape.heads * shape.tokens * width, column = index % shape.heads * shape.head_width;
    out = item + column;
    q = 3 * item + column;
    k = q + width;
    v = k + width;
    weights = index * shape.tokens * shape.tokens;
    scale = 1 / std::sqrt(static_cast<float>(shape.head_width));
  }
};

}  // namespace

void Attention(const AttentionShape& shape, const float* qkv, float* out, float* weights) {
  const Isa& isa = ActiveIsa();
  const size_t n = shape.tokens, d = shape.head_width, line = StrideFor(n);
  ParallelFor(shape.batch * shape.heads, [&](size_t index) {
    const Head head(shape, index);
    const Factor keys(isa, shape.rounded, {qkv + head.k, head.stride, true}, d, n, right_spaces[0]);
    const Factor values(isa, shape.rounded, {qkv + head.v, head.stride}, n, d, right_spaces[1]);
    float* p = head_scores.Get<float>(kRowsAtOnce * line);
    for (size_t top = 0; top < n; top += kRowsAtOnce) {
      const size_t rows = std::min(kRowsAtOnce, n - top);
      keys.Multiply({qkv + head.q + top * head.stride, head.stride}, rows, p, line);
      for (size_t row = 0; row < rows; ++row) {
        const size_t seen = shape.causal ? top + row + 1 : n;
        isa.softmax(head.scale, seen, p + row * line);
        std::fill(p + row * line + seen, p + row * line + n, 0.f);
        if (weights) std::copy_n(p + row * line, n, weights + head.weights + (top + row) * n);
      }
      values.Multiply({p, line}, rows, out + head.out + top * head.width, head.width);
    }
  });
}

void AttentionGrad(const AttentionShape& shape, const float* seed, const float* qkv, const float* weights,
                   float* gradient) {
  const Isa& isa = ActiveIsa();
  const size_t n = shape.tokens, d = shape.head_width, line = StrideFor(n);
  ParallelFor(shape.batch * shape.heads, [&](size_t index) {
    const Head head(shape, index);
    const View q{qkv + head.q, head.stride}, k{qkv + head.k, head.stride}, v{qkv + head.v, head.stride};
    const View p{weights + head.weights, n}, d_out{seed + head.out, head.width};
    const auto toward = [&](size_t slice, View a, View b) {
      Factor(isa, shape.rounded, b, n, d, right_spaces[0]).Multiply(a, n, gradient + slice, head.stride);
    };
    toward(head.v, p.Transposed(), d_out);
    float* scores = head_scores.Get<float>(n * line);
    Factor(isa, shape.rounded, v.Transposed(), d, n, right_spaces[0]).Multiply(d_out, n, scores, line);
    for (size_t row = 0; row < n; ++row) isa.softmax_grad(head.scale, p.values + row * n, n, scores + row * line);
    toward(head.q, {scores, line}, k);
    toward(head.k, {scores, line, true}, q);
  });
}

}  // namespace ragproof
