// HNSW's search, over a graph in memory or in mapped files. A match's `row` is a slot here.
//
// A `Layers` has members(), top_level(), entry(), ReadLinks(slot, level, out), CodeBytes(slot), code_bytes() and
// Score(query, slot).
#pragma once

#include <queue>

#if defined(_M_X64)
#include <xmmintrin.h>
#endif

#include "index/coder.h"
#include "index/top_k.h"

namespace ragproof {

inline void PrefetchBytes([[maybe_unused]] const void* start, size_t count) {
  for (size_t i = 0; i < count; i += 64) {
#if defined(__GNUC__)
    __builtin_prefetch(static_cast<const char*>(start) + i);
#elif defined(_M_X64)
    _mm_prefetch(static_cast<const char*>(start) + i, _MM_HINT_T0);
#endif
  }
}

// The best `effort` members that a search of one level finds. It goes round those that `avoids` names.
template <typename Layers, typename Avoids>
Matches WalkLevel(const Layers& layers, Code query, Match start, size_t level, size_t effort, Avoids avoids) {
  // A walk waits on memory. With more codes than this asked for at once, the processor drops some of the requests.
  constexpr size_t kAhead = 6;
  const auto worse = [](Match a, Match b) { return a.score < b.score || (a.score == b.score && a.row > b.row); };
  std::priority_queue<Match, Matches, decltype(worse)> open(worse);
  std::vector<uint64_t> seen(layers.members() / 64 + 1);
  const auto first_visit = [&](uint32_t slot) {
    const uint64_t bit = uint64_t{1} << slot % 64, before = seen[slot / 64];
    seen[slot / 64] = before | bit;
    return (before & bit) == 0;
  };
  std::vector<uint32_t> links;
  TopK best(std::max<size_t>(effort, 1));
  first_visit(start.row);
  open.push(start);
  best.Offer(start);
  while (!open.empty() && open.top().score >= best.floor()) {
    layers.ReadLinks(open.top().row, level, links);
    open.pop();
    size_t fresh = 0;
    for (uint32_t slot : links) {
      links[fresh] = slot;
      fresh += first_visit(slot);
    }
    for (size_t i = 0; i < fresh + kAhead; ++i) {
      if (i < fresh) PrefetchBytes(layers.CodeBytes(links[i]), layers.code_bytes());
      if (i < kAhead) continue;
      const Match match = layers.Score(query, links[i - kAhead]);
      if (match.score <= best.floor() || avoids(match.row)) continue;
      open.push(match);
      best.Offer(match);
    }
  }
  return best.Sorted();
}

template <typename Layers, typename Avoids>
Matches Walk(const Layers& layers, Code query, size_t effort, Avoids avoids) {
  Match start = layers.Score(query, layers.entry());
  for (size_t level = layers.top_level(); level > 0; --level)
    start = WalkLevel(layers, query, start, level, 1, avoids).front();
  return WalkLevel(layers, query, start, 0, effort, avoids);
}

}  // namespace ragproof
