// Loops and reductions over whole rows, on whichever vector type isa.cc chose.
#pragma once

namespace ragproof {
namespace {

// Where a vector is itself a loop, forcing these makes huge code that is slow to compile.
#if defined(__GNUC__) && !defined(RAGPROOF_EMULATE) && !defined(RAGPROOF_SANITIZE) && !defined(RAGPROOF_PORTABLE)
#define RAGPROOF_UNROLL _Pragma("GCC unroll 32")
#define RAGPROOF_FLATTEN __attribute__((flatten))
#define RAGPROOF_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define RAGPROOF_PREFETCH_NEAR(address) __builtin_prefetch(address, 0, 3)
#else
#define RAGPROOF_UNROLL
#define RAGPROOF_FLATTEN
#define RAGPROOF_PREFETCH(address) static_cast<void>(address)
#define RAGPROOF_PREFETCH_NEAR(address) static_cast<void>(address)
#endif

inline size_t Least(size_t a, size_t b) { return a < b ? a : b; }

// A whole vector at `offset` in a row.
struct Whole {
  size_t offset;
  F operator()(const float* row, float = 0) const { return Load(row + offset); }
  I operator()(const uint8_t* row) const { return LoadLevels(row + offset); }
  void Put(F value, float* row) const { Store(value, row + offset); }
  void Put(I value, uint8_t* row) const { StoreLevels(value, row + offset); }
  F Valid(F value) const { return value; }
  void Prefetch(const float* row) const { RAGPROOF_PREFETCH_NEAR(row + offset); }
};

#if !defined(RAGPROOF_MASKS)
inline F LoadFirst(const float* p, size_t count, float fill) {
  float lanes[kLanes];
  for (size_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? p[i] : fill;
  return Load(lanes);
}

inline void StoreFirst(F a, size_t count, float* p) {
  float lanes[kLanes];
  Store(a, lanes);
  std::memcpy(p, lanes, count * sizeof(float));
}

inline F KeepFirst(F a, size_t count) {
  constexpr float kPlaces[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return IfLess(Load(kPlaces), Splat(static_cast<float>(count)), a, Splat(0));
}
#endif

// A row's last few values. The lanes past them read as `fill`, and are not written.
struct Tail {
  size_t offset, count;
  F operator()(const float* row, float fill = 0) const { return LoadFirst(row + offset, count, fill); }
  I operator()(const uint8_t* row) const {
    uint8_t lanes[kLanes] = {};
    std::memcpy(lanes, row + offset, count);
    return LoadLevels(lanes);
  }
  void Put(F value, float* row) const { StoreFirst(value, count, row + offset); }
  void Put(I value, uint8_t* row) const {
    uint8_t lanes[kLanes];
    StoreLevels(value, lanes);
    std::memcpy(row + offset, lanes, count);
  }
  // Zeroes the lanes past the row.
  F Valid(F value) const { return KeepFirst(value, count); }
  void Prefetch(const float* row) const { RAGPROOF_PREFETCH_NEAR(row + offset); }
};

// How many floats ahead a pass over memory that is not cached asks for it. The hardware stops at the end of each page.
constexpr size_t kAhead = 1024;

template <typename Body>
inline void ForEachVector(size_t n, Body body) {
  size_t offset = 0;
  for (; offset + kLanes <= n; offset += kLanes) body(Whole{offset});
  if (offset < n) body(Tail{offset, n - offset});
}

inline float SumLanes(F a) {
  float lanes[kLanes];
  Store(a, lanes);
  RAGPROOF_UNROLL for (size_t half = kLanes / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

inline float MaxLanes(F a) {
  float lanes[kLanes];
  Store(a, lanes);
  float most = lanes[0];
  for (float lane : lanes) most = lane > most ? lane : most;
  return most;
}

// The sum of term(at) over a row, in four chains so that the additions overlap.
template <typename Term>
inline float SumOver(size_t n, Term term) {
  F sums[4] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  size_t offset = 0;
  for (; offset + 4 * kLanes <= n; offset += 4 * kLanes) {
    RAGPROOF_UNROLL for (size_t i = 0; i < 4; ++i) sums[i] = Add(sums[i], term(Whole{offset + i * kLanes}));
  }
  for (; offset + kLanes <= n; offset += kLanes) sums[0] = Add(sums[0], term(Whole{offset}));
  if (offset < n) {
    const Tail tail{offset, n - offset};
    sums[1] = Add(sums[1], tail.Valid(term(tail)));
  }
  return SumLanes(Add(Add(sums[0], sums[1]), Add(sums[2], sums[3])));
}

}  // namespace
}  // namespace ragproof
