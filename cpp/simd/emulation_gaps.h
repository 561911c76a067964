// The AVX-512 conversions that SIMDe 0.7 lacks, lane by lane, for the emulated test build. Included by vector_x86.h.
#pragma once

template <typename To, typename OutLane, typename InLane, typename From, typename Convert>
inline To EachLane(From from, Convert convert) {
  InLane in[16];
  OutLane out[16];
  To to;
  std::memcpy(in, &from, sizeof in);
  for (size_t i = 0; i < 16; ++i) out[i] = static_cast<OutLane>(convert(in[i]));
  std::memcpy(&to, out, sizeof out);
  return to;
}

#undef _mm512_cvtepi32_ps
#undef _mm512_cvtps_epi32
#undef _mm512_srai_epi32
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtusepi32_epi8
#undef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_ps(a) EachLane<F, float, int32_t>(a, [](int32_t x) { return x; })
#define _mm512_cvtps_epi32(a) EachLane<I, int32_t, float>(a, [](float x) { return lrintf(x); })
#define _mm512_srai_epi32(a, n) EachLane<I, int32_t, int32_t>(a, [](int32_t x) { return x >> n; })
#define _mm512_cvtepu8_epi32(a) EachLane<I, int32_t, uint8_t>(a, [](uint8_t x) { return x; })
#define _mm512_cvtusepi32_epi8(a) EachLane<__m128i, uint8_t, uint32_t>(a, [](uint32_t x) { return x > 255 ? 255 : x; })
#define _mm512_cvtepi32_epi16(a) EachLane<__m256i, uint16_t, uint32_t>(a, [](uint32_t x) { return x; })

// SIMDe 0.7 has this one, but declares its alias with four arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
