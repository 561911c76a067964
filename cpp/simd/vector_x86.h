// The vector operations of vector_portable.h, on AVX2 or, with RAGPROOF_WIDE, on AVX-512. Included by isa.cc alone.
#pragma once

#if defined(RAGPROOF_EMULATE)
#define SIMDE_ENABLE_NATIVE_ALIASES
// Inlined into the unrolled tiles, its intrinsics take minutes to compile.
#define SIMDE_NO_INLINE
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif

#include <cstdint>

// Products of 16-bit words have twice the peak of float32 here.
#define RAGPROOF_WORDS

namespace ragproof {
namespace {

#if defined(RAGPROOF_WIDE)
#define RAGPROOF_OP(name) _mm512_##name
using F = __m512;
using I = __m512i;
constexpr size_t kLanes = 16, kTileRows = 12;
#else
#define RAGPROOF_OP(name) _mm256_##name
using F = __m256;
using I = __m256i;
constexpr size_t kLanes = 8, kTileRows = 6;
#endif

inline F Load(const float* p) { return RAGPROOF_OP(loadu_ps)(p); }
inline void Store(F a, float* p) { RAGPROOF_OP(storeu_ps)(p, a); }
inline F Splat(float x) { return RAGPROOF_OP(set1_ps)(x); }
inline F Add(F a, F b) { return RAGPROOF_OP(add_ps)(a, b); }
inline F Sub(F a, F b) { return RAGPROOF_OP(sub_ps)(a, b); }
inline F Mul(F a, F b) { return RAGPROOF_OP(mul_ps)(a, b); }
inline F Div(F a, F b) { return RAGPROOF_OP(div_ps)(a, b); }
inline F Fma(F a, F b, F c) { return RAGPROOF_OP(fmadd_ps)(a, b, c); }
inline F Max(F a, F b) { return RAGPROOF_OP(max_ps)(a, b); }
inline F Min(F a, F b) { return RAGPROOF_OP(min_ps)(a, b); }
inline F Abs(F a) { return RAGPROOF_OP(andnot_ps)(Splat(-0.f), a); }
inline F CopySign(F size, F sign) { return RAGPROOF_OP(or_ps)(Abs(size), RAGPROOF_OP(and_ps)(Splat(-0.f), sign)); }
inline I SplatInt(int32_t x) { return RAGPROOF_OP(set1_epi32)(x); }
inline I Add(I a, I b) { return RAGPROOF_OP(add_epi32)(a, b); }
inline I Mul(I a, I b) { return RAGPROOF_OP(mullo_epi32)(a, b); }
inline I Max(I a, I b) { return RAGPROOF_OP(max_epi32)(a, b); }
inline I Min(I a, I b) { return RAGPROOF_OP(min_epi32)(a, b); }

#if defined(RAGPROOF_WIDE)
#if defined(RAGPROOF_EMULATE)
#include "simd/emulation_gaps.h"
#endif
inline F IfLess(F a, F b, F yes, F no) { return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes); }
inline F ToFloat(I a) { return _mm512_cvtepi32_ps(a); }
inline I Round(F a) { return _mm512_cvtps_epi32(a); }
inline I DropFraction(I a) { return _mm512_srai_epi32(a, kWeightBits); }
inline F PowerOfTwo(I n) { return _mm512_castsi512_ps(_mm512_slli_epi32(Add(n, SplatInt(127)), 23)); }
inline I LoadInts(const void* p) { return _mm512_loadu_si512(p); }
inline void StoreInts(I a, void* p) { _mm512_storeu_si512(p, a); }

inline I LoadLevels(const uint8_t* p) {
  return _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p)));
}

inline void StoreLevels(I a, uint8_t* p) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm512_cvtusepi32_epi8(Max(a, SplatInt(0))));
}

inline void StoreWords(I a, void* p) { _mm256_storeu_si256(static_cast<__m256i*>(p), _mm512_cvtepi32_epi16(a)); }
inline I JoinWords(I low, I high) { return _mm512_mask_blend_epi16(0xaaaaaaaa, low, _mm512_slli_epi32(high, 16)); }

#if !defined(RAGPROOF_EMULATE)
#define RAGPROOF_MASKS
inline __mmask16 First(size_t count) { return static_cast<__mmask16>((1u << count) - 1); }
inline F LoadFirst(const float* p, size_t count, float fill) {
  return _mm512_mask_loadu_ps(Splat(fill), First(count), p);
}
inline void StoreFirst(F a, size_t count, float* p) { _mm512_mask_storeu_ps(p, First(count), a); }
inline F KeepFirst(F a, size_t count) { return _mm512_maskz_mov_ps(First(count), a); }
#endif

inline I Downhill(F g, I step) {
  const I up = _mm512_maskz_mov_epi32(_mm512_cmp_ps_mask(g, Splat(0), _CMP_LT_OQ), step);
  return _mm512_sub_epi32(up, _mm512_maskz_mov_epi32(_mm512_cmp_ps_mask(Splat(0), g, _CMP_LT_OQ), step));
}

inline F HadamardLanes(F a) {
  const I lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  for (int bit = 1; bit < 16; bit *= 2) {
    const F signs =
        ToFloat(Add(SplatInt(1), Mul(SplatInt(-2), Min(_mm512_and_si512(lanes, SplatInt(bit)), SplatInt(1)))));
    a = Fma(a, signs, _mm512_permutexvar_ps(_mm512_xor_si512(lanes, SplatInt(bit)), a));
  }
  return a;
}
#else
inline F IfLess(F a, F b, F yes, F no) { return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ)); }
inline F ToFloat(I a) { return _mm256_cvtepi32_ps(a); }
inline I Round(F a) { return _mm256_cvtps_epi32(a); }
inline I DropFraction(I a) { return _mm256_srai_epi32(a, kWeightBits); }
inline F PowerOfTwo(I n) { return _mm256_castsi256_ps(_mm256_slli_epi32(Add(n, SplatInt(127)), 23)); }
inline I LoadInts(const void* p) { return _mm256_loadu_si256(static_cast<const I*>(p)); }
inline void StoreInts(I a, void* p) { _mm256_storeu_si256(static_cast<I*>(p), a); }

inline I LoadLevels(const uint8_t* p) {
  return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(p)));
}

inline void StoreLevels(I a, uint8_t* p) {
  const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(p), _mm_packus_epi16(words, words));
}

inline void StoreWords(I a, void* p) {
  _mm_storeu_si128(static_cast<__m128i*>(p),
                   _mm_packs_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)));
}

inline I JoinWords(I low, I high) { return _mm256_blend_epi16(low, _mm256_slli_epi32(high, 16), 0xaa); }

inline I Downhill(F g, I step) {
  const I up = _mm256_castps_si256(_mm256_cmp_ps(g, Splat(0), _CMP_LT_OQ));
  const I down = _mm256_castps_si256(_mm256_cmp_ps(Splat(0), g, _CMP_LT_OQ));
  return _mm256_sub_epi32(_mm256_and_si256(up, step), _mm256_and_si256(down, step));
}

inline F HadamardLanes(F a) {
  a = Fma(a, _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1), _mm256_permute_ps(a, 0xb1));
  a = Fma(a, _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1), _mm256_permute_ps(a, 0x4e));
  return Fma(a, _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1), _mm256_permute2f128_ps(a, a, 1));
}
#endif

inline I StartSum(const void* correction) { return LoadInts(correction); }

#if defined(RAGPROOF_VNNI)
constexpr bool kNarrowSums = false;
#if defined(RAGPROOF_WIDE) && defined(__GNUC__) && !defined(RAGPROOF_EMULATE)
// The intrinsic casts its sum to another vector type and back. GCC then keeps two copies of each, and spills.
inline I DotBytes(I sum, I a, I b) {
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
#elif defined(RAGPROOF_WIDE) || defined(RAGPROOF_EMULATE)
inline I DotBytes(I sum, I a, I b) { return RAGPROOF_OP(dpbusd_epi32)(sum, a, b); }
#else
inline I DotBytes(I sum, I a, I b) { return _mm256_dpbusd_avx_epi32(sum, a, b); }
#endif
inline I Widen(I sum) { return sum; }
#else
// The sums stay in pairs of 16 bits, and may wrap on the way. That takes one multiply where widening takes two.
constexpr bool kNarrowSums = true;
inline I DotBytes(I sum, I a, I b) { return RAGPROOF_OP(add_epi16)(sum, RAGPROOF_OP(maddubs_epi16)(a, b)); }
inline I Widen(I sum) { return RAGPROOF_OP(madd_epi16)(sum, SplatInt(0x00010001)); }
#endif

// Adds to each lane the two products of its signed words in `a` and in `b`.
#if !defined(RAGPROOF_VNNI) || defined(RAGPROOF_EMULATE)
inline I DotWords(I sum, I a, I b) { return Add(sum, RAGPROOF_OP(madd_epi16)(a, b)); }
#elif defined(RAGPROOF_WIDE) && defined(__GNUC__)
inline I DotWords(I sum, I a, I b) {
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
#elif defined(RAGPROOF_WIDE)
inline I DotWords(I sum, I a, I b) { return _mm512_dpwssd_epi32(sum, a, b); }
#else
inline I DotWords(I sum, I a, I b) { return _mm256_dpwssd_avx_epi32(sum, a, b); }
#endif

#if !defined(RAGPROOF_VNNI) && !defined(RAGPROOF_WIDE) && defined(__GNUC__) && !defined(RAGPROOF_EMULATE)
// A tile fills all 16 registers, so with intrinsics GCC spills a sum. Both products come before both additions, since
// Zen 3 then sends fewer additions to the units that multiply.
#define RAGPROOF_ROW_DOT(multiply, add)                                                        \
  I product;                                                                                   \
  __asm__(multiply " %4, %3, %2;" multiply " %5, %3, %3;" add " %2, %0, %0;" add " %3, %1, %1" \
          : "+x"(sums[0]), "+x"(sums[1]), "=&x"(product), "+&x"(a)                             \
          : "x"(left), "x"(right))
template <auto kDot>
inline void DotRow(I (&sums)[2], I a, I left, I right);
template <>
inline void DotRow<DotBytes>(I (&sums)[2], I a, I left, I right) {
  RAGPROOF_ROW_DOT("vpmaddubsw", "vpaddw");
}
template <>
inline void DotRow<DotWords>(I (&sums)[2], I a, I left, I right) {
  RAGPROOF_ROW_DOT("vpmaddwd", "vpaddd");
}
#undef RAGPROOF_ROW_DOT
#endif

#undef RAGPROOF_OP

// Keeps a running sum in its register. Otherwise the compiler regroups the additions, and spills.
template <typename Vector>
inline void Pin([[maybe_unused]] Vector& sum) {
#if defined(__GNUC__) && !defined(RAGPROOF_EMULATE)
  __asm__ volatile("" : "+v"(sum));
#endif
}

#if defined(RAGPROOF_VNNI) && defined(RAGPROOF_MASKS)
// The instruction wants one side unsigned. So 128 is added to that side, and its products are taken off again.
inline int32_t DotCodes(const int8_t* a, const int8_t* b, size_t n) {
  const I offset = _mm512_set1_epi8(-128);
  I sum = SplatInt(0), excess = sum;
  for (size_t i = 0; i < n; i += 64) {
    const I codes = LoadInts(b + i);
    sum = DotBytes(sum, _mm512_xor_si512(LoadInts(a + i), offset), codes);
    excess = DotBytes(excess, offset, codes);
  }
  return _mm512_reduce_add_epi32(_mm512_sub_epi32(sum, excess));
}
#else
inline int32_t DotCodes(const int8_t* a, const int8_t* b, size_t n) {
  __m256i sum = _mm256_setzero_si256();
  for (size_t i = 0; i < n; i += 32) {
    const __m256i x = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(a + i));
    const __m256i y = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(b + i));
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(x), _mm256_sign_epi8(y, x));
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }
  __m128i half = _mm_add_epi32(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1));
  half = _mm_add_epi32(half, _mm_shuffle_epi32(half, 0x4e));
  return _mm_cvtsi128_si32(_mm_add_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
}
#endif

constexpr size_t kFloatBlock = 8, kLevelBlock = 16;

inline void TransposeBlock(const float* in, size_t in_stride, float* out, size_t out_stride) {
  for (size_t left = 0; left < 8; left += 4) {
    __m256 r[4];
    for (size_t i = 0; i < 4; ++i) {
      const __m256 upper = _mm256_castps128_ps256(_mm_loadu_ps(in + i * in_stride + left));
      r[i] = _mm256_insertf128_ps(upper, _mm_loadu_ps(in + (i + 4) * in_stride + left), 1);
    }
    const __m256 a = _mm256_unpacklo_ps(r[0], r[2]), b = _mm256_unpackhi_ps(r[0], r[2]);
    const __m256 c = _mm256_unpacklo_ps(r[1], r[3]), d = _mm256_unpackhi_ps(r[1], r[3]);
    _mm256_storeu_ps(out + left * out_stride, _mm256_unpacklo_ps(a, c));
    _mm256_storeu_ps(out + (left + 1) * out_stride, _mm256_unpackhi_ps(a, c));
    _mm256_storeu_ps(out + (left + 2) * out_stride, _mm256_unpacklo_ps(b, d));
    _mm256_storeu_ps(out + (left + 3) * out_stride, _mm256_unpackhi_ps(b, d));
  }
}

// Four perfect shuffles of the rows transpose 16 by 16.
inline void TransposeBlock(const uint8_t* in, size_t in_stride, uint8_t* out, size_t out_stride) {
  __m128i r[16], next[16];
  for (size_t i = 0; i < 16; ++i) r[i] = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + i * in_stride));
  for (int round = 0; round < 4; ++round) {
    for (size_t i = 0; i < 8; ++i) {
      next[2 * i] = _mm_unpacklo_epi8(r[i], r[i + 8]);
      next[2 * i + 1] = _mm_unpackhi_epi8(r[i], r[i + 8]);
    }
    for (size_t i = 0; i < 16; ++i) r[i] = next[i];
  }
  for (size_t i = 0; i < 16; ++i) _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i * out_stride), r[i]);
}

}  // namespace
}  // namespace ragproof
