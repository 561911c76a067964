#include "kernels/decoder.h"

#include <algorithm>

#include "each_isa.h"
#include "kernels/cached_attention.h"
#include "samples.h"

namespace ragproof {
namespace {

SUITE_FOR_EACH_ISA(DecoderTest);

template <typename Write>
Floats WrittenOnAnyThreads(size_t size, Write write) {
  return OnAnyThreads([&] {
    Floats out = Unwritten(size);
    write(out.data());
    return out;
  });
}

TEST_P(DecoderTest, RmsNormMatchesItsDefinition) {
  constexpr size_t kRows = 35;
  constexpr float kEpsilon = 0.01f;
  for (size_t width : {1, 7, 32, 77}) {
    Floats x = RandomFloats(kRows * width, 1);
    std::fill_n(x.begin(), width, 0.f);
    const Floats gain = RandomFloats(width, 2);
    Doubles expected(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      const double power = std::pow(Length(&x[i / width * width], width), 2) / static_cast<double>(width);
      expected[i] = x[i] / std::sqrt(power + kEpsilon) * gain[i % width];
    }
    const auto norm = [&](float* y) { RmsNorm(x.data(), gain.data(), kRows, width, kEpsilon, y); };
    EXPECT_TRUE(Near(WrittenOnAnyThreads(x.size(), norm), expected, 1e-5)) << width;
  }
}

TEST_P(DecoderTest, SwiGluMatchesItsDefinition) {
  constexpr size_t kRows = 35;
  for (size_t width : {1, 7, 32, 77}) {
    // The larger gates would overflow a bare exponential.
    for (float deviation : {1.f, 100.f}) {
      const Floats x = RandomFloats(2 * kRows * width, 1, deviation);
      Doubles expected(kRows * width);
      for (size_t i = 0; i < expected.size(); ++i) {
        const size_t at = i + i / width * width;
        expected[i] = x[at] / (1 + std::exp(-double{x[at]})) * x[at + width];
      }
      const auto gate = [&](float* y) { SwiGlu(x.data(), kRows, width, y); };
      EXPECT_TRUE(Near(WrittenOnAnyThreads(expected.size(), gate), expected, 1e-5 * deviation * deviation)) << width;
    }
  }
}

constexpr GroupedHeads kGroupedHeads[] = {{1, 1, 2}, {6, 2, 10}, {2, 1, 32}, {2, 2, 38}};

TEST_P(DecoderTest, RotaryTurnsQueriesAndKeysButNotValues) {
  constexpr size_t kRows = 19;
  for (const GroupedHeads& shape : kGroupedHeads) {
    const size_t d = shape.head_width, half = d / 2, width = shape.query_width() + shape.entry_width();
    const Floats qkv = RandomFloats(kRows * width, 1), turns = RandomFloats(kRows * d, 2);
    Doubles queries, entries;
    for (size_t at = 0; at < qkv.size(); ++at) {
      const size_t head = at % width / d, pair = at / width * d + at % half;
      const double partner = at % d < half ? -qkv[at + half] : qkv[at - half];
      const double turned = double{qkv[at]} * turns[pair] + partner * turns[pair + half];
      (head < shape.heads ? queries : entries).push_back(head < shape.heads + shape.shared_heads ? turned : qkv[at]);
    }
    Floats kept = Unwritten(entries.size());
    const auto turn = [&](float* out) { Rotary(shape, qkv.data(), turns.data(), kRows, out, kept.data()); };
    EXPECT_TRUE(Near(WrittenOnAnyThreads(queries.size(), turn), queries, 1e-5));
    EXPECT_TRUE(Near(kept, entries, 1e-5));
  }
}

Doubles PlainGroupedAttention(const GroupedHeads& shape, const Floats& queries, const Floats& entries) {
  const size_t d = shape.head_width, stride = shape.entry_width();
  Doubles out(queries.size());
  for (size_t q = 0; q < queries.size(); q += d) {
    const size_t token = q / shape.query_width(), shared = q / d % shape.heads * shape.shared_heads / shape.heads;
    double total = 0;
    for (size_t other = 0; other <= token; ++other) {
      const float *key = &entries[other * stride + shared * d], *value = key + stride / 2;
      double score = 0;
      for (size_t i = 0; i < d; ++i) score += double{queries[q + i]} * key[i];
      const double weight = std::exp(score / std::sqrt(static_cast<double>(d)));
      total += weight;
      for (size_t i = 0; i < d; ++i) out[q + i] += weight * value[i];
    }
    for (size_t i = 0; i < d; ++i) out[q + i] /= total;
  }
  return out;
}

TEST_P(DecoderTest, CachedAttentionMatchesThePlainFormInPiecesOfAnyLength) {
  constexpr size_t kTokens = 67;
  for (const GroupedHeads& shape : kGroupedHeads) {
    const size_t width = shape.query_width(), stride = shape.entry_width();
    const Floats queries = RandomFloats(kTokens * width, 1), entries = RandomFloats(kTokens * stride, 2);
    const auto in_pieces = [&](size_t piece) {
      return WrittenOnAnyThreads(queries.size(), [&](float* out) {
        Floats cache = Unwritten(entries.size());
        for (size_t done = 0; done < kTokens; done += piece) {
          const Entries newest{&entries[done * stride], std::min(piece, kTokens - done)};
          CachedAttention(shape, &queries[done * width], {cache.data(), done}, newest, out + done * width);
          std::copy_n(newest.values, newest.count * stride, &cache[done * stride]);
        }
      });
    };
    const Floats whole = in_pieces(kTokens);
    EXPECT_TRUE(Near(whole, PlainGroupedAttention(shape, queries, entries), 1e-5));
    for (size_t piece : {1, 29}) EXPECT_TRUE(SameBits(in_pieces(piece), whole)) << piece << " tokens a piece";
  }
}

}  // namespace
}  // namespace ragproof
