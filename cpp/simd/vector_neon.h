// The vector operations of vector_portable.h, on Arm's NEON with its dot product. Included by isa.cc alone.
#pragma once

#include <arm_neon.h>

#include <cstdint>
#include <cstring>

namespace ragproof {
namespace {

using F = float32x4_t;
using I = int32x4_t;
constexpr size_t kLanes = 4, kTileRows = 8;
constexpr bool kNarrowSums = false;

inline F Load(const float* p) { return vld1q_f32(p); }
inline void Store(F a, float* p) { vst1q_f32(p, a); }
inline F Splat(float x) { return vdupq_n_f32(x); }
inline F Add(F a, F b) { return vaddq_f32(a, b); }
inline F Sub(F a, F b) { return vsubq_f32(a, b); }
inline F Mul(F a, F b) { return vmulq_f32(a, b); }
inline F Div(F a, F b) { return vdivq_f32(a, b); }
inline F Fma(F a, F b, F c) { return vfmaq_f32(c, a, b); }
inline F Max(F a, F b) { return vmaxq_f32(a, b); }
inline F Min(F a, F b) { return vminq_f32(a, b); }
inline F Abs(F a) { return vabsq_f32(a); }
inline F CopySign(F size, F sign) { return vbslq_f32(vdupq_n_u32(0x80000000u), sign, size); }
inline F IfLess(F a, F b, F yes, F no) { return vbslq_f32(vcltq_f32(a, b), yes, no); }
inline F ToFloat(I a) { return vcvtq_f32_s32(a); }
inline I Round(F a) { return vcvtnq_s32_f32(a); }

inline F HadamardLanes(F a) {
  constexpr float kOdd[] = {1, -1, 1, -1}, kUpper[] = {1, 1, -1, -1};
  a = Fma(a, Load(kOdd), vrev64q_f32(a));
  return Fma(a, Load(kUpper), vextq_f32(a, a, 2));
}

inline I SplatInt(int32_t x) { return vdupq_n_s32(x); }
inline I Add(I a, I b) { return vaddq_s32(a, b); }
inline I Mul(I a, I b) { return vmulq_s32(a, b); }
inline I Max(I a, I b) { return vmaxq_s32(a, b); }
inline I Min(I a, I b) { return vminq_s32(a, b); }
inline I DropFraction(I a) { return vshrq_n_s32(a, kWeightBits); }
inline F PowerOfTwo(I n) { return vreinterpretq_f32_s32(vshlq_n_s32(Add(n, SplatInt(127)), 23)); }
inline I LoadInts(const void* p) { return vreinterpretq_s32_u8(vld1q_u8(static_cast<const uint8_t*>(p))); }
inline void StoreInts(I a, void* p) { vst1q_u8(static_cast<uint8_t*>(p), vreinterpretq_u8_s32(a)); }

inline I Downhill(F g, I step) {
  return vbslq_s32(vcgtzq_f32(g), vnegq_s32(step), vbslq_s32(vcltzq_f32(g), step, SplatInt(0)));
}

inline I LoadLevels(const uint8_t* p) {
  uint32_t levels;
  std::memcpy(&levels, p, sizeof levels);
  return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(levels)))));
}

inline void StoreLevels(I a, uint8_t* p) {
  const uint16x4_t words = vqmovun_s32(a);
  const uint32_t levels = vget_lane_u32(vreinterpret_u32_u8(vqmovn_u16(vcombine_u16(words, words))), 0);
  std::memcpy(p, &levels, sizeof levels);
}

// The instruction takes signed bytes on both sides. So the 128 comes off each code here, and no sum needs correcting.
inline I StartSum(const void*) { return SplatInt(0); }
inline I DotBytes(I sum, I a, I b) {
  return vdotq_s32(sum, veorq_s8(vreinterpretq_s8_s32(a), vdupq_n_s8(-128)), vreinterpretq_s8_s32(b));
}
inline I Widen(I sum) { return sum; }

template <typename Vector>
inline void Pin(Vector& sum) {
  __asm__ volatile("" : "+w"(sum));
}

inline int32_t DotCodes(const int8_t* a, const int8_t* b, size_t n) {
  I even = SplatInt(0), odd = even;
  for (size_t i = 0; i < n; i += 32) {
    even = vdotq_s32(even, vld1q_s8(a + i), vld1q_s8(b + i));
    odd = vdotq_s32(odd, vld1q_s8(a + i + 16), vld1q_s8(b + i + 16));
  }
  return vaddvq_s32(Add(even, odd));
}

constexpr size_t kFloatBlock = 4, kLevelBlock = 16;

inline void TransposeBlock(const float* in, size_t in_stride, float* out, size_t out_stride) {
  const float32x4x2_t a = vzipq_f32(Load(in), Load(in + 2 * in_stride));
  const float32x4x2_t b = vzipq_f32(Load(in + in_stride), Load(in + 3 * in_stride));
  for (size_t half = 0; half < 2; ++half) {
    Store(vzip1q_f32(a.val[half], b.val[half]), out + 2 * half * out_stride);
    Store(vzip2q_f32(a.val[half], b.val[half]), out + (2 * half + 1) * out_stride);
  }
}

// Four perfect shuffles of the rows transpose 16 by 16.
inline void TransposeBlock(const uint8_t* in, size_t in_stride, uint8_t* out, size_t out_stride) {
  uint8x16_t r[16], next[16];
  for (size_t i = 0; i < 16; ++i) r[i] = vld1q_u8(in + i * in_stride);
  for (int round = 0; round < 4; ++round) {
    for (size_t i = 0; i < 8; ++i) {
      next[2 * i] = vzip1q_u8(r[i], r[i + 8]);
      next[2 * i + 1] = vzip2q_u8(r[i], r[i + 8]);
    }
    for (size_t i = 0; i < 16; ++i) r[i] = next[i];
  }
  for (size_t i = 0; i < 16; ++i) vst1q_u8(out + i * out_stride, r[i]);
}

}  // namespace
}  // namespace ragproof
