#pragma once

#include <cstddef>

namespace ragproof {

struct AttentionShape {
  size_t batch, tokens, heads, head_width;
  bool causal;
  // Whether its products may round their factors to 16 bits, which about halves their time.
  bool rounded = false;
};

// Multi-head self-attention.
// qkv: [batch, tokens, 3, heads, head_width].  out: [batch, tokens, heads, head_width].
// weights: [batch, heads, tokens, tokens], or null when no gradient will be asked for.
void Attention(const AttentionShape& shape, const float* qkv, float* out, float* weights);

// seed: shaped as out.  gradient: shaped as qkv.
void AttentionGrad(const AttentionShape& shape, const float* seed, const float* qkv, const float* weights,
                   float* gradient);

}  // namespace ragproof
