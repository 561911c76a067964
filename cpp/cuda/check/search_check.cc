#include "cuda/check/trial.h"
#include "cuda/search.h"
#include "index/exact.h"

namespace ragproof::cuda {
namespace {

struct Search {
  size_t count, width, queries, k;
  // Rows repeat after this many, so that scores tie.
  size_t distinct = SIZE_MAX;
};

Vectors UnitVectors(Arguments& arguments, size_t count, size_t width, size_t distinct) {
  float* values = arguments.Floats(count * width);
  for (size_t row = 0; row < count; ++row) {
    float* own = values + row * width;
    if (row >= distinct) std::copy_n(values + row % distinct * width, width, own);
    double square = 0;
    for (size_t i = 0; i < width; ++i) square += double{own[i]} * own[i];
    for (size_t i = 0; i < width && row < distinct; ++i) own[i] = static_cast<float>(own[i] / std::sqrt(square));
  }
  return {values, count, width};
}

// The kernels alone. They round in their own way, so near ties may swap, but true ties must go by row.
std::string SelectionFault(const Matches& found, const Vectors& vectors, const float* query, size_t k) {
  constexpr float kRounding = 1e-5f;
  const Matches expected = reference::ScanTopK(vectors, query, k);
  if (found.size() != expected.size()) return "a list has the wrong length";
  for (size_t i = 0; i < k; ++i) {
    const bool right =
        found[i].row < vectors.count && (i == 0 || Better(found[i - 1], found[i])) &&
        std::abs(found[i].score - expected[i].score) <= kRounding &&
        std::abs(found[i].score -
                 reference::ScanTopK({vectors.Row(found[i].row), 1, vectors.dimensions}, query, 1)[0].score) <=
            kRounding;
    if (!right)
      return "match " + std::to_string(i) + " is row " + std::to_string(found[i].row) + ", not " +
             std::to_string(expected[i].row);
  }
  return "";
}

Outcome Try(const std::shared_ptr<Device>& device, const Search& search, bool timed) {
  Arguments host(nullptr);
  const Vectors vectors = UnitVectors(host, search.count, search.width, search.distinct);
  const Vectors queries = UnitVectors(host, search.queries, search.width, SIZE_MAX);
  const size_t k = search.k;
  {
    Work work(device);
    const Vectors copy{work.Send(vectors.values, vectors.count * search.width), vectors.count, search.width};
    const std::vector<Matches> found = SelectTopK(work, copy, queries, k);
    for (size_t query = 0; query < queries.count; ++query) {
      const std::string fault = SelectionFault(found.at(query), vectors, queries.Row(query), k);
      if (!fault.empty()) return {std::to_string(search.count) + " rows: " + fault};
    }
  }
  if (!Mirror::Serves(k)) return {};
  const Mirror mirror(device, vectors);
  const std::vector<Matches> actual = mirror.TopMatches(vectors, queries, k), expected = ScanTopK(vectors, queries, k);
  const auto same = [](const Matches& a, const Matches& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [](Match x, Match y) { return x.row == y.row && x.score == y.score; });
  };
  if (!std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), same)) {
    return {std::to_string(search.count) + " rows: the matches are not the CPU's"};
  }
  if (!timed) return {};
  return {"", Seconds([&] { mirror.TopMatches(vectors, queries, k); }),
          Seconds([&] { ScanTopK(vectors, queries, k); })};
}

}  // namespace

KernelCheck SearchCheck() {
  return {
      "exact top-k", [](const std::shared_ptr<Device>& device, Load load) -> Outcome {
        if (load == Load::kUsual) return Try(device, {kEntries, kWidth, 1, 10}, true);
        // One row, ragged widths and tiles, ties beyond the spare matches, and the longest list over three rounds.
        for (const Search& search :
             {Search{1, 3, 1, 1}, {37, 70, 2, 37}, {2049, 33, 2, 5}, {300, 8, 1, 4, 3}, {4100, 4, 1, kMostSelected}}) {
          const Outcome outcome = Try(device, search, false);
          if (!outcome.fault.empty()) return outcome;
        }
        return {};
      }};
}

}  // namespace ragproof::cuda
