#include "kernels/attention.h"

#include <algorithm>

#include "each_isa.h"
#include "samples.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(AttentionTest);

struct PlainAttention {
  Doubles out, weights, gradient;

  PlainAttention(const AttentionShape& shape, const Floats& qkv, const Floats& seed)
      : out(seed.size()), weights(shape.batch * shape.heads * shape.tokens * shape.tokens), gradient(qkv.size()) {
    for (size_t row = 0; row < weights.size() / shape.tokens; ++row) Attend(shape, qkv, seed, row);
  }

  // One token of one head.
  void Attend(const AttentionShape& shape, const Floats& qkv, const Floats& seed, size_t row) {
    const size_t n = shape.tokens, d = shape.head_width, token = row % n, head = row / n % shape.heads;
    const size_t item = row / n / shape.heads, seen = shape.causal ? token + 1 : n;
    const auto at = [&](size_t t, size_t part) { return (((item * n + t) * 3 + part) * shape.heads + head) * d; };
    const size_t q = at(token, 0), o = ((item * n + token) * shape.heads + head) * d;
    const double scale = 1 / std::sqrt(static_cast<double>(d));
    double* p = &weights[row * n];
    Doubles dp(seen);
    for (size_t t = 0; t < seen; ++t) {
      for (size_t i = 0; i < d; ++i) {
        p[t] += scale * qkv[q + i] * qkv[at(t, 1) + i];
        dp[t] += double{seed[o + i]} * qkv[at(t, 2) + i];
      }
    }
    const double most = *std::max_element(p, p + seen);
    double total = 0, mean = 0;
    for (size_t t = 0; t < seen; ++t) total += p[t] = std::exp(p[t] - most);
    for (size_t t = 0; t < seen; ++t) mean += (p[t] /= total) * dp[t];
    for (size_t t = 0; t < seen; ++t) {
      const size_t k = at(t, 1), v = at(t, 2);
      const double d_score = scale * p[t] * (dp[t] - mean);
      for (size_t i = 0; i < d; ++i) {
        out[o + i] += p[t] * qkv[v + i];
        gradient[q + i] += d_score * qkv[k + i];
        gradient[k + i] += d_score * qkv[q + i];
        gradient[v + i] += p[t] * seed[o + i];
      }
    }
  }
};

void ExpectPlainAttention(const AttentionShape& shape, float deviation, double tolerance) {
  SCOPED_TRACE(testing::Message() << shape.tokens << " tokens, causal " << shape.causal);
  const size_t size = shape.batch * shape.tokens * shape.heads * shape.head_width;
  const Floats qkv = RandomFloats(3 * size, 1, deviation), seed = RandomFloats(size, 2);
  const PlainAttention expected(shape, qkv, seed);
  Floats weights = Unwritten(expected.weights.size());
  const auto forward = [&](float* kept) {
    Floats out = Unwritten(size);
    Attention(shape, qkv.data(), out.data(), kept);
    return out;
  };
  const Floats out = OnAnyThreads([&] { return forward(weights.data()); });
  EXPECT_TRUE(Near(out, expected.out, tolerance));
  EXPECT_TRUE(Near(weights, expected.weights, tolerance));
  EXPECT_TRUE(SameBits(forward(nullptr), out));
  const Floats gradient = OnAnyThreads([&] {
    Floats values = Unwritten(qkv.size());
    AttentionGrad(shape, seed.data(), qkv.data(), weights.data(), values.data());
    return values;
  });
  EXPECT_TRUE(Near(gradient, expected.gradient, tolerance));
}

TEST_P(AttentionTest, MatchesThePlainFormAndItsGradient) {
  for (bool causal : {false, true}) {
    for (AttentionShape shape :
         {AttentionShape{1, 1, 1, 1, causal}, {2, 5, 3, 7, causal}, {1, 16, 2, 32, causal}, {1, 53, 2, 35, causal}}) {
      ExpectPlainAttention(shape, 1, 1e-5);
    }
  }
}

TEST_P(AttentionTest, KeepsThreeDecimalsInWords) {
  for (bool causal : {false, true}) {
    for (AttentionShape shape :
         {AttentionShape{1, 1, 1, 1, causal, true}, {2, 5, 3, 7, causal, true}, {1, 53, 2, 35, causal, true}}) {
      ExpectPlainAttention(shape, 1, 1e-3);
    }
  }
}

// Tokens' gradients differ by orders of magnitude, and each row of words has a scale of its own.
TEST_P(AttentionTest, KeepsAFaintTokensQueryGradientInWords) {
  const AttentionShape shape{1, 9, 1, 8, false, true};
  const Floats qkv = RandomFloats(3 * 72, 1);
  Floats seed = RandomFloats(72, 2), out(72), weights(81), gradient(qkv.size());
  for (size_t i = 0; i < 8; ++i) seed[i] *= 1e-20f;
  Attention(shape, qkv.data(), out.data(), weights.data());
  AttentionGrad(shape, seed.data(), qkv.data(), weights.data(), gradient.data());
  const PlainAttention expected(shape, qkv, seed);
  for (size_t i = 0; i < 8; ++i) EXPECT_NEAR(gradient[i], expected.gradient[i], 1e-23);
}

// Scores reach the hundreds, where float32 keeps about five decimals and a bare exponential overflows.
TEST_P(AttentionTest, BearsLargeScores) { ExpectPlainAttention({1, 19, 2, 8, false}, 8, 1e-3); }

}  // namespace
}  // namespace ragproof
