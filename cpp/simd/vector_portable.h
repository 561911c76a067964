// Vectors as small arrays, for the compiler to map onto whatever the target has. Included by isa.cc alone.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace ragproof {
namespace {

constexpr size_t kLanes = 4, kTileRows = 4;
constexpr bool kNarrowSums = false;

struct F {
  float v[kLanes];
};
struct I {
  int32_t v[kLanes];
};

#define RAGPROOF_EACH(Type, lane_value)                      \
  Type out;                                                  \
  for (size_t i = 0; i < kLanes; ++i) out.v[i] = lane_value; \
  return out

inline F Load(const float* p) { RAGPROOF_EACH(F, p[i]); }
inline void Store(F a, float* p) { std::memcpy(p, a.v, sizeof a); }
inline F Splat(float x) { RAGPROOF_EACH(F, x); }
inline F Add(F a, F b) { RAGPROOF_EACH(F, a.v[i] + b.v[i]); }
inline F Sub(F a, F b) { RAGPROOF_EACH(F, a.v[i] - b.v[i]); }
inline F Mul(F a, F b) { RAGPROOF_EACH(F, a.v[i] * b.v[i]); }
inline F Div(F a, F b) { RAGPROOF_EACH(F, a.v[i] / b.v[i]); }
#if defined(__aarch64__)
inline F Fma(F a, F b, F c) { RAGPROOF_EACH(F, std::fma(a.v[i], b.v[i], c.v[i])); }
#else
inline F Fma(F a, F b, F c) { return Add(Mul(a, b), c); }
#endif
// As on x86, a NaN on either side gives b.
inline F Max(F a, F b) { RAGPROOF_EACH(F, a.v[i] > b.v[i] ? a.v[i] : b.v[i]); }
inline F Min(F a, F b) { RAGPROOF_EACH(F, a.v[i] < b.v[i] ? a.v[i] : b.v[i]); }
inline F Abs(F a) { RAGPROOF_EACH(F, std::fabs(a.v[i])); }
inline F CopySign(F size, F sign) { RAGPROOF_EACH(F, std::copysign(size.v[i], sign.v[i])); }
// `yes` where a < b, and `no` elsewhere, NaN included.
inline F IfLess(F a, F b, F yes, F no) { RAGPROOF_EACH(F, a.v[i] < b.v[i] ? yes.v[i] : no.v[i]); }
inline F ToFloat(I a) { RAGPROOF_EACH(F, static_cast<float>(a.v[i])); }

// To the nearest, for magnitudes under 2^22: adding 1.5 * 2^23 leaves the integer in the low bits.
inline I Round(F a) {
  const F shifted = Add(a, Splat(12582912.f));
  uint32_t bits[kLanes];
  std::memcpy(bits, shifted.v, sizeof bits);
  RAGPROOF_EACH(I, static_cast<int32_t>(bits[i] - 0x4b400000u));
}

inline F PowerOfTwo(I n) {
  uint32_t bits[kLanes];
  for (size_t i = 0; i < kLanes; ++i) bits[i] = (static_cast<uint32_t>(n.v[i]) + 127u) << 23;
  F out;
  std::memcpy(out.v, bits, sizeof bits);
  return out;
}

inline F HadamardLanes(F a) {
  const float s0 = a.v[0] + a.v[1], d0 = a.v[0] - a.v[1], s1 = a.v[2] + a.v[3], d1 = a.v[2] - a.v[3];
  return {{s0 + s1, d0 + d1, s0 - s1, d0 - d1}};
}

inline I SplatInt(int32_t x) { RAGPROOF_EACH(I, x); }
// These wrap, as the other instruction sets' do. Only a damaged packed matrix makes a sum that large.
inline I Add(I a, I b) { RAGPROOF_EACH(I, static_cast<int32_t>(static_cast<uint32_t>(a.v[i]) + b.v[i])); }
inline I Mul(I a, I b) { RAGPROOF_EACH(I, static_cast<int32_t>(static_cast<uint32_t>(a.v[i]) * b.v[i])); }
inline I Max(I a, I b) { RAGPROOF_EACH(I, a.v[i] > b.v[i] ? a.v[i] : b.v[i]); }
inline I Min(I a, I b) { RAGPROOF_EACH(I, a.v[i] < b.v[i] ? a.v[i] : b.v[i]); }
inline I DropFraction(I a) { RAGPROOF_EACH(I, a.v[i] >> kWeightBits); }
// -step where g > 0, +step where g < 0, and 0 elsewhere, NaN included.
inline I Downhill(F g, I step) { RAGPROOF_EACH(I, g.v[i] > 0 ? -step.v[i] : g.v[i] < 0 ? step.v[i] : 0); }
inline I LoadLevels(const uint8_t* p) { RAGPROOF_EACH(I, p[i]); }

inline void StoreLevels(I a, uint8_t* p) {
  a = Min(Max(a, SplatInt(0)), SplatInt(255));
  for (size_t i = 0; i < kLanes; ++i) p[i] = static_cast<uint8_t>(a.v[i]);
}

inline I LoadInts(const void* p) {
  I out;
  std::memcpy(out.v, p, sizeof out);
  return out;
}

inline void StoreInts(I a, void* p) { std::memcpy(p, a.v, sizeof a); }

// A sum starts from what cancels the 128 in the codes.
inline I StartSum(const void* correction) { return LoadInts(correction); }

// Adds to each lane the four products of its unsigned bytes in `a` and its signed bytes in `b`.
inline I DotBytes(I sum, I a, I b) {
  uint8_t x[sizeof a];
  int8_t y[sizeof b];
  StoreInts(a, x);
  StoreInts(b, y);
  RAGPROOF_EACH(
      I, static_cast<int32_t>(static_cast<uint32_t>(sum.v[i]) + x[4 * i] * y[4 * i] + x[4 * i + 1] * y[4 * i + 1] +
                              x[4 * i + 2] * y[4 * i + 2] + x[4 * i + 3] * y[4 * i + 3]));
}

inline I Widen(I sum) { return sum; }

template <typename Vector>
inline void Pin(Vector&) {}

#undef RAGPROOF_EACH

inline int32_t DotCodes(const int8_t* a, const int8_t* b, size_t n) {
  int32_t sum = 0;
  for (size_t i = 0; i < n; ++i) sum += a[i] * b[i];
  return sum;
}

constexpr size_t kFloatBlock = 4, kLevelBlock = 8;

template <typename T>
inline void TransposeBlock(const T* in, size_t in_stride, T* out, size_t out_stride) {
  constexpr size_t kSide = sizeof(T) == 1 ? kLevelBlock : kFloatBlock;
  for (size_t row = 0; row < kSide; ++row) {
    for (size_t column = 0; column < kSide; ++column) out[column * out_stride + row] = in[row * in_stride + column];
  }
}

}  // namespace
}  // namespace ragproof
