// Matrix products: a tile of kTileRows by two vectors stays in registers. isa.h describes the layouts.
#pragma once

namespace ragproof {
namespace {

constexpr size_t kPanelColumns = 2 * kLanes;

float Dot(const float* a, const float* b, size_t n) {
  return SumOver(n, [=](auto at) { return Mul(at(a), at(b)); });
}

// Walks through the next panel's weights evenly during this panel's work, so that memory is never waited for.
struct Prefetcher {
  const char* next;
  size_t step;
  Prefetcher(const void* start, size_t bytes, size_t calls)
      : next(static_cast<const char*>(start)), step(Least(64, (bytes + calls) / (calls + 1))) {}
  void operator()() {
    RAGPROOF_PREFETCH(next);
    next += step;
  }
};

// A tile's rows of the output lie far apart, where the hardware does not look ahead.
template <size_t kRows>
inline void PrefetchTile(const PanelOutput& out, size_t top) {
  RAGPROOF_UNROLL for (size_t row = 0; row < kRows; ++row) {
    for (size_t column = 0; column < kPanelColumns; column += 16) {
      RAGPROOF_PREFETCH(out.c + (top + row) * out.stride + column);
      if (out.residual) RAGPROOF_PREFETCH(out.residual + (top + row) * out.stride + column);
    }
  }
}

template <size_t kRows>
inline void PutTile(const F (&sums)[kRows][2], const PanelOutput& out, size_t top) {
  const float *bias = out.bias, *scale = out.scale;
  const float* residual = out.residual ? out.residual + top * out.stride : nullptr;
  float* c = out.c + top * out.stride;
  const size_t stride = out.stride;
  const auto put = [=](auto at, F value, size_t row) {
    if (bias) value = Add(value, at(bias));
    if (scale) value = Mul(value, at(scale));
    if (residual) value = Add(value, at(residual + row * stride));
    at.Put(value, c + row * stride);
  };
  if (out.columns == kPanelColumns) {
    RAGPROOF_UNROLL for (size_t row = 0; row < kRows; ++row) {
      put(Whole{0}, sums[row][0], row);
      put(Whole{kLanes}, sums[row][1], row);
    }
    return;
  }
  float spilled[kRows][kPanelColumns];
  RAGPROOF_UNROLL for (size_t row = 0; row < kRows; ++row) {
    Store(sums[row][0], spilled[row]);
    Store(sums[row][1], spilled[row] + kLanes);
  }
  for (size_t row = 0; row < kRows; ++row) {
    ForEachVector(out.columns, [&](auto at) { put(at, Load(spilled[row] + at.offset), row); });
  }
}

template <size_t kRows>
inline void Tile(const FloatPanel& in, const PanelOutput& out, size_t top, Prefetcher& shared_prefetch) {
  F sums[kRows][2];
  RAGPROOF_UNROLL for (auto& row : sums) row[0] = row[1] = Splat(0);
  Prefetcher prefetch = shared_prefetch;
  const size_t row_step = in.row_step, depth_step = in.depth_step;
  const float* a = in.a + top * row_step;
  const float* b = in.b;
  const auto step = [&] {
    const F left = Load(b), right = Load(b + kLanes);
    RAGPROOF_UNROLL for (size_t row = 0; row < kRows; ++row) {
      const F value = Splat(a[row * row_step]);
      sums[row][0] = Fma(value, left, sums[row][0]);
      sums[row][1] = Fma(value, right, sums[row][1]);
    }
    a += depth_step;
    b += kPanelColumns;
  };
  for (size_t pairs = in.depth / 2; pairs > 0; --pairs) {
    prefetch();
    step();
    step();
  }
  if (in.depth % 2) step();
  shared_prefetch = prefetch;
  PutTile(sums, out, top);
}

inline I SplatGroup(const void* codes) {
  int32_t group;
  std::memcpy(&group, codes, sizeof group);
  return SplatInt(group);
}

// A loop that is written out before the optimiser starts. One that it unrolls itself leaves a tile's sums in memory.
template <size_t kCount, typename Body>
inline void EachIndex(Body body) {
  if constexpr (kCount > 1) EachIndex<kCount - 1>(body);
  body(kCount - 1);
}

// Puts a tile of integer sums, which `sum_at(row, half)` gives, at the scales of its rows and columns.
template <size_t kRows, typename SumAt, typename Panel>
inline void PutScaled(SumAt sum_at, const Panel& in, const PanelOutput& out, size_t top) {
  F scaled[kRows][2];
  EachIndex<kRows>([&](size_t row) {
    EachIndex<2>([&](size_t half) {
      const F scale = Mul(Splat(in.row_scales[top + row]), Load(in.column_scales + half * kLanes));
      scaled[row][half] = Mul(ToFloat(sum_at(row, half)), scale);
    });
  });
  PutTile(scaled, out, top);
}

// One step of a tile's row, by DotBytes or DotWords. vector_x86.h has its own for AVX2.
template <auto kDot>
inline void DotRow(I (&sums)[2], I a, I left, I right) {
  sums[0] = kDot(sums[0], a, left);
  Pin(sums[0]);
  sums[1] = kDot(sums[1], a, right);
  Pin(sums[1]);
}

template <size_t kRows>
RAGPROOF_FLATTEN inline void Tile(const Int8Panel& in, const PanelOutput& out, size_t top,
                                  Prefetcher& shared_prefetch) {
  constexpr size_t kGroupBytes = 4 * kPanelColumns;
  I sums[kRows][2];
  // Only narrow sums pass through memory. Any store here waits behind the last tile's output, which misses the cache.
  alignas(64) int32_t totals[kRows][2][kLanes];
  if (kNarrowSums) {
    RAGPROOF_UNROLL for (auto& row : totals) {
      I zero = SplatInt(0);
      Pin(zero);
      StoreInts(zero, row[0]);
      StoreInts(zero, row[1]);
    }
  }
  Prefetcher prefetch = shared_prefetch;
  const uint8_t* a = in.a + top * in.chunks * kChunk;
  const uint8_t* b = in.b;
  const auto start = [&] {
    EachIndex<kRows>([&](size_t row) {
      sums[row][0] = StartSum(b);
      sums[row][1] = StartSum(b + kGroupBytes / 2);
    });
    b += kGroupBytes;
  };
  const auto flush = [&] {
    RAGPROOF_UNROLL for (size_t row = 0; row < kRows; ++row) {
      RAGPROOF_UNROLL for (size_t half = 0; half < 2; ++half) {
        StoreInts(Add(Widen(sums[row][half]), LoadInts(totals[row][half])), totals[row][half]);
      }
    }
  };
  if (!kNarrowSums) start();
  size_t chunks = in.chunks;
  do {
    if (kNarrowSums) start();
    RAGPROOF_UNROLL for (size_t group = 0; group < kChunk / 4; ++group) {
      if (group % (kLanes == 16 ? 2 : 8) == 0) prefetch();
      if constexpr (kLanes == 16) {
        // At this width a tile uses its operands faster than the hardware brings them from the second-level cache.
        if (group < kRows) RAGPROOF_PREFETCH_NEAR(a + (2 * kTileRows + group) * kChunk);
        RAGPROOF_PREFETCH_NEAR(b + 8 * kGroupBytes);
        RAGPROOF_PREFETCH_NEAR(b + 8 * kGroupBytes + kGroupBytes / 2);
      }
      const I left = LoadInts(b), right = LoadInts(b + kGroupBytes / 2);
      EachIndex<kRows>(
          [&](size_t row) { DotRow<DotBytes>(sums[row], SplatGroup(a + row * kChunk + group * 4), left, right); });
      b += kGroupBytes;
    }
    a += kTileRows * kChunk;
    if (kNarrowSums) flush();
  } while (--chunks > 0);
  shared_prefetch = prefetch;
  PutScaled<kRows>([&](size_t row, size_t half) { return kNarrowSums ? LoadInts(totals[row][half]) : sums[row][half]; },
                   in, out, top);
}

template <size_t kRows, typename Panel>
void Tiles(const Panel& in, const PanelOutput& out, size_t top, Prefetcher& prefetch) {
  for (; top + kRows <= out.rows; top += kRows) {
    PrefetchTile<kRows>(out, top);
    Tile<kRows>(in, out, top, prefetch);
  }
  if constexpr (kRows > 1) {
    if (top < out.rows) Tiles<kRows - 1>(in, out, top, prefetch);
  }
}

inline size_t TileCount(const PanelOutput& out) { return (out.rows + kTileRows - 1) / kTileRows; }

void MultiplyFloats(const FloatPanel& in, const PanelOutput& out) {
  Prefetcher prefetch(in.b + in.depth * kPanelColumns, in.prefetch_bytes, TileCount(out) * (in.depth / 2));
  Tiles<kTileRows>(in, out, 0, prefetch);
}

void MultiplyInt8(const Int8Panel& in, const PanelOutput& out) {
  const size_t bytes = (in.chunks * kChunk + 4 * (kNarrowSums ? in.chunks : 1)) * kPanelColumns;
  Prefetcher prefetch(in.b + bytes, in.prefetch_bytes, TileCount(out) * in.chunks * (kLanes == 16 ? 8 : 2));
  Tiles<kTileRows>(in, out, 0, prefetch);
}

template <typename Vector, typename Step>
inline double Peak(Vector seed, size_t rounds, Step step) {
  Vector sums[2 * kTileRows], other = seed;
  RAGPROOF_UNROLL for (Vector& sum : sums) sum = seed;
  for (size_t round = 0; round < rounds; ++round) {
    RAGPROOF_UNROLL for (Vector& sum : sums) {
      Pin(other);
      sum = step(sum, other);
      Pin(sum);
    }
  }
  RAGPROOF_UNROLL for (const Vector& sum : sums) other = Add(other, sum);
  char bytes[sizeof other];
  const Vector total = other;
  std::memcpy(bytes, &total, sizeof total);
  volatile char kept = bytes[rounds % sizeof total];
  static_cast<void>(kept);
  return static_cast<double>(rounds * 2 * kTileRows * kLanes);
}

double PeakFloats(size_t rounds) {
  return Peak(Splat(1e-9f * static_cast<float>(rounds % 7)), rounds, [](F sum, F x) { return Fma(x, x, sum); });
}

double PeakInt8(size_t rounds, bool widen_each) {
  const I seed = SplatInt(static_cast<int32_t>(rounds % 2));
  if (kNarrowSums && widen_each) {
    return 4 * Peak(seed, rounds, [](I sum, I x) { return Add(sum, Widen(DotBytes(SplatInt(0), x, x))); });
  }
  return 4 * Peak(seed, rounds, [](I sum, I x) { return DotBytes(sum, x, x); });
}

}  // namespace
}  // namespace ragproof
