#include "index/exact.h"

#include <atomic>
#include <cmath>

#include "base/check.h"
#include "base/parallel.h"
#include "kernels/linear.h"
#include "simd/dispatch.h"

namespace ragproof {
namespace {

// Each thread takes runs of [0, size) and keeps its own top k for every query. Those are merged at the end.
template <typename Visit>
std::vector<Matches> Gather(size_t rows, size_t size, size_t grain, size_t queries, size_t k, Visit visit) {
  const size_t parts = std::min(ThreadCount(), CeilDiv(size, grain)), kept = std::min(parts * std::min(k, rows), rows);
  const Reservation room = Reserve(queries, parts * sizeof(TopK) + 2 * kept * sizeof(Match));
  std::vector<std::vector<TopK>> found(parts, std::vector(queries, TopK(k)));
  std::atomic<size_t> next{0};
  ParallelFor(found.size(), [&](size_t part) {
    for (size_t begin; (begin = next.fetch_add(grain)) < size;)
      visit(begin, std::min(size, begin + grain), found[part]);
  });
  std::vector<Matches> merged;
  for (size_t query = 0; query < queries; ++query) {
    TopK all(k);
    for (const auto& part : found) {
      for (Match match : part[query].Sorted()) all.Offer(match);
    }
    merged.push_back(all.Sorted());
  }
  return merged;
}

Match Score(const Isa& isa, const Vectors& vectors, size_t row, const float* query) {
  return {static_cast<uint32_t>(row), isa.dot(vectors.Row(row), query, vectors.dimensions)};
}

// Each lane keeps a sum of its own, which lets the compiler vectorise the loop without reordering any addition.
template <Norm kNorm>
float Distance(const float* a, const float* b, size_t width) {
  constexpr size_t kLanes = 16;
  const auto term = [](float gap) { return kNorm == Norm::kL1 ? std::abs(gap) : gap * gap; };
  float lanes[kLanes] = {}, sum = 0;
  size_t i = 0;
  for (; i + kLanes <= width; i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += term(a[i + lane] - b[i + lane]);
  }
  for (; i < width; ++i) sum += term(a[i] - b[i]);
  for (float lane : lanes) sum += lane;
  return kNorm == Norm::kL1 ? sum : std::sqrt(sum);
}

}  // namespace

Reservation RoomForMatches(size_t queries, size_t k) {
  // Each query's result takes this much of JavaScript's heap, and a full heap ends the process.
  constexpr size_t kBytesAQuery = 512, kMostQueries = 1'000'000;
  Require(queries <= kMostQueries, "Expected at most a million queries in one call.");
  return Reserve(queries, kBytesAQuery + 2 * k * sizeof(Match));
}

std::vector<Matches> ScanNearest(const Vectors& vectors, const Vectors& queries, size_t k, Norm norm) {
  const Reservation room = RoomForMatches(queries.count, std::min(k, vectors.count));
  if (k == 0) return std::vector<Matches>(queries.count);
  const auto measure = norm == Norm::kL1 ? Distance<Norm::kL1> : Distance<Norm::kL2>;
  return Gather(vectors.count, vectors.count, 256, queries.count, k,
                [&](size_t begin, size_t end, std::vector<TopK>& best) {
                  for (size_t row = begin; row < end; ++row) {
                    for (size_t query = 0; query < queries.count; ++query) {
                      const float distance = measure(vectors.Row(row), queries.Row(query), vectors.dimensions);
                      Require(std::isfinite(distance), "Expected vectors that are finite.");
                      best[query].Offer({static_cast<uint32_t>(row), -distance});
                    }
                  }
                });
}

void SortRows(const Vectors& vectors, float* sorted) {
  const size_t width = vectors.dimensions;
  ParallelRuns(vectors.count, 64, [&](size_t begin, size_t end) {
    // The copy is what is checked: the vectors may change meanwhile, and a NaN can send a sort out of bounds.
    float* last = std::copy(vectors.Row(begin), vectors.Row(end), sorted + begin * width);
    Require(std::all_of(sorted + begin * width, last, [](float value) { return std::isfinite(value); }),
            "Expected vectors that are finite.");
    for (size_t row = begin; row < end; ++row) std::sort(sorted + row * width, sorted + (row + 1) * width);
  });
}

std::vector<Matches> ScanTopK(const Vectors& vectors, const Vectors& queries, size_t k) {
  const Isa& isa = ActiveIsa();
  return Gather(vectors.count, vectors.count, 1024, queries.count, k,
                [&](size_t begin, size_t end, std::vector<TopK>& best) {
                  for (size_t row = begin; row < end; ++row) {
                    for (size_t query = 0; query < queries.count; ++query)
                      best[query].Offer(Score(isa, vectors, row, queries.Row(query)));
                  }
                });
}

Matches reference::ScanTopK(const Vectors& vectors, const float* query, size_t k) {
  Matches all;
  for (uint32_t row = 0; row < vectors.count; ++row) {
    double score = 0;
    for (size_t i = 0; i < vectors.dimensions; ++i) score += double{vectors.Row(row)[i]} * query[i];
    all.push_back({row, static_cast<float>(score)});
  }
  std::stable_sort(all.begin(), all.end(), [](Match a, Match b) { return a.score > b.score; });
  all.resize(std::min(k, all.size()));
  return all;
}

Sieve::Sieve(const Vectors& vectors)
    : rounding_(vectors.count),
      packed_(PackedMatrix::Pack(vectors.values, vectors.dimensions, vectors.count, true, Packing::kRotatedInt8,
                                 rounding_.data())) {}

std::vector<Matches> Sieve::TopMatches(const Vectors& vectors, const Vectors& queries, size_t k) const {
  const PackedMatrix matrix(packed_.levels(), packed_.bytes());
  const Isa& isa = matrix.isa();
  const Isa& scorer = ActiveIsa();
  const size_t depth = matrix.padded_depth(), width = isa.panel_columns, count = queries.count;

  std::vector<uint8_t> codes(RoundUp(count, isa.tile_rows) * depth);
  std::vector<float> scales(count), query_rounding(count);
  const RowCodes rows{codes.data(), scales.data()};
  ParallelRuns(count, 4 * isa.tile_rows, [&](size_t begin, size_t end) {
    std::vector<float> values;
    for (size_t query = begin; query < end; ++query) {
      values.assign(queries.Row(query), queries.Row(query + 1));
      values.resize(depth);
      EncodeRow(matrix, values.data(), query, rows);
      query_rounding[query] = scales[query] * std::sqrt(isa.rounding_power(values.data(), depth, 1 / scales[query]));
    }
  });

  // A small index has few runs of panels, so each thread gets as many as the others.
  constexpr size_t kMostPanels = 64;
  const size_t panels = matrix.panels(), grain = CeilDiv(panels, RoundUp(CeilDiv(panels, kMostPanels), ThreadCount()));
  return Gather(vectors.count, panels, grain, count, k, [&](size_t begin, size_t end, std::vector<TopK>& best) {
    std::vector<float> rough(count * width);
    for (size_t panel = begin; panel < end; ++panel) {
      const size_t first = panel * width, columns = std::min(width, vectors.count - first);
      MultiplyPanel(matrix, panel, rows, {count, columns, rough.data(), width, nullptr, nullptr});
      const float row_error = *std::max_element(&rounding_[first], &rounding_[first] + columns);
      for (size_t query = 0; query < count; ++query) {
        // For unit vectors with rounding errors of length a and b, the product is off by at most a + b + ab.
        constexpr float kFloatSlack = 1e-4f;
        const float error = row_error + query_rounding[query] * (1 + row_error) + kFloatSlack;
        float bar = best[query].floor() - error;
        const float* scores = &rough[query * width];
        // A count as narrow as a float lets the compiler vectorise this loop.
        uint32_t passing = 0;
        for (size_t i = 0; i < width; ++i) passing += scores[i] >= bar;
        for (size_t i = 0; passing > 0 && i < columns; ++i) {
          if (scores[i] < bar) continue;
          best[query].Offer(Score(scorer, vectors, first + i, queries.Row(query)));
          bar = best[query].floor() - error;
        }
      }
    }
  });
}

}  // namespace ragproof
