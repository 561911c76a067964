#include "kernels/decoder.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

template <typename Body>
void ForEachRow(size_t rows, Body body) {
  constexpr size_t kRowsAtOnce = 16;
  ParallelRuns(rows, kRowsAtOnce, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) body(row);
  });
}

void TurnHeads(const float* x, const float* turn, size_t heads, size_t head_width, float* y) {
  const size_t half = head_width / 2;
  const float *cosine = turn, *sine = turn + half;
  for (size_t head = 0; head < heads; ++head, x += head_width, y += head_width) {
    for (size_t i = 0; i < half; ++i) y[i] = x[i] * cosine[i] - x[half + i] * sine[i];
    for (size_t i = 0; i < half; ++i) y[half + i] = x[half + i] * cosine[i] + x[i] * sine[i];
  }
}

}  // namespace

void RmsNorm(const float* x, const float* gain, size_t rows, size_t width, float epsilon, float* y) {
  const Isa& isa = ActiveIsa();
  ForEachRow(rows, [&](size_t row) {
    const float* in = x + row * width;
    float* out = y + row * width;
    const float scale = 1 / std::sqrt(isa.dot(in, in, width) / static_cast<float>(width) + epsilon);
    for (size_t i = 0; i < width; ++i) out[i] = in[i] * scale * gain[i];
  });
}

void SwiGlu(const float* x, size_t rows, size_t width, float* y) {
  // The quick GELU is x * sigmoid(kQuick * x), so it is SiLU at another scale.
  constexpr float kQuick = 1.702f;
  const Isa& isa = ActiveIsa();
  ForEachRow(rows, [&](size_t row) {
    const float *gate = x + 2 * row * width, *value = gate + width;
    float* out = y + row * width;
    for (size_t i = 0; i < width; ++i) out[i] = gate[i] * (1 / kQuick);
    isa.activate(Activation::kQuickGelu, out, width, out);
    for (size_t i = 0; i < width; ++i) out[i] *= kQuick * value[i];
  });
}

void Rotary(const GroupedHeads& shape, const float* qkv, const float* turns, size_t rows, float* queries,
            float* entries) {
  const size_t query_width = shape.query_width(), key_width = shape.entry_width() / 2;
  ForEachRow(rows, [&](size_t row) {
    const float *in = qkv + row * (query_width + 2 * key_width), *turn = turns + row * shape.head_width;
    float* entry = entries + 2 * row * key_width;
    TurnHeads(in, turn, shape.heads, shape.head_width, queries + row * query_width);
    TurnHeads(in + query_width, turn, shape.shared_heads, shape.head_width, entry);
    std::copy_n(in + query_width + key_width, key_width, entry + key_width);
  });
}

}  // namespace ragproof
