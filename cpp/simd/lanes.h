// Loops and reductions over whole rows, on whichever vector type isa.cc chose.
#pragma once

namespace ragproof {
namespace {

#if defined(__GNUC__) && !defined(RAGPROOF_EMULATE) && !defined(RAGPROOF_SANITIZE)
#define RAGPROOF_UNROLL _Pragma("GCC unroll 32")
#define RAGPROOF_FLATTEN __attribute__((flatten))
#define RAGPROOF_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define RAGPROOF_UNROLL
#define RAGPROOF_FLATTEN
#define RAGPROOF_PREFETCH(address) static_cast<void>(address)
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
};

// A row's last few values. The lanes past them read as `fill`, and are not written.
struct Tail {
  size_t offset, count;
  F operator()(const float* row, float fill = 0) const {
    float lanes[kLanes];
    for (size_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? row[offset + i] : fill;
    return Load(lanes);
  }
  I operator()(const uint8_t* row) const {
    uint8_t lanes[kLanes] = {};
    std::memcpy(lanes, row + offset, count);
    return LoadLevels(lanes);
  }
  void Put(F value, float* row) const {
    float lanes[kLanes];
    Store(value, lanes);
    std::memcpy(row + offset, lanes, count * sizeof(float));
  }
  void Put(I value, uint8_t* row) const {
    uint8_t lanes[kLanes];
    StoreLevels(value, lanes);
    std::memcpy(row + offset, lanes, count);
  }
  // Zeroes the lanes past the row.
  F Valid(F value) const {
    float lanes[kLanes];
    Store(value, lanes);
    return Tail{0, count}(lanes);
  }
};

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
