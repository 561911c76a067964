#include "kernels/attention.h"

#include <algorithm>
#include <cmath>

#include "base/memory.h"
#include "base/parallel.h"
#include "kernels/matrix.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

thread_local Scratch panel_values, head_scores;

struct View {
  const float* values;
  size_t stride;
  bool transposed = false;
  View Transposed() const { return {values, stride, !transposed}; }
};

// c [rows, columns] = a [rows, depth] · b [depth, columns], on this thread.
void Multiply(const Isa& isa, View a, View b, size_t rows, size_t depth, size_t columns, float* c, size_t c_stride) {
  float* panel = panel_values.Get<float>(depth * isa.panel_columns);
  for (size_t left = 0; left < columns; left += isa.panel_columns) {
    const size_t count = std::min(isa.panel_columns, columns - left);
    PackFloatPanel(isa, b.values + (b.transposed ? left * b.stride : left), b.stride, b.transposed, depth, count,
                   panel);
    isa.multiply_floats({a.values, a.transposed ? 1 : a.stride, a.transposed ? a.stride : 1, depth, panel, 0},
                        {rows, count, c + left, c_stride, nullptr, nullptr});
  }
}

// Where one head's slices start.
struct Head {
  size_t width, out, q, k, v, weights;
  float scale;

  Head(const AttentionShape& shape, size_t index) : width(shape.heads * shape.head_width) {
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
  const size_t n = shape.tokens, d = shape.head_width;
  ParallelFor(shape.batch * shape.heads, [&](size_t index) {
    const Head head(shape, index);
    const View q{qkv + head.q, 3 * head.width}, k{qkv + head.k, q.stride}, v{qkv + head.v, q.stride};
    float* p = weights ? weights + head.weights : head_scores.Get<float>(n * n);
    Multiply(isa, q, k.Transposed(), n, d, n, p, n);
    for (size_t row = 0; row < n; ++row) {
      const size_t seen = shape.causal ? row + 1 : n;
      isa.softmax(head.scale, seen, p + row * n);
      std::fill(p + row * n + seen, p + (row + 1) * n, 0.f);
    }
    Multiply(isa, {p, n}, v, n, n, d, out + head.out, head.width);
  });
}

void AttentionGrad(const AttentionShape& shape, const float* seed, const float* qkv, const float* weights,
                   float* gradient) {
  const Isa& isa = ActiveIsa();
  const size_t n = shape.tokens, d = shape.head_width;
  ParallelFor(shape.batch * shape.heads, [&](size_t index) {
    const Head head(shape, index);
    const View q{qkv + head.q, 3 * head.width}, k{qkv + head.k, q.stride}, v{qkv + head.v, q.stride};
    const View p{weights + head.weights, n}, d_out{seed + head.out, head.width};
    float* scores = head_scores.Get<float>(n * n);
    Multiply(isa, d_out, v.Transposed(), n, d, n, scores, n);
    for (size_t row = 0; row < n; ++row) isa.softmax_grad(head.scale, p.values + row * n, n, scores + row * n);
    const View d_scores{scores, n};
    Multiply(isa, p.Transposed(), d_out, n, n, d, gradient + head.v, q.stride);
    Multiply(isa, d_scores, k, n, n, d, gradient + head.q, q.stride);
    Multiply(isa, d_scores.Transposed(), q, n, n, d, gradient + head.k, q.stride);
  });
}

}  // namespace ragproof
