// Rotating and rounding one row for an int8 product. isa.h describes each loop.
#pragma once

namespace ragproof {
namespace {

template <size_t kCount>
inline void Butterflies(F (&v)[kCount]) {
  RAGPROOF_UNROLL for (size_t bit = 1; bit < kCount; bit *= 2) {
    RAGPROOF_UNROLL for (size_t i = 0; i < kCount; ++i) {
      if (i & bit) continue;
      const F difference = Sub(v[i], v[i + bit]);
      v[i] = Add(v[i], v[i + bit]);
      v[i + bit] = difference;
    }
  }
}

template <size_t kChunks>
inline void RotateAcrossChunks(size_t n, float* x) {
  for (float* block = x; block < x + n; block += kChunks * kChunk) {
    for (size_t offset = 0; offset < kChunk; offset += kLanes) {
      F v[kChunks];
      RAGPROOF_UNROLL for (size_t i = 0; i < kChunks; ++i) v[i] = Load(block + i * kChunk + offset);
      Butterflies(v);
      RAGPROOF_UNROLL for (size_t i = 0; i < kChunks; ++i) Store(v[i], block + i * kChunk + offset);
    }
  }
}

void Rotate(const float* factors, size_t n, size_t block, float* x) {
  for (size_t start = 0; start < n; start += kChunk) {
    F v[kChunk / kLanes];
    RAGPROOF_UNROLL for (size_t i = 0; i < kChunk / kLanes; ++i) {
      const Whole at{start + i * kLanes};
      v[i] = HadamardLanes(Mul(at(x), at(factors)));
    }
    Butterflies(v);
    RAGPROOF_UNROLL for (size_t i = 0; i < kChunk / kLanes; ++i) Store(v[i], x + start + i * kLanes);
  }
  if (block == 2 * kChunk) RotateAcrossChunks<2>(n, x);
  if (block == 4 * kChunk) RotateAcrossChunks<4>(n, x);
}

RowRange MeasureRow(const float* x, size_t n) {
  F largest = Splat(0), all = Splat(0);
  float lane_power = 0;
  for (size_t start = 0; start < n; start += kChunk) {
    F squares = Splat(0), most = Splat(0);
    RAGPROOF_UNROLL for (size_t i = 0; i < kChunk; i += kLanes) {
      RAGPROOF_PREFETCH_NEAR(x + start + i + kAhead);
      const F value = Load(x + start + i);
      most = Max(most, Abs(value));
      squares = Fma(value, value, squares);
    }
    largest = Max(largest, most);
    all = Add(all, squares);
    if (!kNarrowSums) continue;
    // Of each group of four, the first two meet in one 16-bit sum and the last two in another.
    float lanes[kLanes], group[4] = {};
    Store(squares, lanes);
    for (size_t i = 0; i < kLanes; ++i) group[i % 4] += lanes[i];
    const float first = group[0] + group[1], second = group[2] + group[3], power = first > second ? first : second;
    lane_power = power > lane_power ? power : lane_power;
  }
  // A maximum drops a NaN, and a sum keeps it. It must reach the scale, or rounding would hide it.
  const float total = SumLanes(all);
  return {total != total ? total : MaxLanes(largest), lane_power};
}

void Quantize(const float* x, size_t n, float inverse_scale, size_t chunk_stride, uint8_t* out) {
  for (size_t start = 0; start < n; start += kChunk, out += chunk_stride) {
    RAGPROOF_UNROLL for (size_t i = 0; i < kChunk; i += kLanes) {
      StoreLevels(Round(Fma(Load(x + start + i), Splat(inverse_scale), Splat(128))), out + i);
    }
  }
}

float RoundingPower(const float* x, size_t n, float inverse_scale) {
  return SumOver(n, [=](auto at) {
    const F exact = Fma(at(x), Splat(inverse_scale), Splat(128));
    const F lost = Sub(exact, ToFloat(Round(exact)));
    return Mul(lost, lost);
  });
}

}  // namespace
}  // namespace ragproof
