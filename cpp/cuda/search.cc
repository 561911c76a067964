#include "cuda/search.h"

#include <cfloat>

#include "index/exact.h"
#include "simd/dispatch.h"

namespace ragproof::cuda {
namespace {

// Queries go a few at a time, so that their scores take at most 128 MB.
constexpr size_t kMostScores = size_t{1} << 24;

}  // namespace

std::vector<Matches> SelectTopK(Work& work, const Vectors& vectors, const Vectors& queries, size_t k) {
  Require(k >= 1 && k <= std::min(kMostSelected, vectors.count), "Expected a k that the GPU can select.");
  const float* asked = work.Send(queries.values, queries.count * queries.dimensions);
  size_t count = vectors.count;
  Match* lists = work.Scratch<Match>(queries.count * count);
  std::vector<ScoreKernel::Item> scoring;
  for (size_t query = 0; query < queries.count; ++query) {
    scoring.push_back({vectors, asked + query * queries.dimensions, lists + query * count});
  }
  work.Launch<ScoreKernel>(scoring, [&](const auto&) { return CeilDiv(count, ScoreKernel::kRows); });

  for (size_t tiles = 0; tiles != 1; count = tiles * k) {
    tiles = CeilDiv(count, SelectKernel::kTile);
    Match* kept = work.Scratch<Match>(queries.count * tiles * k);
    std::vector<SelectKernel::Item> selecting;
    for (size_t query = 0; query < queries.count; ++query) {
      selecting.push_back({lists + query * count, count, k, kept + query * tiles * k});
    }
    work.Launch<SelectKernel>(selecting, [&](const auto&) { return tiles; });
    lists = kept;
  }
  const Matches all = work.Fetch(lists, queries.count * k);
  std::vector<Matches> found;
  for (const Match* list = all.data(); found.size() < queries.count; list += k) found.emplace_back(list, list + k);
  return found;
}

Mirror::Mirror(std::shared_ptr<Device> device, const Vectors& vectors) {
  const Shape shape{static_cast<int64_t>(vectors.count), static_cast<int64_t>(vectors.dimensions)};
  Work work(std::move(device));
  copy_ = work.Upload({DataType::kFloat32, shape, {std::shared_ptr<void>(), const_cast<float*>(vectors.values)}});
  work.Finish();
}

std::vector<Matches> Mirror::TopMatches(const Vectors& vectors, const Vectors& queries, size_t k) const {
  const Isa& isa = ActiveIsa();
  const size_t width = vectors.dimensions, longer = std::min(k + kSpare, vectors.count);
  const size_t at_once = std::max<size_t>(1, kMostScores / vectors.count);
  // In any order, a float32 dot product of unit vectors is off by at most half of this.
  const float slack = 1.01f * static_cast<float>(width) * FLT_EPSILON;
  const Vectors copy{copy_.floats(copy_.device().get()), vectors.count, width};

  std::vector<Matches> matches;
  for (size_t first = 0; first < queries.count; first += at_once) {
    const std::vector<Matches> lists = [&] {
      Work work(copy_.device());
      return SelectTopK(work, copy, {queries.Row(first), std::min(at_once, queries.count - first), width}, longer);
    }();
    for (const Matches& list : lists) {
      const float* query = queries.Row(matches.size());
      TopK best(k);
      for (const Match& match : list) {
        if (match.row >= vectors.count) throw std::runtime_error(std::string(kFault) + "a search gave no such row");
        best.Offer({match.row, isa.dot(vectors.Row(match.row), query, width)});
      }
      // Among many near ties, one that was left off the list might belong in the top k.
      const bool certain = longer == vectors.count || best.floor() > list.back().score + slack;
      matches.push_back(certain ? best.Sorted() : ScanTopK(vectors, {query, 1, width}, k).front());
    }
  }
  return matches;
}

}  // namespace ragproof::cuda
