#pragma once

#include "base/budget.h"
#include "base/mapped_file.h"
#include "index/coder.h"
#include "index/saved_graph.h"
#include "index/top_k.h"

namespace ragproof {

// Walks a saved graph and its codes where they lie. USearch's own view follows links unchecked, so the whole file would
// have to be read first. This checks each link as it follows it. Any number of calls may run at once.
class MappedGraph {
 public:
  static constexpr uint32_t kNoRow = UINT32_MAX;

  MappedGraph(const std::string& links, const std::string& codes, size_t count, size_t dimensions);

  void CheckUnchanged() const;

  // The rows whose codes are closest to a query of unit length. The walk goes round the row `without`.
  std::vector<uint32_t> Candidates(const float* query, size_t wanted, size_t effort, uint32_t without) const;

  // What walk.h reads.
  size_t members() const { return header_.members; }
  size_t top_level() const { return header_.top_level; }
  uint32_t entry() const { return static_cast<uint32_t>(header_.entry); }
  size_t code_bytes() const { return coder_.stored_bytes(); }
  const uint8_t* CodeBytes(uint32_t slot) const { return codes_.bytes() + slot * coder_.stored_bytes(); }
  Match Score(Code query, uint32_t slot) const;
  void ReadLinks(uint32_t slot, size_t level, std::vector<uint32_t>& out) const;

 private:
  uint32_t RowAt(uint32_t slot) const;
  void Expect(bool holds) const;

  const MappedFile links_, codes_;
  const Coder coder_;
  GraphHeader header_;
  // Where each member starts, and where the last ends.
  Buffer<size_t> starts_;
};

}  // namespace ragproof
