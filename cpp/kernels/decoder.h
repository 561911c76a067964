// The row-wise layers of a Llama decoder.
#pragma once

#include <cstddef>

namespace ragproof {

// y = gain * x / sqrt(mean(x²) + epsilon).  x, y: [rows, width].  gain: [width].
void RmsNorm(const float* x, const float* gain, size_t rows, size_t width, float epsilon, float* y);

// y = silu(gate) * value.  x: [rows, 2, width], the gates and then the values.  y: [rows, width].
void SwiGlu(const float* x, size_t rows, size_t width, float* y);

// Each key and value head serves heads / shared_heads query heads in a row.
struct GroupedHeads {
  size_t heads, shared_heads, head_width;

  size_t query_width() const { return heads * head_width; }
  // A token's keys and then its values: one row of the cache.
  size_t entry_width() const { return 2 * shared_heads * head_width; }
};

// Turns each query and key head by its row's angles, which pair value i with value i + head_width / 2.
// qkv: [rows, query_width + entry_width].  turns: [rows, 2, head_width / 2], the cosines and then the sines.
// queries: [rows, query_width].  entries: [rows, entry_width].
void Rotary(const GroupedHeads& shape, const float* qkv, const float* turns, size_t rows, float* queries,
            float* entries);

}  // namespace ragproof
