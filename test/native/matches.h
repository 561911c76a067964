#pragma once

#include <ostream>

#include "index/top_k.h"
#include "samples.h"

namespace ragproof {

inline void PrintTo(const Match& match, std::ostream* out) { *out << "row " << match.row << " at " << match.score; }

inline Vectors ViewOf(const Floats& values, size_t width) { return {values.data(), values.size() / width, width}; }

inline Matches Joined(const std::vector<Matches>& each_query) {
  Matches all;
  for (const Matches& matches : each_query) all.insert(all.end(), matches.begin(), matches.end());
  return all;
}

}  // namespace ragproof
